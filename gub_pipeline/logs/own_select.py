"""The user's own select, run over one file at a time."""

from collections.abc import Iterator
from itertools import chain

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gub_pipeline.errors import UserError
from gub_pipeline.logs.accounting import IGNORED
from gub_pipeline.logs.columns import listing
from gub_pipeline.logs.database import Connection, run, streaming
from gub_pipeline.logs.formats import table
from gub_pipeline.logs.formats.parquet import text_cells


def apply_select(
    connection: Connection, source: table.Table, folders: dict[str, str], sql: str
) -> table.Table:
    """The select's result, then the file's broken lines, then a row for each that it left out."""
    names = [name or f"column{n}" for n, name in enumerate(source.names, 1)]
    broken: list[pa.RecordBatch] = []
    sound = 0

    def log() -> Iterator[pa.RecordBatch]:
        nonlocal sound
        for batch in source.read(list(range(len(names)))):
            if batch["problem"].null_count < len(batch):
                broken.append(batch.filter(pc.is_valid(batch["problem"])).select([0, 1]))
                batch = batch.filter(pc.is_null(batch["problem"]))
            sound += len(batch)
            columns = {name: pa.repeat(value, len(batch)) for name, value in folders.items()}
            columns |= dict(zip(names, map(_null_if_empty, batch.columns[2:]), strict=True))
            yield pa.record_batch({"line": batch["line"]} | columns)

    batches = log()
    first = next(batches, None) or pa.record_batch(
        {"line": pa.nulls(0, pa.int64())} | dict.fromkeys([*folders, *names], pa.nulls(0, "string"))
    )
    cursor = connection.cursor()
    run(
        cursor,
        "set TimeZone = $zone",
        zone=run(connection, "select current_setting('TimeZone')")[0][0],
    )
    # A stored copy, because a select may read `log` more than once.
    with streaming(cursor, "incoming", first.schema, chain([first], batches)):
        run(cursor, "create temporary table log as from incoming")
    try:
        statements = cursor.extract_statements(sql)
        if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
            raise UserError("reader.sql must be a single select over the table `log`.")
        cursor.execute(f"create temporary table result as {sql}").fetchall()
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"reader.sql failed ({cause}). The table `log` has the columns "
            f"{listing(first.schema.names)}."
        ) from error
    result = cursor.sql("from result").to_arrow_reader(table.BATCH_ROWS)

    def read(wanted: list[int]) -> Iterator[pa.RecordBatch]:
        def without_cells(lines: pa.Array, problems: pa.Array) -> pa.RecordBatch:
            return table.batch_of(lines, problems, [pa.nulls(len(lines), "string")] * len(wanted))

        count = 0
        with cursor:
            for batch in result:
                cells = table.sound_batch(count + 1, [text_cells(batch[n]) for n in wanted])
                if "line" in batch.schema.names and batch["line"].type == pa.int64():
                    cells = cells.set_column(0, "line", batch["line"])
                count += len(batch)
                yield cells
        for batch in broken:
            yield without_cells(batch["line"], batch["problem"])
        for start in range(count, sound, table.BATCH_ROWS):
            size = min(table.BATCH_ROWS, sound - start)
            yield without_cells(pa.arange(0, size), pa.repeat(IGNORED, size))

    return table.Table(result.schema.names, read)


def _null_if_empty(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(cells, ""), None, cells) if cells.type == pa.string() else cells
