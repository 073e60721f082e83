"""`gub run`: materialize the assets, and say what came of it."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from shutil import disk_usage
from typing import Any

from polars import read_parquet_metadata

from gub_pipeline.configuration import load_settings
from gub_pipeline.errors import UserError
from gub_pipeline.files import read_json
from gub_pipeline.home import Home
from gub_pipeline.orchestration.assets import lane_for
from gub_pipeline.orchestration.launch import materialize
from gub_pipeline.publishing.ledger import read_ledger
from gub_pipeline.serving.index import EXACT
from gub_pipeline.stages.run import Run
from gub_pipeline.tables import as_text, metrics_table

LITTLE_ROOM = 16 << 20  # bytes


def run(args: Namespace, overrides: dict[str, Any]) -> None:
    finished = run_until(args.until, overrides)
    print("\n\n".join(_account(finished)))


def run_until(asset: str, overrides: dict[str, Any]) -> Run:
    settings = load_settings(overrides)
    lane = lane_for({asset})
    lock = Home(settings.home).lock(lane)
    try:
        lock.acquire(blocking=False)
    except TimeoutError:
        print(f"Waiting for another run in {settings.home}.", file=sys.stderr)
        lock.acquire()
    try:
        started = Run(settings, lane)
        materialize(started, asset)
        return started
    except Exception as error:  # each library has its own way to say that the disk is full
        if not isinstance(error, UserError) and disk_usage(lock.lock_file).free < LITTLE_ROOM:
            raise UserError(
                f"The disk of {settings.home} is full. Free some room and run again; "
                "what was published is whole."
            ) from None
        raise
    finally:
        lock.release()


def _account(run: Run) -> Iterator[str]:
    home = run.settings.home
    if "events" in run.outputs:
        if run.synthetic:
            yield "This is SYNTHETIC data: a generated sample. Put your own logs in logs/."
        summary = run.summary("events")
        rejected = run.outputs["events"] / "rejected.parquet"
        yield summary["report"] + (f"\nRejected rows: {rejected}" if summary["rejected"] else "")
    if "item_attributes" in run.outputs and "report" in run.summary("item_attributes"):
        yield "Items:\n" + run.summary("item_attributes")["report"]
    if "metrics" in run.acted:
        results = read_json(run.home / "metrics.json")
        yield _test_words(results)
        yield as_text(metrics_table(results))
        if odd := run.summary("split")["events_outside_trends"]:
            yield f"Left out of trends, as repeats at a script's pace or dated far ahead: {odd:,}."
        choice = (
            f"Best on validation: {results['best']}."
            if results["models"][results["best"]]["validation"]
            else f"There are too few {results['target']!r} events for validation to choose a model."
        )
        yield f"{choice} Every figure is in {home / 'metrics.json'}."
    elif "triples" in run.outputs:
        yield "{triples:,} triples. Target: {target}.".format_map(run.summary("triples"))
    if "run_report" in run.acted:
        yield f"Report: {home / 'run-report.html'}"
    if "champion" in run.acted:
        yield _decision_words(run)
    if "served_log" in run.acted:
        yield "The refresh is done; `gub status` shows which log is served."
    if "recommendations" in run.acted:
        search = read_parquet_metadata(run.home / "recommendations.parquet")["gub.search"]
        found = f" (the search is {search})" * (search != EXACT)
        yield f"Every user's top {run.settings.k}{found}: {home / 'recommendations.parquet'}"


def _test_words(results: dict[str, Any]) -> str:
    data, test = results["data"], results["test"]
    sampled = f" (a seeded sample of {test['users']:,})" * (test["users_scored"] < test["users"])
    words = (
        f"Target: {results['target']}. {data['users']:,} users, {data['items']:,} items, "
        f"{data['triples']:,} triples.\nTest, protocol {results['protocol']}: "
        f"{test['users_scored']:,} users{sampled}; "
    )
    if results["protocol"] == "time":
        return words + f"it leaves out {test['left_out_share']:.0%} of the later target events."
    return words + f"{test['unseen_items']:,} of their items were never seen in training."


def _decision_words(run: Run) -> str:
    ledger = read_ledger(run.home)
    version, champion = ledger.versions[-1], ledger.champions[-1]
    name = f"version {version.number} ({version.model}{', synthetic' * version.log.synthetic})"
    if version.number == champion:
        return f"The champion is {name}. {version.reason if version.accepted else ''}".strip()
    if version.accepted:
        return f"The champion is version {champion}, which was put in place of {name} by hand."
    return (
        f"The gate refused {name}, and version {champion} stays the champion. {version.reason}\n"
        + "Users who are not in this log get only the fallback list.\n"
        * (ledger.latest_log != ledger.trusted_log)
        + "To publish it all the same: gub promote" * (not version.log.synthetic)
    ).strip()
