import polars as pl

from gub_pipeline.logs.sample import SYNTHETIC_PREFIX, write_sample


def test_the_sample_is_a_community_that_browses_what_exists(tmp_path):
    write_sample(tmp_path / "a.csv")
    log = pl.read_csv(tmp_path / "a.csv")
    assert dict(log["behavior"].value_counts().rows()) == {"browse": 14_000, "create": 3_800}
    assert log["user"].n_unique() == 2_000
    assert log["user"].str.starts_with(SYNTHETIC_PREFIX).all()
    pairs = log.filter(behavior="browse").join(log.filter(behavior="create"), on="item")
    assert (pairs["timestamp"] > pairs["timestamp_right"]).all()
    assert (pairs["user"] != pairs["user_right"]).all()


def test_a_seed_gives_one_sample_in_every_format(tmp_path):
    for name, seed in (("a.csv", 0), ("a.parquet", 0), ("a.jsonl", 0), ("b.csv", 1)):
        write_sample(tmp_path / name, seed)
    log = pl.read_csv(tmp_path / "a.csv")
    assert log.equals(pl.read_parquet(tmp_path / "a.parquet"))
    assert log.equals(pl.read_ndjson(tmp_path / "a.jsonl"))
    assert not log.equals(pl.read_csv(tmp_path / "b.csv"))
