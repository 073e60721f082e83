"""One model's folder in a model stage's output."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from gub_pipeline.core.fitting import Checkpoint, Fit
from gub_pipeline.core.journal import Epoch
from gub_pipeline.core.metrics import Ranks
from gub_pipeline.core.model import Model
from gub_pipeline.core.saving import load_model, save_model, save_tensors
from gub_pipeline.files import read_json, write_json


@dataclass(frozen=True)
class Trained:
    folder: Path

    @property
    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = read_json(self.folder / "fit.json")
        return facts

    @property
    def curves(self) -> list[Epoch]:
        return [Epoch(**epoch) for epoch in self.facts["curves"]]

    def model(self) -> Model:
        return load_model(self.folder / "tested")[1]

    def validation(self) -> dict[str, Ranks]:
        return {
            protocol: Ranks(**load_file(self.folder / protocol / "ranks.safetensors"))
            for protocol in self.facts["phases"]
        }

    def checkpoints(self) -> dict[str, Checkpoint]:
        return {
            protocol: Checkpoint(
                load_model(self.folder / protocol)[1],
                load_file(self.folder / protocol / "seen.safetensors")["seen"],
                epochs,
            )
            for protocol, epochs in self.facts["phases"].items()
        }

    def save(self, name: str, result: Fit) -> None:
        save_model(name, result.model, self.folder / "tested")
        for phase, checkpoint in result.checkpoints.items():
            save_model(name, checkpoint.model, self.folder / phase)
            save_tensors({"seen": checkpoint.seen}, self.folder / phase / "seen.safetensors")
            save_tensors(
                result.validation[phase].columns(), self.folder / phase / "ranks.safetensors"
            )
        kept = ("continued", "epochs", "seconds", "cpu_seconds")
        facts = {key: getattr(result, key) for key in kept}
        facts["phases"] = {phase: each.epochs for phase, each in result.checkpoints.items()}
        facts["curves"] = [asdict(epoch) for epoch in result.curves]
        write_json(facts, self.folder / "fit.json")

    def add_facts(self, **facts: Any) -> None:
        write_json(self.facts | facts, self.folder / "fit.json")
