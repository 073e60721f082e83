"""Training on a matrix's ones, each beside a few sampled zeros."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from math import ceil
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import softplus

from gub_pipeline.core.graph import Graph
from gub_pipeline.core.model import Span, setting
from gub_pipeline.core.models.baseline import Baseline
from gub_pipeline.core.pairs import Pairs
from gub_pipeline.core.vectors import lookup

MAX_BATCH = 65_536
FEW_STEPS, SMALL_BATCH = 64, 512  # an epoch has more steps than that only if batches stay this big
COPIES = 9  # of the weights: gradient, Adam's two moments, best epoch, checkpoints and saving


class Sampled(Baseline):
    """A subclass gives `logits`, and a `loss` if it is not the log loss."""

    @dataclass(frozen=True)
    class Config:
        dim: int = setting(64, "Length of each vector.", ge=1, le=4096)
        learning_rate: float = setting(0.003, "Adam's first step size.", gt=0)
        l2: float = setting(1.0, "Weight of the squared norm beside the summed loss.", ge=0)
        negatives: int = setting(4, "Sampled items beside each of a user's own.", ge=1, le=256)
        steps: int = setting(
            64, "Batches in an epoch; fewer on a tiny log, more on a huge one.", ge=1
        )
        epochs: int = setting(60, "The most passes over the pairs in one phase.", ge=1)
        patience: int = setting(4, "Epochs with no gain before training stops; 0 never.", ge=0)

    SEARCH: ClassVar[dict[str, Span | tuple[Any, ...]]] = {
        "dim": (16, 32, 64, 128),
        "learning_rate": Span(0.001, 0.05, log=True),
        "l2": Span(0.003, 10, log=True),
        "negatives": (1, 4, 8),
    }

    @classmethod
    def footprint(cls, config: Any, graph: Graph) -> int:
        tables = len(cls.AXES) - len(Baseline.AXES)  # half are the users', half the items'
        return 4 * COPIES * config.dim * (len(graph.ids.user) + len(graph.ids.item)) * tables // 2

    def logits(self, users: Tensor, items: Tensor) -> Tensor:
        """Scores of `users` [batch] for their `items` [batch, n]."""
        raise NotImplementedError

    def loss(self, logits: Tensor) -> Tensor:
        """The loss of each logit, where the first column is a one and the others are zeros."""
        return softplus(torch.cat([-logits[..., :1], logits[..., 1:]], -1))

    def decay(self, pairs: Pairs) -> float:
        """The L2 penalty, as a weight decay beside a batch's mean loss."""
        return float(self.config.l2) / len(pairs)

    def learn(self, graph: Graph, pairs: Pairs, planned: int) -> Iterator[float]:
        config, device, pool = self.config, graph.device, pairs.columns.unique()
        steps = min(config.steps, max(len(pairs) // SMALL_BATCH, FEW_STEPS), len(pairs))
        steps = max(steps, ceil(len(pairs) / MAX_BATCH))
        optimizer = torch.optim.Adam(
            self.parameters(), config.learning_rate, weight_decay=self.decay(pairs), fused=True
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: 1 - n / (planned * steps))
        for _ in range(planned):
            total = torch.zeros((), device=device)
            for batch in torch.randperm(len(pairs), device=device).tensor_split(steps):
                batch = batch.sort().values  # so that memory is read in order
                users, own = lookup(pairs.rows, batch), lookup(pairs.columns, batch)[:, None]
                drawn = torch.randint(len(pool), (len(batch), config.negatives), device=device)
                others = lookup(pool, drawn)
                items = torch.cat([own, others], 1)
                counted = torch.ones_like(items, dtype=torch.bool)
                counted[:, 1:] = ~pairs.holds(users[:, None], others)  # a user's own is no zero
                loss = (self.loss(self.logits(users, items)) * counted).sum() / len(batch)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                schedule.step()
                total += loss.detach()
            optimizer.zero_grad()
            yield float(total) / steps


def default(name: str, value: float) -> Any:
    """A setting of Sampled.Config, with another default."""
    about = next(field for field in fields(Sampled.Config) if field.name == name)
    return setting(value, **about.metadata)
