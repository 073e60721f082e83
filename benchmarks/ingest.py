"""Time a generated CSV log on its way to validated triples, against bare DuckDB.

    python benchmarks/ingest.py                      # 10 million rows
    python benchmarks/ingest.py --then-rows 100_000_000

The rows are in no order of time, and nine in ten are distinct triples, so neither the sort nor
the grouping is let off lightly. Each side runs in a process of its own, after its imports.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb

from gub_pipeline.logs.events import build_events
from gub_pipeline.logs.manifest import find_logs
from gub_pipeline.logs.options import LogOptions
from gub_pipeline.logs.schemas import invalid_triples
from gub_pipeline.logs.triples import build_triples

TIMES = {
    "epoch": "seconds",
    "iso": "strftime(make_timestamp(seconds * 1000000), '%Y-%m-%dT%H:%M:%SZ')",
}
LOG = """
with draws as (
    select
        -- One row in ten repeats the triple of the row before it.
        if(n % 10 = 9, n - 1, n) as k,
        (1700000000 + if($ordered, n * 30000000 // $rows, hash(n, 3) % 30000000))::bigint
            as seconds
    from range($rows) as numbers(n)
)
select
    'u' || hash(k) % ($rows // 20) as "user",
    'i' || floor(pow(hash(k, 1) % 1000003 / 1000003, 3) * ($rows // 50))::bigint as item,
    ['view', 'view', 'view', 'cart', 'buy'][1 + (hash(k, 2) % 5)::int] as behavior,
    {time} as "timestamp"
from draws
"""
GROUP_BY = """
select "user", behavior, item, min("timestamp") as first_at, count(*) as times
from read_csv($log)
group by all
"""


def generate(log: Path, rows: int, times: str, ordered: bool = False) -> int:
    sql = f"copy ({LOG.format(time=TIMES[times])}) to $log"
    with duckdb.connect() as connection:
        connection.execute("set enable_progress_bar = false")
        return connection.execute(
            sql, {"rows": rows, "ordered": ordered, "log": str(log)}
        ).fetchall()[0][0]


def bare(log: Path, folder: Path, stored: bool) -> int:
    """DuckDB's own reader and a group-by, into memory or into a Parquet file."""
    with duckdb.connect(config={"temp_directory": str(folder / "spill")}) as connection:
        connection.execute("set enable_progress_bar = false")
        if not stored:
            sql, values = f"create table triples as {GROUP_BY}", {}
        else:
            sql, values = f"copy ({GROUP_BY}) to $out", {"out": str(folder / "bare.parquet")}
        return connection.execute(sql, {"log": str(log), **values}).fetchall()[0][0]


def pipeline(log: Path, folder: Path, memory_limit: str) -> int:
    options = LogOptions.model_validate({"reader": {"memory_limit": memory_limit}})
    marks = [time.perf_counter()]
    build_events(find_logs([str(log)], folder), options, folder, folder / "parsed")
    marks.append(time.perf_counter())
    count = build_triples(folder, folder, options)
    marks.append(time.perf_counter())
    if not invalid_triples(folder).is_empty():
        raise SystemExit("The triples are not valid.")
    marks.append(time.perf_counter())
    stages = zip(("events", "triples", "validation"), marks, marks[1:], strict=False)
    print("  " + ", ".join(f"{name} {end - start:.1f} s" for name, start, end in stages))
    return count


def timed(work: Callable[..., int], *arguments: object) -> tuple[int, float, float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    count = work(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / 1e9 if sys.platform == "darwin" else peak * 1024 / 1e9
    return count, time.perf_counter() - wall, time.process_time() - cpu, gigabytes


def measure(name: str, work: Callable[..., int], *arguments: object) -> tuple[int, float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        count, wall, cpu, gigabytes = pool.submit(timed, work, *arguments).result()
    print(f"{name}: {count:,} rows out, {wall:.1f} s, {cpu:.1f} s of CPU, {gigabytes:.1f} GB")
    return count, wall, cpu


def compare(folder: Path, rows: int, args: argparse.Namespace, with_bare: bool) -> float:
    """Run one size and give the pipeline's time."""
    with tempfile.TemporaryDirectory(dir=folder) as name:
        work, log = Path(name), Path(name) / "log.csv"
        measure("generating", generate, log, rows, args.times, args.ordered)
        count, wall, cpu = measure("gub-pipeline", pipeline, log, work, args.memory_limit)
        for stored in (False, True) if with_bare else ():
            label = f"bare DuckDB into {'Parquet' if stored else 'memory'}"
            expected, bare_wall, bare_cpu = measure(label, bare, log, work, stored)
            if count != expected:
                raise SystemExit("The two sides disagree on the number of triples.")
            print(
                f"  gub-pipeline takes {wall / bare_wall:.2f}x, and {cpu / bare_cpu:.2f}x the CPU"
            )
    return wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--then-rows", type=int, help="also run the pipeline alone on this many")
    parser.add_argument("--times", choices=TIMES, default="iso")
    parser.add_argument("--ordered", action="store_true", help="write the rows in order of time")
    parser.add_argument("--memory-limit", default=LogOptions().reader.memory_limit)
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir()))
    args = parser.parse_args()
    small = compare(args.scratch, args.rows, args, with_bare=True)
    if args.then_rows:
        large = compare(args.scratch, args.then_rows, args, with_bare=False)
        print(f"  {large / small:.1f}x the time of {args.rows:,} rows")


if __name__ == "__main__":
    main()
