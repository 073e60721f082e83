import gzip

import polars as pl
import pytest

from gub_pipeline.errors import UserError
from gub_pipeline.logs import events
from gub_pipeline.logs.manifest import find_logs
from gub_pipeline.logs.options import LogOptions, normalize_behavior

HEADER = "user,item,behavior,timestamp\n"
T = 1_700_000_000


def log(*seconds):
    return HEADER + "".join(f"u,i{n},view,{T + n}\n" for n in seconds)


def test_a_file_delivered_twice_counts_once(ingest):
    result = ingest(
        {"a.csv": log(1, 1, 2), "b.csv": log(1, 1, 2), "c.gz": gzip.compress(log(1, 1, 2).encode())}
    )
    assert result.column("item_id") == ["i1", "i1", "i2"]
    assert result.counts == [(3, 3, 0, 0), (3, 0, 3, 0), (3, 0, 3, 0)]
    assert result.accounting.behaviors == {"view": 3}


def test_a_copy_is_recognised_without_times_too(ingest):
    result = ingest({"a.csv": "user,item\nu,1\nu,1\n", "b.tsv": "item\tuser\n1\tu\n1\tu\n"})
    assert result.counts == [(2, 2, 0, 0), (2, 0, 2, 0)]


def test_overlapping_exports_count_once_and_repeats_in_a_file_still_count(ingest):
    result = ingest({"a.csv": log(1, 2, 2, 3), "b.csv": log(2, 3, 3, 4), "c.csv": log(4, 5)})
    assert result.column("item_id") == ["i1", "i2", "i2", "i3", "i3", "i4", "i5"]
    assert result.counts == [(4, 4, 0, 0), (4, 2, 2, 0), (2, 1, 1, 0)]


def test_files_are_ordered_by_their_times_not_their_names(ingest):
    result = ingest(
        {"april.csv": log(4, 3), "march.csv": log(2, 1), "may.csv": HEADER, "x.csv": ""}
    )
    assert result.column("item_id") == ["i1", "i2", "i3", "i4"]
    assert result.column("event_order") == [0, 1, 2, 3]
    assert "x.csv: the file is empty" in result.accounting.describe()


def test_files_with_and_without_times_cannot_be_mixed(ingest):
    with pytest.raises(UserError, match=r"b\.csv has none"):
        ingest({"a.csv": log(1), "b.csv": "user,item\nu,i\n"})


def test_behaviours_are_folded_renamed_merged_and_ignored(ingest):
    written = [" View", "VIEW", "Click", "buy", "Ping", "pv", "add (cart)"]
    behaviors = {"rename": {"CLICK": "view", "pv": "noise"}, "ignore": ["ping", "Noise"]}
    result = ingest(HEADER + "".join(f"u,i,{name},{T}\n" for name in written), behaviors=behaviors)
    assert list(result.accounting.behaviors.items()) == [("view", 3), ("add (cart)", 1), ("buy", 1)]
    assert result.counts == [(7, 5, 2, 0)]


def test_python_folds_a_behaviour_as_the_sql_does(ingest):
    written = ["İSTEK", "ΟΔΟΣ", "Straße", "E\u0301cout\u00c9", "\u3000购买\u00a0", "ǅ"]
    result = ingest(HEADER + "".join(f"u,i,{name},{T}\n" for name in written))
    assert result.column("behavior") == [normalize_behavior(name) for name in written]


def test_too_many_behaviours_are_refused(ingest):
    with pytest.raises(UserError, match="more than 1,000 behaviours"):
        ingest(HEADER + "".join(f"u,i,b{n},{T}\n" for n in range(1001)))


def test_too_many_rejected_rows_stop_the_run_every_time(ingest, tmp_path):
    assert ingest(log(*range(99)) + "u\n").counts == [(100, 99, 0, 1)]
    for _ in range(2):
        with pytest.raises(
            UserError, match=r"2\.0%.*line 100: 1 cell .*max_rejected_share"
        ) as caught:
            ingest(log(*range(98)) + "u\nu\n")
    table = tmp_path / "cache" / "rejected.parquet"
    assert str(table) in str(caught.value)
    assert pl.read_parquet(table)["line"].to_list() == [100, 101]


def test_a_file_with_no_sound_row_stops_the_run(ingest):
    with pytest.raises(UserError, match=r"100\.0%.*b\.csv"):
        ingest({"a.csv": log(*range(500)), "b.csv": HEADER + "u,i,view,never\n"})


def test_a_log_with_nothing_left_gets_a_message(ingest):
    with pytest.raises(UserError, match="No events are left"):
        ingest(log(1), behaviors={"ignore": ["view"]})


def test_a_file_is_parsed_once_and_forgotten_when_it_goes(ingest, logs, tmp_path, monkeypatch):
    seen, parse = [], events.parse_event_file

    def spy(connection, options, file, destination):
        seen.append(file.location[-5])
        return parse(connection, options, file, destination)

    monkeypatch.setattr(events, "parse_event_file", spy)
    first = ingest({"a.csv": log(1)})
    assert ingest({"b.csv": log(2)}, lenient=True).column("item_id") == ["i1", "i2"]
    assert seen == ["a", "b"]
    (logs / "a.csv").unlink()
    assert ingest(behaviors={"rename": {"view": "see"}}).column("behavior") == ["see"]
    assert len(list((tmp_path / "cache").glob("*.parquet"))) == 1
    assert first.column("item_id") == ["i1"]
    assert (logs / "b.csv").read_text() == log(2)


def test_a_file_that_changes_during_a_run_is_not_cached_under_its_old_digest(
    ingest, logs, tmp_path
):
    (logs / "log.csv").write_text(log(1))
    manifest = find_logs([str(logs)], None)
    (logs / "log.csv").write_text(log(2))
    with pytest.raises(UserError, match="changed while"):
        events.build_events(manifest, LogOptions(), tmp_path, tmp_path / "cache")
    assert ingest(log(1)).column("item_id") == ["i1"]


def test_paths_stay_text(tmp_path):
    home = tmp_path / "it's [a] *b?" / "line=1"
    home.mkdir(parents=True)
    for n in (1, 2):
        (home / f"'{n}' [x].csv").write_text(log(n, 3) + "u\n")
    options = LogOptions(reader={"max_rejected_share": 1})
    accounting = events.build_events(find_logs([str(home)], None), options, home, home / ".cache")
    assert accounting.behaviors == {"view": 3}
    assert pl.read_parquet(home / "rejected.parquet", glob=False)["line"].to_list() == [4, 4]


def test_too_little_memory_gets_a_message(ingest):
    with pytest.raises(UserError, match=r"raise reader\.memory_limit"):
        ingest(log(*range(20_000)), reader={"memory_limit": "1MB"})
