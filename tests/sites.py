"""A user's working folder, driven as a user would, but in this process."""

import csv
import io
import json
import shutil
import socket
import sys
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import mlflow
import polars as pl

from gub_pipeline.cli import main
from gub_pipeline.home import Home
from gub_pipeline.orchestration.launch import instance_folder
from gub_pipeline.publishing.ledger import read_ledger
from gub_pipeline.tracking.locations import sqlite_uri, tracking_uri
from tests.graphs import community_rows

BIN = Path(sys.executable).parent
START = 1_700_000_000
SETTINGS = """
models = ["gub"]
[gub]
dim = 16
epochs = 8
learning_rate = 0.03
batch_size = 512
"""


def create_stores(folder):
    instance_folder(Home(folder))
    mlflow.MlflowClient(sqlite_uri(folder / "mlflow.db")).search_experiments()
    return folder


def later_rows(users, day=200):
    """Two new purchases for each of some new users of group 0."""
    return [(user, "buy", f"i0-{n}", day * 86400 + n) for user in users for n in range(2)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


class Site:
    def __init__(self, folder, stores):
        self.folder, self.home = folder, Home(folder / ".gub")
        shutil.copytree(stores, self.home.root)
        (folder / "gub.toml").write_text(SETTINGS)
        self.write_log(community_rows())

    def write_log(self, rows, name="events.csv"):
        (self.folder / "logs").mkdir(exist_ok=True)
        with (self.folder / "logs" / name).open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["user", "behavior", "item", "timestamp"])
            writer.writerows((*row[:3], START + int(row[3])) for row in rows)

    def gub(self, *arguments, status=0):
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        with chdir(self.folder), redirect_stdout(out), redirect_stderr(err):
            code = main([str(argument) for argument in arguments])
        said = SimpleNamespace(
            out=out.buffer.getvalue().decode(), err=err.buffer.getvalue().decode()
        )
        assert code == status, said
        return said

    @property
    def ledger(self):
        return read_ledger(self.home)

    @property
    def metrics(self):
        return json.loads((self.home / "metrics.json").read_text())

    @property
    def export(self):
        return pl.read_parquet(self.home / "recommendations.parquet")

    @property
    def mlflow(self):
        return mlflow.MlflowClient(tracking_uri(self.home))

    def outputs(self):
        """Every stored stage output."""
        return {path for path in (self.home / "stages").glob("*/*") if path.is_dir()}

    def stages_redone(self, act):
        before = self.outputs()
        act()
        return {path.parent.name for path in self.outputs() - before}
