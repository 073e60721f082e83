"""Running trials: each once, kept under the home, recorded in MLflow, with the time left shown."""

import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import torch
from joblib import Parallel, delayed, parallel_config
from tqdm import tqdm

from gub_pipeline.core.devices import pick_device
from gub_pipeline.core.journal import Epoch
from gub_pipeline.core.memory import memory_of
from gub_pipeline.core.models import model_class
from gub_pipeline.core.split import Split
from gub_pipeline.files import atomic, fingerprint, remove
from gub_pipeline.stages.progress import epoch_bar
from gub_pipeline.stages.records import open_tracker
from gub_pipeline.stages.run import Run
from gub_pipeline.study.trial import Outcome, Trial, attempt, attempt_apart, for_study
from gub_pipeline.tracking.locations import tracking_uri

if TYPE_CHECKING:
    from gub_pipeline.tracking.runs import Record, Tracker

KEPT_LOGS, KEPT_TRIALS = 2, 2000  # trials are kept for so many splits, and so many for each
PROCESS_BYTES, EVENT_BYTES = 1 << 30, 300  # about what a trial's process takes, beside its model


def conditions(run: Run) -> object:
    """What a trial depends on beside its split, and where it is recorded."""
    return run.settings.window_days, str(pick_device(run.settings.device)), tracking_uri(run.home)


@contextmanager
def study_record(tracker: "Tracker", run: Run, part: str) -> Iterator["Record"]:
    """An MLflow run for one part of a study. With no `gub.data` tag, it is never pruned."""
    tags = {"gub.study": part, "gub.data_fingerprint": run.manifest.fingerprint}
    with tracker.run(_labelled(f"study: {part}", run), tags) as record:
        record.params({"target": run.split.rules.target, "protocol": run.settings.protocol})
        yield record


class Lab(ExitStack):
    """The trials of one experiment. Its MLflow run opens with the first that has to be run."""

    def __init__(self, run: Run, experiment: str) -> None:
        super().__init__()
        self.run, self.experiment = run, experiment
        self.folder = run.home / "trials" / fingerprint(run.outputs["split"].name, conditions(run))
        self.failures: dict[Trial, str] = {}
        self.links: dict[str, str] = {}
        self.progress: Callable[[], str] = str  # words to follow each finished trial
        self.abreast = 1  # how many trials run at a time
        self._outcomes: dict[Trial, Outcome] = {}
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.touch()
        _keep_newest(self.folder.parent, KEPT_LOGS)
        _keep_newest(self.folder, KEPT_TRIALS)

    @cached_property
    def split(self) -> Split:
        return for_study(self.run.split).to(pick_device(self.run.settings.device))

    def finished(self, trial: Trial) -> Outcome | None:
        if trial not in self._outcomes and self._path(trial).exists():
            self._path(trial).touch()
            self._outcomes[trial] = Outcome.load(self._path(trial))
        return self._outcomes.get(trial)

    def outcome(self, trial: Trial, check: Callable[[], None] = lambda: None) -> Outcome | None:
        """None if the model refused or diverged, and then `failures` says why.

        `check` is called after each epoch, and may raise.
        """
        if self._pending([trial]):
            with epoch_bar(str(trial), self.run.tell) as show:

                def watch(epoch: Epoch) -> None:
                    show(epoch)
                    check()

                self._keep(*attempt(trial, self.split, self.run.settings.window_days, watch))
        return self.finished(trial)

    def outcomes(self, trials: Sequence[Trial]) -> dict[Trial, Outcome]:
        """Those of the trials that come to an end."""
        self.prepare(trials)
        return {trial: got for trial in trials if (got := self.outcome(trial))}

    def prepare(self, trials: Iterable[Trial]) -> None:
        """Run trials side by side, a core each, which beats sharing the cores within each.

        Those that might not fit in memory together are left for `outcome`.
        """
        graph, cores = self.split.graph, torch.get_num_threads()
        if graph.device.type != "cpu":
            return
        room = memory_of(graph.device) / 2
        cores = min(cores, int(room // (PROCESS_BYTES + EVENT_BYTES * len(graph))))
        light = [
            trial
            for trial in self._pending(trials)
            if model_class(trial.name).footprint(trial.config, graph) * cores < room
        ]
        if cores > 1 and len(light) > 1:
            folder, days = self.run.outputs["split"], self.run.settings.window_days
            self.abreast = cores
            with parallel_config(
                "loky",
                inner_max_num_threads=1,
                initializer=signal.signal,
                initargs=(signal.SIGINT, signal.SIG_IGN),
            ):
                pool = Parallel(cores, return_as="generator_unordered", batch_size=1)
                for each in pool(delayed(attempt_apart)(trial, folder, days) for trial in light):
                    self._keep(*each)

    def time_left(self, planned: Iterable[Trial]) -> str:
        """A trial to come is taken to last as long as those of its model so far."""
        outcomes = {trial: self.finished(trial) for trial in planned if trial not in self.failures}
        times: dict[str, list[float]] = defaultdict(list)
        for trial, outcome in outcomes.items():
            for kind in ("any", trial.name.rstrip("+")) if outcome else ():
                times[kind].append(self._outcomes[trial].seconds)
        pending = [trial.name.rstrip("+") for trial in outcomes if outcomes[trial] is None]
        left = sum(fmean(times[kind] or times["any"] or [0]) for kind in pending) / self.abreast
        return f"{len(outcomes) - len(pending)} of {len(outcomes)} trials done; {about(left)} left."

    @cached_property
    def _parent(self) -> "tuple[Tracker, Record]":
        tracker = open_tracker(self.run)
        record = self.enter_context(study_record(tracker, self.run, self.experiment))
        self.links["MLflow run"] = record.url
        return tracker, record

    def _pending(self, trials: Iterable[Trial]) -> list[Trial]:
        return [t for t in dict.fromkeys(trials) if t not in self.failures and not self.finished(t)]

    def _keep(self, trial: Trial, result: Outcome | str) -> None:
        if isinstance(result, str):
            self.failures[trial], said = result, f"left out. {result}"
        else:
            self._record(trial, result)
            with atomic(self._path(trial)) as draft:
                result.save(draft)
            said = f"{result.seconds:.0f} s."
        line = f"{_labelled(self.experiment, self.run)}: {trial}: {said} {self.progress()}".strip()
        tqdm.write(line, sys.stderr)
        self.run.tell(line)

    def _record(self, trial: Trial, outcome: Outcome) -> None:
        (tracker, parent), tags = self._parent, {"gub.study": "trial", "gub.model": trial.name}
        with tracker.run(_labelled(str(trial), self.run), tags, parent) as record:
            record.params(asdict(trial))
            validation = {name: ranks.summary() for name, ranks in outcome.validation.items()}
            facts = {k: getattr(outcome, k) for k in ("epochs", "seconds", "coverage")}
            record.metrics(outcome.test.summary() | facts | {"validation": validation})
            record.curves(outcome.curves, self.run.settings.protocol)

    def _path(self, trial: Trial) -> Path:
        return self.folder / f"{fingerprint(asdict(trial))}.safetensors"


def about(seconds: float) -> str:
    return f"about {tqdm.format_interval(seconds)}"


def _labelled(name: str, run: Run) -> str:
    return f"{name} (synthetic data)" if run.synthetic else name


def _keep_newest(folder: Path, count: int) -> None:
    for path in sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime)[count:]:
        remove(path)
