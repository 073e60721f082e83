"""Running a command while its memory is watched from outside."""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

BIN = Path(sys.executable).parent


class Watched(subprocess.Popen):
    """`samples` holds the time and the resident bytes of the process with its children."""

    def __init__(self, *command, **options):
        super().__init__([str(part) for part in command], stdout=subprocess.PIPE, **options)
        self.started, self.samples = time.time(), []
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        process = psutil.Process(self.pid)
        while self.returncode is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                self.samples.append((time.time(), sum(p.memory_info().rss for p in family)))
            time.sleep(0.1)

    def peak(self, start=0, end=float("inf")):
        """In GB. A span too short for a sample gets the one before it."""
        before = [size for moment, size in self.samples if moment < start][-1:]
        within = [size for moment, size in self.samples if start <= moment <= end]
        return max(within or before or [0]) / 1e9

    def finish(self):
        """Wait, and return the seconds and the peak. Only the last output is kept, as `said`."""
        self.said = b""
        while chunk := self.stdout.read(1 << 20):
            self.said = chunk
        if self.wait():
            sys.exit(f"{self.args} failed.")
        return time.time() - self.started, self.peak()
