"""HOME/ledger.json: the one record of what is published. Replacing it publishes."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from pydantic import BaseModel

from gub_pipeline.errors import UserError
from gub_pipeline.files import read_json, remove, write_json
from gub_pipeline.home import Home

FORMAT_VERSION = 1


class Snapshot(BaseModel):
    """A log that passed the data checks, saved as a graph under HOME/snapshots/NAME."""

    name: str
    basis: str  # the settings that give its triples their meaning; logs compare only on one basis
    listed: datetime  # when its files were listed
    events: int
    synthetic: bool


class Version(BaseModel):
    """One run's models, fitted on all data and saved under HOME/versions/NUMBER."""

    number: int
    model: str  # the candidate: the best of them on validation
    models: list[str]
    target: str
    trained: datetime
    source: str  # the fingerprint of the outputs that it was made from
    log: Snapshot
    validation: dict[str, float]  # NDCG@10 by protocol
    accepted: bool
    reason: str
    test: dict[str, dict[str, float]] = {}  # the candidate's figures
    mlflow_runs: list[str] = []  # the run of its registered model, once it has one, comes last
    mlflow_url: str = ""
    registered: tuple[str, str] | None = None  # name and version in MLflow's registry


class Ledger(BaseModel):
    format_version: int = FORMAT_VERSION
    target: str | None = None  # of real logs; remembered so that it cannot flip
    versions: list[Version] = []
    champions: list[int] = []  # the last is the champion, and a rollback removes it
    latest_log: Snapshot | None = None  # the newest, sound or not
    trusted_log: Snapshot | None = None  # the newest that was neither shrunk nor rewritten
    completed: tuple[str, str] | None = None  # the files and settings of the last whole run
    rolled_back: list[str] = []  # the files at the last rollback: no automatic retrain on these
    notes: list[str] = []  # promotions and rollbacks by hand
    mirrored: str = ""  # the champion and versions that MLflow's registry was last told of

    @property
    def champion(self) -> Version | None:
        return self.version(self.champions[-1]) if self.champions else None

    def version(self, number: int) -> Version:
        for version in self.versions:
            if version.number == number:
                return version
        kept = ", ".join(str(version.number) for version in self.versions) or "none"
        raise UserError(f"There is no version {number}. The versions kept are: {kept}.")

    def usable_champion(self, home: Home) -> Version | None:
        """The champion, unless its files have been deleted."""
        if (champion := self.champion) is None:
            return None
        whole = home.version(champion.number).exists() and home.snapshot(champion.log.name).exists()
        return champion if whole else None

    def snapshots(self) -> set[str]:
        logs = (self.latest_log, self.trusted_log, *(version.log for version in self.versions))
        return {log.name for log in logs if log}

    def forget_old(self, champions: int, runs: int) -> None:
        self.champions = self.champions[-champions - 1 :]
        kept = {*self.champions, *(version.number for version in self.versions[-runs:])}
        self.versions = [version for version in self.versions if version.number in kept]
        self.notes = self.notes[-20:]


def read_ledger(home: Home) -> Ledger:
    if not (home / "ledger.json").exists():
        return Ledger()
    stored = read_json(home / "ledger.json")
    if stored["format_version"] > FORMAT_VERSION:
        raise UserError(f"{home.root} was written by a newer gub-pipeline. Upgrade to open it.")
    return Ledger.model_validate(stored)


@contextmanager
def editing(home: Home) -> Iterator[Ledger]:
    """The ledger, written back if the block succeeds. Snapshots that it drops go at the next edit.

    That delay lets a reader of the old ledger finish.
    """
    with home.lock("ledger"):
        ledger = read_ledger(home)
        before, needed = ledger.model_copy(deep=True), ledger.snapshots()
        yield ledger
        if ledger != before:
            write_json(ledger.model_dump(mode="json"), home / "ledger.json")
        for folder in list((home / "snapshots").glob("*")):
            if folder.name not in needed | ledger.snapshots():
                remove(folder)
