"""Parquet. A row's number stands for its line."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gub_pipeline.logs.columns import Roles
from gub_pipeline.logs.formats import table
from gub_pipeline.logs.formats.records import read_records


def read_parquet(stream: BinaryIO, roles: Roles) -> list[table.Table]:
    file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")
    schema = file.schema_arrow
    paths = [path for field in schema for path in _paths(field)]
    names = [".".join(path) for path in paths]
    flat = [name for name, path in zip(names, paths, strict=True) if not _is_list(schema, path)]
    if not (roles.take_lists or roles.by_position or flat == names or roles.fit(flat)):
        batches = file.iter_batches(1_024)
        return read_records(enumerate((row for b in batches for row in b.to_pylist()), 1), roles)

    def read(wanted: list[int]) -> Iterator[pa.RecordBatch]:
        line = 1
        columns = list({paths[index][0] for index in wanted})
        for batch in file.iter_batches(table.BATCH_ROWS, columns=columns):
            cells = [_field(batch, paths[index]) for index in wanted]
            yield table.sound_batch(line, [text_cells(c) for c in cells] if roles.roles else cells)
            line += len(batch)

    return [table.Table(names, read)]


def _paths(field: pa.Field) -> list[tuple[str, ...]]:
    if not pa.types.is_struct(field.type):
        return [(field.name,)]
    return [(field.name, *path) for child in field.type for path in _paths(child)]


def _is_list(schema: pa.Schema, path: tuple[str, ...]) -> bool:
    kind = schema.types[schema.names.index(path[0])]
    for step in path[1:]:
        kind = kind.field(step).type
    return pa.types.is_nested(kind)


def _field(batch: pa.RecordBatch, path: tuple[str, ...]) -> pa.Array:
    column = batch.column(batch.schema.names.index(path[0]))
    return pc.struct_field(column, list(path[1:])) if path[1:] else column


def text_cells(cells: pa.Array) -> pa.Array:
    """The cells as `as_text` would spell them, by a cast where that is enough."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return text_cells(cells.dictionary_decode())
    if pa.types.is_timestamp(kind):
        naive = cells.view(pa.timestamp(kind.unit)).cast(pa.string())
        return pc.binary_replace_slice(naive, 99, 99, "Z") if kind.tz else naive
    if pa.types.is_floating(kind):
        exact = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 1e15))
        if pc.all(exact).as_py():
            return cells.cast(pa.int64()).cast(pa.string())
    elif pa.types.is_primitive(kind) or kind in (pa.string(), pa.large_string(), pa.string_view()):
        return cells.cast(pa.string())
    return table.text_array([table.as_text(cell) for cell in cells.to_pylist()])
