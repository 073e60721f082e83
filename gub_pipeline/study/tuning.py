"""Optuna over a model's own search ranges, on validation, for a given number of seconds."""

import time
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from gub_pipeline.core.model import Span
from gub_pipeline.core.models import model_class
from gub_pipeline.study.lab import Lab, about
from gub_pipeline.study.trial import Outcome, Trial

MAX_TRIALS = 100
RANDOM_TRIALS = 5  # before the sampler follows the results


class OutOfTimeError(Exception):
    """Ends the trial that is under way when the budget is spent."""


class Search:
    """The settings in force are tried first, and to the end, so tuning never does worse.

    A kept trial is charged the time that it once took. So a search that is started again takes
    the same path, and goes on with what was left of its budget.
    """

    def __init__(self, lab: Lab, start: Trial, seconds: float, later_seconds: float = 0) -> None:
        self.lab, self.start, self.seconds = lab, start, seconds
        self.spent, self.since = 0.0, time.monotonic()
        self.merits: dict[Trial, float] = {}
        lab.progress = lambda: f"Tuning has {about(max(self.left, 0) + later_seconds)} left."

    @property
    def left(self) -> float:
        return self.seconds - self.spent - (time.monotonic() - self.since)

    def run(self) -> dict[str, Any] | None:
        """The best settings and their merit, or None if no trial came to an end."""
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=self.start.seed)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        ranges = model_class(self.start.name).SEARCH
        self._try(self.start)
        with suppress(OutOfTimeError):
            for _ in range(MAX_TRIALS - 1):
                self._check()
                asked = study.ask()
                changes = {key: _suggest(asked, key, values) for key, values in ranges.items()}
                trial = replace(self.start, config=replace(self.start.config, **changes))
                study.tell(asked, outcome.merit if (outcome := self._try(trial)) else 0)
        if not self.merits:
            return None
        best = max(self.merits, key=self.merits.__getitem__)
        return {
            "settings": {key: value for key, value in asdict(best.config).items() if key in ranges},
            "before": self.merits.get(self.start),
            "after": self.merits[best],
            "trials": len(self.merits),
        }

    def _try(self, trial: Trial) -> Outcome | None:
        kept, self.since = self.lab.finished(trial), time.monotonic()
        outcome = kept or self.lab.outcome(trial, self._check)
        self.spent += outcome.seconds if outcome else time.monotonic() - self.since
        self.since = time.monotonic()
        if outcome:
            self.merits[trial] = outcome.merit
        return outcome

    def _check(self) -> None:
        if self.spent and self.left <= 0:
            raise OutOfTimeError


def _suggest(asked: Any, key: str, values: Span | tuple[Any, ...]) -> Any:
    if isinstance(values, Span):
        return float(f"{asked.suggest_float(key, values.low, values.high, log=values.log):.3g}")
    return asked.suggest_categorical(key, values)
