"""`lightgcn`: He et al., "LightGCN: Simplifying and Powering Graph Convolution Network" (2020)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import softplus

from gub_pipeline.core.graph import Graph, Ids
from gub_pipeline.core.model import setting
from gub_pipeline.core.models.sampled import Sampled, default
from gub_pipeline.core.pairs import Pairs
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.vectors import dots, lookup, table

MEMORY = 5  # about how many epochs the served vectors are averaged over


class Convolution:
    """The mean of the layers of light graph convolution, over users' and items' vectors."""

    def __init__(self, pairs: Pairs, layers: int) -> None:
        self.layers, self.sides = layers, (pairs, pairs.transposed())
        self.weights = [
            (own.counts[own.rows] * other.counts[own.columns]).rsqrt()
            for own, other in (self.sides, self.sides[::-1])
        ]

    def __call__(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        users, items = users.detach(), items.detach()
        sums = users.clone(), items.clone()
        for _ in range(self.layers):
            users, items = (
                self.sides[0].times(items, self.weights[0]),
                self.sides[1].times(users, self.weights[1]),
            )
            sums[0].add_(users)
            sums[1].add_(items)
        return sums[0].div_(self.layers + 1), sums[1].div_(self.layers + 1)


class Convolved(torch.autograd.Function):
    """The convolution is linear and symmetric, so it is its own backward pass."""

    @staticmethod
    def forward(context: Any, convolution: Convolution, *tables: Tensor) -> tuple[Tensor, Tensor]:
        context.convolution = convolution
        return convolution(*tables)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, *context.convolution(*gradients)


class LightGCN(Sampled):
    """Dot products of vectors smoothed over the whole graph at every step, under the BPR loss."""

    @dataclass(frozen=True)
    class Config(Sampled.Config):
        learning_rate: float = default("learning_rate", 0.03)
        l2: float = default("l2", 0.15)
        negatives: int = default("negatives", 1)
        steps: int = default("steps", 16)
        epochs: int = default("epochs", 100)
        patience: int = default("patience", 8)
        layers: int = setting(2, "Rounds of convolution.", ge=0, le=8)

    SEARCH: ClassVar = {**Sampled.SEARCH, "layers": (1, 2, 3, 4)}
    AXES: ClassVar = {
        **Sampled.AXES,
        **dict.fromkeys(["users", "smooth_users"], ("user",)),
        **dict.fromkeys(["items", "smooth_items"], ("item",)),
    }

    smooth_users: Tensor
    smooth_items: Tensor

    def __init__(self, config: Config, ids: Ids, rules: Rules) -> None:
        super().__init__(config, ids, rules)
        self.users, self.items = (table(len(n), config.dim, 0.1) for n in (ids.user, ids.item))
        self.register_buffer("smooth_users", torch.zeros_like(self.users))
        self.register_buffer("smooth_items", torch.zeros_like(self.items))

    def learn(self, graph: Graph, pairs: Pairs, planned: int) -> Iterator[float]:
        self.convolution = Convolution(pairs, self.config.layers)
        for done, loss in enumerate(super().learn(graph, pairs, planned), 1):
            users, items = self.convolution(self.users, self.items)
            self.smooth_users.lerp_(users, share := max(2 / (done + 1), 1 / MEMORY))
            self.smooth_items.lerp_(items, share)
            yield loss

    def logits(self, users: Tensor, items: Tensor) -> Tensor:
        of_users, of_items = Convolved.apply(self.convolution, self.users, self.items)
        return dots(lookup(of_users, users), of_items, items)

    def loss(self, logits: Tensor) -> Tensor:
        margins = softplus(logits[:, 1:] - logits[:, :1]) / self.config.negatives
        return torch.cat([torch.zeros_like(logits[:, :1]), margins], 1)

    def score(self, requests: Requests) -> Tensor:
        return self.smooth_users[requests.users] @ self.smooth_items.T
