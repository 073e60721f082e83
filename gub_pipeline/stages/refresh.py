"""Bringing new events, users and items into the served lists, with no training."""

from dataclasses import asdict

from gub_pipeline.files import fingerprint
from gub_pipeline.publishing.ledger import Snapshot, editing
from gub_pipeline.publishing.snapshots import offer
from gub_pipeline.stages.dataset import graph_of, rules_of
from gub_pipeline.stages.run import Run, Summary


def snapshot_of(run: Run, events: int) -> Snapshot:
    settings = run.settings
    reading = settings.pick("columns", "behaviors", "time", "min_target_events")
    return Snapshot(
        name=fingerprint(run.outputs["triples"].name, run.outputs["item_attributes"].name),
        basis=fingerprint(reading, settings.reader.sql, asdict(rules_of(run)), run.synthetic),
        listed=run.listed,
        events=events,
        synthetic=run.synthetic,
    )


def refresh(run: Run) -> Summary:
    graph = graph_of(run)
    log = snapshot_of(run, len(graph))
    with editing(run.home) as ledger:
        offer(run.home, ledger, log, lambda: graph, run.settings.gate.min_log_share)
    trusted = ledger.trusted_log
    if trusted is None:
        note = "There is no champion yet."
    elif trusted.name == log.name:
        note = "The champion now answers from this log."
    else:
        note = "This log has shrunk, was rewritten or is read differently, so it adds nothing."
    return {
        "served": bool(trusted and trusted.name == log.name),
        "note": note,
        "events": len(graph),
    }
