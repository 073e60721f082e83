import subprocess
import sys
from datetime import UTC, datetime

import polars as pl
import pytest

from gub_pipeline.errors import UserError
from gub_pipeline.logs import schemas
from gub_pipeline.logs.encode import encode
from gub_pipeline.logs.items import build_items
from gub_pipeline.logs.options import LogOptions
from gub_pipeline.logs.triples import build_triples

LOG = """user,item,behavior,timestamp
zed,a,buy,2024-01-05
bob,c,view,2024-01-01
zed,b,buy,2024-01-02T00:00:00.25
zed,a,buy,2024-01-03
amy,b,view,2024-01-04
amy,b,buy,2024-01-06
amy,a,buy,2024-01-07
"""


@pytest.fixture
def folder(ingest):
    return ingest(LOG).folder


def test_a_triple_is_dated_by_its_first_occurrence(folder):
    assert build_triples(folder, folder, LogOptions()) == 6
    triples = pl.read_parquet(folder / "triples.parquet")
    assert triples.filter(user_id="zed", item_id="a").rows() == [
        ("zed", "buy", "a", datetime(2024, 1, 3, tzinfo=UTC), 2, 2)
    ]
    assert schemas.invalid_triples(folder).is_empty()


def test_the_filter_on_users(folder):
    assert build_triples(folder, folder, LogOptions(), "Buy", 3) == 2
    with pytest.raises(UserError, match="no user has 4 or more 'buy'"):
        build_triples(folder, folder, LogOptions(), "buy", 4)


def test_triples_are_printed_in_log_order(folder, logs, printed):
    assert printed(logs)[:3] == [
        ("bob", "view", "c", "2024-01-01T00:00:00Z"),
        ("zed", "buy", "b", "2024-01-02T00:00:00.250000Z"),
        ("zed", "buy", "a", "2024-01-03T00:00:00Z"),
    ]


def test_printing_triples_imports_nothing_heavy(folder, logs):
    code = (
        "import io, sys; from gub_pipeline.logs import options, triples;"
        "triples.print_triples(sys.argv[1:], options.LogOptions(), io.StringIO(), io.StringIO());"
        "print(*{'torch', 'dagster', 'mlflow', 'pandera'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, logs]).strip() == b""


@pytest.mark.parametrize(
    ("column", "value", "check"),
    [
        ("item_id", "", "bytes"),
        ("item_id", None, "not_nullable"),
        ("times", 0, "greater_than"),
        ("first_at", datetime(1, 1, 2, tzinfo=UTC), "in_range"),
        ("item_id", "b", "unique"),
    ],
)
def test_validation_shows_the_offending_rows(folder, monkeypatch, column, value, check):
    monkeypatch.setattr(schemas, "SLICE_ROWS", 5)
    build_triples(folder, folder, LogOptions())
    triples = pl.read_parquet(folder / "triples.parquet").sort("first_order")
    triples[5, column] = value
    triples.write_parquet(folder / "triples.parquet")
    invalid = schemas.invalid_triples(folder)
    assert invalid["first_order"].to_list() == ([5, 6] if check == "unique" else [6])
    assert all(check in name for name in invalid["check"])


def test_validation_names_a_missing_column(folder):
    build_triples(folder, folder, LogOptions())
    pl.read_parquet(folder / "triples.parquet").drop("times").write_parquet(
        folder / "triples.parquet"
    )
    assert schemas.invalid_triples(folder)["column"].to_list() == ["times"]


def test_encoding_by_hand(folder, tmp_path):
    (tmp_path / "items.csv").write_text("item,tags,available\nnew,y,yes\na,y|x,no\n")
    options = LogOptions(items={"path": str(tmp_path / "items.csv")})
    build_items(options, folder, tmp_path / "item-cache")
    build_triples(folder, folder, options, "buy", 1)
    encoded = encode(folder, folder, folder)
    assert (encoded.users, encoded.items) == (["zed", "amy"], ["b", "a", "new"])
    assert (encoded.behaviors, encoded.tags) == (["buy", "view"], ["x", "y"])
    assert encoded.user.tolist() == [0, 0, 1, 0, 1, 1]
    assert encoded.item.tolist() == [0, 1, 0, 1, 0, 1]
    assert encoded.behavior.tolist() == [0, 0, 1, 0, 0, 0]
    assert encoded.first.tolist() == [True, True, True, False, True, True]
    assert encoded.time[0] == 1_704_153_600_250_000
    assert (encoded.tagged_item.tolist(), encoded.tag.tolist()) == ([1, 1, 2], [0, 1, 1])
    assert encoded.listed.tolist() == [False, True, True]
    assert encoded.available.tolist() == [True, False, True]
