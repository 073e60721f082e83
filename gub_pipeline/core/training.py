"""The shared trainer: epochs, early stopping and the guard against divergence."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from gub_pipeline.core import team
from gub_pipeline.core.graph import Graph
from gub_pipeline.core.journal import Epoch, Journal, Progress
from gub_pipeline.core.metrics import MISS
from gub_pipeline.core.model import Model
from gub_pipeline.core.ranking import NotFiniteError, rank_holdout
from gub_pipeline.core.split import Holdout

STOPPING_USERS = 2000  # how many validation requests are scored after each epoch


@dataclass
class Trainer:
    """Trains one model through any number of phases, and keeps its curves."""

    name: str
    watch: Callable[[Epoch], None] = lambda epoch: None
    journal: Journal | None = None
    curves: list[Epoch] = field(default_factory=list)

    def train(
        self, model: Model, graph: Graph, phase: str, epochs: int, holdout: Holdout | None = None
    ) -> int:
        """Train, go back to the best epoch if the model has patience, and return that epoch."""
        model.trained_users |= graph.active_users
        model.trained_items |= graph.active_items
        progress = self.journal.resume(phase, model) if self.journal else Progress()
        if not progress.done:
            with team.apart(graph.device):
                self._epochs(model, graph, phase, epochs, holdout, progress)
            if progress.best_state:
                model.load_state_dict(progress.best_state)
            progress.best_state, progress.done = {}, True
            self._note(phase, model, progress)
        self.curves += progress.epochs
        model.eval()
        return progress.best

    def _epochs(
        self,
        model: Model,
        graph: Graph,
        phase: str,
        planned: int,
        holdout: Holdout | None,
        progress: Progress,
    ) -> None:
        holdout = holdout and holdout.sample(STOPPING_USERS)
        patience = (getattr(model.config, "patience", 0) if holdout else 0) or math.inf
        losses = model.epochs(graph, planned - len(progress.epochs))

        def more() -> bool:
            done = progress.epochs
            if len(done) >= planned:
                return False
            if len(done) < progress.best + patience:
                return True
            return done[-1].loss < done[-1 - int(patience)].loss * model.STEEP**patience

        while more():
            model.train()
            if (loss := next(losses, None)) is None:
                return
            number = len(progress.epochs) + 1
            score = self._validate(model.eval(), holdout, number, loss)
            gained = all((score or 0) > (each.validation or 0) for each in progress.epochs)
            progress.epochs.append(Epoch(phase, number, planned, loss, score))
            if patience == math.inf or gained:
                progress.best, progress.best_state = number, {}
                if patience < math.inf and number < planned:
                    progress.best_state = {k: v.clone() for k, v in model.state_dict().items()}
            if more():  # the last epoch is noted with the end of its phase
                self._note(phase, model, progress)
            self.watch(progress.epochs[-1])

    def _note(self, phase: str, model: Model, progress: Progress) -> None:
        if self.journal:
            self.journal.note(phase, model, progress)

    def _validate(
        self, model: Model, holdout: Holdout | None, number: int, loss: float
    ) -> float | None:
        sums = torch.stack([tensor.sum().float() for tensor in model.state_dict().values()])
        try:
            if not (math.isfinite(loss) and sums.isfinite().all()):
                raise NotFiniteError
            if holdout is None:
                return None
            rows = torch.arange(len(holdout), device=sums.device)[team.rank() :: team.size()]
            gains = rank_holdout(model, holdout.select(rows)).per_user("full", "ndcg", MISS)
            return float(team.summed(gains.sum().to(sums.device))) / len(holdout)
        except NotFiniteError:
            raise NotFiniteError(
                f"{self.name} reached values that are not finite in epoch {number}. "
                f"Lower {self.name.rstrip('+')}.learning_rate."
            ) from None
