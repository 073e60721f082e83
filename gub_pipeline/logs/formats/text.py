"""Bytes to blocks of whole lines."""

import codecs
import io
import math
import re
from collections.abc import Iterator
from typing import BinaryIO

from gub_pipeline.errors import UserError

CHUNK = 1 << 20
# Short ids say too little to tell one single-byte code page from another.
DETECTED = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
# Text that is messier than this, or has words of accents only, is in some other encoding. Read as
# UTF-8, its rows are rejected with the setting to use, and no id is garbled.
MAX_CHAOS = 0.2
NOT_LATIN = re.compile(rb"[\x80-\xff]{4}")
WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
ONE_ACCENTED_LINE = re.compile(rb"[\0-\x7f]*+[^\r\n]*[\0-\x7f]*(?:[\r\n]|\Z)")


def decode(stream: BinaryIO, encoding: str | None, section: str, notes: list[str]) -> Iterator[str]:
    """A stream's text, with one kind of line end. Undecodable bytes become U+FFFD."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    chunk = stream.read(CHUNK)
    # ASCII says nothing of the encoding, so the first chunk that has more is the sample.
    while encoding is None and chunk and chunk.isascii() and b"\0" not in chunk:
        yield newlines.decode(chunk.decode("ascii"))
        chunk = stream.read(CHUNK)
    if encoding is None and chunk:
        chunk += stream.read(CHUNK)
        encoding = _detect(chunk)
        if not encoding.startswith("utf"):
            notes.append(f"read as {encoding}; set {section}.encoding if that is wrong")
    decoder = codecs.getincrementaldecoder(encoding or "ascii")(errors="replace")
    text = decoder.decode(chunk).removeprefix("\ufeff")
    while chunk:
        yield newlines.decode(text)
        chunk = stream.read(CHUNK)
        text = decoder.decode(chunk, final=not chunk)
    yield newlines.decode(text, final=True)


def blocks(chunks: Iterator[str], longest: int) -> Iterator[str]:
    """Blocks that end with a line. A line past `longest` characters refuses the file."""
    pending: list[str] = []
    length = 0
    for chunk in chunks:
        end = chunk.rfind("\n") + 1
        if length + (chunk.find("\n") if end else len(chunk)) > longest:
            raise UserError(
                f"a line is longer than the limit of {longest:,} characters; check that this is "
                "a log with one event on each line."
            )
        if end:
            yield "".join([*pending, chunk[:end]])
            pending, length = [], 0
        pending.append(chunk[end:])
        length += len(chunk) - end
    if length:
        yield "".join([*pending, "\n"])


def _detect(chunk: bytes) -> str:
    import charset_normalizer

    sample = chunk
    if not sample.startswith(WIDE_MARKS) and b"\0" not in sample[:1_024]:
        # One accented line decides, so that a damaged line further on costs only itself.
        sample = match[0] if (match := ONE_ACCENTED_LINE.match(sample)) else sample
    matches = charset_normalizer.from_bytes(sample, cp_isolation=DETECTED, threshold=math.inf)
    # The library ranks by how much a text is like prose, and a log is not prose.
    if any(found.encoding == "utf_8" and found.multi_byte_usage for found in matches):
        return "utf_8"
    best = matches.best()
    if best and best.encoding == "cp1252" and NOT_LATIN.search(chunk):
        return "utf_8"
    return best.encoding if best and (best.bom or best.chaos <= MAX_CHAOS) else "utf_8"
