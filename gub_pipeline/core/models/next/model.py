"""`gub-next`: head + relation lands near the item, and the head is what the user has just done."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn.functional import embedding, normalize

from gub_pipeline.core.graph import Graph, Ids
from gub_pipeline.core.model import Model, Reason, Span, setting
from gub_pipeline.core.models.next import calibration, candidates, exercises, signals
from gub_pipeline.core.models.next.blend import Blend, Slates
from gub_pipeline.core.models.next.encoder import HISTORY, Encoder, Windows
from gub_pipeline.core.models.next.items import Traits
from gub_pipeline.core.models.next.moment import Moment
from gub_pipeline.core.models.next.network_training import NetworkTraining
from gub_pipeline.core.models.next.timeline import KINDS, Timeline
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.split import Holdout

CATCH = 0.08


class Next(Model):
    """A network scores every item, and a blend reorders the likeliest by the live log."""

    @dataclass(frozen=True)
    class Config:
        dim: int = setting(64, "Length of each vector.", ge=2, le=1024)
        learning_rate: float = setting(0.004, "The network's step size.", gt=0)
        dropout: float = setting(0.3, "The share of values dropped in training.", ge=0, lt=1)
        epochs: int = setting(15, "The most passes over the triples in one phase.", ge=1)
        patience: int = setting(3, "Epochs with no gain before training stops; 0 never.", ge=0)
        negatives: int = setting(1024, "Items drawn in each step as wrong answers.", ge=1)

    SEARCH: ClassVar = {
        "dim": (32, 64, 128),
        "learning_rate": Span(0.001, 0.01, log=True),
        "dropout": Span(0.1, 0.6),
    }
    AXES: ClassVar = {
        "items": ("item",),
        "tags": ("tag",),
        "creators": ("user",),
        "kinds": ("relation",),
        "encoder.behaviors": ("relation",),
        "encoder.emphasis": ("relation",),
        "encoder.relations": ("relation",),
    }

    config: Config
    items: Tensor  # the last column of these three tables is a bias
    tags: Tensor
    creators: Tensor
    kinds: Tensor  # under which of the blend's KINDS each behaviour counts
    trained_until: Tensor  # the time of the last event that the network saw

    def __init__(self, config: Config, ids: Ids, rules: Rules) -> None:
        super().__init__(config, ids, rules)
        creators = len(ids.user) if rules.creates else 0
        for name, rows in (
            ("items", len(ids.item)),
            ("tags", len(ids.tag)),
            ("creators", creators),
        ):
            self.register_buffer(name, torch.zeros(rows, config.dim + 1))
        if not rules.creates:
            self.AXES = {k: v for k, v in self.AXES.items() if k != "creators"}
        self.register_buffer("kinds", torch.full((len(ids.relation),), KINDS - 1))
        self.register_buffer("trained_until", torch.tensor(0))
        self.encoder = Encoder(config.dim, len(ids.relation), config.dropout)
        self.blend = Blend()

    def reserved(self, graph: Graph) -> Tensor:
        return exercises.reserved(graph, self.rules)

    def epochs(self, graph: Graph, planned: int) -> Iterator[float]:
        if not self.blend.fitted:
            counts = graph.events.relation.bincount(minlength=len(self.kinds))
            counts[self.rules.relation(graph)] = len(graph) + 1
            ranks = counts.argsort(descending=True, stable=True).argsort()
            self.kinds.copy_(ranks.clamp(max=KINDS - 1))
        if not len(graph):
            return
        self.trained_until.copy_(graph.events.time[-1])
        training = NetworkTraining(self, graph)
        while True:
            yield training.epoch()

    def catch_up(self, epochs: int, new_share: float) -> int:
        return max(1, round(epochs * min(1, 0.03 + 0.8 * new_share)))

    def calibrate(self, validated: Sequence[tuple[Self, Holdout]]) -> None:
        if validated:
            calibration.calibrate(self, validated)

    def serves(self, requests: Requests) -> Tensor:
        return requests.history_lengths > 0

    def scorable(self, graph: Graph) -> Tensor:
        return graph.catalogue

    @torch.no_grad()
    def score(self, requests: Requests) -> Tensor:
        if not self.blend.fitted:
            return self._network(Moment(requests, None))[0]
        slates, scores = self.slates(requests)
        blended = self.blend(slates)
        floor = blended.where(slates.offered, 0).amin(1, keepdim=True) - 1
        scores += floor - scores.amax(1, keepdim=True)
        return scores.scatter_(1, slates.items, blended.where(slates.offered, floor))

    @torch.no_grad()
    def slates(self, requests: Requests, sighted: bool = True, ahead=None) -> tuple[Slates, Tensor]:
        graph = requests.graph
        key = ("timeline", *self.kinds.tolist())
        moment = Moment(requests, graph.memo(key, lambda: Timeline(graph, self.kinds)))
        if sighted:
            scores, tastes = self._network(moment)
        else:
            scores = graph.popularity(requests.relation).log1p().expand(len(requests), -1)
        items, offered = candidates.choose(moment, scores, self.rules)
        count = items.shape[1]
        if sighted:
            own = scores.gather(1, items)
            vectors = embedding(items, self.vectors(graph))
            tastes = (vectors[:, :, :-1] @ tastes[:, :, None])[:, :, 0]
            from gub_pipeline.core.models.next import network_training as nt

            if not nt.NEAR:
                tastes = vectors[:, :, -1]
            totals = own.masked_fill(~offered, -1e4).logsumexp(1)
            network = signals.of_network(own, tastes, totals, (vectors[:, :, 0] != 0).float())
        else:
            network = scores.new_zeros(*items.shape, signals.WIDTHS["network"])
        columns = torch.full(scores.shape, count, dtype=torch.int16, device=graph.device)
        columns.scatter_(1, items, torch.arange(count).to(columns).expand_as(items))
        trends, ages, busy = signals.of_items(moment, items)
        parts = [network, trends, ages, signals.of_user(moment, columns, count, self.kinds)]
        parts.append(signals.of_companions(moment, columns, count))
        ahead = (
            requests.at > self.trained_until
            if ahead is None
            else torch.full_like(offered[:, 0], ahead)
        )
        context = signals.of_request(moment, self.kinds, busy, ahead)
        context = torch.cat([context, network[:, 0, -1:]], 1)
        return Slates(items, offered, torch.cat(parts, 2), context), scores

    def similarity(self, graph: Graph, item: int) -> Tensor:
        vectors = normalize(self.vectors(graph)[:, :-1])
        return vectors @ vectors[item] if vectors[item].any() else super().similarity(graph, item)

    def vectors(self, graph: Graph) -> Tensor:
        """Each item's vector and bias, with the tags and creator that this graph gives it."""
        kept: WeakKeyDictionary = graph.memo("item vectors", WeakKeyDictionary)
        version, vectors = kept.get(self, (None, self.items))
        if version != self.items._version:
            traits = graph.memo(("traits", self.rules), lambda: Traits.of(graph, self.rules))
            vectors = self.items + traits.vectors(torch.cat([self.tags, self.creators]))
            kept[self] = self.items._version, vectors
        return vectors

    def _network(self, moment: Moment) -> tuple[Tensor, Tensor]:
        requests, past = moment.requests, moment.latest(HISTORY, self.rules.repeats)
        vectors, at = self.vectors(requests.graph), moment.user_time[:, None]
        wanted = torch.full_like(at, requests.relation)
        readable = (past.item >= 0)[:, None]
        windows = Windows(past.relation.clamp(min=0), past.time, readable, wanted, at)
        heads, tastes = self.encoder(
            embedding(past.item.clamp(min=0), vectors)[:, :, :-1], windows
        )[:, :, 0]
        return torch.cat([heads, torch.ones_like(heads[:, :1])], 1) @ vectors.T, tastes
