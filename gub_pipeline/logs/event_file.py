"""One log file, cleaned into Parquet with the fate of every row."""

from collections.abc import Sized
from pathlib import Path
from typing import Any

from gub_pipeline.errors import UserError
from gub_pipeline.logs import times
from gub_pipeline.logs.cells import Cells, blaming, open_cells
from gub_pipeline.logs.columns import event_roles, listing
from gub_pipeline.logs.database import Connection, batches, exactly, run, select
from gub_pipeline.logs.limits import MAX_BEHAVIORS, MAX_ID_LENGTH
from gub_pipeline.logs.manifest import LogFile, digest_of
from gub_pipeline.logs.options import LogOptions, normalize_behavior
from gub_pipeline.logs.parsed import Summary, rejected_of, store

ODD_TIME_REASON = "not a likely time (see time.format): "


def parse_event_file(
    connection: Connection, options: LogOptions, file: LogFile, destination: Path
) -> Summary:
    """Write the file's events in order. Times with several readings take a second pass."""
    values = times.time_values(connection, options.time) | {"odd_time_reason": ODD_TIME_REASON}

    def clean(timed: str) -> Summary:
        roles, reader = event_roles(options.columns), options.reader
        with open_cells(connection, file, roles, reader, reader.sql) as cells:
            sql = select("clean_events", timed=timed)
            judged = batches(connection, sql, **values, **_cleaning_values(options, cells))
            summary = store(judged, destination, numbered_as="event_order")
        summary.roles = list(cells.header)
        summary.notes = [*cells.notes, *_missing_columns(options, cells)]
        return summary

    summary = clean(select("times"))
    if summary.rejected:
        odd = values | {"file": exactly(rejected_of(destination))}
        with blaming(file.location):
            reading = times.settle(connection, select("odd_times"), summary.kept, options.time, odd)
        if reading:
            values |= reading
            summary = clean(times.settled(select("times")))

    tally = run(connection, select("tally"), file=exactly(destination), most=MAX_BEHAVIORS + 1)
    with blaming(file.location):
        check_behaviors(tally)
    summary.behaviors = {behavior: count for behavior, count, _, _ in tally}
    if tally and "timestamp" in summary.roles:
        summary.span = min(row[2] for row in tally), max(row[3] for row in tally)
    elif tally:
        summary.content = digest_of(str(destination))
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
    default = normalize_behavior(options.behaviors.default)
    return {
        "old_names": list(rename),
        "new_names": list(rename.values()),
        "ignore": [normalize_behavior(name) for name in options.behaviors.ignore],
        "only_behavior": None if "behavior" in cells.header else default,
        "timed": "timestamp" in cells.header,
        "user_header": cells.header["user"] if cells.headed else None,
        "item_header": cells.header["item"] if cells.headed else None,
        "longest": MAX_ID_LENGTH,
    }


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
