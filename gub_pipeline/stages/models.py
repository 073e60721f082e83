"""Training the chosen models, and finding them again."""

from dataclasses import asdict
from pathlib import Path

from gub_pipeline.core.devices import pick_device
from gub_pipeline.core.migrations import FORMAT_VERSION
from gub_pipeline.core.recommender import Recommender
from gub_pipeline.files import fingerprint, remove
from gub_pipeline.stages.cluster import carry_out
from gub_pipeline.stages.dataset import rules_of
from gub_pipeline.stages.jobs import Training
from gub_pipeline.stages.records import open_tracker, record_model
from gub_pipeline.stages.run import Run, Summary
from gub_pipeline.stages.store import Shelf
from gub_pipeline.stages.trained import Trained
from gub_pipeline.tracking.locations import tracking_uri

OWN_STAGE = {"gub": "transe_model", "gub-next": "next_model"}
SHARED_STAGE = "baseline_models"
# Checkpoints stay until what they were for is stored: by `metrics`, and by `champion`.
FITS, REFITS = "checkpoints/fits", "checkpoints/refits"


def stage_of(name: str) -> str:
    return OWN_STAGE.get(name, SHARED_STAGE)


def trained_models(run: Run) -> dict[str, Trained]:
    return {name: Trained(run.outputs[stage_of(name)] / name) for name in run.settings.models}


def train(
    run: Run, name: str, out: Path, parent: Path | None = None, tested: Path | None = None
) -> None:
    """Carry out a Training, from where one that failed had come to."""
    settings, journals = run.settings, run.home / (REFITS if tested else FITS) / name
    journal = journals / fingerprint(run.outputs["split"].name, _recipe(run, name), parent, tested)
    for stale in set(journals.glob("*")) - {journal}:
        remove(stale)
    if journal.exists():
        run.tell(f"{name} goes on from its last checkpoint.")
    job = Training(
        name=name,
        config=asdict(settings.config_of(name)),
        split=run.outputs["split"],
        out=out,
        journal=journal,
        parent=parent,
        tested=tested,
        **settings.pick("seed", "window_days", "device", "checkpoint_seconds"),
    )
    carry_out(run, job)


def training_inputs(run: Run, stage: str) -> object:
    """The settings on which a model stage depends."""
    recipes = [_recipe(run, name) for name in _names(run, stage)]
    return recipes and (recipes, str(pick_device(run.settings.device)), tracking_uri(run.home))


def train_models(run: Run, out: Path, stage: str) -> Summary:
    """Fit the chosen models that belong to a stage, each in an MLflow run of its own."""
    if not (names := _names(run, stage)):
        return {"note": "Not among the chosen models, so nothing was done."}
    tracker, rows, links = open_tracker(run), [], {}
    for name in names:
        parent, trained = _parent(run, name), Trained(out / name)
        with record_model(tracker, run, name) as record:
            train(run, name, trained.folder, parent.folder if parent else None)
            lineage = parent.facts if parent and trained.facts["continued"] else None
            trained.add_facts(
                recipe=_recipe(run, name),
                mlflow_run=record.id,
                parent_run=lineage and lineage["mlflow_run"],
                generation=lineage["generation"] + 1 if lineage else 0,
            )
            facts = trained.facts
            record.tags({"gub.parent_run": facts["parent_run"] or "none: started cold"})
            record.curves(trained.curves, run.settings.protocol)
            record.metrics({key: facts[key] for key in ("epochs", "seconds", "cpu_seconds")})
            record.recommender(Recommender(name, trained.model(), run.split.test.visible))
        rows.append({"model": name} | {k: facts[k] for k in ("epochs", "seconds", "parent_run")})
        links[f"MLflow run: {name}"] = record.url
    return {"models": rows, "device": str(pick_device(run.settings.device)), **links}


def _names(run: Run, stage: str) -> list[str]:
    return [name for name in run.settings.models if stage_of(name) == stage]


def _recipe(run: Run, name: str) -> str:
    """Weights are continued only under the settings that made them."""
    settings, config = run.settings, asdict(run.settings.config_of(name))
    return fingerprint(
        name, (config, settings.seed, settings.window_days, asdict(rules_of(run))), FORMAT_VERSION
    )


def _parent(run: Run, name: str) -> Trained | None:
    previous = Shelf(run, stage_of(name)).last_used()
    if previous is None or not (previous / name).exists():
        return None
    parent = Trained(previous / name)
    young = parent.facts["generation"] + 1 < run.settings.retrain.cold_every
    return parent if young and parent.facts["recipe"] == _recipe(run, name) else None
