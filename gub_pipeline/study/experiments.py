"""The study's stages. Each writes results.json, which is its part of study.json."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from gub_pipeline.core.devices import pick_device
from gub_pipeline.core.memory import memory_of
from gub_pipeline.core.models import model_class
from gub_pipeline.errors import UserError
from gub_pipeline.files import read_json, write_json
from gub_pipeline.stages.run import Run, Summary
from gub_pipeline.study import figures
from gub_pipeline.study.design import Design
from gub_pipeline.study.lab import Lab, conditions
from gub_pipeline.study.trial import Outcome, Trial, for_study
from gub_pipeline.study.tuning import Search
from gub_pipeline.tables import metrics_table

Key = TypeVar("Key")


def inputs(run: Run, *keys: str) -> object:
    """What outdates a stage, given its own keys of the `study` section. Its trials are kept."""
    settings = run.settings
    configs = {name: asdict(settings.config_of(name)) for name in settings.study.models}
    memory = memory_of(pick_device(settings.device))
    return configs, [getattr(settings.study, key) for key in keys], conditions(run), memory


def results_of(run: Run, stage: str) -> figures.Json:
    results: figures.Json = read_json(run.outputs[stage] / "results.json")
    return results


def tune(run: Run, out: Path) -> Summary:
    seconds, design = run.settings.study.budget, _design(run, {})
    if not seconds:
        write_json({"tuning": {}}, out / "results.json")
        return {"note": "study.budget is 0, so each model keeps the settings in force."}
    if not for_study(run.split).validations:
        raise UserError("The log is too small to hold out validation events. Tuning needs them.")
    starts = {name: design.trials(name)[0] for name in design.configs if model_class(name).SEARCH}
    distinct = list(dict.fromkeys(starts.values()))
    with Lab(run, "tuning") as lab:
        found = {
            start: Search(lab, start, seconds, seconds * (len(distinct) - number)).run()
            for number, start in enumerate(distinct, 1)
        }
    tuned = {name: best for name, start in starts.items() if (best := found[start])}
    write_json({"tuning": tuned}, out / "results.json")
    return {"models": [{"model": name, **best} for name, best in tuned.items()], **lab.links}


def compare(run: Run, out: Path) -> Summary:
    with _opened(run, "comparison") as (lab, design):
        outcomes, left_out = _complete(lab, design.comparison())
    results = figures.compare(outcomes, run.split)
    for name, own in results["models"].items():
        own["settings"] = asdict(design.configs[name])
    write_json(results | {"left_out": left_out}, out / "results.json")
    return {
        "best on validation": results["best"],
        "metrics": metrics_table(results),
        "left out": [{"model": name, "reason": reason} for name, reason in left_out.items()],
        **lab.links,
    }


def sweep(run: Run, out: Path) -> Summary:
    with _opened(run, "sweeps") as (lab, design):
        swept = {
            key: [_point(trial, got) for trial, got in lab.outcomes(trials).items()]
            for key, trials in _sweeps(run, design, lab.outcomes).items()
        }
    swept = {key: points for key, points in swept.items() if points}
    write_json({"sweeps": swept}, out / "results.json")
    shown = ("dim", "margin", "validation")
    rows = [{"sweep": key} | {k: p[k] for k in shown} for key in swept for p in swept[key]]
    return {"NDCG@10": rows, **lab.links}


def ablate(run: Run, out: Path) -> Summary:
    with _opened(run, "ablation") as (lab, design):
        outcomes, left_out = _complete(lab, design.ablation())
    rows = figures.ablate(outcomes, design.behaviors)
    reasons = {f"gub on {', '.join(kept)}": reason for kept, reason in left_out.items()}
    write_json({"ablation": rows, "ablation_left_out": reasons}, out / "results.json")
    return {"metrics": metrics_table({"models": {r["label"]: r for r in rows}}), **lab.links}


def _design(run: Run, tuned: figures.Json) -> Design:
    settings, study = run.settings, run.settings.study
    configs = {name: settings.config_of(name) for name in study.models}
    configs |= {name: replace(configs[name], **best["settings"]) for name, best in tuned.items()}
    behaviors = [row["behavior"] for row in figures.statistics(run.split)["behaviors"]]
    seeds = range(settings.seed, settings.seed + study.seeds)
    return Design(configs, seeds, behaviors, study.dims, study.margins)


def _sweeps(
    run: Run, design: Design, outcomes: Callable[[list[Trial]], dict[Trial, Outcome]]
) -> dict[str, list[Trial]]:
    if not for_study(run.split).validations:
        return {}

    def best(trials: list[Trial]) -> Trial:
        ended = outcomes(trials)
        return max(ended, key=lambda trial: ended[trial].merit, default=trials[0])

    return design.sweeps(best)


@contextmanager
def _opened(run: Run, experiment: str) -> Iterator[tuple[Lab, Design]]:
    """A lab whose estimate of the time left covers all three experiments."""
    design = _design(run, results_of(run, "tuning")["tuning"])

    def planned() -> list[Trial]:
        looked_at: list[Trial] = []

        def look(trials: list[Trial]) -> dict[Trial, Outcome]:
            looked_at.extend(trials)
            return {trial: got for trial in trials if (got := lab.finished(trial))}

        swept = _sweeps(run, design, look).values()
        return [
            *chain(looked_at, *swept, *design.comparison().values(), *design.ablation().values())
        ]

    with Lab(run, experiment) as lab:
        lab.progress = lambda: lab.time_left(planned())
        yield lab, design


def _complete(
    lab: Lab, rows: Mapping[Key, list[Trial]]
) -> tuple[dict[Key, list[Outcome]], dict[Key, str]]:
    """The rows whose trials all ended, and why the others did not.

    Every row's first seed comes before any second, which makes the time left a fair guess early.
    """
    outcomes: dict[Key, list[Outcome]] = {key: [] for key in rows}
    reasons: dict[Key, str] = {}
    queue = [(place, key, trial) for key in rows for place, trial in enumerate(rows[key])]
    queue.sort(key=lambda entry: entry[0])
    lab.prepare(trial for *_, trial in queue)
    for _, key, trial in queue:
        if key in reasons:
            continue
        if outcome := lab.outcome(trial):
            outcomes[key].append(outcome)
        else:
            reasons[key] = lab.failures[trial]
            lab.failures |= dict.fromkeys(rows[key][len(outcomes.pop(key)) :], reasons[key])
    return outcomes, reasons


def _point(trial: Trial, outcome: Outcome) -> dict[str, Any]:
    place = {"dim": trial.config.dim, "margin": trial.config.margin}
    return {**place, "validation": outcome.merit, **outcome.test.summary()}
