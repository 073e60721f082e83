"""Time and peak memory of each stage and each interface, on generated logs of several sizes.

    python -m benchmarks.scale --work DIR
    python -m benchmarks.scale --work DIR --events 50_000_000 --items 500_000 --stages-only

A log has one user for 50 events. The `dagster` command makes everything up to `metrics`, and
`gub run` the rest. Each phase of training is held to `--epochs`, since early stopping would give
each log a different amount of work.
"""

import argparse
import json
import os
import statistics
import time
from http.client import HTTPConnection
from pathlib import Path

import dagster as dg
from tabulate import tabulate

from benchmarks.logs import write_log
from benchmarks.watching import BIN, Watched

REQUESTS = 200
PYTHON = f"""
import time, gub_pipeline
from gub_pipeline.core.recommender import Query
def timed(work):
    started = time.perf_counter()
    work()
    print(time.perf_counter() - started)
timed(lambda: globals().update(found=gub_pipeline.load()) or found.recommend("0"))
timed(lambda: [found.recommend(str(user)) for user in range({REQUESTS})])
timed(lambda: found.answer([Query(str(user)) for user in range({REQUESTS})]))
timed(lambda: [found.similar(found.graph.ids.item[row]) for row in range(10)])
timed(lambda: [found.recommend(str(user), reasons=True) for user in range(10)])
"""


def stages(folder, process):
    """Each asset and check that did its work while a process ran."""
    with dg.DagsterInstance.from_config(str(folder / "dagster")) as instance:
        runs = instance.get_runs()
        steps = [step for run in runs for step in instance.get_run_step_stats(run.run_id)]
    return {
        step.step_key: (
            step.end_time - step.start_time,
            process.peak(step.start_time, step.end_time),
        )
        for step in sorted(steps, key=lambda step: step.start_time)
        if step.start_time > process.started
    }


def pipeline(folder, again):
    materialize = (BIN / "dagster", "asset", "materialize", "-m", "gub_pipeline.definitions")
    commands = {
        "`dagster`, up to `metrics`": (*materialize, "--select", "metrics"),
        "`gub run`, the rest": (BIN / "gub", "run"),
    }
    rows, totals = {}, {}
    with (folder / "messages.log").open("w") as log:
        for label, command in commands.items():
            process = Watched(*command, cwd=folder, stderr=log)
            totals[label] = process.finish()
            rows |= {name: own for name, own in stages(folder, process).items() if name not in rows}
        for label, command in commands.items() if again else ():
            unchanged = f"{label.split(',')[0]}, with nothing to do"
            totals[unchanged] = Watched(*command, cwd=folder, stderr=log).finish()
    print(process.said.decode(), flush=True)
    return rows | totals


def command_line(folder):
    commands = ["triples logs", "recommend --user 0", "run --until served_log", "status"]
    with (folder / "messages.log").open("a") as log:
        return {
            f"`gub {words}`": Watched(BIN / "gub", *words.split(), cwd=folder, stderr=log).finish()
            for words in commands
        }


def python(folder):
    process = Watched(BIN / "python", "-c", PYTHON, cwd=folder)
    peak, seconds = process.finish()[1], map(float, process.said.split())
    labels = {"load, and a first list": 1, "one list": REQUESTS, "each of a batch": REQUESTS}
    labels |= {"similar items": 10, "one list with reasons": 10}
    pairs = zip(labels.items(), seconds, strict=True)
    return {f"Python: {label}": (total / count, peak) for (label, count), total in pairs}


def http(folder):
    server = Watched(BIN / "gub", "serve", "--port", "0", cwd=folder)
    try:
        address = server.stdout.readline().decode().split("/")[2]
        connection = HTTPConnection(address)

        def seconds(path):
            started = time.perf_counter()
            connection.request("GET", path)
            assert json.load(connection.getresponse())["items"]
            return time.perf_counter() - started

        seconds("/recommend?user=0")
        rows = {"start, and a first list": time.time() - server.started}
        time.sleep(13)  # it makes lists ahead
        connection.close()
        for label, more in (("a plain list", ""), ("a filtered list", "&deny=1")):
            rows[label] = statistics.median(
                seconds(f"/recommend?user={user}{more}") for user in range(REQUESTS)
            )
        return {f"HTTP: {label}": (value, server.peak()) for label, value in rows.items()}
    finally:
        server.terminate()
        server.wait()


def measure(args, events):
    folder = (args.work / str(events)).absolute()
    write_log(folder / "logs", events, events // 50, min(args.items, events // 10))
    (folder / "dagster").mkdir()
    (folder / "dagster" / "dagster.yaml").write_text("telemetry: {enabled: false}\n")
    os.environ["DAGSTER_HOME"] = str(folder / "dagster")
    settings = [f"gub.epochs = {args.epochs}", f"gub-next.epochs = {args.epochs}", *args.set]
    (folder / "gub.toml").write_text("\n".join(settings))
    rows = pipeline(folder, again=not args.stages_only)
    return rows if args.stages_only else rows | command_line(folder) | python(folder) | http(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--events", type=int, nargs="+", default=[10_000, 1_000_000, 10_000_000])
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--set", action="append", default=[], help="a line for gub.toml")
    parser.add_argument("--stages-only", action="store_true")
    args = parser.parse_args()
    columns = [measure(args, events) for events in args.events]
    table = []
    for label in columns[-1]:
        cells = [column[label] for column in columns]
        growth = (
            [" / ".join(f"{b / a:.1f}" for a, b in zip(*cells[-2:], strict=True))]
            if cells[1:]
            else []
        )
        table.append([label, *(f"{seconds:.3g} / {peak:.1f}" for seconds, peak in cells), *growth])
    header = ["Seconds / GB", *(f"{events:,} events" for events in args.events), "Growth"]
    print(tabulate(table, header[: len(table[0])], "github"))


if __name__ == "__main__":
    main()
