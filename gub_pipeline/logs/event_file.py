"""One log file, cleaned into Parquet with the fate of every row."""

from collections.abc import Sized
from pathlib import Path
from typing import Any

from gub_pipeline.errors import UserError
from gub_pipeline.logs import times
from gub_pipeline.logs.cells import Cells, open_cells
from gub_pipeline.logs.columns import event_roles, listing
from gub_pipeline.logs.database import Connection, exactly, select, write
from gub_pipeline.logs.limits import MAX_BEHAVIORS, MAX_ID_LENGTH
from gub_pipeline.logs.manifest import LogFile
from gub_pipeline.logs.options import LogOptions, normalize_behavior
from gub_pipeline.logs.parsed import Summary, summarize


def parse_event_file(
    connection: Connection, options: LogOptions, file: LogFile, destination: Path
) -> Summary:
    values = times.time_values(connection, options.time)
    roles = event_roles(options.columns)
    with open_cells(connection, file, roles, options.reader, options.reader.sql) as cells:
        sql = select("clean_events", timed=select("times"))
        write(connection, sql, destination, **values, **_cleaning_values(options, cells))
    summary = summarize(connection, destination, MAX_BEHAVIORS + 1)
    try:
        check_behaviors(summary.kept)
        if summary.rejected and _settle_times(connection, options, destination, summary, values):
            summary = summarize(connection, destination, MAX_BEHAVIORS + 1)
            check_behaviors(summary.kept)
    except UserError as error:
        raise UserError(f"{file.location}: {error}") from error
    summary.roles = list(cells.header)
    summary.notes = [*cells.notes, *_missing_columns(options, cells)]
    return summary


def check_behaviors(behaviors: Sized) -> None:
    if len(behaviors) > MAX_BEHAVIORS:
        raise UserError(
            f"there are more than {MAX_BEHAVIORS:,} behaviours, which is the limit; check that "
            "columns.behavior names the right column."
        )


def _cleaning_values(options: LogOptions, cells: Cells) -> dict[str, Any]:
    rename = {
        normalize_behavior(old): normalize_behavior(new)
        for old, new in options.behaviors.rename.items()
    }
    return {
        "old_names": list(rename),
        "new_names": list(rename.values()),
        "ignore": [normalize_behavior(name) for name in options.behaviors.ignore],
        "only_behavior": None if "behavior" in cells.header else options.behaviors.default,
        "timed": "timestamp" in cells.header,
        "user_header": cells.header["user"] if cells.headed else None,
        "item_header": cells.header["item"] if cells.headed else None,
        "longest": MAX_ID_LENGTH,
    }


def _settle_times(
    connection: Connection,
    options: LogOptions,
    rows: Path,
    summary: Summary,
    values: dict[str, Any],
) -> bool:
    """Give the times that are neither ISO 8601 nor epochs a second reading, if there is one."""
    values = values | {"file": exactly(rows)}
    staged = "from read_parquet($file, hive_partitioning = false)"
    reading = times.settle(connection, staged, sum(summary.kept.values()), options.time, values)
    if reading:
        second = rows.with_suffix(".settled")
        sql = select("retimed_events", settled=times.settled(staged))
        write(connection, sql, second, **values, **reading)
        second.replace(rows)
    return reading is not None


def _missing_columns(options: LogOptions, cells: Cells) -> list[str]:
    consequences = {
        "behavior": f"no behaviour column: every event is {options.behaviors.default!r}",
        "timestamp": "no time column: file order is used",
    }
    return [
        f"{note} (set columns.{role} to use one of {listing(cells.unused, 8)})"
        if cells.unused and not getattr(options.columns, role)
        else note
        for role, note in consequences.items()
        if cells.header and role not in cells.header
    ]
