"""How far each phase of a training has come, kept on disk so that a failed one can go on."""

import json
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors import safe_open
from torch import Tensor

from gub_pipeline.core import team
from gub_pipeline.core.model import Model
from gub_pipeline.core.saving import save_tensors
from gub_pipeline.files import atomic

BEST = "best:"


@dataclass(frozen=True)
class Epoch:
    phase: str
    number: int
    planned: int
    loss: float
    validation: float | None  # NDCG over the whole catalogue with no cut-off, the steadiest figure


@dataclass
class Progress:
    """One phase so far."""

    epochs: list[Epoch] = field(default_factory=list)
    best: int = 0  # the epoch to go back to
    best_state: dict[str, Tensor] = field(default_factory=dict)
    done: bool = False


class Journal:
    """Writes at most once in `seconds`, and at the end of a phase once a fit is that old."""

    def __init__(self, folder: Path, seconds: float) -> None:
        self.folder, self.seconds = folder, seconds
        self.opened = self.written = time.monotonic()

    def resume(self, phase: str, model: Model) -> Progress:
        """Where the phase had come to. The model is given the weights that it had then."""
        if not self._path(phase).exists():
            return Progress()
        with safe_open(self._path(phase), "pt") as file:
            facts, tensors = file.metadata(), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        best = {k.removeprefix(BEST): tensors.pop(k) for k in list(tensors) if k.startswith(BEST)}
        done, start = json.loads(facts["done"]), model.state_dict()
        model.load_state_dict(tensors | {key: start[key] for key in model.BOOKMARKS if not done})
        epochs = [Epoch(**epoch) for epoch in json.loads(facts["epochs"])]
        return Progress(epochs, int(facts["best"]), best, done)

    def note(self, phase: str, model: Model, progress: Progress) -> None:
        since = self.opened if progress.done else self.written
        if not (team.leads() and progress.epochs) or time.monotonic() - since < self.seconds:
            return
        best = {BEST + key: value for key, value in progress.best_state.items()}
        facts = {
            "epochs": [*map(asdict, progress.epochs)],
            "best": progress.best,
            "done": progress.done,
        }
        with atomic(self._path(phase)) as draft:
            save_tensors(
                model.state_dict() | best, draft, {k: json.dumps(v) for k, v in facts.items()}
            )
        self.written = time.monotonic()

    def _path(self, phase: str) -> Path:
        return self.folder / f"{phase}.safetensors"
