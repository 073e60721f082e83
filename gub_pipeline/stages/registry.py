"""Keeping MLflow's registry in step with the ledger, and changing the champion by hand."""

from datetime import UTC, datetime

from gub_pipeline.errors import UserError
from gub_pipeline.files import fingerprint
from gub_pipeline.home import Home
from gub_pipeline.publishing.ledger import Ledger, Version, editing, read_ledger
from gub_pipeline.publishing.snapshots import follow_champion
from gub_pipeline.settings import Settings
from gub_pipeline.stages.export import export_champion
from gub_pipeline.stages.records import tracker_of


def mirror_ledger(home: Home) -> None:
    """Move the alias and prune old artifacts. What an interrupted call left, the next finishes."""
    with home.lock("registry"):
        ledger = read_ledger(home)
        state = fingerprint(ledger.champions, [version.number for version in ledger.versions])
        if ledger.mirrored == state or ledger.champion is None:
            return
        tracker = tracker_of(home, ledger.champion.log.synthetic)
        if ledger.champion.registered:
            tracker.registry.crown(*ledger.champion.registered, ledger.notes[-1:])
        kept = {run for version in ledger.versions for run in version.mlflow_runs}
        tracker.prune(kept, before=ledger.versions[-1].trained)
        with editing(home) as edited:
            edited.mirrored = state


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
    return _announce(settings, version)


def roll_back(settings: Settings) -> Version:
    """Restore the champion before this one."""
    with editing(Home(settings.home)) as ledger:
        if len(ledger.champions) < 2:
            raise UserError(f"{settings.home} has no earlier champion to go back to.")
        dropped = ledger.champions.pop()
        version = ledger.version(ledger.champions[-1])
        ledger.rolled_back = ledger.completed and ledger.completed[0]
        _note(settings, ledger, f"version {dropped} was rolled back to version {version.number}")
    return _announce(settings, version)


def _note(settings: Settings, ledger: Ledger, words: str) -> None:
    follow_champion(Home(settings.home), ledger, settings.gate.min_log_share)
    ledger.notes.append(f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC: {words}")


def _announce(settings: Settings, version: Version) -> Version:
    home = Home(settings.home)
    export_champion(home, None)
    mirror_ledger(home)
    return version
