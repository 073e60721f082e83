"""A model with its log and its rules: outside ids in, lists out."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gub_pipeline.core import saving
from gub_pipeline.core.devices import pick_device, reproducible
from gub_pipeline.core.graph import Events, Graph
from gub_pipeline.core.model import Model, Reason
from gub_pipeline.core.protocols import occurrence
from gub_pipeline.core.ranking import BARRED, allowed_scores, top
from gub_pipeline.core.requests import Requests
from gub_pipeline.errors import UserError

FALLBACK = "trending-fallback"  # the source of a list that the model could not make
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Event:
    """Something that the asker did, which the log may not have yet."""

    item: str
    behavior: str | None = None  # the target, if not given
    at: datetime | None = None  # the time of the request, if not given


@dataclass(frozen=True)
class Query:
    """One request, in outside ids. Times with no zone are UTC."""

    user: str | None = None
    k: int = 10
    events: Sequence[Event] = ()
    behavior: str | None = None  # the target, if not given
    at: datetime | None = None  # just after the last known event, if not given
    allow: Collection[str] | None = None  # only these items
    deny: Collection[str] = ()
    tags: Collection[str] = ()  # only items that have one of these
    reasons: bool = False


@dataclass(frozen=True)
class Recommendation:
    item: str
    rank: int
    score: float
    source: str  # the model's name, or FALLBACK
    reasons: list[dict[str, Any]] | None = None


@dataclass(frozen=True)
class Lists:
    """The best items of each request, [requests, k]. A list ends at its first BARRED score."""

    items: Tensor
    scores: Tensor
    served: Tensor  # False where the list is the fallback

    def rows(self) -> Iterator[tuple[list[int], list[float], bool]]:
        return zip(self.items.tolist(), self.scores.tolist(), self.served.tolist(), strict=True)


class Recommender:
    """Export, HTTP and Python all ask here, and rank as evaluation does."""

    def __init__(self, name: str, model: Model, graph: Graph) -> None:
        self.name, self.model, self.graph = name, model, graph

    @classmethod
    def load(cls, folder: Path | str) -> "Recommender":
        name, model = saving.load_model(Path(folder))
        return cls(name, model, saving.load_graph(Path(folder), model.ids))

    def save(self, folder: Path) -> None:
        saving.save_graph(self.graph, folder)
        saving.save_model(self.name, self.model, folder)

    def over(self, graph: Graph) -> "Recommender":
        """The same weights over another log: its new ids are served, its missing ones are gone."""
        with reproducible(0, graph.device):
            return Recommender(self.name, self.model.moved_to(graph.ids).to(graph.device), graph)

    def to(self, device: str) -> "Recommender":
        """Move to a device, named as in the setting."""
        self.graph = self.graph.to(pick_device(device))
        self.model.to(self.graph.device)
        return self

    def recommend(self, user: str | None = None, k: int = 10, **more: Any) -> list[Recommendation]:
        """One list, best first. `more` holds any other field of Query."""
        return self.answer([Query(None if user is None else str(user), k, **more)])[0]

    def answer(self, queries: Sequence[Query]) -> list[list[Recommendation]]:
        """A list for each query. Many at once are much faster than one at a time."""
        groups = defaultdict(list)
        for index, query in enumerate(queries):
            groups[self._relation(query.behavior), query.k].append(index)
        answers: list[list[Recommendation]] = [[] for _ in queries]
        for (relation, k), indices in groups.items():
            group = [queries[index] for index in indices]
            for part, lists in self.top(self._requests(group, relation), k, group):
                for index, row in zip(indices[part], lists.rows(), strict=True):
                    answers[index] = self.named(*row)
                    if queries[index].reasons:
                        answers[index] = self._explained(answers[index], queries[index], relation)
        return answers

    def top(
        self, requests: Requests, k: int, filters: Sequence[Query] = ()
    ) -> Iterator[tuple[slice, Lists]]:
        """The best k available items of each request, block by block."""
        if k < 1:
            raise UserError(f"k is {k}. Ask for at least one item.")
        withdrawn = (~self.graph.attributes.available).nonzero()[:, 0]
        for part, block in requests.blocks():
            scores, served = allowed_scores(self.model, block)
            scores.index_fill_(1, withdrawn, BARRED)
            for row, query in enumerate(filters[part]):
                self._filter(scores[row], query)
            items = top(scores, min(k, scores.shape[1])).sort().values
            best, order = scores.gather(1, items).sort(descending=True, stable=True)
            yield part, Lists(items.gather(1, order), best, served)

    def similar(self, item: str, k: int = 10, **filters: Any) -> list[Recommendation]:
        """The available items most like one. Filters are Query's allow, deny and tags."""
        row, graph = self.graph.ids.item.row(item), self.graph
        if row < 0:
            raise UserError(f"There is no item {item!r} in the log or the item table.")
        with torch.no_grad():
            scores = self.model.similarity(graph, row)
        scores.masked_fill_(~(self.model.scorable(graph) & graph.attributes.available), BARRED)
        scores[row] = BARRED
        self._filter(scores, Query(**filters))
        best = scores.topk(min(k, len(scores)))
        return self.named(best.indices.tolist(), best.values.tolist())

    def _relation(self, behavior: str | None) -> int:
        return self.model.rules.relation(self.graph, behavior and behavior.strip().lower())

    def _requests(self, queries: Sequence[Query], relation: int) -> Requests:
        graph, ids = self.graph, self.graph.ids
        times, sent = [], []
        for index, query in enumerate(queries):
            stated = [_microseconds(event.at) + 1 for event in query.events if event.at]
            times.append(_microseconds(query.at) if query.at else max([graph.end, *stated]))
            for event in query.events:
                row = (index, self._relation(event.behavior), ids.item.row(event.item))
                if row[2] >= 0:  # an item that nobody has heard of tells nothing
                    sent.append((*row, _microseconds(event.at) if event.at else times[-1]))
        users = ids.user.rows(query.user or "" for query in queries).to(graph.device)
        requests = Requests(graph, users, torch.tensor(times, device=graph.device), relation)
        if not sent:
            return requests
        user, kind, item, time = torch.tensor(sent, device=graph.device).unbind(1)
        events = Events(user, kind, item, time, torch.ones_like(user, dtype=torch.bool))
        both = requests.history + events
        first = occurrence(graph.pairs(both) * len(ids.relation) + both.relation) == 0
        return replace(requests, sent=replace(events, first=first[-len(sent) :]))

    def _filter(self, scores: Tensor, query: Query) -> None:
        ids, attributes = self.graph.ids, self.graph.attributes
        kept = []
        if query.allow is not None:
            kept.append(ids.item.rows(query.allow))
        if query.tags:
            tags = ids.tag.rows(query.tags).to(scores.device)
            kept.append(attributes.tagged_item[torch.isin(attributes.tag, tags)])
        for rows in kept:
            scores += torch.full_like(scores, BARRED).index_fill_(
                0, rows[rows >= 0].to(scores.device), 0
            )
        if query.deny:
            rows = ids.item.rows(query.deny)
            scores[rows[rows >= 0]] = BARRED

    def named(
        self, items: list[int], scores: list[float], served: bool = True
    ) -> list[Recommendation]:
        """One row of Lists, in outside ids."""
        source = self.name if served else FALLBACK
        return [
            Recommendation(self.graph.ids.item[item], rank, score, source)
            for rank, (item, score) in enumerate(zip(items, scores, strict=True), 1)
            if score != BARRED
        ]

    @torch.no_grad()
    def _explained(
        self, found: list[Recommendation], query: Query, relation: int
    ) -> list[Recommendation]:
        ids = self.graph.ids
        if not found or found[0].source == FALLBACK:
            reasons = [[Reason("trending", each.score)] for each in found]
        else:
            items = ids.item.rows(each.item for each in found).to(self.graph.device)
            reasons = self.model.reasons(self._requests([query], relation), items)

        def named(reason: Reason) -> dict[str, Any]:
            words: dict[str, Any] = {"signal": reason.signal, "weight": reason.weight}
            if reason.item is not None and reason.relation is not None:
                words |= {"item": ids.item[reason.item], "behavior": ids.relation[reason.relation]}
            return words

        return [
            replace(each, reasons=[named(reason) for reason in why])
            for each, why in zip(found, reasons, strict=True)
        ]


def _microseconds(moment: datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)
