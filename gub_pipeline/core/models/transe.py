"""`gub`: TransE over (user, behaviour, item) triples, as the GUB paper has it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from gub_pipeline.core.graph import Graph, Ids
from gub_pipeline.core.model import Model, Reason, Span, setting
from gub_pipeline.core.models.transe_training import TransETraining
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.search import Space


class TransE(Model):
    """An item scores higher the nearer it lies to user + relation."""

    @dataclass(frozen=True)
    class Config:
        dim: int = setting(100, "Length of each vector.", ge=1, le=4096)
        margin: float = setting(0.3, "How much nearer a triple must be than a corruption.", gt=0)
        learning_rate: float = setting(0.003, "Nadam's step size.", gt=0)
        epochs: int = setting(200, "The most passes over the triples in one phase.", ge=1)
        patience: int = setting(
            8, "Epochs with no gain that end training, once the loss has settled; 0 never.", ge=0
        )
        batch_size: int = setting(2048, "Triples in a step.", ge=1, le=65536)
        negatives: int = setting(256, "Corruptions of each triple, half on each side.", ge=2)

    SEARCH: ClassVar = {
        "dim": (50, 100, 200, 400),
        "margin": Span(0.05, 1.5, log=True),
        "learning_rate": Span(0.001, 0.03, log=True),
    }
    AXES: ClassVar = {"users": ("user",), "items": ("item",), "relations": ("relation",)}
    TEAMWORK: ClassVar = True
    STEEP: ClassVar = 0.95  # validation dips between learning what is popular and who likes what

    config: Config
    users: Tensor
    items: Tensor
    relations: Tensor

    def __init__(self, config: Config, ids: Ids, rules: Rules) -> None:
        super().__init__(config, ids, rules)
        users, items, relations = (
            nn.init.xavier_uniform_(torch.empty(len(names), config.dim))
            for names in (ids.user, ids.item, ids.relation)
        )
        self.register_buffer("users", normalize(users))
        self.register_buffer("items", items)
        self.register_buffer("relations", normalize(relations))

    def epochs(self, graph: Graph, planned: int) -> Iterator[float]:
        tables = (self.users, self.items, self.relations)
        training = TransETraining(tables, graph, self.config)
        while True:
            loss = training.epoch()
            for table, trained in zip(tables, training.tables(), strict=True):
                table.copy_(trained)
            yield loss

    def catch_up(self, epochs: int, new_share: float) -> int:
        return max(1, round(epochs * min(1, 0.03 + 2 * new_share)))

    def score(self, requests: Requests) -> Tensor:
        ideal = self._ideal(requests)
        squared = torch.addmm(self.items.square().sum(1), ideal, self.items.T, alpha=-2)
        return squared.add_(ideal.square().sum(1, keepdim=True)).clamp_(min=0).sqrt_().neg_()

    def space(self, graph: Graph) -> Space:
        present = self.trained_items & graph.catalogue & graph.attributes.available
        return Space(self.items, self.items.square().sum(1) / -2, present)

    def shortlist(self, requests: Requests, count: int, space: Space) -> tuple[Tensor, Tensor]:
        ideal = self._ideal(requests)
        items = space.nearest(ideal, count, requests.barred(self.rules))
        gaps = (self.items[column] - ideal for column in items.T)
        return items, -torch.stack([gap.norm(dim=1) for gap in gaps], 1)

    def serves(self, requests: Requests) -> Tensor:
        history = requests.history
        usable = history.user[self.trained_items[history.item]].bincount(minlength=len(requests))
        return super().serves(requests) | (usable > 0)

    def similarity(self, graph: Graph, item: int) -> Tensor:
        if not self.trained_items[item]:
            return super().similarity(graph, item)
        return -(self.items - self.items[item]).norm(dim=1)

    def reasons(self, request: Requests, items: Tensor) -> list[list[Reason]]:
        """A user's vector is not a sum of parts, so name their past items that lie nearest."""
        past = request.history[request.history.first & self.trained_items[request.history.item]]
        gaps = torch.cdist(self.items[items], self.items[past.item])
        nearest = gaps.topk(min(3, len(past)), largest=False)
        return [
            [
                Reason("nearby", 1 / (1 + gap), int(past.item[event]), int(past.relation[event]))
                for gap, event in zip(row_gaps, events, strict=True)
            ]
            for row_gaps, events in zip(*(part.tolist() for part in nearest), strict=True)
        ]

    def _ideal(self, requests: Requests) -> Tensor:
        return self._heads(requests) + self.relations[requests.relation]

    def _heads(self, requests: Requests) -> Tensor:
        """Users' vectors. One that training never saw is placed where their items point back to."""
        heads, strangers = self.users[requests.users], ~super().serves(requests)
        if not strangers.any():
            return heads
        past = requests.history
        past = past[strangers[past.user] & self.trained_items[past.item]]
        pointed = self.items[past.item] - self.relations[past.relation]
        placed = normalize(torch.zeros_like(heads).index_add_(0, past.user, pointed))
        return torch.where(strangers[:, None], placed, heads)
