"""s3:// against a stand-in server on loopback, with made-up credentials."""

import gzip
import io
import os
import threading

import fsspec
import polars as pl
import pytest
from werkzeug.serving import make_server

from gub_pipeline.errors import UserError
from gub_pipeline.logs.manifest import find_logs, list_files


@pytest.fixture
def bucket(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    from moto.server import create_backend_app

    server = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    access = {"endpoint_url": f"http://127.0.0.1:{server.port}", "key": "test", "secret": "test"}
    monkeypatch.setitem(fsspec.config.conf, "s3", access)
    store = fsspec.filesystem("s3")
    store.mkdir("shop")
    yield store
    server.shutdown()


def test_logs_in_a_bucket(bucket, printed, tmp_path):
    parquet = io.BytesIO()
    pl.DataFrame({"user": ["u"], "item": ["b"], "ts": [1_700_000_001]}).write_parquet(parquet)
    bucket.pipe("shop/logs/a.csv.gz", gzip.compress(b"user,item,event,ts\nu,a,view,1700000000\n"))
    bucket.pipe("shop/logs/event=buy/b.parquet", parquet.getvalue())
    bucket.pipe("shop/logs/_SUCCESS", b"")

    assert [row[:3] for row in printed("s3://shop/logs/")] == [
        ("u", "view", "a"),
        ("u", "buy", "b"),
    ]
    assert [file.location for file in list_files(["s3://shop/*/*.gz"])] == [
        "s3://shop/logs/a.csv.gz"
    ]
    before = find_logs(["s3://shop/logs"], tmp_path).fingerprint
    bucket.pipe("shop/logs/a.csv.gz", gzip.compress(b"user,item,event,ts\nu,c,view,1700000000\n"))
    assert find_logs(["s3://shop/logs"], tmp_path).fingerprint != before
    with pytest.raises(UserError, match="No files at s3://shop/none"):
        find_logs(["s3://shop/none"], None)


def test_an_unknown_protocol_gets_a_message():
    with pytest.raises(UserError, match="Cannot read nowhere://x"):
        find_logs(["nowhere://x"], None)
