"""`diag-style`: graph attention joined with an MLP, after the outline of DIAG in the GUB paper."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from gub_pipeline.core.graph import Graph, Ids
from gub_pipeline.core.models.gmf import GMF, Product
from gub_pipeline.core.models.mlp import TowerConfig, Towered
from gub_pipeline.core.models.sampled import default
from gub_pipeline.core.pairs import Pairs
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.vectors import lookup, table


class Attention(nn.Module):
    """One head of graph attention: each row gets a weighted mean of its columns' vectors."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.of_row, self.of_column = (nn.Parameter(torch.randn(dim) / dim**0.5) for _ in range(2))

    def forward(self, edges: Pairs, rows: Tensor, columns: Tensor) -> Tensor:
        logits = lookup(rows @ self.of_row, edges.rows)
        logits = leaky_relu(logits + lookup(columns @ self.of_column, edges.columns), 0.2)
        zeros = rows.new_zeros(len(rows))
        most = zeros.scatter_reduce(0, edges.rows, logits.detach(), "amax", include_self=False)
        weights = (logits - most[edges.rows]).exp()
        weights = weights / lookup(zeros.index_add(0, edges.rows, weights), edges.rows)
        return edges.times(columns, weights)


class DiagStyle(Towered):
    """A user attends over the items that they created, and an item over its creators' results.

    So items that share a creator inform each other, with their tags. With no creators, every
    behaviour but the target takes the place of creating.
    """

    @dataclass(frozen=True)
    class Config(TowerConfig):
        steps: int = default("steps", 32)

    AXES: ClassVar = {
        **Towered.AXES,
        **GMF.AXES,
        "attended_users": ("user",),
        "attended_items": ("item",),
        "tags": ("tag",),
    }

    attended_users: Tensor
    attended_items: Tensor

    def __init__(self, config: Config, ids: Ids, rules: Rules) -> None:
        super().__init__(config, ids, rules)
        self.product, self.tags = Product(ids, config.dim), table(len(ids.tag), config.dim)
        self.over_items, self.over_creators = Attention(config.dim), Attention(config.dim)
        self.register_buffer("attended_users", torch.zeros_like(self.product.users))
        self.register_buffer("attended_items", torch.zeros_like(self.product.items))

    def learn(self, graph: Graph, pairs: Pairs, planned: int) -> Iterator[float]:
        events, attributes = graph.triples, graph.attributes
        side = self.rules.creations(graph, events)
        if not side.any():
            side = events.relation != self.rules.relation(graph)
        self.made = Pairs.of(events.user[side], events.item[side], pairs.shape)
        self.makers = self.made.transposed()
        shape = (len(self.ids.item), len(self.tags))
        self.tagged = Pairs.of(attributes.tagged_item, attributes.tag, shape)
        self.meet(self.made)
        for loss in super().learn(graph, pairs, planned):
            with torch.no_grad():
                self.attended_users, self.attended_items = self._attend()
            yield loss

    def logits(self, users: Tensor, items: Tensor) -> Tensor:
        of_users, of_items = self._attend()
        attended = self.product.join(lookup(of_users, users), of_items, items)
        return attended + self.tower(users, items)

    def score(self, requests: Requests) -> Tensor:
        users = self.attended_users[requests.users]
        return super().score(requests) + self.product.catalogue(users, self.attended_items)

    def _attend(self) -> tuple[Tensor, Tensor]:
        users, tagged = self.product.users, self.tagged
        items: Tensor = self.product.items
        if len(tagged):
            items = items + tagged.times(self.tags, 1 / tagged.counts[tagged.rows])
        works = self.over_items(self.made, users, items)
        return users + works, items + self.over_creators(self.makers, items, works)
