"""`pmf`: Salakhutdinov and Mnih, "Probabilistic Matrix Factorization" (2007)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from gub_pipeline.core.graph import Ids
from gub_pipeline.core.models.sampled import Sampled, default
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.vectors import dots, lookup, table


class PMF(Sampled):
    """Squared error of a dot product, under Gaussian priors. Sampled zeros stand for ratings."""

    @dataclass(frozen=True)
    class Config(Sampled.Config):
        l2: float = default("l2", 3.0)

    AXES: ClassVar = {**Sampled.AXES, "users": ("user",), "items": ("item",)}

    def __init__(self, config: Config, ids: Ids, rules: Rules) -> None:
        super().__init__(config, ids, rules)
        self.users, self.items = table(len(ids.user), config.dim), table(len(ids.item), config.dim)

    def logits(self, users: Tensor, items: Tensor) -> Tensor:
        return dots(lookup(self.users, users), self.items, items)

    def loss(self, logits: Tensor) -> Tensor:
        return torch.cat([logits[:, :1] - 1, logits[:, 1:]], 1).square()

    def score(self, requests: Requests) -> Tensor:
        return self.users[requests.users] @ self.items.T
