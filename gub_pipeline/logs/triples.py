"""From events to (user, behaviour, item) triples."""

import io
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import polars as pl

from gub_pipeline.errors import UserError
from gub_pipeline.logs.database import batches, connect, exactly, run, select, write
from gub_pipeline.logs.events import build_events
from gub_pipeline.logs.manifest import find_logs
from gub_pipeline.logs.options import LogOptions, normalize_behavior


def build_triples(
    events: Path,
    out: Path,
    options: LogOptions,
    target: str | None = None,
    min_target_events: int = 0,
) -> int:
    """Write triples.parquet for the users with enough target events, and count its rows."""
    rows = select("stored_events")
    if target is not None and min_target_events > 0:
        rows = select("active_events", all_events=rows)
    with connect(out, options.reader.memory_limit) as connection:
        run(connection, "set preserve_insertion_order = false")
        count = write(
            connection,
            select("triples", events=rows),
            out / "triples.parquet",
            events=exactly(events / "events.parquet"),
            target=normalize_behavior(target or ""),
            minimum=min_target_events,
        )
    if not count:
        raise UserError(
            f"Nothing is left after filtering: no user has {min_target_events:,} or more "
            f"{target!r} events; lower min_target_events."
        )
    return count


def print_triples(
    locations: Sequence[str], options: LogOptions, stdout: TextIO, stderr: TextIO
) -> None:
    """Print the triples as CSV in log order, and the accounting beside them."""
    manifest = find_logs(locations or options.logs, None)
    with tempfile.TemporaryDirectory(prefix="gub-") as name:
        folder = Path(name)
        accounting = build_events(manifest, options, folder, folder / "cache", cache_lasts=False)
        print(accounting.describe(), file=stderr)
        sql = select("printed_triples", triples=select("triples", events=select("stored_events")))
        if isinstance(stdout, io.TextIOWrapper):
            stdout.reconfigure(encoding="utf-8")  # the same bytes in every locale
        stdout.write("user,behavior,item,timestamp\n")
        with connect(folder, options.reader.memory_limit) as connection:
            for batch in batches(connection, sql, events=exactly(folder / "events.parquet")):
                stdout.write(pl.DataFrame(batch).write_csv(include_header=False))
