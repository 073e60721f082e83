"""MLflow runs: parameters, metrics, curves and artifacts."""

import re
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from gub_pipeline.configuration import flatten
from gub_pipeline.core.journal import Epoch
from gub_pipeline.core.recommender import Recommender
from gub_pipeline.errors import UserError
from gub_pipeline.files import atomic, fingerprint
from gub_pipeline.home import Home
from gub_pipeline.tracking.locations import is_server, run_url, sqlite_uri, tracking_uri, ui_url
from gub_pipeline.tracking.registry import Registry, as_default

MAX_PARAM_LENGTH = 6000
KIND = {"mlflow.experimentKind": "custom_model_development"}
SIGNATURE = ModelSignature(
    inputs=Schema([ColSpec("string", "user")]),
    params=ParamSchema([ParamSpec("k", "long", 10)]),
)


def safe_name(name: str) -> str:
    """A name that MLflow takes. One that it refused would lose the whole batch."""
    name = name.replace("@", "_at_").replace("+", "_plus")
    return re.sub(r"[^\w.\- ]", "_", name, flags=re.ASCII).strip(". ")[:250]


@contextmanager
def _reaching(home: Home) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        place = ui_url(home) if is_server(tracking_uri(home)) else "its store"
        raise UserError(
            f"MLflow cannot open {place} ({error.error_code}). Check MLFLOW_TRACKING_URI."
        ) from None


class Record:
    """One MLflow run."""

    def __init__(self, tracker: "Tracker", run_id: str) -> None:
        self.client, self.id = tracker.client, run_id
        self.url = run_url(tracker.home, tracker.experiment, run_id)

    def params(self, values: Mapping[str, Any]) -> None:
        params = [Param(safe_name(k), str(v)[:MAX_PARAM_LENGTH]) for k, v in flatten(values)]
        self.client.log_batch(self.id, params=list({p.key: p for p in params}.values()))

    def tags(self, values: Mapping[str, str]) -> None:
        self.client.log_batch(self.id, tags=[RunTag(safe_name(k), v) for k, v in values.items()])

    def metrics(self, values: Mapping[str, Any]) -> None:
        """Nested figures are named with dots: sampled.hr_at_10."""
        self._log([(name, value, 0) for name, value in flatten(values)])

    def curves(self, epochs: Sequence[Epoch], main_phase: str) -> None:
        points = []
        for epoch in epochs:
            prefix = "" if epoch.phase == main_phase else f"phase_{epoch.phase}."
            points.append((f"{prefix}train_loss", epoch.loss, epoch.number))
            if epoch.validation is not None:
                points.append((f"{prefix}validation_ndcg", epoch.validation, epoch.number))
        self._log(points)

    def table(self, rows: list[dict[str, Any]], path: str) -> None:
        self.client.log_dict(self.id, {"rows": rows}, path)

    def file(self, source: Path, folder: str | None = None) -> None:
        """Keep a file, or the contents of a folder."""
        log = self.client.log_artifacts if source.is_dir() else self.client.log_artifact
        log(self.id, str(source), folder)

    def recommender(self, recommender: Recommender) -> str:
        """Keep a recommender as a pyfunc made from code, with no pickle. Returns its id."""
        with (
            tempfile.TemporaryDirectory() as folder,
            as_default(self.client),
            mlflow.start_run(self.id, nested=True),
        ):
            recommender.save(Path(folder, "recommender"))
            logged = mlflow.pyfunc.log_model(
                name="model",
                python_model=str(Path(__file__).with_name("pyfunc.py")),
                artifacts={"recommender": str(Path(folder, "recommender"))},
                signature=SIGNATURE,
                pip_requirements=[f"gub-pipeline=={version('gub-pipeline')}"],
            )
        return str(logged.model_id)

    def _log(self, points: Sequence[tuple[str, float, int]]) -> None:
        now = int(time.time() * 1000)
        metrics = [Metric(safe_name(name), float(value), now, step) for name, value, step in points]
        self.client.log_batch(self.id, metrics=metrics)


class Tracker:
    """One experiment, and the registered model of the same name."""

    def __init__(self, home: Home, name: str) -> None:
        self.home, uri = home, tracking_uri(home)
        self.owner = fingerprint(str(home / ""))  # homes may share a server
        with home.lock("mlflow"), _reaching(home):
            if uri == sqlite_uri(home / "mlflow.db") and not (home / "mlflow.db").exists():
                with atomic(home / "mlflow.db") as draft:  # half a schema would never open again
                    mlflow.MlflowClient(sqlite_uri(draft)).search_experiments()
            self.client = mlflow.MlflowClient(uri)
            artifacts = None if is_server(uri) else (home / "mlflow-artifacts").as_uri()
            found = self.client.get_experiment_by_name(name)
            if found is not None and found.lifecycle_stage == "deleted":
                self.client.restore_experiment(found.experiment_id)
            self.experiment = (
                found.experiment_id
                if found
                else self.client.create_experiment(name, artifacts, KIND)
            )
        self.registry = Registry(self.client, name)

    @contextmanager
    def run(
        self, name: str, tags: Mapping[str, str], parent: Record | None = None
    ) -> Iterator[Record]:
        nesting = {"mlflow.parentRunId": parent.id} if parent else {}
        tags = {**tags, **nesting, "gub.home": self.owner, "gub.artifacts": "kept"}
        run_id = self.client.create_run(self.experiment, tags=tags, run_name=name).info.run_id
        status = "FAILED"
        try:
            yield Record(self, run_id)
            status = "FINISHED"
        finally:
            self.client.set_terminated(run_id, status)

    def reopen(self, run_id: str) -> Record:
        """A finished run, brought back if someone deleted it, or a new one if it is gone."""
        try:
            if self.client.get_run(run_id).info.lifecycle_stage == "deleted":
                self.client.restore_run(run_id)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            with self.run(f"in place of {run_id}", {}) as record:
                return record
        return Record(self, run_id)

    def prune(self, kept: Collection[str], before: datetime) -> None:
        """Delete the files of this home's other pipeline runs. Settings and figures stay."""
        wanted = (
            f"tags.`gub.home` = '{self.owner}' and tags.`gub.artifacts` = 'kept' and "
            f"tags.`gub.data` != '' and attributes.start_time < {int(before.timestamp() * 1000)}"
        )
        for run in self.client.search_runs([self.experiment], wanted):
            run_id = run.info.run_id
            if run_id in kept or not self.registry.release(run_id):
                continue
            made = self.client.get_run(run_id).outputs
            outputs = made.model_outputs if made else []
            models = [self.client.get_logged_model(output.model_id) for output in outputs]
            for uri in (run.info.artifact_uri, *(model.artifact_location for model in models)):
                get_artifact_repository(uri).delete_artifacts()
            self.client.set_tag(run_id, "gub.artifacts", "pruned")
