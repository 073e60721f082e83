"""The commands that keep running: `gub serve`, `gub worker`, `gub ui` and `gub mlflow`."""

import json
import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from gub_pipeline.configuration import PREFIX, load_settings
from gub_pipeline.errors import UserError
from gub_pipeline.home import Home
from gub_pipeline.serving.ports import listen
from gub_pipeline.tracking.locations import UI_PORT, is_server, tracking_uri, ui_url

LOOPBACK = "127.0.0.1"


def serve(args: Namespace, overrides: dict[str, Any]) -> None:
    from gub_pipeline.serving.server import run_server

    given = {f"serve.{k}": v for k in ("host", "port") if (v := getattr(args, k)) is not None}
    run_server(load_settings(overrides | given, models=False))


def worker(args: Namespace, overrides: dict[str, Any]) -> None:
    from gub_pipeline.stages.cluster import join_jobs

    home = load_settings(overrides, models=False).home
    print(f"Waiting for the jobs of {home}. Ctrl-C stops it.", flush=True)
    join_jobs(Home(home))


def ui(args: Namespace, overrides: dict[str, Any]) -> None:
    from gub_pipeline.orchestration.automation import schedule
    from gub_pipeline.orchestration.launch import instance_folder

    settings = load_settings(overrides)
    listen(LOOPBACK, args.port).close()
    schedule(settings)  # a mistake in it would leave the UI with no assets
    for key, value in overrides.items():  # Dagster's own processes read the settings anew
        os.environ[PREFIX + key] = value if isinstance(value, str) else json.dumps(value)
    os.environ["DAGSTER_HOME"] = str(instance_folder(Home(settings.home)))
    os.environ.setdefault("PYTHONWARNINGS", "ignore")
    print(f"Dagster is starting at http://{LOOPBACK}:{args.port}. Ctrl-C stops it.", flush=True)
    address = ("--host", LOOPBACK, "--port", str(args.port))
    _become("dagster", "dev", "-m", "gub_pipeline.definitions", *address, "--log-level", "warning")


def mlflow(args: Namespace, overrides: dict[str, Any]) -> None:
    from gub_pipeline.stages.records import tracker_of

    home, port = Home(load_settings(overrides, models=False).home), args.port or UI_PORT
    if is_server(uri := tracking_uri(home)):
        raise UserError(f"MLFLOW_TRACKING_URI names a server. Its UI is at {ui_url(home)}.")
    listen(LOOPBACK, port).close()
    tracker_of(home, synthetic=False)  # creates the store, as a run would
    os.environ["MLFLOW_BACKEND_STORE_URI"] = uri
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    log = home / "mlflow.log"
    print(
        f"MLflow is starting at http://{LOOPBACK}:{port}, and logs to {log}. Ctrl-C stops it.",
        flush=True,
    )
    options = ("--workers", "1", "--no-serve-artifacts", "--uvicorn-opts=--log-level=warning")
    _become("mlflow", "server", "--host", LOOPBACK, "--port", str(port), *options, log=log)


def _become(module: str, *arguments: str, log: Path | None = None) -> None:
    if log:
        with log.open("wb") as file:
            os.dup2(file.fileno(), sys.stdout.fileno())
            os.dup2(file.fileno(), sys.stderr.fileno())
    os.execv(sys.executable, [sys.executable, "-m", module, *arguments])
