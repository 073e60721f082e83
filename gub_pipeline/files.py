"""Writing so that a reader, or a crash, never meets half a file."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """A path to write a file or make a folder at. It becomes `target` once the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".draft-{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield draft
        for path in (draft, *draft.rglob("*")):
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        draft.replace(target)
    finally:
        remove(draft)


def remove(path: Path) -> None:
    """Delete a file or folder. A folder loses its name first, so it is never seen in part."""
    if path.is_dir():
        shutil.rmtree(path.rename(path.with_name(f".draft-{uuid.uuid4().hex}")))
    else:
        path.unlink(missing_ok=True)


def write_json(value: Any, path: Path) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps(value, indent=2, default=str) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def fingerprint(*parts: Any) -> str:
    """A short name for some values, the same in every process."""
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()[:16]


@cache
def code_version(subpackage: str = "") -> str:
    """A digest of the installed code and SQL, so that no upgrade leaves an old output in use."""
    package = Path(str(files("gub_pipeline")))
    sources = sorted([*(package / subpackage).rglob("*.py"), *(package / "sql").glob("*.sql")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
