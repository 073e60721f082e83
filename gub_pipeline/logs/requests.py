"""A file of requests: who wants recommendations, and for what moment."""

from pathlib import Path

import polars as pl

from gub_pipeline.errors import UserError
from gub_pipeline.logs.cells import open_cells
from gub_pipeline.logs.columns import Role, Roles
from gub_pipeline.logs.database import connect, query, select
from gub_pipeline.logs.manifest import find_logs
from gub_pipeline.logs.options import SPACES, FileOptions, LogOptions
from gub_pipeline.logs.times import parse_times

ROLES = Roles((Role("user", "", None, required=True), Role("at", "", None)), "reader")


def read_requests(location: str | Path, options: LogOptions) -> pl.DataFrame:
    """The columns `user` and `at` (microseconds, or null), in file order."""
    parts = []
    with connect(None) as connection:
        for file in find_logs([str(location)], None).files:
            with open_cells(connection, file, ROLES, FileOptions()):
                rows = query(connection, select("requests"), spaces=SPACES).to_arrow_table()
            part = pl.DataFrame(rows)
            for line, reason in part.drop_nulls("reason").select("line", "reason").head(1).rows():
                raise UserError(f"{file.location}, line {line}: {reason}; correct or remove it.")
            parts.append(part)
    requests = pl.concat(parts)
    texts = requests["at"].drop_nulls().unique(maintain_order=True).to_list()
    try:
        times = parse_times(texts, options) if texts else []
    except UserError as error:
        raise UserError(f"{location}: {error}") from error
    moments = pl.DataFrame({"at": texts, "time": times}, {"at": pl.String, "time": pl.Int64})
    return requests.join(moments, on="at", how="left", maintain_order="left").select(
        "user", at="time"
    )
