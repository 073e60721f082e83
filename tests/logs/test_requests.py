import polars as pl
import pytest

from gub_pipeline.errors import UserError
from gub_pipeline.logs.options import LogOptions
from gub_pipeline.logs.requests import read_requests


@pytest.fixture
def read(tmp_path):
    def run(content=None):
        if content is not None:
            (tmp_path / "requests").write_text(content)
        return read_requests(str(tmp_path / "requests"), LogOptions()).rows()

    return run


def test_requests_keep_their_order_and_their_ids(read):
    moment = 1_700_000_000_000_000
    content = "user,at\n7,1700000000\n007,\n\n7,2023-11-14T22:13:20Z\n"
    assert read(content) == [("7", moment), ("007", None), ("7", moment)]


@pytest.mark.parametrize(
    "content", ["user\nAda King\nb;c\n", '{"user": "Ada King"}\n{"user": "b;c"}']
)
def test_the_time_is_optional(read, content):
    assert read(content) == [("Ada King", None), ("b;c", None)]


def test_requests_in_parquet(read, tmp_path):
    at = pl.Series([5_000_001], dtype=pl.Datetime("us"))
    pl.DataFrame({"user": [-35], "at": at}).write_parquet(tmp_path / "requests")
    assert read() == [("-35", 5_000_001)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("who\nu\n", "Name one user"),
        ("user,at\n,1\n", "line 2: no user"),
        ("user,at\nu,x\n", "'x'"),
    ],
)
def test_a_faulty_request_gets_a_message(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)
