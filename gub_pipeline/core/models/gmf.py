"""`gmf`: generalised matrix factorisation, from He et al., "Neural Collaborative Filtering"."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from gub_pipeline.core.graph import Ids
from gub_pipeline.core.models.sampled import Sampled
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.vectors import dots, lookup, table


class Product(nn.Module):
    """A linear layer over the element-wise product of a user's vector and an item's."""

    def __init__(self, ids: Ids, dim: int) -> None:
        super().__init__()
        self.users, self.items = table(len(ids.user), dim), table(len(ids.item), dim)
        self.weight, self.bias = nn.Parameter(torch.ones(dim)), nn.Parameter(torch.zeros(()))

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        return self.join(lookup(self.users, users), self.items, items)

    def join(self, users: Tensor, items: Tensor, rows: Tensor) -> Tensor:
        """Each of some users' vectors with its own `rows` of the items'."""
        return dots(users * self.weight, items, rows) + self.bias

    def catalogue(self, users: Tensor, items: Tensor) -> Tensor:
        """Every one of some users' vectors with every one of some items'."""
        return torch.addmm(self.bias, users * self.weight, items.T)

    def score(self, users: Tensor) -> Tensor:
        return self.catalogue(self.users[users], self.items)


class GMF(Sampled):
    AXES: ClassVar = {**Sampled.AXES, "product.users": ("user",), "product.items": ("item",)}

    def __init__(self, config: Sampled.Config, ids: Ids, rules: Rules) -> None:
        super().__init__(config, ids, rules)
        self.product = Product(ids, config.dim)

    def logits(self, users: Tensor, items: Tensor) -> Tensor:
        return self.product(users, items)

    def score(self, requests: Requests) -> Tensor:
        return self.product.score(requests.users)
