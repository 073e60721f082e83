"""Ranking the test items, and the figures that follow."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any

import polars as pl
from safetensors.torch import load_file

from gub_pipeline.core.devices import pick_device
from gub_pipeline.core.metrics import MISS, Ranks
from gub_pipeline.core.models import SIMPLE_RULES
from gub_pipeline.core.ranking import rank_holdout
from gub_pipeline.core.saving import save_tensors
from gub_pipeline.core.split import Holdout
from gub_pipeline.files import fingerprint, read_json, remove, write_json
from gub_pipeline.stages.dataset import preview, remember_target
from gub_pipeline.stages.models import FITS, trained_models
from gub_pipeline.stages.records import open_tracker
from gub_pipeline.stages.run import Run, Summary
from gub_pipeline.tables import metrics_table

SCORE_FLOOR = 0.01  # so that a figure near zero under one protocol does not decide alone


def rank_test(run: Run, out: Path) -> Summary:
    test = run.split.to(pick_device(run.settings.device)).test
    for name, trained in trained_models(run).items():
        ranks = rank_holdout(trained.model().to(test.graph.device), test)
        save_tensors(ranks.columns(), out / f"{name}.safetensors")
        _readable(name, ranks, run.split.test).write_parquet(out / f"{name}.parquet")
    first = out / f"{run.settings.models[0]}.parquet"
    return {"users": len(test), "models": len(run.settings.models), "preview": preview(first)}


def ranks_on_test(run: Run, name: str) -> Ranks:
    return Ranks(**load_file(run.outputs["rankings"] / f"{name}.safetensors"))


def by_validation(figures: dict[str, Any]) -> list[str]:
    """The models, best first, by the geometric mean of NDCG@10 over both kinds of validation.

    Among equals, and when there is no validation, the simple rules come first.
    """

    def merit(name: str) -> tuple[float, bool]:
        scores = [part["full"]["ndcg_at_10"] for part in figures[name]["validation"].values()]
        return geometric_mean(score + SCORE_FLOOR for score in scores or [0]), name in SIMPLE_RULES

    return sorted(figures, key=merit, reverse=True)


def write_metrics(run: Run) -> Summary:
    """Write HOME/metrics.json, and give each model's MLflow run its figures."""
    remember_target(run)
    remove(run.home / FITS)
    path, source = run.home / "metrics.json", fingerprint(run.outputs["rankings"].name)
    if not path.exists() or read_json(path).get("source") != source:
        write_json({"source": source, **_measure(run)}, path)
    results = read_json(path)
    return {
        "target": results["target"],
        "protocol": results["protocol"],
        "best on validation": results["best"],
        "metrics": metrics_table(results),
        **{f"MLflow run: {name}": own["mlflow_url"] for name, own in results["models"].items()},
        "path": path,
    }


def _measure(run: Run) -> dict[str, Any]:
    tracker, figures = open_tracker(run), {}
    for name, trained in trained_models(run).items():
        facts, record = trained.facts, tracker.reopen(trained.facts["mlflow_run"])
        validation = {phase: ranks.summary() for phase, ranks in trained.validation().items()}
        own = {**ranks_on_test(run, name).summary(), "validation": validation}
        record.metrics(own)
        record.file(run.outputs["rankings"] / f"{name}.parquet", "rankings")
        kept = ("epochs", "seconds", "cpu_seconds", "parent_run")
        figures[name] = own | {key: facts[key] for key in kept}
        figures[name] |= {"mlflow_run": record.id, "mlflow_url": record.url}
    data = run.summary("split")
    return {
        "synthetic": run.synthetic,
        "target": data["target"],
        "protocol": run.settings.protocol,
        "search": "exact",
        "data": {key: data[key] for key in ("users", "items", "triples")},
        "test": data["holdouts"][-1],
        "best": by_validation(figures)[0],
        "models": figures,
    }


def _readable(name: str, ranks: Ranks, test: Holdout) -> pl.DataFrame:
    """One row for each held-out item. A null rank is an item that the model cannot score."""
    ids, answers, asked = test.graph.ids, test.answers, test.held >= 0
    return pl.DataFrame(
        {
            "model": name,
            "user": [ids.user[row] for row in answers.user.tolist()],
            "item": [ids.item[row] for row in answers.item.tolist()],
            "full_rank": ranks.full[asked].numpy(),
            "sampled_rank": ranks.sampled[asked].numpy(),
        }
    ).with_columns(pl.col("full_rank", "sampled_rank").replace(MISS, None))
