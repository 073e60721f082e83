"""What valid triples and item attributes look like, checked by Pandera with Polars."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandera.polars as pa
import polars as pl
from pandera.errors import SchemaErrors

from gub_pipeline.logs.limits import MAX_ID_LENGTH

MAX_FAILURES = 100
SLICE_ROWS = 2_000_000

NAME = pa.Column(
    pl.String,
    pa.Check(
        lambda data: data.lazyframe.select(
            pl.col(data.key).str.len_bytes().is_between(1, MAX_ID_LENGTH)
        ),
        error=f"has 1 to {MAX_ID_LENGTH} bytes",
    ),
)
EARLIEST, LATEST = datetime(1900, 1, 1, tzinfo=UTC), datetime(2201, 1, 1, tzinfo=UTC)

TRIPLES = pa.DataFrameSchema(
    {
        "user_id": NAME,
        "behavior": NAME,
        "item_id": NAME,
        "first_at": pa.Column(pl.Datetime("us", "UTC"), pa.Check.between(EARLIEST, LATEST)),
        "first_order": pa.Column(pl.Int64, pa.Check.ge(0)),
        "times": pa.Column(pl.Int64, pa.Check.ge(1)),
    },
    strict=True,
)
ITEMS = pa.DataFrameSchema(
    {"item_id": NAME, "tags": pa.Column(pl.List(pl.String)), "available": pa.Column(pl.Boolean)},
    strict=True,
)


def invalid_triples(folder: Path) -> pl.DataFrame:
    """The first offending rows of triples.parquet, each with the check that it failed."""
    return _invalid(folder / "triples.parquet", TRIPLES, ["user_id", "behavior", "item_id"])


def invalid_items(folder: Path) -> pl.DataFrame:
    """The first offending rows of items.parquet, each with the check that it failed."""
    return _invalid(folder / "items.parquet", ITEMS, ["item_id"])


def _invalid(path: Path, schema: pa.DataFrameSchema, key: list[str]) -> pl.DataFrame:
    """Validate slice by slice, as DataFrames: on a LazyFrame Pandera checks no values."""
    table = pl.scan_parquet(path, glob=False)
    count = table.select(pl.len()).collect().item()
    hashes = np.empty(count, np.uint64)
    key_hash = pl.struct(key).hash()
    for start in range(0, max(count, 1), SLICE_ROWS):
        rows = table.slice(start, SLICE_ROWS).collect()
        if not (failures := _failures(schema, rows)).is_empty():
            return failures
        hashes[start : start + len(rows)] = rows.select(key_hash).to_series().to_numpy()

    # Joint uniqueness is slow and hungry, so Pandera sees only the rows whose hashes collide.
    hashes.sort()
    shared = hashes[1:][hashes[1:] == hashes[:-1]][:MAX_FAILURES]
    if not len(shared):
        return failures
    suspects = table.filter(key_hash.is_in(pl.Series(shared).implode())).collect(engine="streaming")
    unique = pa.Check(
        lambda data: data.lazyframe.select(pl.struct(key).is_unique()),
        error=f"({', '.join(key)}) is unique",
    )
    return _failures(pa.DataFrameSchema(checks=unique), suspects)


def _failures(schema: pa.DataFrameSchema, rows: pl.DataFrame) -> pl.DataFrame:
    cases = pl.DataFrame(schema={"check": pl.String, "column": pl.String, "index": pl.Int64})
    try:
        schema.validate(rows, lazy=True)
    except SchemaErrors as errors:
        # A fault of the whole table has no row, and its column is given as the failure case.
        column = pl.coalesce("column", pl.when(pl.col("index").is_null()).then("failure_case"))
        cases = errors.failure_cases.select(
            "check", column.cast(pl.String), pl.col("index").cast(pl.Int64)
        )
    cases = cases.head(MAX_FAILURES)
    return cases.drop("index").hstack(rows.select(pl.all().gather(cases["index"])))
