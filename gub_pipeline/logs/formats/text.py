"""Bytes to blocks of whole lines."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import BinaryIO

import chardet

from gub_pipeline.errors import UserError

CHUNK = 1 << 20
# Short ids say too little to tell one single-byte code page from another.
DETECTED = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
NOT_LATIN = re.compile(rb"[\x80-\xff]{4}")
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
            if NOT_LATIN.search(chunk) and b"\0" not in chunk:
                raise UserError(
                    f"the text is not Unicode or Windows-1252; set {section}.encoding, to cp1251 "
                    "or shift_jis for example."
                )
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
    # One accented line is the sample, so that a damaged line further on costs only itself.
    line = ONE_ACCENTED_LINE.match(chunk)
    sample = line[0] if line and b"\0" not in chunk[:1_024] else chunk
    found = chardet.detect(sample, max_bytes=len(sample), include_encodings=DETECTED)
    return codecs.lookup(found["encoding"] or "utf-8").name
