"""`neumf`: GMF and MLP fused, from He et al., "Neural Collaborative Filtering" (2017)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from gub_pipeline.core.graph import Graph, Ids
from gub_pipeline.core.model import setting
from gub_pipeline.core.models.gmf import GMF, Product
from gub_pipeline.core.models.mlp import TowerConfig, Towered
from gub_pipeline.core.pairs import Pairs
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules


class NeuMF(Towered):
    """The mean of the two halves' logits, which is the paper's joined last layer at alpha 0.5.

    In pre-training each half has its own loss. They share no weights, so that is two trainings
    on the same batches. It ends after `pretraining` epochs, or when validation stops it.
    """

    @dataclass(frozen=True)
    class Config(TowerConfig):
        pretraining: int = setting(20, "The most epochs in which the halves train apart.", ge=0)

    SEARCH: ClassVar = {**Towered.SEARCH, "pretraining": (0, 3, 10, 20)}
    AXES: ClassVar = {**Towered.AXES, **GMF.AXES}

    pretrained: Tensor

    def __init__(self, config: Config, ids: Ids, rules: Rules) -> None:
        super().__init__(config, ids, rules)
        self.product = Product(ids, config.dim)
        self.register_buffer("pretrained", torch.tensor(False))
        self.apart = False

    def learn(self, graph: Graph, pairs: Pairs, planned: int) -> Iterator[float]:
        apart = 0 if self.pretrained else self.config.pretraining
        self.apart = apart > 0
        self.pretrained.fill_(True)
        for done, loss in enumerate(super().learn(graph, pairs, planned), 1):
            self.apart = done < apart
            yield loss

    def logits(self, users: Tensor, items: Tensor) -> Tensor:
        halves = torch.stack([self.product(users, items), self.tower(users, items)])
        return halves if self.apart else halves.mean(0)

    def score(self, requests: Requests) -> Tensor:
        return (super().score(requests) + self.product.score(requests.users)) / 2
