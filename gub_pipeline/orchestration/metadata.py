"""A stage's summary as Dagster shows it."""

from pathlib import Path
from typing import Any

import dagster as dg

from gub_pipeline.stages.run import Summary

MAX_ROWS = 200


def as_metadata(summary: Summary) -> dict[str, Any]:
    """Tables are Dagster's own, not Markdown, so that users' ids are only ever shown as text."""
    return {key: _value(key, value) for key, value in summary.items() if value != []}


def _value(key: str, value: Any) -> Any:
    if isinstance(value, list):
        rows = [{name: _cell(cell) for name, cell in row.items()} for row in value[:MAX_ROWS]]
        schema = dg.TableSchema([dg.TableColumn(name) for name in rows[0]])
        return dg.MetadataValue.table([dg.TableRecord(row) for row in rows], schema)
    if key.startswith("MLflow"):
        return dg.MetadataValue.url(value)
    return dg.MetadataValue.path(value) if isinstance(value, Path) else value


def _cell(cell: Any) -> Any:
    if isinstance(cell, float):
        return round(cell, 4)
    return cell if cell is None or isinstance(cell, int) else str(cell)
