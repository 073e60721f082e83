"""A run that is killed, or that runs out of room, loses nothing."""

import multiprocessing
import os
import random
import resource
import signal
import sqlite3
import sys
import time
from types import SimpleNamespace

import gub_pipeline
from gub_pipeline.cli import main
from gub_pipeline.commands import run as run_command
from tests.sites import later_rows

# Runs start from a process that has done the imports, so that kills land in the work itself.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["gub_pipeline.commands.run", "gub_pipeline.tracking.runs"])


def gub_run(folder, largest_file):
    os.chdir(folder)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.exit(main(["run"]))


def start(site, largest_file=None):
    process = PROCESSES.Process(target=gub_run, args=(site.folder, largest_file))
    process.start()
    return process


def assert_whole(site):
    assert len(gub_pipeline.load(site.home.root).recommend("u1")) == 10
    lengths = site.export.group_by("user").len()["len"]
    assert (len(lengths) >= 200, set(lengths)) == (True, {10})
    assert "gub" in site.metrics["models"]


def assert_next_run_succeeds(site, user):
    site.gub("run")
    assert user in site.export["user"]
    alias = site.mlflow.get_model_version_by_alias("gub", "champion")
    assert str(alias.version) == site.ledger.champion.registered[1]


def test_runs_killed_at_random_moments(site, request):
    process, started = start(site), time.monotonic()
    process.join()
    duration, moments, kills = time.monotonic() - started, random.Random(0), 0
    for day in range(200, 1000):
        site.write_log(later_rows([f"day{day}"], day), f"day{day}.csv")
        process = start(site)
        process.join(moments.uniform(0, duration))
        kills += process.is_alive()
        process.kill()
        process.join()
        assert_whole(site)
        assert_next_run_succeeds(site, f"day{day}")
        if kills == request.config.getoption("--kills"):
            break


def test_a_full_disk_gets_one_line(site, monkeypatch):
    def fail(*arguments):
        raise sqlite3.OperationalError("disk I/O error")

    monkeypatch.setattr(run_command, "materialize", fail)
    monkeypatch.setattr(run_command, "disk_usage", lambda path: SimpleNamespace(free=0))
    assert "is full" in site.gub("run", status=1).err


def test_a_run_whose_writes_fail(site):
    site.gub("run")
    site.write_log(later_rows(["new"]), "more.csv")
    process = start(site, largest_file=50_000)
    process.join()
    assert process.exitcode == 1
    assert_whole(site)
    assert_next_run_succeeds(site, "new")


def test_ctrl_c_stops_a_run_in_one_line(site, monkeypatch):
    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr("gub_pipeline.stages.jobs.fit", interrupted)
    assert site.gub("run", status=130).err == "gub: stopped. What was finished is kept.\n"
    assert not list(site.home.root.rglob(".draft-*"))
