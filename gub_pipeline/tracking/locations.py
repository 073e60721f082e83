"""Where MLflow keeps things and shows them. Does not import MLflow."""

import os
from pathlib import Path
from urllib.parse import quote, urlsplit

from gub_pipeline.home import Home

UI_PORT = 5000


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(path.as_posix(), safe='/: ')}"


def tracking_uri(home: Home) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or sqlite_uri(home / "mlflow.db")


def is_server(uri: str) -> bool:
    return urlsplit(uri).scheme in ("http", "https")


def ui_url(home: Home) -> str:
    """The server's own address, less any password, or the one that `gub mlflow` listens on."""
    if not is_server(uri := tracking_uri(home)):
        return f"http://127.0.0.1:{UI_PORT}"
    parts = urlsplit(uri)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


def run_url(home: Home, experiment: str, run: str) -> str:
    """Unless told otherwise, the UI opens its view for language models."""
    return f"{ui_url(home)}/#/experiments/{experiment}/runs/{run}?workflowType=machine_learning"


def artifact_url(of_run: str, name: str) -> str:
    page, mark, query = of_run.partition("?")
    return f"{page}/artifacts/{name}{mark}{query}"
