"""The data checks. An output counts as stored only once it has passed its own."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gub_pipeline.core.leaks import find_leaks
from gub_pipeline.publishing.ledger import read_ledger
from gub_pipeline.stages.run import Run, Summary

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Verdict:
    passed: bool
    words: str
    details: Summary = field(default_factory=dict)


def triples_are_valid(run: Run) -> Verdict:
    """Pandera finds no missing or malformed value, and no triple twice."""
    from gub_pipeline.logs.schemas import invalid_triples  # slow to import, and often not needed

    return _rows_verdict("triples", invalid_triples(run.outputs["triples"]))


def items_are_valid(run: Run) -> Verdict:
    """Pandera finds no missing or malformed value, and no item twice."""
    from gub_pipeline.logs.schemas import invalid_items

    return _rows_verdict("item attributes", invalid_items(run.outputs["item_attributes"]))


def split_does_not_leak(run: Run) -> Verdict:
    """No model can see a held-out triple, or anything later, and no negative is a positive."""
    leaks = find_leaks(run.split)
    found = ", ".join(f"{count} {kind}" for kind, count in leaks.items() if count)
    return Verdict(not found, f"The split leaks: {found}." if found else "Nothing leaks.", leaks)


def gate_accepts(run: Run) -> Verdict:
    """The gate's decision on this run's candidate."""
    version = read_ledger(run.home).versions[-1]
    return Verdict(version.accepted, version.reason, {"version": version.number})


def _rows_verdict(table: str, offending: "pl.DataFrame") -> Verdict:
    if offending.is_empty():
        return Verdict(True, f"The {table} are valid.")
    rows = offending.to_dicts()
    words = f"The {table} are not valid. The first offending row is {rows[0]}."
    return Verdict(False, words, {"offending rows": rows})
