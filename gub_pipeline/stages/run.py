"""What all the stages of one run share."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from gub_pipeline.core.saving import load_split
from gub_pipeline.core.split import Split
from gub_pipeline.files import atomic, fingerprint, read_json
from gub_pipeline.home import Home
from gub_pipeline.logs.items import item_locations
from gub_pipeline.logs.manifest import Manifest, find_logs, list_files
from gub_pipeline.logs.sample import write_sample
from gub_pipeline.settings import DEFAULT_LOGS, Settings
from gub_pipeline.stages.progress import Tell

# One run at a time in each lane. A refresh has its own, so that it never waits for training.
Lane = Literal["retrain", "refresh"]
# What a stage tells of its output: numbers, text, links, and tables as lists of rows.
Summary = dict[str, Any]


def stamps(settings: Settings) -> tuple[str, str] | None:
    """Cheap marks of the input files and of the settings, or None if there are no logs."""
    logs = list_files(settings.logs or [DEFAULT_LOGS])
    if not logs:
        return None
    chosen = settings.model_dump(mode="json", exclude={"serve", "retrain", "keep", "home"})
    return fingerprint(logs, list_files(item_locations(settings))), fingerprint(chosen)


@dataclass
class Run:
    """The settings and files are fixed when a run starts, for it and for any run that it starts."""

    settings: Settings
    lane: Lane = "retrain"
    outputs: dict[str, Path] = field(default_factory=dict)  # the folder of each finished stage
    acted: set[str] = field(default_factory=set)  # finished stages that keep no folder
    failed_check: str | None = None
    # The asset at work sets these: a way into its log, and the variables that give workers one.
    tell: Tell = lambda line: None
    pipes: Callable[[], AbstractContextManager[Mapping[str, str]]] = lambda: nullcontext({})

    def __post_init__(self) -> None:
        self.home = Home(self.settings.home)
        self.listed = datetime.now(UTC)
        self.stamps = stamps(self.settings)

    @cached_property
    def manifest(self) -> Manifest:
        locations = self.settings.logs or [DEFAULT_LOGS if self.stamps else str(self._sample())]
        return find_logs(locations, self.home / "cache" / "log-digests")

    @cached_property
    def item_files(self) -> str | None:
        if not (locations := item_locations(self.settings)):
            return None
        return find_logs(locations, self.home / "cache" / "item-digests").fingerprint

    @cached_property
    def split(self) -> Split:
        return load_split(self.outputs["split"])

    def forget_split(self) -> None:
        """Free the split, and all that was derived from it, until it is next needed."""
        vars(self).pop("split", None)

    @property
    def synthetic(self) -> bool:
        return bool(self.summary("events")["synthetic"])

    def summary(self, stage: str) -> Summary:
        summary: Summary = read_json(self.outputs[stage] / "summary.json")
        return summary

    def _sample(self) -> Path:
        path = self.home / "sample" / "synthetic-community.csv"
        if not path.exists():
            with atomic(path) as draft:
                write_sample(draft)
        return path
