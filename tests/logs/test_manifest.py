import os
from pathlib import Path

import pytest

from gub_pipeline.errors import UserError
from gub_pipeline.logs import manifest
from gub_pipeline.logs.manifest import find_logs, list_files


def names(*locations):
    return [Path(file.location).name for file in list_files([str(place) for place in locations])]


def test_files_folders_and_globs(logs):
    (logs / "deep").mkdir()
    (logs / ".git").mkdir()
    clutter = [".DS_Store", "~$x.xlsx", "a.csv.part", "_SUCCESS", "README.md", ".git/config"]
    for name in ["10.csv", "9.csv", "[9].csv", "deep/x.tsv", *clutter]:
        (logs / name).write_text("x")
    (logs / "deep" / "loop").symlink_to(logs)
    assert names(logs) == ["9.csv", "10.csv", "[9].csv", "x.tsv"]
    assert names(logs / "[0-9]*.csv*", logs / "9.csv") == ["9.csv", "10.csv"]
    assert names(logs / "[9].csv") == ["[9].csv"]
    assert names(logs / "a.csv.part") == ["a.csv.part"]


@pytest.mark.parametrize("place", ["", "missing", "*.csv"])
def test_an_empty_location_is_an_error(logs, place):
    assert names(logs / place) == []
    with pytest.raises(UserError, match="No files at"):
        find_logs([str(logs / place)], None)


def test_a_rewritten_file_is_noticed_despite_its_size_and_date(logs, tmp_path):
    prints = set()
    for content in ("one", "two"):
        (logs / "log.csv").write_text(content)
        os.utime(logs / "log.csv", (1e9, 1e9))
        prints.add(find_logs([str(logs)], tmp_path).fingerprint)
    assert len(prints) == 2


def test_a_settled_file_is_hashed_once(logs, tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "SETTLED_SECONDS", -1)
    (logs / "log.csv").write_text("one")
    first = find_logs([str(logs)], tmp_path)
    monkeypatch.delattr(manifest, "open_file")
    assert find_logs([str(logs)], tmp_path) == first
