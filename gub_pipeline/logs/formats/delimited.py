"""CSV and its kin.

Arrow splits every block in which each line is one row. Any other block goes through
Python's reader, which is slower but can blame a single line and keep its neighbours.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gub_pipeline.errors import UserError
from gub_pipeline.logs.accounting import IGNORED
from gub_pipeline.logs.columns import Roles
from gub_pipeline.logs.formats import table
from gub_pipeline.logs.formats.text import blocks
from gub_pipeline.logs.limits import HEADER_ROWS, MAX_COLUMNS, MAX_LINE_LENGTH
from gub_pipeline.logs.options import SPACES, FileOptions

SEPARATORS = ("::", "\t", ";", "|", ",", "\x01")
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
STAND_IN = "\x1f"  # takes the place of a separator that is not one ASCII character
MAX_CELL_LINES = 10_000


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoted: bool

    @property
    def delimiter(self) -> str:
        return self.separator if len(self.separator.encode()) == 1 else STAND_IN

    def prepare(self, text: str) -> str:
        return text if self.delimiter != STAND_IN else text.replace(self.separator, STAND_IN)

    def split(self, text: str, strict: bool = False) -> list[str]:
        if not self.quoted or '"' not in text:
            return text.split(self.delimiter)
        reader = csv.reader([text], delimiter=self.delimiter, skipinitialspace=True, strict=strict)
        return next(reader)

    def is_open(self, line: str) -> bool:
        """Whether the line ends inside a quoted cell."""
        return self.quoted and '"' in line and self.split(line + "\n")[-1].endswith("\n")

    def has_plain_quotes(self, block: str) -> bool:
        """Whether no quote follows spaces, which Arrow would keep, or is open at the end."""
        if ' "' in block and re.search(f'(?:^|[\n{re.escape(self.delimiter)}]) +"', block):
            return False
        return not self.is_open(block[block.rfind("\n", 0, -1) + 1 : -1])


def read_delimited(chunks: Iterator[str], roles: Roles, options: FileOptions) -> list[table.Table]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_LENGTH))
    rest = blocks(chunks, MAX_LINE_LENGTH)
    first = next(rest, "")
    if not first.strip(SPACES) and not any(block.strip(SPACES) for block in rest):
        return []
    head = _join_wrapped(first.split("\n", HEADER_ROWS)[:-1])
    if "\0" in head[0]:
        raise UserError("this is not text, Parquet or a workbook; move it away from the logs.")
    dialect = _dialect(head, roles, options)
    rows = _cells(head, dialect)
    header = table.find_header(rows, roles, options.header)
    if header is None:
        names, skipped = table.numbered_names(table.usual_width(rows)[0]), 0
    else:
        names = [name.strip(SPACES) for name in rows[header]]
        skipped = sum(row.count("\n") + 1 for row in head[: header + 1])
    if not any(names):
        raise UserError(f"the first {HEADER_ROWS} lines are empty; remove them.")
    if len(names) > MAX_COLUMNS:
        raise UserError(f"there are more than {MAX_COLUMNS:,} columns; export fewer.")
    body = map(dialect.prepare, chain([first.split("\n", skipped)[-1]], rest))

    def read(wanted: list[int]) -> Iterator[pa.RecordBatch]:
        return Splitter(body, dialect, names, wanted, skipped + 1).batches()

    return [table.Table(names, read, headed=header is not None)]


def _join_wrapped(lines: list[str]) -> list[str]:
    """Join two lines that each have an unpaired quote, as a header cell with a line break has."""
    rows = lines[:1]
    for line in lines[1:]:
        if line.count('"') % 2 and rows[-1].count('"') % 2:
            rows[-1] += f"\n{line}"
        else:
            rows.append(line)
    return rows


def _cells(lines: list[str], dialect: Dialect) -> list[list[str]]:
    # Under a wrong separator, a wrapped cell's line break would fall outside the quotes.
    flat = (dialect.prepare(line.replace("\n", " ")) for line in lines)
    return [dialect.split(line)[: MAX_COLUMNS + 1] for line in flat]


def _dialect(head: list[str], roles: Roles, options: FileOptions) -> Dialect:
    """The separator under which a header names the roles, or else the rows are most regular."""
    if options.separator:
        if re.search('["\r\n]', options.separator):
            raise UserError(f"{roles.section}.separator cannot be a quote or a line end.")
        return Dialect(SEPARATOR_NAMES.get(options.separator, options.separator), options.quoted)

    def merit(dialect: Dialect) -> tuple[int, bool, int]:
        rows = _cells(head, dialect)
        fit, header = table.named_header(rows, roles)
        width, count = table.usual_width(rows)
        if fit:
            return fit, True, sum(len(row) == len(rows[header]) for row in rows)
        return 0, width > 1 and dialect.separator != " ", count if width > 1 else 0

    present = [mark for mark in (*SEPARATORS, " ") if any(mark in line for line in head)]
    return max((Dialect(mark, options.quoted) for mark in (*present, ",")), key=merit)


@dataclass
class Splitter:
    """Splits the blocks below the header into rows, keeping count of the lines."""

    blocks: Iterator[str]
    dialect: Dialect
    names: list[str]
    wanted: list[int]
    line: int

    def batches(self) -> Iterator[pa.RecordBatch]:
        for block in self.blocks:
            yield from self._split_at_once(block) or table.batches_of(
                self._split_by_line(block), len(self.wanted)
            )

    def _split_at_once(self, block: str) -> list[pa.RecordBatch] | None:
        has_quotes = self.dialect.quoted and '"' in block
        if has_quotes and not self.dialect.has_plain_quotes(block):
            return None
        ragged: list[table.Row] = []

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(self._row(self.line + row.number - 1, row.text))
            return "skip" if ragged[-1][2] and row.text.strip(SPACES) else "error"

        data = block.encode()
        names = table.numbered_names(len(self.names))
        wanted = [names[index] for index in self.wanted]
        try:
            cells = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.dialect.delimiter,
                    quote_char=has_quotes and '"',
                    invalid_row_handler=None if has_quotes else set_aside,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(wanted, pa.string()),
                    include_columns=wanted,
                ),
            )
        except pa.ArrowInvalid:
            return None
        count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        if cells.num_rows + len(ragged) != count:
            return None
        lines = pa.arange(self.line, self.line + count)
        if ragged:
            lines = pa.array(np.delete(lines, [line - self.line for line, _, _ in ragged]))
        self.line += count
        columns = [column.combine_chunks() for column in cells.columns]
        sound = table.batch_of(lines, pa.nulls(len(lines), pa.string()), columns)
        return [sound, *table.batches_of(ragged, len(wanted))]

    def _split_by_line(self, block: str) -> Iterator[table.Row]:
        lines = block.split("\n")[:-1]
        at = 0
        while at < len(lines):
            text, span = lines[at], 1
            if self.dialect.is_open(text):
                span = self._span(lines, at)
                text = "\n".join(lines[at : at + span])
            if not span:
                yield self.line + at, (), "a quote is opened and never closed"
            elif text.strip(SPACES):
                yield self._row(self.line + at, text)
            at += span or 1
        self.line += len(lines)

    def _row(self, line: int, text: str) -> table.Row:
        """Empty cells past the last named column may be there or not."""
        cells = self.dialect.split(text)
        if len(cells) >= self._named and not "".join(cells[len(self.names) :]).strip(SPACES):
            return line, [cells[index] for index in self.wanted], None
        if not "".join(cells).strip(SPACES):
            return line, (), IGNORED
        return (
            line,
            (),
            f"{len(cells):,} cell{'s' * (len(cells) != 1)} where {self._named:,} are expected",
        )

    @cached_property
    def _named(self) -> int:
        return max([*self.wanted, *(index for index, name in enumerate(self.names) if name)]) + 1

    def _span(self, lines: list[str], start: int) -> int:
        """How many lines the row at `start` takes, or 0 if its open quote is a stray one."""
        width, length, swallowed = len(self.names), 0, 0
        for end in range(start + 1, start + MAX_CELL_LINES):
            if end == len(lines):
                lines += next(self.blocks, "").split("\n")[:-1]
            if end == len(lines) or (length := length + len(lines[end])) > MAX_LINE_LENGTH:
                return 0
            if not self.dialect.is_open('"' + lines[end]):
                break
            swallowed += len(self.dialect.split(lines[end])) == width
            if swallowed == end - start >= 3:
                return 0
        else:
            return 0
        try:
            cells = self.dialect.split("\n".join(lines[start : end + 1]), strict=True)
        except csv.Error:
            return 0
        # Two stray quotes can enclose rows that are whole by themselves.
        apart = [line.count(self.dialect.delimiter) + 1 for line in lines[start : end + 1]]
        return end + 1 - start if len(cells) == width and set(apart) != {width} else 0
