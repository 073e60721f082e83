"""`neumf`: GMF and MLP fused, from He et al., "Neural Collaborative Filtering" (2017)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from gub_pipeline.core.graph import Graph, Ids
from gub_pipeline.core.model import setting
from gub_pipeline.core.models.gmf import GMF, Product
from gub_pipeline.core.models.mlp import MLP
from gub_pipeline.core.pairs import Pairs
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules


class NeuMF(MLP):
    """The mean of the two halves' logits, which is the paper's joined last layer at alpha 0.5.

    In pre-training each half has its own loss. They share no weights, so that is two trainings
    on the same batches.
    """

    @dataclass(frozen=True)
    class Config(MLP.Config):
        pretraining: int = setting(10, "The first epochs, in which the halves train apart.", ge=0)

    SEARCH: ClassVar = {**MLP.SEARCH, "pretraining": (0, 3, 10, 20)}
    AXES: ClassVar = {**MLP.AXES, **GMF.AXES}

    age: Tensor  # in epochs

    def __init__(self, config: Config, ids: Ids, rules: Rules) -> None:
        super().__init__(config, ids, rules)
        self.product = Product(ids, config.dim)
        self.register_buffer("age", torch.tensor(0))
        self.apart = False

    def learn(self, graph: Graph, pairs: Pairs, planned: int) -> Iterator[float]:
        self.apart = int(self.age) < self.config.pretraining
        for loss in super().learn(graph, pairs, planned):
            self.apart = int(self.age.add_(1)) < self.config.pretraining
            yield loss

    def logits(self, users: Tensor, items: Tensor) -> Tensor:
        halves = torch.stack([self.product(users, items), self.tower(users, items)])
        return halves if self.apart else halves.mean(0)

    def score(self, requests: Requests) -> Tensor:
        return (super().score(requests) + self.product.score(requests.users)) / 2
