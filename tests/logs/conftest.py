import csv
import io
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import polars as pl
import pytest

from gub_pipeline.logs.accounting import Accounting
from gub_pipeline.logs.events import build_events
from gub_pipeline.logs.manifest import find_logs
from gub_pipeline.logs.options import LogOptions
from gub_pipeline.logs.triples import print_triples


@dataclass
class Ingested:
    folder: Path
    accounting: Accounting

    def column(self, name):
        return pl.read_parquet(self.folder / "events.parquet", glob=False)[name].to_list()

    @property
    def events(self):
        """(user, behavior, item, seconds) in log order."""
        seconds = [time.timestamp() for time in self.column("occurred_at")]
        names = map(self.column, ("user_id", "behavior", "item_id"))
        return list(zip(*names, seconds, strict=True))

    @property
    def rejected(self):
        table = pl.read_parquet(self.folder / "rejected.parquet", glob=False)
        return dict(table.select("line", "reason").rows())

    @property
    def counts(self):
        return [(f.read, f.kept, f.ignored, f.rejected) for f in self.accounting.files]


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def ingest(tmp_path, logs):
    """Put files into the log folder (one text, or contents by name) and build its events."""
    runs = count()

    def run(files=None, lenient=False, **settings):
        if isinstance(files, str | bytes):
            files = {"log.csv": files}
        for name, content in (files or {}).items():
            (logs / name).parent.mkdir(parents=True, exist_ok=True)
            (logs / name).write_bytes(content.encode() if isinstance(content, str) else content)
        if lenient:
            settings["reader"] = {"max_rejected_share": 1, **settings.get("reader", {})}
        out, cache = tmp_path / f"out{next(runs)}", tmp_path / "cache"
        out.mkdir()
        manifest = find_logs([str(logs)], cache)
        return Ingested(out, build_events(manifest, LogOptions(**settings), out, cache))

    return run


@pytest.fixture(scope="session")
def printed():
    """The rows that `gub triples` prints for a location, without the header."""

    def run(location, **settings):
        stdout = io.StringIO(newline="")
        print_triples([str(location)], LogOptions(**settings), stdout, io.StringIO())
        stdout.seek(0)
        header, *rows = map(tuple, csv.reader(stdout))
        assert header == ("user", "behavior", "item", "timestamp")
        return rows

    return run
