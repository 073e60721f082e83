"""Which files make up the logs, and a digest of each one's content."""

import glob
import hashlib
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel, ConfigDict, TypeAdapter

from gub_pipeline.errors import UserError
from gub_pipeline.logs import remote

# Hidden files, markers, unfinished copies and the notes that people keep beside data.
NOT_DATA = re.compile(
    r"[.~].*|_(success|started|committed|temporary|metadata|common_metadata|delta_log|spark).*"
    r"|__macosx|thumbs\.db|desktop\.ini|(readme|license|licence)(\.\w+)?"
    r"|.*(~|\$folder\$|\.(part|partial|filepart|crdownload|download|tmp|temp|swp|lock|crc|md"
    r"|md5|sha256|inprogress|_copying_))",
    re.IGNORECASE,
)
# File systems keep times coarsely, so a file this new may change again under the same stamp.
SETTLED_SECONDS = 2.0
DIGESTS = TypeAdapter(dict[str, str])


class FileStamp(BaseModel):
    """A file as a listing shows it."""

    model_config = ConfigDict(frozen=True)

    location: str
    size: int
    modified: float


class LogFile(FileStamp):
    digest: str

    @property
    def partitions(self) -> dict[str, str]:
        """The columns that Hive-style folders such as `behavior=view/` add to the file."""
        folders = re.split(r"[/\\]", self.location)[:-1]
        return dict(folder.split("=", 1) for folder in folders if "=" in folder)


class Manifest(BaseModel):
    """The files of one log, in the order that breaks ties in time."""

    files: list[LogFile]
    revisions: dict[str, str] = {}

    @property
    def fingerprint(self) -> str:
        listing = [(file.location, file.digest) for file in self.files]
        return hashlib.sha256(ascii(listing).encode()).hexdigest()

    def confirm(self, file: LogFile) -> None:
        """Raise unless the file still has the content that its digest stands for."""
        revision = self.revisions.get(file.location)
        if revision and revision == _revision(file.location):
            return
        if digest_of(file.location) != file.digest:
            raise UserError(
                f"{file.location} changed while it was being read; run again once it is complete."
            )


def list_files(locations: Sequence[str]) -> list[FileStamp]:
    """The files at these locations, without reading any of them."""
    return list({file.location: file for place in locations for file in _list(place)}.values())


def find_logs(locations: Sequence[str], cache: Path | None) -> Manifest:
    """The files at these locations with their digests, which the folder `cache` remembers."""
    if not locations:
        raise UserError("No logs were given; name a file, a folder or a glob.")
    stamps: dict[str, FileStamp] = {}
    for place in locations:
        if not (found := _list(place)):
            raise UserError(f"No files at {place}; check the path, or put the files there.")
        stamps |= {file.location: file for file in found}

    known: dict[str, str] = {}
    if cache is not None:
        with suppress(FileNotFoundError, ValueError):
            known = DIGESTS.validate_json((cache / "digests.json").read_bytes())
    revisions = {location: _revision(location) for location in stamps}
    files = [
        LogFile(**dict(stamp), digest=known.get(revisions[location]) or digest_of(location))
        for location, stamp in stamps.items()
    ]
    if cache is not None:
        known = {revisions[f.location]: f.digest for f in files if revisions[f.location]}
        cache.mkdir(parents=True, exist_ok=True)
        draft = cache / f".digests-{os.getpid()}"
        draft.write_bytes(DIGESTS.dump_json(known))
        draft.replace(cache / "digests.json")
    return Manifest(files=files, revisions=revisions)


@contextmanager
def open_file(location: str) -> Iterator[BinaryIO]:
    """A file's bytes, for reading only."""
    try:
        stream = remote.open_url(location) if "://" in location else Path(location).open("rb")  # noqa: SIM115
    except OSError as error:
        raise UserError(f"Cannot open {location}: {error.strerror or error}.") from error
    with stream:
        yield stream


def _list(place: str) -> list[FileStamp]:
    found = remote.list_url(place) if "://" in place else _list_path(place)
    stamps = [
        FileStamp(location=location, size=size, modified=modified)
        for location, below, size, modified in found
        if not any(NOT_DATA.fullmatch(part) for part in below)
    ]
    return sorted(stamps, key=lambda stamp: _natural(stamp.location))


def _list_path(place: str) -> Iterator[remote.Entry]:
    if not place.strip():
        return
    path = Path(place).expanduser().absolute()
    named = path.exists()
    matches = [] if named else glob.glob(str(Path(place).expanduser()), recursive=True)  # noqa: PTH207
    for root in [path] if named else [Path(match).absolute() for match in matches]:
        for file in _walk(root, set()):
            with suppress(FileNotFoundError):  # renamed since it was listed
                status = file.stat()
                below = file.relative_to(root if named else root.parent).parts
                yield os.path.normpath(file), below, status.st_size, status.st_mtime


def _walk(path: Path, above: set[Path]) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir() and path.resolve() not in above:
        try:
            children = [child for child in path.iterdir() if not NOT_DATA.fullmatch(child.name)]
        except OSError as error:
            raise UserError(f"Cannot list {path}: {error.strerror}.") from error
        for child in children:
            yield from _walk(child, above | {path.resolve()})


def _natural(location: str) -> tuple[list[str | int], str]:
    """A sort key that puts part-2 before part-10."""
    pieces = re.split(r"([0-9]+)", location)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], location


def _revision(location: str) -> str:
    """A mark that any write to the file would change, or "" if there is none to rely on."""
    if "://" in location:
        return remote.revision(location)
    with suppress(OSError):
        status = Path(location).stat()
        if time.time() - status.st_ctime >= SETTLED_SECONDS:
            stamp = location, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            return ascii(stamp)
    return ""


def digest_of(location: str) -> str:
    digest = hashlib.sha256()
    with open_file(location) as stream:
        try:
            while chunk := stream.read(1 << 20):
                digest.update(chunk)
        except OSError as error:
            raise UserError(f"Cannot read {location}: {error}; try again.") from error
    return digest.hexdigest()
