"""A file of any format as the table `cells`: line, problem, and one text column for each role."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from gub_pipeline.errors import UserError
from gub_pipeline.logs.columns import Roles, listing
from gub_pipeline.logs.database import Connection, streaming
from gub_pipeline.logs.formats.opening import open_tables
from gub_pipeline.logs.formats.table import Table
from gub_pipeline.logs.manifest import LogFile, open_file
from gub_pipeline.logs.options import FileOptions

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
    with open_file(file.location) as stream, _blaming(file.location):
        tables = open_tables(
            stream, Roles((), roles.section) if sql else roles, options, found.notes
        )
        if not tables:
            found.notes.append("the file is empty")
        folders = {name: unquote(value) for name, value in file.partitions.items()}
        if sql:
            from gub_pipeline.logs.own_select import apply_select

            tables = [apply_select(connection, table, folders, sql) for table in tables]
        parts = [_by_role(table, roles, {} if sql else folders, found) for table in tables]
        names = ["problem", *(role.name for role in roles.roles)]
        schema = pa.schema([("line", pa.int64()), *((name, pa.string()) for name in names)])
        with streaming(connection, "cells", schema, chain.from_iterable(parts)):
            yield found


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
        return pa.record_batch({"line": batch["line"], "problem": batch["problem"], **by_role})

    return map(arrange, table.read([chosen[role] for role in stored] or [0]))


@contextmanager
def _blaming(location: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{location}: {error}") from error
    except (OSError, pa.ArrowException, UnicodeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"{location} cannot be read ({cause}); replace it with a whole copy, or move it away."
        ) from error
