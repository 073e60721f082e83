"""Workbooks. Every sheet that has the columns is part of the log, and a row is a line."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from gub_pipeline.errors import UserError
from gub_pipeline.logs.columns import Roles, listing
from gub_pipeline.logs.formats import table
from gub_pipeline.logs.limits import HEADER_ROWS
from gub_pipeline.logs.options import SPACES, FileOptions


def read_workbook(
    stream: BinaryIO, roles: Roles, options: FileOptions, notes: list[str]
) -> list[table.Table]:
    try:
        book = CalamineWorkbook.from_filelike(stream)
        if options.sheet is not None and options.sheet not in book.sheet_names:
            raise UserError(
                f"there is no sheet {options.sheet!r}; set {roles.section}.sheet to one of "
                f"{listing(book.sheet_names)}."
            )
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = {
            name: _sheet(rows, roles, options)
            for name in ([options.sheet] if options.sheet else shown)
            if (rows := _cells(book, name))
        }
    except CalamineError as error:
        raise UserError(
            f"this is not a workbook that can be read ({error}); save it again without a "
            "password, or unpack it if it is an archive."
        ) from error
    chosen = [name for name, sheet in sheets.items() if roles.roles and roles.fit(sheet.names)]
    if not chosen and len(sheets) > 1 and (roles.by_position or not roles.roles):
        raise UserError(f"set {roles.section}.sheet to one of {listing(list(sheets))}.")
    chosen = chosen or list(sheets)[:1]
    if len(sheets) > 1:
        notes.append(f"of its {len(sheets)} sheets, read {listing(chosen)}")
    return [sheets[name] for name in chosen]


def _cells(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    return book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)


def _sheet(rows: list[list[Any]], roles: Roles, options: FileOptions) -> table.Table:
    head = [[(table.as_text(c) or "").strip(SPACES) for c in row] for row in rows[:HEADER_ROWS]]
    header = table.find_header(head, roles, options.header)
    start = 0 if header is None else header + 1

    def read(wanted: list[int]) -> Iterator[pa.RecordBatch]:
        cells = (
            (line, [table.as_text(row[index]) for index in wanted], None)
            for line, row in enumerate(rows[start:], start + 1)
            if any(cell != "" for cell in row)
        )
        return table.batches_of(cells, len(wanted))

    names = table.numbered_names(len(head[0])) if header is None else head[header]
    return table.Table(names, read, headed=header is not None)
