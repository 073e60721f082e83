"""Locations such as s3://, reached through fsspec with its own settings and credentials."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, BinaryIO

from gub_pipeline.errors import UserError

# A file's location, the parts of its path below the place asked for, its size and its time.
Entry = tuple[str, tuple[str, ...], int, float]


@contextmanager
def _reach(url: str) -> Iterator[tuple[Any, str]]:
    import fsspec

    try:
        system, path = fsspec.url_to_fs(url)
        system.invalidate_cache()
        yield system, path
    except Exception as error:  # each of fsspec's drivers raises its own kinds
        cause = " ".join(str(error).split()) or type(error).__name__
        raise UserError(
            f"Cannot read {url}: {cause}. Check the address, the credentials, and that fsspec's "
            "driver is installed (s3fs for s3://)."
        ) from error


def list_url(url: str) -> Iterator[Entry]:
    with _reach(url) as (system, path):
        if system.isfile(path):
            found = {path: system.info(path)}
        elif system.isdir(path):
            found = system.find(path, detail=True)
        else:
            found = {}
            for name, info in system.glob(path, detail=True).items():
                found |= system.find(name, detail=True) if info["type"] != "file" else {name: info}
    for name, info in found.items():
        if info["type"] == "file" and not name.endswith("/"):
            steps = zip(name.split("/"), path.split("/"), strict=False)
            shared = next((n for n, (a, b) in enumerate(steps) if a != b), path.count("/") + 1)
            below = tuple(name.split("/")[shared:])
            yield _url(url, path, name), below, info.get("size") or 0, _modified(info)


def open_url(url: str) -> BinaryIO:
    with _reach(url) as (system, path):
        return system.open(path, "rb")


def revision(url: str) -> str:
    with _reach(url) as (system, path):
        info = {key.lower(): value for key, value in system.info(path).items()}
    return ascii((url, info["etag"], info.get("size"))) if info.get("etag") else ""


def _url(url: str, path: str, name: str) -> str:
    """The address of `name`, with the protocol and host that fsspec took off `url`."""
    return url[: url.rindex(path)] + name if path in url else f"{url.split('://')[0]}://{name}"


def _modified(info: dict[str, Any]) -> float:
    for key in ("LastModified", "last_modified", "mtime", "created"):
        if isinstance(value := info.get(key), datetime):
            return value.timestamp()
        if isinstance(value, int | float):
            return float(value)
    return 0.0
