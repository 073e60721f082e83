"""A stage's summary as Dagster shows it."""

from pathlib import Path
from typing import Any

import dagster as dg

from gub_pipeline.stages.run import Summary
from gub_pipeline.tables import as_text

MAX_ROWS = 200


def as_metadata(summary: Summary) -> dict[str, Any]:
    """Tables are Dagster's own, not Markdown, so that users' ids are only ever shown as text."""
    return {key: _value(key, value) for key, value in summary.items() if value != []}


def as_message(asset: str, summary: Summary) -> str:
    """One line for the log, and the figures if the asset has any."""
    state = "was up to date" if summary.get("reused") else "is done"
    data = f" ({summary['data']})" if "data" in summary else ""
    figures = f"\n{as_text(summary['metrics'])}" if "metrics" in summary else ""
    return f"{asset} {state}{data}.{figures}"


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
