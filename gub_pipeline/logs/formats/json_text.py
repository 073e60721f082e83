"""JSON Lines and JSON documents, as a stream of records with their lines."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from gub_pipeline.errors import UserError
from gub_pipeline.logs.formats.records import Broken
from gub_pipeline.logs.formats.text import blocks
from gub_pipeline.logs.limits import MAX_JSON_LENGTH
from gub_pipeline.logs.options import SPACES

DECODER = json.JSONDecoder(strict=False)
BETWEEN_RECORDS = re.compile(rf"(?:[{SPACES},\[\]]|(?://|#)[^\n]*\n)*")
# A document opens an array, or an object that goes on past its first line.
DOCUMENT = re.compile(r"\s*(?:(?://|#).*\s*)*(?:\[|\{\s*\n|\{.*[\[{,][ \t]*\n(?!\{.*\}\n\{.*\}\n))")
LONGEST_TOKEN = 16  # an error this near to the end of the text may only mean "read on"


def json_records(chunks: Iterator[str]) -> Iterator[tuple[int, Any]]:
    first = next(chunks, "")
    read = _document if DOCUMENT.match(first[:65_536]) else _lines
    return read(chain([first], chunks))


def _lines(chunks: Iterator[str]) -> Iterator[tuple[int, Any]]:
    lines = (line for block in blocks(chunks, MAX_JSON_LENGTH) for line in block.split("\n")[:-1])
    for number, line in enumerate(lines, start=1):
        if (text := line.strip(SPACES)) and not text.startswith(("//", "#")):
            try:
                record, end = DECODER.raw_decode(text)
            except (ValueError, RecursionError):
                yield number, Broken("not valid JSON")
            else:
                yield number, record if text[end:] in ("", ",") else Broken("text after the JSON")


def _document(chunks: Iterator[str]) -> Iterator[tuple[int, Any]]:
    """The objects of a top-level array, or of a series of them, without holding all at once."""
    text, at, line, depth, has_more = "", 0, 1, 0, True
    while True:
        gap = BETWEEN_RECORDS.match(text, at)
        start = gap.end() if gap else at
        try:
            record, end = DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            is_cut = error.pos > len(text) - LONGEST_TOKEN or error.msg.startswith("Unterminated")
            if has_more and is_cut:
                text, at, has_more = _read_on(text[at:], chunks)
                continue
            if start == len(text) and depth + text.count("[", at) == text.count("]", at):
                return
            line += text.count("\n", at, error.pos)
            cause = "the text stops early" if is_cut else error.msg
            raise UserError(f"the JSON breaks at line {line} ({cause}); export it again.") from None
        except (ValueError, RecursionError):
            raise UserError(
                f"the JSON after line {line} cannot be read; export it again."
            ) from None
        depth += text.count("[", at, start) - text.count("]", at, start)
        yield line + text.count("\n", at, start), record
        line += text.count("\n", at, end)
        at = end


def _read_on(text: str, chunks: Iterator[str]) -> tuple[str, int, bool]:
    """Double the text, so that a long record is not decoded over and over."""
    if len(text) > MAX_JSON_LENGTH:
        raise UserError(
            f"a JSON record is longer than the limit of {MAX_JSON_LENGTH:,} characters; export "
            "JSON Lines instead."
        )
    pieces, added = [text], 0
    for chunk in chunks:
        pieces.append(chunk)
        if (added := added + len(chunk)) > len(text):
            return "".join(pieces), 0, True
    return "".join(pieces), 0, False
