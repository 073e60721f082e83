"""What every format is read into: batches of cells, each row with its line in the file."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import islice
from typing import Any

import pyarrow as pa

from gub_pipeline.logs.columns import Roles, is_usual

# A line number, the wanted cells, and what is wrong with the line if it could not be split.
Row = tuple[int, Sequence[str | None], str | None]

BATCH_ROWS = 32_768
PYTHON_ROWS = 4_096  # more at a time keep the garbage collector busy
EXACT_DIGITS = 15


@dataclass
class Table:
    """`read` takes column indexes and gives batches of `line`, `problem` and those columns."""

    names: list[str]
    read: Callable[[list[int]], Iterator[pa.RecordBatch]]
    headed: bool = False  # the names came from a row that may turn up again among the data
    within: str = ""  # the path of the nested list whose elements are the rows


def batch_of(lines: pa.Array, problems: pa.Array, cells: Sequence[pa.Array]) -> pa.RecordBatch:
    names = ["line", "problem", *(f"cell{index}" for index in range(len(cells)))]
    return pa.RecordBatch.from_arrays([lines, problems, *cells], names=names)


def sound_batch(first_line: int, cells: Sequence[pa.Array]) -> pa.RecordBatch:
    """A batch of consecutive lines, none of them broken."""
    count = len(cells[0])
    return batch_of(pa.arange(first_line, first_line + count), pa.nulls(count, pa.string()), cells)


def batches_of(rows: Iterable[Row], width: int) -> Iterator[pa.RecordBatch]:
    remaining, blank = iter(rows), [None] * width
    while chunk := list(islice(remaining, PYTHON_ROWS)):
        lines, cells, problems = zip(*chunk, strict=True)
        columns = zip(*(row or blank for row in cells), strict=True)
        yield batch_of(
            pa.array(lines, pa.int64()),
            pa.array(problems, pa.string()),
            [text_array(column) for column in columns],
        )


def text_array(texts: Sequence[str | None]) -> pa.Array:
    try:
        return pa.array(texts, pa.string())
    except UnicodeEncodeError:  # half of a surrogate pair, which JSON can spell
        mended = [text and re.sub("[\ud800-\udfff]", "\ufffd", text) for text in texts]
        return pa.array(mended, pa.string())


def as_text(value: Any) -> str | None:
    """A typed cell as a text file would hold it, so that 7, 7.0 and "7" are one id."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        if math.isnan(value):
            return None
        if abs(value) >= 10**EXACT_DIGITS:
            return f"{value:.16E}"  # digits may be lost; the SQL refuses this spelling as an id
        return str(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, list | dict | bool):
        return json.dumps(value, default=str, ensure_ascii=False)
    if isinstance(value, Decimal) and value == int(value):
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.isoformat() if isinstance(value, date) else str(value)


def named_header(rows: Sequence[Sequence[str]], roles: Roles) -> tuple[int, int]:
    """How many roles the likeliest header among these rows names, and its index."""
    best = (0, 0)
    for index, row in enumerate(rows):
        if best[0] == len(roles.roles):
            break
        if (fit := roles.fit(row)) > best[0]:
            best = (fit, index)
    return best


def usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths.items(), key=lambda pair: pair[::-1], default=(0, 0))


def find_header(rows: Sequence[Sequence[str]], roles: Roles, header: bool | None) -> int | None:
    """The index of the header among a table's first rows, or None if it has none."""
    if header is False:
        return None
    fit, index = named_header(rows, roles)
    if fit:
        return index
    width, _ = usual_width(rows)
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    full = (n for n, row in enumerate(rows) if len(row) >= width and filled[n] * 2 > max(filled))
    index = next(full, 0)
    if header or not roles.by_position:
        return index

    def has_digits(row: Sequence[str]) -> bool:
        return any(re.search("[0-9]", cell) for cell in row)

    below = [row for row in rows[index + 1 :] if len(row) == width and any(row)]
    words_above_numbers = (
        bool(below) and not has_digits(rows[index]) and all(map(has_digits, below))
    )
    return index if words_above_numbers or sum(map(is_usual, rows[index])) > 1 else None


def numbered_names(width: int) -> list[str]:
    return [f"column{position}" for position in range(1, width + 1)]
