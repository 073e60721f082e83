"""HOME/recommendations.parquet: every user's top k from the champion."""

from pathlib import Path

import polars as pl

from gub_pipeline.files import remove
from gub_pipeline.home import Home
from gub_pipeline.publishing.ledger import editing, read_ledger
from gub_pipeline.publishing.loading import chosen_version, load_recommender, serving_key
from gub_pipeline.serving.export import list_frames, write_lists
from gub_pipeline.stages.dataset import preview
from gub_pipeline.stages.run import Run, Summary


def write_recommendations(run: Run) -> Summary:
    path = export_champion(run.home, run.settings.k, run.settings.device)
    with editing(run.home) as ledger:
        ledger.completed = run.stamps
    rows = pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()
    return {"rows": rows, "version": ledger.champions[-1], "preview": preview(path), "path": path}


def export_champion(home: Home, k: int | None, device: str = "auto") -> Path:
    """Write the export unless it is current. With no k, renew the export if there is one."""
    path = home / "recommendations.parquet"
    with home.lock("export"):
        ledger = read_ledger(home)
        old = pl.read_parquet_metadata(path) if path.exists() else {}
        if not (k := k or int(old.get("gub.k", 0))):
            return path
        version = chosen_version(home, ledger)
        labels = {
            "gub.k": str(k),
            "gub.version": str(version.number),
            "gub.data": "synthetic" if version.log.synthetic else "real",
            "gub.source": serving_key(ledger),
        }
        if not labels.items() <= old.items():
            for leftover in list(path.parent.glob(f".draft-*-{path.name}")):
                remove(leftover)
            recommender = load_recommender(home, ledger=ledger).to(device)
            write_lists(list_frames(recommender, k), path, labels)
    return path
