"""Refitting on all data, passing the gate, and publishing."""

from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

from gub_pipeline.core.devices import pick_device
from gub_pipeline.core.fitting import refit
from gub_pipeline.core.recommender import Recommender
from gub_pipeline.core.saving import load_model, save_model
from gub_pipeline.files import atomic, read_json, remove
from gub_pipeline.publishing.ledger import Ledger, Snapshot, Version, editing, read_ledger
from gub_pipeline.publishing.snapshots import follow_champion, offer
from gub_pipeline.stages.decision import decide
from gub_pipeline.stages.evaluation import by_validation
from gub_pipeline.stages.models import plan_of, trained_models
from gub_pipeline.stages.progress import epoch_bar
from gub_pipeline.stages.records import open_tracker
from gub_pipeline.stages.refresh import snapshot_of
from gub_pipeline.stages.registry import mirror_ledger
from gub_pipeline.stages.run import Run, Summary


def publish(run: Run) -> Summary:
    """Make a version of this run's models, unless the last version was made of them."""
    home, settings, log = run.home, run.settings, snapshot_of(run, run.split.graph)
    results, ledger = read_json(home / "metrics.json"), read_ledger(home)
    is_new = not ledger.versions or ledger.versions[-1].source != results["source"]
    version = _new_version(run, ledger, log) if is_new else ledger.versions[-1]
    with editing(home) as ledger:
        offer(home, ledger, log, run.split.graph, settings.gate.min_log_share)
        if is_new:
            ledger.versions.append(version)
            if version.accepted:
                real = [n for n in ledger.champions if not ledger.version(n).log.synthetic]
                ledger.champions = [*(ledger.champions if log.synthetic else real), version.number]
                follow_champion(home, ledger, settings.gate.min_log_share)
            ledger.forget_old(settings.keep.champions, settings.keep.runs)
    mirror_ledger(home)
    return {
        "version": version.number,
        "candidate": version.model,
        "accepted": version.accepted,
        "reason": version.reason,
        "champion": f"version {ledger.champions[-1]}" if ledger.champions else "none",
        "MLflow run": version.mlflow_url,
    }


def _new_version(run: Run, ledger: Ledger, log: Snapshot) -> Version:
    results, number = read_json(run.home / "metrics.json"), _next_number(ledger)
    figures, folder = results["models"], run.home.version(number)
    kept = {run.home.version(version.number) for version in ledger.versions}
    for stale in set(folder.parent.glob("*")) - kept:  # pruned, or left by a run that died
        remove(stale)
    with atomic(folder) as draft:
        _refit_all(run, draft)
        candidate, accepted, reason = decide(run, ledger, log, by_validation(figures), draft)
        validation = {
            p: f["full"]["ndcg_at_10"] for p, f in figures[candidate]["validation"].items()
        }
        tags = {
            "gub.version": str(number),
            "gub.model": candidate,
            "gub.data": "synthetic" if log.synthetic else "real",
            "gub.evaluation_run": figures[candidate]["mlflow_run"],
            "gub.decision": "accepted" if accepted else "refused",
            "gub.reason": reason,
        }
        tracker = open_tracker(run)
        with tracker.run(f"version {number}: {candidate} on all data", tags) as record:
            record.params({"model": candidate, **asdict(run.settings.config_of(candidate))})
            record.metrics({key: figures[candidate][key] for key in ("sampled", "full")})
            logged = record.recommender(
                Recommender(*load_model(draft / candidate), run.split.graph)
            )
            registered = tracker.registry.add(logged, record.id, tags)
    return Version(
        number=number,
        model=candidate,
        models=list(figures),
        target=results["target"],
        trained=datetime.now(UTC),
        source=results["source"],
        log=log,
        validation=validation,
        accepted=accepted,
        reason=reason,
        mlflow_runs=[record.id, *(own["mlflow_run"] for own in figures.values())],
        mlflow_url=record.url,
        registered=registered,
    )


def _next_number(ledger: Ledger) -> int:
    return ledger.versions[-1].number + 1 if ledger.versions else 1


def _refit_all(run: Run, folder: Path) -> None:
    split = run.split.to(pick_device(run.settings.device))
    for name, trained in trained_models(run).items():
        with epoch_bar(name) as watch:
            plan = replace(plan_of(run, name), watch=watch)
            model = refit(plan, trained.model(), trained.facts["epochs"], split)
        save_model(name, model, folder / name)
