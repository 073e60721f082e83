"""Stage outputs, each filed under a fingerprint of all that it depends on."""

from collections.abc import Callable
from pathlib import Path

from gub_pipeline.files import atomic, read_json, remove, write_json
from gub_pipeline.stages.run import Run, Summary

SPARE_OUTPUTS = 1  # beside those in use, so that undoing a change costs nothing


class Shelf:
    """The outputs of one stage. A file named for each lane says which one that lane last used."""

    def __init__(self, run: Run, stage: str) -> None:
        self.folder, self.lane = run.home / "stages" / stage, run.lane
        self.lock = run.home.lock(stage)

    def last_used(self) -> Path | None:
        pointer = self.folder / f"{self.lane}.json"
        return self.folder / read_json(pointer) if pointer.exists() else None

    def take(self, name: str) -> Path | None:
        """The output of that name if there is one, now safe from pruning."""
        with self.lock:
            output = self.folder / name
            if not output.exists():
                return None
            if self.last_used() != output:
                write_json(name, self.folder / f"{self.lane}.json")
                output.touch()
            return output

    def make(self, name: str, build: Callable[[Path], Summary]) -> bool:
        """Build the output unless it is there, and say whether it was built."""
        with self.lock:
            if self.take(name):
                return False
            for leftover in list(self.folder.glob(".draft-*")):
                remove(leftover)
            with atomic(self.folder / name) as draft:
                draft.mkdir()
                write_json(build(draft), draft / "summary.json")
            self.take(name)
            self._prune()
            return True

    def _prune(self) -> None:
        in_use = {read_json(pointer) for pointer in self.folder.glob("[!.]*.json")}
        others = [p for p in self.folder.iterdir() if p.is_dir() and p.name not in in_use]
        for output in sorted(others, key=lambda path: -path.stat().st_mtime)[SPARE_OUTPUTS:]:
            remove(output)
