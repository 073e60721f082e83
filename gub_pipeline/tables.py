"""Results as rows of text, for the terminal and for Dagster."""

from typing import Any

from tabulate import tabulate


def metrics_table(results: dict[str, Any]) -> list[dict[str, str]]:
    """The headline figures of metrics.json, a row a model."""
    rows = []
    for name, figures in results["models"].items():
        row = {"model": name}
        for scope in ("sampled", "full"):
            for metric in ("hr", "ndcg"):
                key, own = f"{metric}_at_10", figures[scope]
                row[f"{scope} {metric.upper()}@10"] = f"{own[key]:.3f} ± {own[key + '_ci95']:.3f}"
        rows.append(row)
    return rows


def as_text(rows: list[dict[str, Any]]) -> str:
    return str(tabulate(rows, headers="keys", disable_numparse=True))
