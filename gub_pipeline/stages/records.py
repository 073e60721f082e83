"""What a run tells MLflow about itself."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gub_pipeline.configuration import flatten
from gub_pipeline.core.models import MODELS
from gub_pipeline.home import Home
from gub_pipeline.settings import section_of
from gub_pipeline.stages.run import Run

if TYPE_CHECKING:
    from gub_pipeline.tracking.runs import Record, Tracker

COUNTS = ("read", "kept", "ignored", "rejected")
URL_SECRETS = re.compile(r"(?<=://)[^/@]*@|\?.*")


def tracker_of(home: Home, synthetic: bool) -> "Tracker":
    from gub_pipeline.tracking.runs import Tracker  # a run with nothing to do never needs MLflow

    return Tracker(home, "gub-synthetic" if synthetic else "gub")


def open_tracker(run: Run) -> "Tracker":
    return tracker_of(run.home, run.synthetic)


@contextmanager
def record_model(tracker: "Tracker", run: Run, name: str) -> Iterator["Record"]:
    """An MLflow run that holds the settings and the data, ready for one model's results."""
    others = {section_of(model) for model in MODELS} - {section_of(name)}
    settings = run.settings.model_dump(mode="json", exclude={"serve", "retrain", "keep", *others})
    settings["logs"] = [_public(location) for location in settings["logs"]]
    settings["items"]["path"] = _public(settings["items"]["path"] or "")
    files = run.summary("events")["accounting"]
    tags = {
        "gub.model": name,
        "gub.data": "synthetic" if run.synthetic else "real",
        "gub.data_fingerprint": run.manifest.fingerprint,
    }
    with tracker.run(f"{name} (synthetic data)" if run.synthetic else name, tags) as record:
        record.params(
            dict(flatten(settings)) | {"target": run.summary("split")["target"], "model": name}
        )
        record.metrics({f"rows_{count}": sum(file[count] for file in files) for count in COUNTS})
        record.table(files, "data/accounting.json")
        record.file(run.outputs["events"] / "rejected.parquet", "data")
        record.file(run.outputs["triples"] / "triples.parquet", "data")
        record.file(run.outputs["split"], "data/split")
        yield record


def _public(location: str) -> str:
    return URL_SECRETS.sub("", location) if "://" in location else location
