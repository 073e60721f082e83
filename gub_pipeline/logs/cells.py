"""A file of any format as the table `cells`: line, problem, and one text column for each role."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from gub_pipeline.errors import UserError
from gub_pipeline.logs.columns import Roles, listing
from gub_pipeline.logs.database import Connection, streaming
from gub_pipeline.logs.formats.opening import open_tables
from gub_pipeline.logs.formats.table import Table
from gub_pipeline.logs.manifest import LogFile, open_file
from gub_pipeline.logs.options import FileOptions
from gub_pipeline.logs.own_select import apply_select

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass
class Cells:
    """What was found while opening a file. `header` has the name of each role that has a column."""

    header: dict[str, str] = field(default_factory=dict)
    headed: bool = False
    unused: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@contextmanager
def open_cells(
    connection: Connection,
    file: LogFile,
    roles: Roles,
    options: FileOptions,
    sql: str | None = None,
) -> Iterator[Cells]:
    """Let one query read the file as `cells`. Whatever goes wrong is blamed on the file."""
    found = Cells()
    with open_file(file.location) as stream:
        with blaming(file.location):
            wanted = Roles((), roles.section) if sql else roles
            tables = open_tables(stream, wanted, options, found.notes)
            folders = {name: unquote(value) for name, value in file.partitions.items()}
            if sql:
                tables = [apply_select(connection, table, folders, sql) for table in tables]
            parts = [_by_role(table, roles, {} if sql else folders, found) for table in tables]
        if not tables:
            found.notes.append("the file is empty")
        batches = _numbered(chain.from_iterable(parts), file.location)
        with streaming(connection, "cells", _schema(roles), batches):
            yield found


def _schema(roles: Roles) -> pa.Schema:
    return pa.schema(
        [
            ("line", pa.int64()),
            ("problem", pa.string()),
            *((role.name, pa.string()) for role in roles.roles),
            *((f"plain_{role.name}", pa.bool_()) for role in roles.roles),
            ("place", pa.int64()),
        ]
    )


def _numbered(batches: Iterator[pa.RecordBatch], location: str) -> Iterator[pa.RecordBatch]:
    """Add each row's place in the file. One line can hold many rows."""
    count = 0
    with blaming(location):
        for batch in batches:
            yield batch.append_column("place", pa.arange(count, count + len(batch)))
            count += len(batch)


def _plain(cells: pa.Array) -> pa.Array:
    """True throughout if the cells are ASCII with nothing to trim and no rounded number.

    One look at the whole buffer lets the SQL skip its costliest checks on each cell.
    """
    text = (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    is_plain = text.isascii() and not (b"+" in text and b"E+" in text)
    if is_plain and any(space in text for space in b" \t\r\n"):
        is_plain = pc.ascii_trim_whitespace(cells).equals(cells)
    bits = pa.py_buffer((b"\xff" if is_plain else b"\0") * (len(cells) // 8 + 1))
    return pa.Array.from_buffers(pa.bool_(), len(cells), [None, bits])


def _by_role(
    table: Table, roles: Roles, folders: dict[str, str], found: Cells
) -> Iterator[pa.RecordBatch]:
    own = len(table.names)
    names = [*table.names, *(name for name in folders if name not in table.names)]
    chosen = roles.assign(names, table.within, own)
    header = {role: names[index] for role, index in chosen.items()}
    if found.header and header.keys() != found.header.keys():
        raise UserError(
            f"one sheet has {listing(list(found.header.values()))} and another "
            f"{listing(list(header.values()))}; set {roles.section}.sheet to the one to read."
        )
    found.header, found.headed = header, table.headed
    found.unused = [name for n, name in enumerate(names) if name and n not in chosen.values()]
    stored = [role for role, index in chosen.items() if index < own]
    constants = {role: folders[names[index]] for role, index in chosen.items() if index >= own}

    def arrange(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns: dict[str, Any] = dict(zip(stored, batch.columns[2:], strict=False))
        for role, value in constants.items():
            if value != HIVE_NULL:
                columns[role] = pa.repeat(value, len(batch))
        absent = pa.nulls(len(batch), pa.string())
        by_role = {role.name: columns.get(role.name, absent) for role in roles.roles}
        hints = {f"plain_{role}": _plain(cells) for role, cells in by_role.items()}
        return pa.record_batch({"line": batch[0], "problem": batch[1], **by_role, **hints})

    return map(arrange, table.read([chosen[role] for role in stored] or [0]))


@contextmanager
def blaming(location: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{location}: {error}") from error
    except (OSError, pa.ArrowException, UnicodeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"{location} cannot be read ({cause}); replace it with a whole copy, or move it away."
        ) from error
