"""`gub study` and `gub tune`: materialize the study's assets, and say what they found."""

import json
import textwrap
from argparse import Namespace
from typing import Any

from gub_pipeline.commands.run import run_until
from gub_pipeline.configuration import load_settings
from gub_pipeline.core.model import changed_settings
from gub_pipeline.core.models import model_class
from gub_pipeline.errors import UserError
from gub_pipeline.files import read_json
from gub_pipeline.settings import section_of
from gub_pipeline.stages.dataset import remember_target
from gub_pipeline.study.experiments import results_of
from gub_pipeline.study.report.findings import findings
from gub_pipeline.study.reporting import STUDY_PAGE, TABLES
from gub_pipeline.tables import as_text, metrics_table

TUNE_SECONDS = 120  # for each model, where study.budget is not set


def study(args: Namespace, overrides: dict[str, Any]) -> None:
    run = run_until("study_report", _for_study(args, overrides))
    results, home = read_json(run.home / "study.json"), run.settings.home
    ordered = {name: results["models"][name] for name in results["by_validation"]}
    paragraphs = [textwrap.fill(words, 100, break_on_hyphens=False) for words in findings(results)]
    places = f"Report: {home / STUDY_PAGE}\nTables: {home / TABLES}\nFigures: {home / 'study.json'}"
    table = as_text(metrics_table({"models": ordered}))
    print(f"Target: {results['target']}.", table, *paragraphs, places, sep="\n\n")


def tune(args: Namespace, overrides: dict[str, Any]) -> None:
    """Standard output is TOML and nothing else. With no --model, the models of `gub run`."""
    overrides = _for_study(args, overrides)
    settings = load_settings(overrides)
    names = (
        settings.study.models if "models" in settings.study.model_fields_set else settings.models
    )
    if not any(model_class(name).SEARCH for name in names):
        raise UserError(f"There is nothing to tune in {', '.join(names)}. Try --model gub.")
    budget = settings.study.budget or TUNE_SECONDS
    run = run_until("tuning", overrides | {"study.models": names, "study.budget": budget})
    if not (tuned := results_of(run, "tuning")["tuning"]):
        raise UserError("No trial came to an end, for the reasons above. Name another model.")
    remember_target(run)
    target = json.dumps(run.summary("split")["target"])
    data = "synthetic data" if run.synthetic else "validation"
    print(f"# Tuned on {data} for the target {target}.\n# Each section replaces gub.toml's.")
    for section in dict.fromkeys(map(section_of, tuned)):
        sharing = {name: best for name, best in tuned.items() if section_of(name) == section}
        name, best = max(sharing.items(), key=lambda entry: entry[1]["after"])
        before = "" if best["before"] is None else f", from {best['before']:.4f}"
        print(f"\n# {name}: NDCG@10 {best['after']:.4f}{before}. Trials: {best['trials']}.")
        values = changed_settings(settings.config_of(name)) | best["settings"]
        print(f"[{section}]", *(f"{k} = {json.dumps(v)}" for k, v in values.items()), sep="\n")


def _for_study(args: Namespace, overrides: dict[str, Any]) -> dict[str, Any]:
    """Models that are named on this command line are the study's."""
    given = {"models": overrides.get("models"), "budget": args.budget}
    given["seeds"] = getattr(args, "seeds", None)
    return overrides | {f"study.{key}": value for key, value in given.items() if value is not None}
