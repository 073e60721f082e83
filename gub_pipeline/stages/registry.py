"""Keeping MLflow's registry in step with the ledger, and changing the champion by hand."""

from dataclasses import asdict
from datetime import UTC, datetime

from gub_pipeline.core.recommender import Recommender
from gub_pipeline.core.saving import load_graph, load_model
from gub_pipeline.errors import UserError
from gub_pipeline.files import fingerprint
from gub_pipeline.home import Home
from gub_pipeline.publishing.ledger import Ledger, Version, editing, read_ledger
from gub_pipeline.publishing.snapshots import follow_champion
from gub_pipeline.settings import Settings
from gub_pipeline.stages.records import tracker_of
from gub_pipeline.stages.run import stamps
from gub_pipeline.tracking.locations import tracking_uri


def mirror_ledger(home: Home) -> None:
    """Register, move the alias, and prune. What an interrupted call left, the next finishes."""
    with home.lock("registry"):
        ledger = read_ledger(home)
        numbers = [version.number for version in ledger.versions]
        state = fingerprint(ledger.champions, numbers, tracking_uri(home))
        if ledger.mirrored == state or ledger.champion is None:
            return
        for version in (ledger.champion, ledger.versions[-1]):
            _register(home, version)
        tracker = tracker_of(home, ledger.champion.log.synthetic)
        if ledger.champion.registered:
            tracker.registry.crown(*ledger.champion.registered, ledger.notes[-1:])
        kept = {run for version in ledger.versions for run in version.mlflow_runs}
        tracker.prune(kept, before=ledger.versions[-1].trained)
        with editing(home) as edited:
            edited.mirrored = state


def _register(home: Home, version: Version) -> None:
    """Give a version a run and a registered model, unless this store has them."""
    tracker, folder = tracker_of(home, version.log.synthetic), home.version(version.number)
    if not folder.exists() or (
        version.registered and tracker.registry.has(version.mlflow_runs[-1])
    ):
        return
    tags = {
        "gub.version": str(version.number),
        "gub.model": version.model,
        "gub.data": "synthetic" if version.log.synthetic else "real",
        "gub.evaluation_run": version.mlflow_runs[version.models.index(version.model)],
        "gub.decision": "accepted" if version.accepted else "refused",
        "gub.reason": version.reason,
    }
    name, model = load_model(folder / version.model)
    with tracker.run(f"version {version.number}: {name} on all data", tags) as record:
        record.params({"model": name, **asdict(model.config)})
        record.metrics(version.test)
        graph = load_graph(home.snapshot(version.log.name))
        logged = record.recommender(Recommender(name, model, graph))
        version.registered = tracker.registry.add(logged, record.id, tags)
    version.mlflow_runs.append(record.id)
    version.mlflow_url = record.url
    with editing(home) as ledger:
        ledger.versions = [version if v.number == version.number else v for v in ledger.versions]


def promote(settings: Settings, number: int | None) -> Version:
    """Make a version the champion whatever the gate said; by default the newest."""
    with editing(Home(settings.home)) as ledger:
        if ledger.champion is None:
            raise UserError(f"{settings.home} has no version to promote. Make one with `gub run`.")
        version = ledger.versions[-1] if number is None else ledger.version(number)
        if version is ledger.champion:
            raise UserError(f"Version {version.number} is the champion already.")
        if version.log.synthetic and not ledger.champion.log.synthetic:
            raise UserError("A model of synthetic data cannot replace one of real logs.")
        ledger.champions.append(version.number)
        _note(settings, ledger, f"version {version.number} was promoted by hand")
    return version


def roll_back(settings: Settings) -> Version:
    """Restore the champion before this one."""
    with editing(Home(settings.home)) as ledger:
        if len(ledger.champions) < 2:
            raise UserError(f"{settings.home} has no earlier champion to go back to.")
        dropped = ledger.champions.pop()
        version = ledger.version(ledger.champions[-1])
        ledger.rolled_back = [marks[0] for marks in (ledger.completed, stamps(settings)) if marks]
        _note(settings, ledger, f"version {dropped} was rolled back to version {version.number}")
    return version


def _note(settings: Settings, ledger: Ledger, words: str) -> None:
    follow_champion(Home(settings.home), ledger, settings.gate.min_log_share)
    ledger.notes.append(f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC: {words}")
