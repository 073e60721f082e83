"""The shared trainer: epochs, early stopping and the guard against divergence."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from gub_pipeline.core.graph import Graph
from gub_pipeline.core.metrics import MISS
from gub_pipeline.core.model import Model
from gub_pipeline.core.ranking import NotFiniteError, rank_holdout
from gub_pipeline.core.split import Holdout

STOPPING_USERS = 2000  # how many validation requests are scored after each epoch


@dataclass(frozen=True)
class Epoch:
    phase: str
    number: int
    planned: int
    loss: float
    validation: float | None  # NDCG over the whole catalogue with no cut-off, the steadiest figure


@dataclass
class Trainer:
    """Trains one model through any number of phases, and keeps its curves."""

    name: str
    watch: Callable[[Epoch], None] = lambda epoch: None
    curves: list[Epoch] = field(default_factory=list)

    def train(
        self, model: Model, graph: Graph, phase: str, epochs: int, holdout: Holdout | None = None
    ) -> int:
        """Train, go back to the best epoch if the model has patience, and return that epoch."""
        model.trained_users |= graph.active_users
        model.trained_items |= graph.active_items
        holdout = holdout and holdout.sample(STOPPING_USERS)
        patience = getattr(model.config, "patience", 0) if holdout else 0
        best, best_score, best_state = 0, -math.inf, None
        losses = model.train().epochs(graph, epochs)
        for number, loss in zip(range(1, epochs + 1), losses, strict=False):
            score = self._validate(model.eval(), holdout, number, loss)
            self.curves.append(Epoch(phase, number, epochs, loss, score))
            self.watch(self.curves[-1])
            if score is None or not patience:
                best = number
            elif score > best_score:
                best, best_score = number, score
                best_state = {key: value.clone() for key, value in model.state_dict().items()}
            elif number - best >= patience:
                break
            model.train()
        if best_state is not None:
            model.load_state_dict(best_state)
        model.eval()
        return best

    def _validate(
        self, model: Model, holdout: Holdout | None, number: int, loss: float
    ) -> float | None:
        sums = torch.stack([tensor.sum().float() for tensor in model.state_dict().values()])
        try:
            if not (math.isfinite(loss) and sums.isfinite().all()):
                raise NotFiniteError
            if holdout is None:
                return None
            return float(rank_holdout(model, holdout).per_user("full", "ndcg", MISS).mean())
        except NotFiniteError:
            raise NotFiniteError(
                f"{self.name} reached values that are not finite in epoch {number}. "
                f"Lower {self.name.rstrip('+')}.learning_rate."
            ) from None
