import polars as pl
import pytest

from gub_pipeline.errors import UserError
from gub_pipeline.logs.items import build_items
from gub_pipeline.logs.options import LogOptions
from gub_pipeline.logs.schemas import invalid_items

ITEMS = [("007", ["Children's", "red"], True), ("7", [], False)]


@pytest.fixture
def items(tmp_path):
    def run(content=None, **settings):
        if content is not None:
            (tmp_path / "source").write_text(content)
        options = LogOptions(items={"path": str(tmp_path / "source"), **settings})
        build_items(options, tmp_path, tmp_path / "cache")
        assert invalid_items(tmp_path).is_empty()
        return pl.read_parquet(tmp_path / "items.parquet").rows()

    return run


@pytest.mark.parametrize(
    "content",
    [
        "item,tags,available\n007, red | Children's ,\n7,,FALSE\n",
        "Catalogue\nid;category;in_stock\n007;red;0\n7;;no\n007;Children's;1\n007;red;\n",
        '{"sku": "007", "tags": ["red", "Children\'s"]}\n'
        '{"sku": 7, "tags": [], "available": false}',
    ],
)
def test_item_tables_in_several_forms(items, content):
    assert items(content) == ITEMS


def test_items_in_parquet_with_lists(items, tmp_path):
    pl.DataFrame(ITEMS, ["item_id", "genres", "available"], orient="row").write_parquet(
        tmp_path / "source"
    )
    assert items() == ITEMS


def test_an_unclear_availability_is_rejected(items):
    with pytest.raises(UserError, match=r"line 3: 'soon' is neither.*items\.max_rejected_share"):
        items("item,available\na,yes\nb,soon\n")


def test_no_table_gives_an_empty_one(tmp_path):
    assert build_items(LogOptions(), tmp_path, tmp_path / "cache") is None
    assert pl.read_parquet(tmp_path / "items.parquet").columns == ["item_id", "tags", "available"]
    assert invalid_items(tmp_path).is_empty()
