"""`gub-next`: head + relation lands near the item, and the head is what the user has just done."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn.functional import embedding, normalize

from gub_pipeline.core.crowd import crowd_of
from gub_pipeline.core.graph import Graph, Ids
from gub_pipeline.core.keys import runs
from gub_pipeline.core.model import Model, Reason, Span, setting
from gub_pipeline.core.models.next import calibration, exercises, outsiders, signals
from gub_pipeline.core.models.next.blend import Blend, Slates
from gub_pipeline.core.models.next.candidates import CANDIDATES, choose
from gub_pipeline.core.models.next.encoder import Encoder, Windows
from gub_pipeline.core.models.next.items import Traits
from gub_pipeline.core.models.next.moment import Moment
from gub_pipeline.core.models.next.network_training import NetworkTraining
from gub_pipeline.core.models.next.reasons import explain
from gub_pipeline.core.models.next.timeline import KINDS
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.search import ABSENT, Space, best_allowed, in_order, leaders
from gub_pipeline.core.split import Holdout

T = TypeVar("T")


class Next(Model):
    """A network scores every item, and a blend reorders the likeliest by the live log."""

    @dataclass(frozen=True)
    class Config:
        dim: int = setting(64, "Length of each vector.", ge=2, le=1024)
        learning_rate: float = setting(0.004, "The network's step size.", gt=0)
        dropout: float = setting(0.4, "The share of values dropped in training.", ge=0, lt=1)
        epochs: int = setting(15, "The most passes over the triples in one phase.", ge=1)
        patience: int = setting(3, "Epochs with no gain before training stops; 0 never.", ge=0)
        negatives: int = setting(512, "Items drawn in a step as wrong answers.", ge=1, le=65536)
        practice: float = setting(1.0, "Scales how many requests the blend learns from.", gt=0)

    SEARCH: ClassVar = {
        "dim": (32, 64, 128),
        "learning_rate": Span(0.001, 0.01, log=True),
        "dropout": Span(0.1, 0.6),
    }
    AXES: ClassVar = {
        "items": ("item",),
        "tags": ("tag",),
        "creators": ("user",),
        "learned": ("user",),
        "kinds": ("relation",),
        "encoder.behaviors": ("relation",),
        "encoder.emphasis": ("relation",),
        "encoder.relations": ("relation",),
    }
    BOOKMARKS: ClassVar = ("learned", "trained_until")
    TEAMWORK: ClassVar = True

    config: Config
    items: Tensor  # 0 for an item that training has not met
    tags: Tensor
    creators: Tensor
    learned: Tensor  # how many of each user's triples the network has been trained on
    kinds: Tensor  # under which of the blend's KINDS each behaviour counts
    trained_until: Tensor  # the time of the last event that the network saw
    foresees: Tensor  # whether the blend has had a time cut, to learn of requests after that time

    def __init__(self, config: Config, ids: Ids, rules: Rules) -> None:
        super().__init__(config, ids, rules)
        users, dim = len(ids.user), config.dim
        self.register_buffer("items", torch.zeros(len(ids.item), dim))
        self.register_buffer("tags", torch.zeros(len(ids.tag), dim))
        self.register_buffer("creators", torch.zeros(users, dim if rules.creates else 0))
        self.register_buffer("learned", torch.zeros(users, dtype=torch.int64))
        self.register_buffer("kinds", torch.full((len(ids.relation),), KINDS - 1))
        self.register_buffer("trained_until", torch.tensor(0))
        self.register_buffer("foresees", torch.tensor(False))
        self.encoder, self.blend = Encoder(dim, len(ids.relation), config.dropout), Blend()

    def reserved(self, graph: Graph) -> Tensor:
        return exercises.reserved(graph, self.rules)

    def epochs(self, graph: Graph, planned: int) -> Iterator[float]:
        """Once the blend is fitted, an epoch reads what is new and only a sample of the rest."""
        order = graph.by_user
        stream = graph.events[order if self.rules.repeats else order[graph.events.first[order]]]
        if not len(stream):
            return
        lengths = stream.user.bincount(minlength=len(self.learned))
        new = runs(lengths)[1] >= self.learned.repeat_interleave(lengths)
        new |= (stream.time > self.trained_until) | ~self.blend.fitted
        if not self.blend.fitted:
            counts = graph.events.relation.bincount(minlength=len(self.kinds))
            counts[self.rules.relation(graph)] = len(graph) + 1
            ranks = counts.argsort(descending=True, stable=True).argsort()
            self.kinds.copy_(ranks.clamp(max=KINDS - 1))
        self.learned.copy_(lengths)
        self.trained_until.copy_(crowd_of(graph).events.time[-1])
        training = NetworkTraining(self, graph, stream, new)
        while True:
            yield training.epoch()

    def catch_up(self, epochs: int, new_share: float) -> int:
        return max(1, round(epochs * min(1, 0.05 + 0.8 * new_share)))

    def calibrate(self, validated: Sequence[tuple[Self, Holdout]]) -> None:
        """Where most requests fall on the log's first moment, trends cannot be learned."""
        for model in (self, *(model for model, _ in validated)):
            model.foresees.fill_(any(holdout.protocol == "time" for _, holdout in validated))
        if any(h.at.median() > h.graph.events.time[h.shown.byte().argmax()] for _, h in validated):
            calibration.calibrate(self, validated)

    def serve_from(self, moment: int) -> None:
        self.trained_until.fill_(moment)

    def serves(self, requests: Requests) -> Tensor:
        return requests.history_lengths > 0

    def scorable(self, graph: Graph) -> Tensor:
        return graph.catalogue

    @torch.no_grad()
    def score(self, requests: Requests) -> Tensor:
        """Candidates get the log of their chance. The rest follow, by network and trend."""
        moment, graph = self.moment(requests), requests.graph
        heads = self.heads(moment)
        network = heads @ self.vectors(graph).T
        if not self.blend.fitted:
            return network
        scores = outsiders.merits(network, outsiders.log_trend(moment))
        network.index_fill_(1, (~graph.catalogue).nonzero()[:, 0], ABSENT)
        first_stage = best_allowed(network, CANDIDATES, moment.barred)
        slates = self.slates(moment, heads, choose(moment, first_stage))
        blended = self.blend(slates)
        floor = blended.where(slates.offered, 0).amin(1, keepdim=True) - 1
        scores += floor - scores.amax(1, keepdim=True)
        return scores.scatter_(1, slates.items, blended.where(slates.offered, floor))

    def space(self, graph: Graph) -> Space:
        return self._derived(graph, "space", lambda: Space(self.vectors(graph), 0, graph.catalogue))

    def shortlist(self, requests: Requests, count: int, space: Space) -> tuple[Tensor, Tensor]:
        moment, vectors = self.moment(requests), self.vectors(requests.graph)
        if self.blend.fitted:
            slates = self.searched(moment, space)
            return slates.items.where(slates.offered, -1), self.blend(slates)
        heads = self.heads(moment)
        items = space.nearest(heads, count, moment.barred)
        return items, torch.stack([(vectors[column] * heads).sum(1) for column in items.T], 1)

    def similarity(self, graph: Graph, item: int) -> Tensor:
        """The cosine of the items' vectors."""
        vectors = normalize(self.vectors(graph))
        return vectors @ vectors[item] if vectors[item].any() else super().similarity(graph, item)

    @torch.no_grad()
    def reasons(self, request: Requests, items: Tensor) -> list[list[Reason]]:
        return explain(self, request, items)

    def moved_to(self, ids: Ids, rules: Rules | None = None) -> Self:
        """Under other rules the network is kept, but the blend and the creators start again."""
        if rules is None or rules == self.rules:
            return super().moved_to(ids)
        other, state = type(self)(self.config, self.ids, rules), self.state_dict()
        kept = {k: v for k, v in state.items() if not k.startswith(("blend.", "creators"))}
        other.load_state_dict(kept, strict=False)
        return other.moved_to(ids)

    def moment(self, requests: Requests, ahead: bool | None = None) -> Moment:
        later = (requests.at > self.trained_until) & self.foresees
        return Moment(
            requests, self.rules, self.kinds, later if ahead is None else later.fill_(ahead)
        )

    def heads(self, moment: Moment) -> Tensor:
        """The point near which each request's next item should lie."""
        requests, past = moment.requests, moment.events if self.rules.repeats else moment.triples
        vectors, at = self.vectors(requests.graph), moment.user_time[:, None]
        wanted, readable = torch.full_like(at, requests.relation), (past.item >= 0)[:, None]
        windows = Windows(past.relation.clamp(min=0), past.time, readable, wanted, at)
        return self.encoder(embedding(past.item.clamp(min=0), vectors), windows)[:, 0]

    def searched(self, moment: Moment, space: Space | None) -> Slates:
        """The slates that a search gives. With no space, the network has no part in them."""
        graph, relation = moment.requests.graph, moment.requests.relation
        if space is None:
            counts = graph.popularity(relation)
            order = graph.memo(("popular", relation), lambda: in_order(counts, graph.catalogue))
            return self.slates(
                moment, None, choose(moment, leaders(order, CANDIDATES, moment.barred))
            )
        heads = self.heads(moment)
        return self.slates(
            moment, heads, choose(moment, space.nearest(heads, CANDIDATES, moment.barred))
        )

    def slates(self, moment: Moment, heads: Tensor | None, chosen: tuple[Tensor, Tensor]) -> Slates:
        """The given candidates, with their signals."""
        items, offered = chosen
        opinion = torch.zeros(*items.shape, signals.WIDTHS["network"], device=items.device)
        if heads is not None:
            vectors = embedding(items, self.vectors(moment.requests.graph))
            opinion = signals.of_network((heads[:, None] @ vectors.mT)[:, 0], vectors, offered)
        return Slates(items, offered, *signals.of_log(moment, items, opinion))

    def trait_tables(self) -> list[Tensor]:
        return [self.tags, self.creators.view(-1, self.config.dim)]

    def vectors(self, graph: Graph) -> Tensor:
        """Each item's vector, with the tags and the creator that this graph gives it."""

        def build() -> Tensor:
            traits = graph.memo(("traits", self.rules), lambda: Traits.of(graph, self.rules))
            return self.items + traits.vectors(torch.cat(self.trait_tables()))

        return self._derived(graph, "vectors", build)

    def _derived(self, graph: Graph, key: str, build: Callable[[], T]) -> T:
        """Something built from a graph and these weights, kept until either changes."""
        kept: WeakKeyDictionary[Next, tuple[int, T]] = graph.memo(key, WeakKeyDictionary)
        version = self.items._version  # torch counts the writes, and each one of training's is here
        if self not in kept or kept[self][0] != version:
            kept[self] = version, build()
        return kept[self][1]
