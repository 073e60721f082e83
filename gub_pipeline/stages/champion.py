"""Refitting on all data, passing the gate, and publishing."""

from datetime import UTC, datetime

from gub_pipeline.files import atomic, read_json, remove
from gub_pipeline.publishing.ledger import Ledger, Snapshot, Version, editing, read_ledger
from gub_pipeline.publishing.snapshots import follow_champion, offer
from gub_pipeline.stages.decision import decide
from gub_pipeline.stages.evaluation import by_validation
from gub_pipeline.stages.models import REFITS, train, trained_models
from gub_pipeline.stages.refresh import snapshot_of
from gub_pipeline.stages.registry import mirror_ledger
from gub_pipeline.stages.run import Run, Summary


def publish(run: Run) -> Summary:
    """Make a version of this run's models, unless the last version was made of them."""
    home, settings, log = run.home, run.settings, snapshot_of(run, run.summary("split")["events"])
    results, ledger = read_json(home / "metrics.json"), read_ledger(home)
    last, before = ledger.versions[-1] if ledger.versions else None, ledger.champions
    made = last and last.source == results["source"] and home.version(last.number).exists()
    version = None if made else _new_version(run, results, ledger, log)
    with editing(home) as ledger:
        offer(home, ledger, log, lambda: run.split.graph, settings.gate.min_log_share)
        if version is not None:
            ledger.versions.append(version)
            if ledger.champions != before:
                version.accepted = False
                version.reason = "The champion was changed by hand while this one was being made."
            if version.accepted:
                kin = [n for n in before if ledger.version(n).log.synthetic == log.synthetic]
                ledger.champions = [n for n in kin if home.version(n).exists()] + [version.number]
                follow_champion(home, ledger, settings.gate.min_log_share)
            ledger.forget_old(settings.keep.champions, settings.keep.runs)
    remove(home / REFITS)
    run.forget_split()
    mirror_ledger(home)
    version = read_ledger(home).versions[-1]
    return {
        "version": version.number,
        "candidate": version.model,
        "accepted": version.accepted,
        "reason": version.reason,
        "champion": f"version {ledger.champions[-1]}" if ledger.champions else "none",
        "MLflow run": version.mlflow_url,
    }


def _new_version(run: Run, results: Summary, ledger: Ledger, log: Snapshot) -> Version:
    number = ledger.versions[-1].number + 1 if ledger.versions else 1
    figures, folder = results["models"], run.home.version(number)
    kept = {run.home.version(version.number) for version in ledger.versions}
    for stale in set(folder.parent.glob("*")) - kept:  # pruned, or left by a run that died
        remove(stale)
    with atomic(folder) as draft:
        for name, trained in trained_models(run).items():
            train(run, name, draft / name, tested=trained.folder)
        candidate, accepted, reason = decide(run, log, by_validation(figures), draft)
    own = figures[candidate]
    return Version(
        number=number,
        model=candidate,
        models=list(figures),
        target=results["target"],
        trained=datetime.now(UTC),
        source=results["source"],
        log=log,
        validation={name: part["full"]["ndcg_at_10"] for name, part in own["validation"].items()},
        test={scope: own[scope] for scope in ("sampled", "full")},
        accepted=accepted,
        reason=reason,
        mlflow_runs=[each["mlflow_run"] for each in figures.values()],
    )
