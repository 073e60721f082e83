"""Each file is parsed once, into a folder that holds only what the current files need."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path

from pydantic import BaseModel

from gub_pipeline.logs.accounting import Accounting, FileCount, check_rejected, short
from gub_pipeline.logs.database import Connection, exactly, run, select, write
from gub_pipeline.logs.manifest import LogFile, Manifest

OURS = re.compile(r"[0-9a-f]{40}\..*|rejected\.parquet")
MAX_NOTES = 5


class Summary(BaseModel):
    """What a parsed file holds, so that it need not be opened to account for it."""

    kept: dict[str, int] = {}  # by behaviour
    ignored: int = 0
    rejected: int = 0
    first_rejected: str = ""
    span: tuple[int, int] | None = None  # the first and last time, in microseconds
    roles: list[str] = []  # those that have a column
    notes: list[str] = []


@dataclass(frozen=True)
class Parsed:
    location: str
    path: Path
    summary: Summary
    copy_of: str | None  # an earlier file with the same content

    def count(self, repeated: int = 0) -> FileCount:
        kept, rejected = sum(self.summary.kept.values()), self.summary.rejected
        read = kept + self.summary.ignored + rejected
        kept, rejected = (0, 0) if self.copy_of else (kept - repeated, rejected)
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
            ascii((file.digest, file.partitions, settings, code_version())).encode()
        ).hexdigest()[:40]
        for file in manifest.files
    ]
    needed = {f"{key}.{ending}" for key in keys for ending in ("parquet", "json")}
    for entry in folder.iterdir():
        if OURS.fullmatch(entry.name) and entry.name not in needed:
            entry.unlink()

    parsed, originals = [], dict[str, str]()
    for file, key in zip(manifest.files, keys, strict=True):
        rows, receipt = folder / f"{key}.parquet", folder / f"{key}.json"
        summary = None
        with suppress(FileNotFoundError, ValueError):
            summary = Summary.model_validate_json(receipt.read_bytes()) if rows.exists() else None
        if summary is None:
            draft = rows.with_suffix(".draft")
            summary = parse(file, draft)
            manifest.confirm(file)
            draft.replace(rows)
            receipt.write_text(summary.model_dump_json(), encoding="utf-8")
        parsed.append(Parsed(file.location, rows, summary, originals.get(key)))
        originals.setdefault(key, file.location)
    return parsed


def summarize(connection: Connection, rows: Path, most: int) -> Summary:
    """Count a parsed file's rows. At most `most` behaviours are listed."""
    summary = Summary()
    tally = run(connection, select("tally"), file=exactly(rows), most=most + 2)
    for fate, behavior, count, start, end in tally:
        if fate == "kept":
            summary.kept[behavior] = count
            if start is not None:
                known = summary.span or (start, end)
                summary.span = min(known[0], start), max(known[1], end)
        else:
            setattr(summary, fate, count)
    if summary.rejected:
        sql = f"select line, reason from ({select('rejected')}) limit 1"
        [(line, reason)] = run(connection, sql, files=[exactly(rows)], locations=[""])
        summary.first_rejected = f"line {line}: {' '.join(reason.split())}"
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
        select("rejected") if troubled else f"from ({select('rejected')}) limit 0",
        out / "rejected.parquet",
        files=[exactly(file.path) for file in sources],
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
        for note in copy if file.copy_of else file.summary.notes:
            files.setdefault(note, []).append(short(file.location))
    return [
        f"{names[0]}{f' and {len(names) - 1:,} more' if names[1:] else ''}: {note}"
        for note, names in files.items()
    ]


@cache
def code_version() -> str:
    """A digest of the code and SQL that read files."""
    package = Path(str(resources.files("gub_pipeline")))
    sources = sorted([*(package / "logs").rglob("*.py"), *(package / "sql").glob("*.sql")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
