"""Where every row went: read = kept + ignored + rejected."""

import os
import shutil
from pathlib import Path

from pydantic import BaseModel

from gub_pipeline.errors import UserError

IGNORED = "ignored"  # the reason that the SQL gives for a row left out on purpose
MAX_SHOWN = 20


class FileCount(BaseModel):
    file: str
    read: int
    kept: int
    ignored: int
    rejected: int


class Accounting(BaseModel):
    files: list[FileCount]
    behaviors: dict[str, int] = {}
    notes: list[str] = []
    timed: bool = True

    def total(self) -> FileCount:
        names = ("read", "kept", "ignored", "rejected")
        sums = {name: sum(getattr(file, name) for file in self.files) for name in names}
        return FileCount(file=f"all {len(self.files):,} files", **sums)

    def describe(self) -> str:
        """A few lines for the terminal. Of many files, those with most rejected rows are shown."""
        files = self.files
        if len(files) > MAX_SHOWN:
            files = sorted(files, key=lambda file: -file.rejected)[:MAX_SHOWN]
        lines = [
            f"{short(file.file)}: {file.read:,} read = {file.kept:,} kept + "
            f"{file.ignored:,} ignored + {file.rejected:,} rejected"
            for file in ([*files, self.total()] if len(self.files) > 1 else files)
        ]
        if counts := [f"{name} {count:,}" for name, count in self.behaviors.items()]:
            more = f" and {len(counts) - MAX_SHOWN} more" if len(counts) > MAX_SHOWN else ""
            lines.append(f"Behaviours: {', '.join(counts[:MAX_SHOWN])}{more}")
        lines += [f"Note: {note}" for note in self.notes]
        return "\n".join("".join(map(_printable, line)) for line in lines)


def short(location: str) -> str:
    """A location without the working folder."""
    return location.removeprefix(f"{Path.cwd()}{os.sep}")


def check_rejected(
    accounting: Accounting,
    first: dict[str, str],
    limit: float,
    section: str,
    rejected: Path,
    kept_at: Path | None,
) -> None:
    """Stop if too many rows, or all of a file's, were rejected. `first` has each file's first."""
    total = accounting.total()
    unreadable = [
        f for f in accounting.files if not f.kept and f.rejected > f.ignored and limit < 1
    ]
    if total.rejected <= limit * total.read and not unreadable:
        return
    culprit = max(unreadable or accounting.files, key=lambda file: file.rejected)
    counted = culprit if unreadable else total
    where = ""
    if kept_at is not None:
        shutil.copyfile(rejected, kept_at)
        where = f" All are listed in {kept_at}."
    raise UserError(
        f"{counted.rejected:,} of {counted.read:,} rows ({counted.rejected / counted.read:.1%}) "
        f"were rejected. The first in {short(culprit.file)} is {first[culprit.file]}. Correct "
        f"them, or raise {section}.max_rejected_share from {limit:g}.{where}"
    )


def _printable(character: str) -> str:
    return character if character.isprintable() else ascii(character)[1:-1]
