"""A table, and its forms for spreadsheets, Markdown and LaTeX. In each, text stays text."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass

from tabulate import tabulate

LATEX = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        **{mark: f"{{{mark}}}" for mark in "[]*"},  # after a row's end, they would be its options
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)
# Shows box 0, scaled down to the line's width if the document has graphicx.
FITTED = (
    r"\ifdefined\resizebox\resizebox{\ifdim\wd0>\linewidth\linewidth\else\wd0\fi}{!}{\usebox0}"
    r"\else\usebox0\fi"
)


@dataclass(frozen=True)
class Number:
    value: float
    form: str = ".3f"
    spread: float | None = None  # the half-width of its 95% interval
    best: bool = False

    @property
    def text(self) -> str:
        """The value as a reader sees it."""
        return format(self.value, self.form)

    def __str__(self) -> str:
        return self.text + ("" if self.spread is None else f" ± {self.spread:{self.form}}")


class PValue(Number):
    """How far below 0.001 it lies tells a reader nothing. A spreadsheet gets it whole."""

    @property
    def text(self) -> str:
        return "< 0.001" if self.value < 0.001 else super().text


Cell = str | Number


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    footer: tuple[list[Cell], ...] = ()


def printable(text: str) -> str:
    return "".join(mark if mark.isprintable() else " " for mark in text)


def as_csv(table: Table) -> str:
    """Numbers are plain, and intervals have columns of their own. No text can be a formula."""
    rows = [*table.rows, *table.footer]
    columns: list[list[str | float | None]] = []
    for name, *cells in zip(table.header, *rows, strict=True):
        columns.append([name, *(c.value if isinstance(c, Number) else c for c in cells)])
        spreads = [cell.spread if isinstance(cell, Number) else None for cell in cells]
        if any(spread is not None for spread in spreads):
            columns.append([f"{name} ci95", *spreads])
    text = io.StringIO()
    csv.writer(text).writerows(
        [re.sub(r"^(?=\s*[=+\-@])", "'", printable(c)) if isinstance(c, str) else c for c in row]
        for row in zip(*columns, strict=True)
    )
    return "\ufeff" + text.getvalue()  # without the mark, Excel does not read UTF-8


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$:]|(?<=www)\.", r"\\\g<0>", text)

    return f"{escape(printable(table.title))}\n\n{_grid(table, 'pipe', escape, '**{}**')}\n"


def as_latex(table: Table) -> str:
    grid = _grid(table, "latex_raw", lambda text: text.translate(LATEX), r"\textbf{{{}}}")
    caption = printable(table.title).translate(LATEX)
    return (
        f"\\begin{{table}}\n\\caption{{{caption}}}\n\\sbox0{{{grid}}}\n{FITTED}\n\\end{{table}}\n"
    )


def _grid(table: Table, style: str, escape: Callable[[str], str], bold: str) -> str:
    def shown(cell: Cell) -> str:
        text = escape(printable(str(cell)))
        return bold.format(text) if isinstance(cell, Number) and cell.best else text

    header = [*map(shown, table.header)]
    rows = [[*map(shown, row)] for row in (*table.rows, *table.footer)]
    sides = ["left", *["right"] * (len(header) - 1)]
    return str(tabulate(rows, header, style, disable_numparse=True, colalign=sides))


FORMATS = {"csv": as_csv, "md": as_markdown, "tex": as_latex}
