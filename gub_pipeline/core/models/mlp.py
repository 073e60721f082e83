"""`mlp`: the multi-layer perceptron of He et al., "Neural Collaborative Filtering" (2017)."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn

from gub_pipeline.core.graph import Ids
from gub_pipeline.core.model import Span, setting
from gub_pipeline.core.models.sampled import Sampled, default
from gub_pipeline.core.pairs import Pairs
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.split import Holdout
from gub_pipeline.core.vectors import lookup, table

BLOCK_VALUES = {"cpu": 1 << 19, "cuda": 1 << 27}  # of the first layer: a cache's, or a GPU's fill
SCORES_A_TRIPLE, MIN_STOPPING_USERS = 100, 500


@dataclass(frozen=True)
class TowerConfig(Sampled.Config):
    width: int = setting(64, "Units in the first hidden layer.", ge=1, le=4096)
    layers: int = setting(2, "Hidden layers, each half as wide as the last.", ge=1, le=8)


class Tower(nn.Module):
    """ReLU layers, each half as wide as the last, over a user's vector joined to an item's.

    The first layer is kept as the user's half and the item's, so that each is computed once.
    """

    def __init__(self, ids: Ids, config: TowerConfig) -> None:
        super().__init__()
        dim, widths = config.dim, [max(config.width >> n, 1) for n in range(config.layers)]
        self.users, self.items = table(len(ids.user), dim), table(len(ids.item), dim)
        self.of_user, self.of_item = nn.Linear(dim, widths[0]), nn.Linear(dim, widths[0], False)
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(widths))
        self.last = nn.Linear(widths[-1], 1)
        # Equal halves and positive weights above them: from the start, vectors that agree score
        # higher. A tower that must discover this by itself overfits first.
        with torch.no_grad():
            self.of_item.weight.copy_(nn.init.orthogonal_(self.of_user.weight))
            self.of_user.bias.zero_()
            for layer in (*self.layers.modules(), self.last):
                if isinstance(layer, nn.Linear):
                    nn.init.xavier_uniform_(layer.weight).abs_()
                    layer.bias.zero_()

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        own = self.of_user(lookup(self.users, users))[:, None]
        if items.numel() > len(self.items):  # then an item is computed once, not for each pair
            return self._top(own + lookup(self.of_item(self.items), items))
        return self._top(own + self.of_item(lookup(self.items, items)))

    @torch.no_grad()
    def score(self, users: Tensor, wanted: Tensor) -> Tensor:
        """Scores of the whole catalogue, in blocks. Items that are not wanted score 0."""
        own, theirs = self.of_user(self.users[users]), self.of_item(self.items[wanted])
        found = own.new_empty(len(own), len(theirs))
        pairs = max(BLOCK_VALUES[own.device.type] // own.shape[1], 1)
        rows = max(pairs // max(len(theirs), 1), 1)
        for items, columns in zip(theirs.split(pairs), found.split(pairs, 1), strict=True):
            for some, block in zip(own.split(rows), columns.split(rows), strict=True):
                block.copy_(self._top(some[:, None] + items))
        scores = own.new_zeros(len(own), len(self.items))
        return scores.index_copy_(1, wanted.nonzero()[:, 0], found)

    def _top(self, values: Tensor) -> Tensor:
        shape, values = values.shape[:2], values.relu_().flatten(0, 1)
        for layer in self.layers:
            values = layer(values).relu_()
        return values.mv(self.last.weight[0]).view(shape) + self.last.bias


class Towered(Sampled):
    """A model that has a tower, alone or beside something else."""

    SEARCH: ClassVar = {**Sampled.SEARCH, "width": (32, 64, 128), "layers": (1, 2, 3)}
    AXES: ClassVar = {**Sampled.AXES, "tower.users": ("user",), "tower.items": ("item",)}

    def __init__(self, config: TowerConfig, ids: Ids, rules: Rules) -> None:
        super().__init__(config, ids, rules)
        self.tower = Tower(ids, config)

    def logits(self, users: Tensor, items: Tensor) -> Tensor:
        return self.tower(users, items)

    def stopping(self, holdout: Holdout) -> Holdout:
        """On a sparse log, scoring everyone would cost many times what the epoch did."""
        users = SCORES_A_TRIPLE * holdout.visible.triple_count // len(self.ids.item)
        return holdout.sample(max(users, MIN_STOPPING_USERS))

    def score(self, requests: Requests) -> Tensor:
        return self.tower.score(requests.users, self.known_items)


class MLP(Towered):
    """A tower alone. It needs a firm penalty, and a step size that runs down to nothing."""

    @dataclass(frozen=True)
    class Config(TowerConfig):
        learning_rate: float = default("learning_rate", 0.008)
        l2: float = setting(0.2, "Weight of the mean squared norm beside the mean loss.", ge=0)
        steps: int = default("steps", 256)
        epochs: int = default("epochs", 18)
        patience: int = default("patience", 8)

    SEARCH: ClassVar = {**Towered.SEARCH, "l2": Span(0.01, 1, log=True)}

    def decay(self, pairs: Pairs) -> float:
        return float(self.config.l2 / (self.known_users.sum() + self.known_items.sum()))
