"""Times from text. The SQL gives every reading of a value, and a whole column settles which."""

import re
from collections.abc import Sequence
from typing import Any

import duckdb
import pyarrow as pa

from gub_pipeline.errors import UserError
from gub_pipeline.logs.database import Connection, connect, run, select
from gub_pipeline.logs.options import SPACES, LogOptions, Time

MICROSECONDS_IN = {"seconds": 1e6, "milliseconds": 1e3, "microseconds": 1.0, "nanoseconds": 1e-3}
NAMED_FORMATS = ("day-first", "month-first", "excel", *MICROSECONDS_IN)
# Dates that contradict the order of day and month count as typing errors up to this share.
STRAY_SHARE = 0.05
TELLING_ROWS = 10_000
NUMERIC_DATE = re.compile(r"\d\d?([-/.])\d\d?\1\d{4}(?:( \d\d?:\d\d)(:\d\d)?( [AP]M)?)?")


def time_values(connection: Connection, time: Time) -> dict[str, Any]:
    """The parameters of the selects on times."""
    pattern, prefix = None, ""
    if time.format and time.format not in NAMED_FORMATS:
        pattern = time.format
        if "%" not in pattern:
            raise UserError(
                f"time.format is {pattern!r}; set it to a pattern such as '%d/%m/%Y %H:%M', or "
                f"to one of {', '.join(NAMED_FORMATS)}."
            )
        if not any(year in pattern for year in ("%Y", "%y", "%-y", "%G", "%c", "%x")):
            if time.year is None:
                raise UserError(f"time.format {pattern!r} has no year; set time.year as well.")
            pattern, prefix = f"%Y {pattern}", f"{time.year} "
        try:
            run(connection, "select try_strptime('', $pattern)", pattern=pattern)
        except duckdb.Error as error:
            cause = str(error).partition("\n")[0]
            raise UserError(f"time.format is not a valid pattern ({cause}); correct it.") from error
    return {
        "has_pattern": pattern is not None,
        "pattern": pattern or "%Y",
        "year_prefix": prefix,
        "unit": MICROSECONDS_IN.get(time.format or ""),
        "spaces": SPACES,
    }


def settle(
    connection: Connection, timed: str, readable: int, time: Time, values: dict[str, Any]
) -> dict[str, Any] | None:
    """How to read the `odd_time` column of the select `timed`; None if no reading helps.

    `readable` is the number of rows whose time is known already.
    """
    for rows in (f"from ({timed}) where odd_time is not null limit {TELLING_ROWS}", timed):
        sql = select("time_evidence", readings=select("time_readings", timed=rows))
        [evidence] = run(connection, sql, **values)
        plain, counters, serials, days, months, doubtful, dates, example = evidence
        if (
            plain + dates == TELLING_ROWS
            and not (days and months)
            and (days or months or not dates)
        ):
            break  # the first rows leave no doubt
    order = time.format
    if order not in ("day-first", "month-first"):
        if doubtful and not min(days, months) < STRAY_SHARE * max(days, months):
            raise UserError(
                f"the date {example!r} could be day first or month first; set the date format "
                "with time.format=day-first or time.format=month-first."
            )
        order = "day-first" if days >= months else "month-first"
    # A few small numbers among real times are cut-off lines. Many are a clock of their own.
    counting = counters > readable + plain + dates
    if counting and serials == counters and time.format is None:
        raise UserError(
            "the times could be a spreadsheet's day numbers or seconds; set time.format=excel "
            "or time.format=seconds."
        )
    excel = time.format == "excel"
    if not (plain or dates or counting or (excel and serials)):
        return None
    reading = {
        "day_first": order == "day-first",
        "counting": counting and not excel,
        "excel": excel,
    }
    if not values["has_pattern"] and (shape := NUMERIC_DATE.fullmatch(example or "")):
        return reading | {"has_pattern": True, "pattern": _pattern(shape, order == "day-first")}
    return reading


def _pattern(shape: re.Match[str], day_first: bool) -> str:
    """The pattern of one date. Rows that fit it skip the slow search for other readings."""
    mark, clock, seconds, half = shape.groups()
    date = mark.join(["%d", "%m", "%Y"] if day_first else ["%m", "%d", "%Y"])
    hours = (" %I:%M" if half else " %H:%M") if clock else ""
    return date + hours + (":%S" if seconds else "") + (" %p" if half else "")


def settled(timed: str) -> str:
    """The rows of `timed` with their odd times read, given the values from `settle`."""
    return select("settled_times", readings=select("time_readings", timed=timed))


def parse_times(values: Sequence[str], options: LogOptions) -> list[int]:
    """Microseconds since 1970 in UTC, read as a column of a log would be."""
    with connect(None, zone=options.time.zone) as connection:
        cells = pa.table(
            {"line": pa.arange(0, len(values)), "timestamp": pa.array(values, "string")}
        )
        connection.register("cells", cells)
        parameters = time_values(connection, options.time)
        timed = select("times")
        [(readable,)] = run(connection, f"select count(occurred_at) from ({timed})", **parameters)
        if reading := settle(connection, timed, readable, options.time, parameters):
            timed, parameters = settled(timed), parameters | reading
        sql = f"select epoch_us(occurred_at) from ({timed}) order by line"
        rows = run(connection, sql, **parameters)
    for value, (time,) in zip(values, rows, strict=True):
        if time is None:
            raise UserError(
                f"{value[:60]!r} is not a time; write it like 2024-03-25T14:30:00Z, or set "
                "time.format."
            )
    return [time for (time,) in rows]
