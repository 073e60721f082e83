"""DuckDB as every stage uses it: in memory, under a memory limit, running the selects in sql/."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from gub_pipeline.errors import UserError
from gub_pipeline.logs.options import Reader

Connection = duckdb.DuckDBPyConnection

BATCH_ROWS = 122_880  # one of DuckDB's row groups


@contextmanager
def connect(
    scratch: Path | None, memory_limit: str = Reader().memory_limit, zone: str = "UTC"
) -> Iterator[Connection]:
    """A connection that spills below `scratch`, and reads times that name no zone in `zone`."""
    with tempfile.TemporaryDirectory(prefix=".spill-", dir=scratch) as spill:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "memory_limit": memory_limit,
            "temp_directory": spill,
        }
        try:
            with duckdb.connect(config=config) as connection:
                run(connection, "set TimeZone = $zone", zone=zone)
                run(connection, "set Calendar = 'gregorian'")
                run(connection, "set enable_progress_bar = false")
                yield connection
        except (duckdb.OutOfMemoryException, OSError) as error:
            # An error that comes through an Arrow stream keeps only its text.
            if "Out of Memory Error" not in str(error):
                raise
            raise UserError(
                f"DuckDB ran out of room under a limit of {memory_limit}; raise "
                "reader.memory_limit, or free some disk space."
            ) from error


def select(name: str, /, **tables: str) -> str:
    """The select in sql/NAME.sql, with other selects standing for the tables that it reads."""
    if not tables:
        return _source(name)
    steps = ", ".join(f"{table} as not materialized (\n{sql}\n)" for table, sql in tables.items())
    return f"with {steps} select * from (\n{_source(name)}\n)"


def run(connection: Connection, sql: str, /, **values: Any) -> list[Any]:
    """All rows of a statement, given at least the values that it has parameters for."""
    return connection.execute(sql, _used(sql, values)).fetchall()


def query(connection: Connection, sql: str, /, **values: Any) -> duckdb.DuckDBPyRelation:
    """A select's result, to be fetched in pieces or as arrays."""
    return connection.sql(sql, params=_used(sql, values))


def batches(connection: Connection, sql: str, /, **values: Any) -> pa.RecordBatchReader:
    return query(connection, sql, **values).to_arrow_reader(BATCH_ROWS)


def writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """A Parquet writer. Arrow's is several times as fast as DuckDB's if it stores ids plainly."""
    counters = [name for name in ("event_order", "occurred_at", "times") if name in schema.names]
    return pq.ParquetWriter(
        path,
        schema,
        compression="none",
        use_dictionary=["behavior", "file", "reason"],
        column_encoding=dict.fromkeys(counters, "DELTA_BINARY_PACKED"),
        write_batch_size=16_384,
        write_statistics=["occurred_at"],
        store_schema=False,
    )


def write(connection: Connection, sql: str, path: Path, /, **values: Any) -> int:
    """Store the rows of a select as Parquet, in its order, and count them."""
    count = 0
    with batches(connection, sql, **values) as rows, writer(path, rows.schema) as file:
        for batch in rows:
            file.write_batch(batch)
            count += len(batch)
    return count


@contextmanager
def streaming(
    connection: Connection, name: str, schema: pa.Schema, source: Iterator[pa.RecordBatch]
) -> Iterator[None]:
    """Show the batches to DuckDB as a table, and raise their errors as they were."""
    failures: list[Exception] = []

    def guarded() -> Iterator[pa.RecordBatch]:
        try:
            yield from source
        except Exception as error:
            failures.append(error)

    connection.register(name, pa.RecordBatchReader.from_batches(schema, guarded()))
    yield
    connection.unregister(name)
    if failures:
        raise failures[0]


def exactly(path: Path) -> str:
    """A path for DuckDB to read, in which no character acts as a wildcard."""
    return re.sub(r"([*?\[])", r"[\1]", str(path))


def _used(sql: str, values: dict[str, Any]) -> dict[str, Any]:
    return {name: values[name] for name in re.findall(r"\$([a-z_]+)", sql)}


@cache
def _source(name: str) -> str:
    return (resources.files("gub_pipeline") / "sql" / f"{name}.sql").read_text(encoding="utf-8")
