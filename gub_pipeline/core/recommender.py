"""A model with its log and its rules: outside ids in, lists out."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gub_pipeline.core import saving
from gub_pipeline.core.devices import pick_device, reproducible
from gub_pipeline.core.graph import Events, Graph
from gub_pipeline.core.keys import occurrence
from gub_pipeline.core.lists import Filter, Lists, best_lists
from gub_pipeline.core.model import Model, Reason
from gub_pipeline.core.ranking import BARRED
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.search import Space
from gub_pipeline.core.vocabulary import Vocabulary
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


class Recommender:
    """Export, HTTP and Python all ask here, and rank as evaluation does."""

    def __init__(self, name: str, model: Model, graph: Graph) -> None:
        self.name, self.model, self.graph = name, model, graph

    @cached_property
    def space(self) -> Space | None:
        """Where the model searches for items. An index of it may be put in its place."""
        return self.model.space(self.graph)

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
        vars(self).pop("space", None)
        return self

    def recommend(self, user: str | None = None, k: int = 10, **more: Any) -> list[Recommendation]:
        """One list, best first. `more` holds any other field of Query."""
        return self.answer([Query(user, k, **more)])[0]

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
        _require_some(k)
        for part, block in requests.blocks(dense=False):
            own = [self._filter(query) for query in filters[part]]
            yield part, best_lists(self.model, self.space, block, k, own)

    def latest(self, users: Tensor) -> Requests:
        """Plain requests for the target, just after the log's end."""
        at = torch.full_like(users, self.graph.end)
        return Requests(self.graph, users, at, self.model.rules.relation(self.graph))

    def similar(self, item: str, k: int = 10, **filters: Any) -> list[Recommendation]:
        """The available items most like one. Filters are Query's allow, deny and tags."""
        _require_some(k)
        row, graph = self.graph.ids.item.row(str(item)), self.graph
        if row < 0:
            raise UserError(f"There is no item {item!r} in the log or the item table.")
        with torch.no_grad():
            scores = self.model.similarity(graph, row)
        scores.masked_fill_(~(self.model.scorable(graph) & graph.attributes.available), BARRED)
        scores[row] = BARRED
        self._filter(Query(**filters)).apply(scores)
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
                row = (index, self._relation(event.behavior), ids.item.row(str(event.item)))
                if row[2] >= 0:  # an item that nobody has heard of tells nothing
                    sent.append((*row, _microseconds(event.at) if event.at else times[-1]))
        names = ("" if query.user is None else str(query.user) for query in queries)
        users = ids.user.rows(names).to(graph.device)
        requests = Requests(graph, users, torch.tensor(times, device=graph.device), relation)
        if not sent:
            return requests
        user, kind, item, time = torch.tensor(sent, device=graph.device).unbind(1)
        events = Events(user, kind, item, time, torch.ones_like(user, dtype=torch.bool))
        both = requests.history + events
        first = occurrence(graph.pairs(both) * len(ids.relation) + both.relation) == 0
        return replace(requests, sent=replace(events, first=first[-len(sent) :]))

    def _filter(self, query: Query) -> Filter:
        ids, attributes = self.graph.ids, self.graph.attributes

        def rows(names: Collection[str], axis: Vocabulary = ids.item) -> Tensor:
            found = axis.rows([names] if isinstance(names, str) else map(str, names)).to(
                self.graph.device
            )
            return found[found >= 0]

        only = None if query.allow is None else rows(query.allow)
        if query.tags:
            tagged = attributes.tagged_item[torch.isin(attributes.tag, rows(query.tags, ids.tag))]
            only = tagged if only is None else only[torch.isin(only, tagged)]
        return Filter(only, rows(query.deny) if query.deny else None)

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


def _require_some(k: int) -> None:
    if k < 1:
        raise UserError(f"k is {k}. Ask for at least one item.")


def _microseconds(moment: datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)
