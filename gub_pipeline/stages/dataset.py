"""From files to a split."""

from pathlib import Path
from typing import Any

import polars as pl
import torch

from gub_pipeline.core.crowd import crowd_of
from gub_pipeline.core.graph import Attributes, Events, Graph, Ids
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.saving import save_split
from gub_pipeline.core.split import Holdout, make_split
from gub_pipeline.core.vocabulary import Vocabulary
from gub_pipeline.errors import UserError
from gub_pipeline.logs.encode import encode
from gub_pipeline.logs.events import build_events
from gub_pipeline.logs.items import build_items
from gub_pipeline.logs.sample import SYNTHETIC_PREFIX
from gub_pipeline.logs.triples import build_triples
from gub_pipeline.publishing.ledger import editing, read_ledger
from gub_pipeline.stages.run import Run, Summary

PREVIEW_ROWS = 10


def list_logs(run: Run, out: Path) -> Summary:
    files = run.manifest.files
    return {
        "files": len(files),
        "bytes": sum(file.size for file in files),
        "manifest": [{"file": f.location, "bytes": f.size, "sha256": f.digest} for f in files],
    }


def read_events(run: Run, out: Path) -> Summary:
    accounting = build_events(run.manifest, run.settings, out, run.home / "cache" / "events")
    users = pl.scan_parquet(out / "events.parquet", glob=False).select("user_id")
    real = users.filter(~pl.col("user_id").str.starts_with(SYNTHETIC_PREFIX)).head(1).collect()
    return {
        "events": sum(accounting.behaviors.values()),
        "behaviors": [{"behavior": k, "events": n} for k, n in accounting.behaviors.items()],
        "accounting": [file.model_dump() for file in accounting.files],
        "report": accounting.describe(),
        "synthetic": real.is_empty(),
        "preview": preview(out / "events.parquet"),
        "rejected": preview(out / "rejected.parquet"),
    }


def read_items(run: Run, out: Path) -> Summary:
    accounting = build_items(run.settings, out, run.home / "cache" / "items")
    if accounting is None:
        return {"note": "No item table is configured. Set items.path to give one."}
    return {
        "accounting": [file.model_dump() for file in accounting.files],
        "report": accounting.describe(),
        "preview": preview(out / "items.parquet"),
    }


def rules_of(run: Run) -> Rules:
    """The rules in force. The target is the one set, else remembered, else most frequent."""
    settings, behaviors = (
        run.settings,
        [row["behavior"] for row in run.summary("events")["behaviors"]],
    )
    remembered = None if run.synthetic else read_ledger(run.home).target
    target = settings.target or remembered or behaviors[0]
    for key, name in (("target", target), ("creates", settings.creates)):
        if name not in (None, *behaviors):
            origin = "" if getattr(settings, key) else ", which this home remembers as the target"
            raise UserError(
                f"The log has no behaviour {name!r}{origin}. "
                f"Set {key} to one of: {', '.join(behaviors)}."
            )
    return Rules(target, settings.creates, settings.repeats)


def remember_target(run: Run) -> None:
    """Until there is a champion, whose target then counts, keep the last that gave figures."""
    if not run.synthetic:
        with editing(run.home) as ledger:
            if ledger.champion is None or ledger.champion.log.synthetic:
                ledger.target = run.summary("split")["target"]


def group_triples(run: Run, out: Path) -> Summary:
    target, settings = rules_of(run).target, run.settings
    count = build_triples(run.outputs["events"], out, settings, target, settings.min_target_events)
    return {"triples": count, "target": target, "preview": preview(out / "triples.parquet")}


def graph_of(run: Run) -> Graph:
    outputs, memory = run.outputs, run.settings.reader.memory_limit
    log = encode(outputs["events"], outputs["triples"], outputs["item_attributes"], memory)
    ids = Ids(*map(Vocabulary, (log.users, log.behaviors, log.items, log.tags)))
    events = Events(*map(torch.from_numpy, (log.user, log.behavior, log.item, log.time, log.first)))
    flags = map(torch.from_numpy, (log.listed, log.available))
    tags = (torch.from_numpy(column).long() for column in (log.tagged_item, log.tag))
    return Graph(ids, events, Attributes(*flags, *tags))


def hold_out(run: Run, out: Path) -> Summary:
    settings, graph, rules = run.settings, graph_of(run), rules_of(run)
    split = make_split(graph, rules, settings.protocol, settings.seed, settings.evaluation_users)
    save_split(split, out)
    holdouts = [_describe("validation", holdout) for holdout in split.validations]
    return {
        "target": rules.target,
        "users": len(graph.ids.user),
        "items": len(graph.ids.item),
        "events": len(graph),
        "triples": graph.triple_count,
        "events_outside_trends": len(graph) - len(crowd_of(graph)),
        "holdouts": [*holdouts, _describe("test", split.test)],
    }


def preview(table: Path) -> list[dict[str, Any]]:
    return pl.scan_parquet(table, glob=False).head(PREVIEW_ROWS).collect().to_dicts()


def _describe(role: str, holdout: Holdout) -> dict[str, Any]:
    return {
        "role": role,
        "protocol": holdout.protocol,
        "visible_events": int(holdout.shown.count_nonzero()),
        "users": holdout.eligible_users,
        "users_scored": len(holdout),
        "held_out": len(holdout.answers),
        "unseen_items": int((~holdout.visible.active_items[holdout.answers.item]).sum()),
        "left_out_share": round(holdout.left_out, 4),
    }
