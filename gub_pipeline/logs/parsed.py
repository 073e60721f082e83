"""Each file is parsed once, into a folder that holds only what the current files need."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from gub_pipeline.files import code_version
from gub_pipeline.logs.accounting import IGNORED, Accounting, FileCount, check_rejected, short
from gub_pipeline.logs.database import Connection, exactly, select, write, writer
from gub_pipeline.logs.manifest import LogFile, Manifest

OURS = re.compile(r"[0-9a-f]{40}\..*|rejected\.parquet")
MAX_NOTES = 5


class Summary(BaseModel):
    """What a parsed file holds, so that it need not be opened to account for it."""

    kept: int = 0
    ignored: int = 0
    rejected: int = 0
    first_rejected: str = ""
    behaviors: dict[str, int] = {}
    span: tuple[int, int] | None = None  # the first and last time, in microseconds
    content: str | None = None  # a digest of the rows, where no times can expose a copy
    roles: list[str] = []  # those that have a column
    notes: list[str] = []


@dataclass(frozen=True)
class Parsed:
    location: str
    path: Path
    summary: Summary
    is_copy: bool  # of an earlier file

    def count(self, repeated: int = 0) -> FileCount:
        kept, rejected = self.summary.kept, self.summary.rejected
        read = kept + self.summary.ignored + rejected
        kept, rejected = (0, 0) if self.is_copy else (kept - repeated, rejected)
        return FileCount(
            file=self.location,
            read=read,
            kept=kept,
            ignored=read - kept - rejected,
            rejected=rejected,
        )


def parse_files(
    manifest: Manifest, settings: str, folder: Path, parse: Callable[[LogFile, Path], Summary]
) -> list[Parsed]:
    """Parse the files that `folder` lacks under these settings, and drop what none needs."""
    folder.mkdir(parents=True, exist_ok=True)
    keys = [
        hashlib.sha256(
            ascii((file.digest, file.partitions, settings, code_version("logs"))).encode()
        ).hexdigest()[:40]
        for file in manifest.files
    ]
    needed = {f"{key}.{ending}" for key in keys for ending in ("parquet", "rejected", "json")}
    for entry in folder.iterdir():
        if OURS.fullmatch(entry.name) and entry.name not in needed:
            entry.unlink()

    parsed, contents = [], set[str]()
    for file, key in zip(manifest.files, keys, strict=True):
        rows, receipt = folder / f"{key}.parquet", folder / f"{key}.json"
        summary = None
        if rows.exists() and rejected_of(rows).exists():
            with suppress(FileNotFoundError, ValueError):
                summary = Summary.model_validate_json(receipt.read_bytes())
        if summary is None:
            # The rows count only once their receipt is there, and it comes last.
            receipt.unlink(missing_ok=True)
            rows.unlink(missing_ok=True)  # an earlier output may be a link to it
            summary = parse(file, rows)
            manifest.confirm(file)
            receipt.with_suffix(".draft").write_text(summary.model_dump_json(), encoding="utf-8")
            receipt.with_suffix(".draft").replace(receipt)
        content = summary.content or key
        parsed.append(Parsed(file.location, rows, summary, is_copy=content in contents))
        contents.add(content)
    return parsed


def rejected_of(rows: Path) -> Path:
    return rows.with_suffix(".rejected")


def store(judged: pa.RecordBatchReader, rows: Path, numbered_as: str | None = None) -> Summary:
    """Send each row of a cleaning select where its `reason` says, and count them."""
    summary, first = Summary(), None
    verdict = ["line", "reason"]
    names = [name for name in judged.schema.names if name not in verdict]
    kept_fields = [judged.schema.field(name) for name in names]
    kept_fields += [pa.field(numbered_as, pa.int64())] if numbered_as else []
    with (
        judged,
        writer(rows, pa.schema(kept_fields)) as kept_file,
        writer(rejected_of(rows), pa.schema(map(judged.schema.field, verdict))) as rejected_file,
    ):
        for batch in judged:
            kept = batch.select(names)
            if batch["reason"].null_count < len(batch):
                kept = kept.filter(batch["reason"].is_null())
                rejected = batch.select(verdict).filter(pc.not_equal(batch["reason"], IGNORED))
                summary.ignored += len(batch) - len(kept) - len(rejected)
                summary.rejected += len(rejected)
                if len(rejected):
                    rejected_file.write_batch(rejected)
                    earliest = tuple(rejected.sort_by("line")[:1].to_pylist()[0].values())
                    first = min(first or earliest, earliest)
            if numbered_as:
                numbers = pa.arange(summary.kept, summary.kept + len(kept))
                kept = kept.append_column(numbered_as, numbers)
            kept_file.write_batch(kept)
            summary.kept += len(kept)
    if first:
        summary.first_rejected = f"line {first[0]}: {' '.join(first[1].split())}"
    return summary


def account(
    connection: Connection,
    parsed: list[Parsed],
    out: Path,
    limit: float,
    section: str,
    keep_rejected: bool = True,
) -> Accounting:
    """Write rejected.parquet, and stop if it holds too much."""
    troubled = [file for file in parsed if file.count().rejected]
    sources = troubled or parsed[:1]
    write(
        connection,
        select("rejected"),
        out / "rejected.parquet",
        files=[exactly(rejected_of(file.path)) for file in sources],
        locations=[file.location.encode(errors="replace").decode() for file in sources],
    )
    accounting = Accounting(files=[file.count() for file in parsed], notes=_notes(parsed))
    first = {file.location: file.summary.first_rejected for file in troubled}
    kept_at = parsed[0].path.with_name("rejected.parquet") if keep_rejected else None
    check_rejected(accounting, first, limit, section, out / "rejected.parquet", kept_at)
    accounting.notes += [
        f"{short(location)}: the first rejected row is {row}"
        for location, row in list(first.items())[:MAX_NOTES]
    ]
    return accounting


def _notes(parsed: list[Parsed]) -> list[str]:
    """Each remark once, with the files that it is about."""
    files: dict[str, list[str]] = {}
    for file in parsed:
        copy = ["the same content as an earlier file, so it is ignored"]
        for note in copy if file.is_copy else file.summary.notes:
            files.setdefault(note, []).append(short(file.location))
    return [
        f"{names[0]}{f' and {len(names) - 1:,} more' if names[1:] else ''}: {note}"
        for note, names in files.items()
    ]
