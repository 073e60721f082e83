"""The folder that holds all state."""

from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout


@dataclass(frozen=True)
class Home:
    """docs/operating.md says what lies where."""

    root: Path

    def __truediv__(self, name: str) -> Path:
        return self.root.expanduser().absolute() / name

    def version(self, number: int) -> Path:
        return self / "versions" / str(number)

    def snapshot(self, name: str) -> Path:
        return self / "snapshots" / name

    def lock(self, name: str) -> BaseFileLock:
        """A lock between processes, which the system frees if its holder dies."""
        return FileLock(self / "locks" / f"{name}.lock", is_singleton=True)

    def is_locked(self, name: str) -> bool:
        try:
            with self.lock(name).acquire(blocking=False):
                return False
        except Timeout:
            return True
