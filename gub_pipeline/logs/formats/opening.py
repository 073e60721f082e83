"""Unpacks a file and hands it to the reader of its format."""

import io
import re
from itertools import chain
from typing import BinaryIO

import pyarrow as pa

from gub_pipeline.logs.columns import Roles
from gub_pipeline.logs.formats.delimited import read_delimited
from gub_pipeline.logs.formats.json_text import json_records
from gub_pipeline.logs.formats.records import read_records
from gub_pipeline.logs.formats.table import Table
from gub_pipeline.logs.formats.text import decode
from gub_pipeline.logs.options import FileOptions

COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh9": "bz2"}
BINARY_FORMATS = {b"PAR1": "parquet", b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel"}
# An object with a quoted key at the start of one of the first lines, or an array of objects.
JSON_START = re.compile(r'(?:.*\n){0,3}?\s*\[?\s*\{\s*"|\s*\[\s*\]\s*$')


def open_tables(
    stream: BinaryIO, roles: Roles, options: FileOptions, notes: list[str]
) -> list[Table]:
    """The tables in a file, told by its content. Reading them may add to `notes`."""
    start = stream.read(4)
    stream.seek(0)
    if compression := _match(start, COMPRESSIONS):
        unpacked = io.BufferedReader(pa.CompressedInputStream(stream, compression))
        start = unpacked.peek(4)
        stream = io.BytesIO(unpacked.read()) if _match(start, BINARY_FORMATS) else unpacked

    kind = _match(start, BINARY_FORMATS) if options.format == "auto" else options.format
    if kind == "parquet":
        from gub_pipeline.logs.formats.parquet import read_parquet

        return read_parquet(stream, roles)
    if kind == "excel":
        from gub_pipeline.logs.formats.excel import read_workbook

        return read_workbook(stream, roles, options, notes)

    chunks = decode(stream, options.encoding, roles.section, notes)
    first = next(chunks, "")
    chunks = chain([first], chunks)
    if kind == "json" or (kind is None and JSON_START.match(first[:4_096])):
        return read_records(json_records(chunks), roles)
    return read_delimited(chunks, roles, options)


def _match(start: bytes, signatures: dict[bytes, str]) -> str | None:
    return next((name for mark, name in signatures.items() if start.startswith(mark)), None)
