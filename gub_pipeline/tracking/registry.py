"""MLflow's model registry."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import mlflow
from mlflow import MlflowClient

ALIAS = "champion"


@contextmanager
def as_default(client: MlflowClient) -> Iterator[None]:
    """Logging and registering a model look at MLflow's global store, whichever client asks."""
    previous = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    if previous == client.tracking_uri:  # setting it would outlast the variable that named it
        yield
        return
    mlflow.set_tracking_uri(client.tracking_uri)
    try:
        yield
    finally:
        mlflow.set_tracking_uri(previous)  # type: ignore[arg-type]


class Registry:
    def __init__(self, client: MlflowClient, name: str) -> None:
        self.client, self.name = client, name

    def add(self, model_id: str, run_id: str, tags: Mapping[str, str]) -> tuple[str, str]:
        """Register a logged model, and return its name and version there."""
        if not self.client.search_registered_models(f"name = '{self.name}'"):
            self.client.create_registered_model(self.name)
        with as_default(self.client):
            made = self.client.create_model_version(
                self.name,
                f"models:/{model_id}",
                run_id,
                dict(tags),
                description=tags["gub.reason"],
                model_id=model_id,
            )
        return self.name, str(made.version)

    def has(self, run_id: str) -> bool:
        return bool(self.client.search_model_versions(f"run_id = '{run_id}'"))

    def crown(self, name: str, version: str, notes: Sequence[str]) -> None:
        self.client.set_registered_model_alias(name, ALIAS, version)
        for note in notes:
            self.client.set_registered_model_tag(name, "gub.last_change_by_hand", note)

    def release(self, run_id: str) -> bool:
        """Unregister a run's model, unless someone gave it an alias. Returns whether it is free."""
        for found in self.client.search_model_versions(f"run_id = '{run_id}'"):
            if self.client.get_model_version(found.name, found.version).aliases:
                return False
            self.client.delete_model_version(found.name, found.version)
        return True
