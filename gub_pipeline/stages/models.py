"""Training the chosen models, and finding them again."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from gub_pipeline.core.devices import pick_device
from gub_pipeline.core.fitting import Checkpoint, Fit, Plan, fit
from gub_pipeline.core.metrics import Ranks
from gub_pipeline.core.model import Model
from gub_pipeline.core.recommender import Recommender
from gub_pipeline.core.saving import FORMAT_VERSION, load_model, save_model, save_tensors
from gub_pipeline.files import fingerprint, read_json, write_json
from gub_pipeline.stages.progress import epoch_bar
from gub_pipeline.stages.records import open_tracker, record_model
from gub_pipeline.stages.run import Run, Summary
from gub_pipeline.stages.store import Shelf
from gub_pipeline.tracking.locations import tracking_uri

OWN_STAGE = {"gub": "transe_model", "gub-next": "next_model"}
SHARED_STAGE = "baseline_models"


@dataclass(frozen=True)
class Trained:
    """One model's folder in a stage's output."""

    folder: Path

    @property
    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = read_json(self.folder / "fit.json")
        return facts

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


def stage_of(name: str) -> str:
    return OWN_STAGE.get(name, SHARED_STAGE)


def trained_models(run: Run) -> dict[str, Trained]:
    return {name: Trained(run.outputs[stage_of(name)] / name) for name in run.settings.models}


def plan_of(run: Run, name: str) -> Plan:
    settings = run.settings
    return Plan(name, settings.config_of(name), settings.seed, settings.window_days)


def training_inputs(run: Run, stage: str) -> object:
    """The settings on which a model stage depends."""
    recipes = [_recipe(run, name) for name in _names(run, stage)]
    return recipes and (recipes, str(pick_device(run.settings.device)), tracking_uri(run.home))


def train_models(run: Run, out: Path, stage: str) -> Summary:
    """Fit the chosen models that belong to a stage, each in an MLflow run of its own."""
    if not (names := _names(run, stage)):
        return {"note": "Not among the chosen models, so nothing was done."}
    tracker, rows, links = open_tracker(run), [], {}
    split = run.split.to(pick_device(run.settings.device))
    for name in names:
        parent = _parent(run, name)
        with record_model(tracker, run, name) as record, epoch_bar(name) as watch:
            plan = replace(plan_of(run, name), watch=watch)
            result = fit(plan, split, parent.checkpoints() if parent else None)
            lineage = parent.facts if parent and result.continued else None
            facts: dict[str, Any] = {
                "recipe": _recipe(run, name),
                "mlflow_run": record.id,
                "parent_run": lineage and lineage["mlflow_run"],
                "generation": lineage["generation"] + 1 if lineage else 0,
                "epochs": result.epochs,
                "seconds": result.seconds,
                "cpu_seconds": result.cpu_seconds,
                "phases": {phase: kept.epochs for phase, kept in result.checkpoints.items()},
                "curves": [asdict(epoch) for epoch in result.curves],
            }
            _save(name, result, facts, out / name)
            record.tags({"gub.parent_run": facts["parent_run"] or "none: started cold"})
            record.curves(result.curves, run.settings.protocol)
            record.metrics({key: facts[key] for key in ("epochs", "seconds", "cpu_seconds")})
            record.recommender(Recommender(name, result.model, split.test.visible))
        rows.append({"model": name} | {k: facts[k] for k in ("epochs", "seconds", "parent_run")})
        links[f"MLflow run: {name}"] = record.url
    return {"models": rows, "device": str(split.graph.device), **links}


def _names(run: Run, stage: str) -> list[str]:
    return [name for name in run.settings.models if stage_of(name) == stage]


def _recipe(run: Run, name: str) -> str:
    """Weights are continued only under the settings that made them."""
    plan = plan_of(run, name)
    settings = (asdict(plan.config), plan.seed, plan.window_days, asdict(run.split.rules))
    return fingerprint(name, settings, FORMAT_VERSION)


def _parent(run: Run, name: str) -> Trained | None:
    previous = Shelf(run, stage_of(name)).last_used()
    if previous is None or not (previous / name).exists():
        return None
    parent = Trained(previous / name)
    young = parent.facts["generation"] + 1 < run.settings.retrain.cold_every
    return parent if young and parent.facts["recipe"] == _recipe(run, name) else None


def _save(name: str, result: Fit, facts: dict[str, Any], folder: Path) -> None:
    save_model(name, result.model, folder / "tested")
    for phase, checkpoint in result.checkpoints.items():
        save_model(name, checkpoint.model, folder / phase)
        save_tensors({"seen": checkpoint.seen}, folder / phase / "seen.safetensors")
        save_tensors(result.validation[phase].columns(), folder / phase / "ranks.safetensors")
    write_json(facts, folder / "fit.json")
