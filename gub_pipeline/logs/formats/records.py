"""Nested records as a table: fields get dotted names, and a list of events gives a row each."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from gub_pipeline.errors import UserError
from gub_pipeline.logs.columns import Roles, listing
from gub_pipeline.logs.formats import table
from gub_pipeline.logs.limits import MAX_COLUMNS

FieldPath = tuple[str, ...]

SAMPLE_RECORDS = 5_000
MAX_DEPTH = 12


@dataclass(frozen=True)
class Broken:
    """Stands for a record that could not be read."""

    problem: str


def read_records(records: Iterator[tuple[int, Any]], roles: Roles) -> list[table.Table]:
    """One table from records, each given with its line."""
    sample = list(islice(records, SAMPLE_RECORDS))
    if not sample:
        return []
    fields: dict[FieldPath, FieldPath] = {}
    for _, record in sample:
        if isinstance(record, dict):
            _discover(record, (), (), fields)
    if not fields:
        line, record = sample[0]
        problem = record.problem if isinstance(record, Broken) else "not an object with fields"
        raise UserError(f"no record can be read (line {line}: {problem}); export it again.")
    events = _list_of_events(fields, roles)
    paths = _visible(fields, events)

    def read(wanted: list[int]) -> Iterator[pa.RecordBatch]:
        rows = _rows(chain(sample, records), events, [paths[n] for n in wanted], roles)
        return table.batches_of(rows, len(wanted))

    return [table.Table([".".join(path) for path in paths], read, within=".".join(events))]


def _discover(value: Any, path: FieldPath, inside: FieldPath, fields: dict) -> None:
    """Note each field's path, with that of the innermost list around it."""
    if len(fields) > MAX_COLUMNS:
        return
    if isinstance(value, dict) and len(path) < MAX_DEPTH:
        for key, child in value.items():
            _discover(child, (*path, key), inside, fields)
        return
    fields.setdefault(path, inside)
    if isinstance(value, list):
        for element in value[:SAMPLE_RECORDS]:
            if isinstance(element, dict):
                _discover(element, path, path, fields)


def _visible(fields: dict[FieldPath, FieldPath], events: FieldPath) -> list[FieldPath]:
    """The fields that have one value for each element of the list at `events`."""
    paths = [path for path, inside in fields.items() if inside == events[: len(inside)]]
    parents = {path[:length] for path in paths for length in range(len(path))}
    return [path for path in paths if path not in parents]


def _list_of_events(fields: dict[FieldPath, FieldPath], roles: Roles) -> FieldPath:
    """The list whose elements fill the most roles; () if the records themselves do."""
    lists = list(dict.fromkeys([(), *fields.values()]))[:100]
    fits = {
        path: roles.fit([".".join(field) for field in _visible(fields, path)], ".".join(path))
        for path in lists
    }
    if not any(fits.values()):  # the widest view, for the message or for the user's own SQL
        return max(lists, key=lambda path: len(_visible(fields, path))) if roles.roles else ()
    best = [path for path in lists if fits[path] == max(fits.values())]
    outermost = [path for path in best if len(path) == min(map(len, best))]
    if len(outermost) > 1:
        raise UserError(
            f"the events could be in any of {listing(['.'.join(path) for path in outermost])}; "
            "set columns.item to the full path of one, or combine them with reader.sql."
        )
    return outermost[0]


def _rows(
    records: Iterator[tuple[int, Any]], events: FieldPath, paths: list[FieldPath], roles: Roles
) -> Iterator[table.Row]:
    # Each field is read from the deepest object on the way to the event that holds it.
    depths = [
        max(n for n in range(min(len(path), len(events) + 1)) if path[:n] == events[:n])
        for path in paths
    ]
    steps = [(depth, path[depth:]) for depth, path in zip(depths, paths, strict=True)]
    for line, record in records:
        if not isinstance(record, dict):
            yield line, (), record.problem if isinstance(record, Broken) else "not an object"
            continue
        for trail in _trails((record,), events) if events else ((record,),):
            cells, problem = [], None
            for depth, keys in steps:
                value: Any = trail[depth]
                for key in keys:
                    value = value.get(key) if isinstance(value, dict) else None
                if type(value) is not str:
                    if isinstance(value, list | dict) and not roles.take_lists:
                        problem = f"{keys[-1][:60]!r} holds several values (see reader.sql)"
                    value = table.as_text(value)
                cells.append(value)
            if roles.roles and not any(cells):
                problem = "none of the expected fields"
            yield line, cells, problem


def _trails(trail: tuple[Any, ...], path: FieldPath) -> Iterator[tuple[Any, ...]]:
    """For each event, the objects that lead to it from the record."""
    if not path:
        yield trail
        return
    child = trail[-1].get(path[0]) if isinstance(trail[-1], dict) else None
    for element in child if isinstance(child, list) else [child]:
        yield from _trails((*trail, element), path[1:])
