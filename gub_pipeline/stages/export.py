"""HOME/recommendations.parquet: every user's top k from the champion."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl

from gub_pipeline.files import remove
from gub_pipeline.home import Home
from gub_pipeline.publishing.ledger import editing, read_ledger
from gub_pipeline.publishing.loading import chosen_version, serving_key
from gub_pipeline.serving.export import write_lists
from gub_pipeline.settings import Settings
from gub_pipeline.stages.cluster import carry_out
from gub_pipeline.stages.dataset import preview
from gub_pipeline.stages.jobs import Listing
from gub_pipeline.stages.run import Run, Summary


def write_recommendations(run: Run) -> Summary:
    path = export_champion(run.settings, run.settings.k, partial(carry_out, run))
    with editing(run.home) as ledger:
        ledger.completed = run.stamps
    return {
        "rows": pl.scan_parquet(path, glob=False).select(pl.len()).collect().item(),
        "version": ledger.champions[-1],
        "search": pl.read_parquet_metadata(path)["gub.search"],
        "preview": preview(path),
        "path": path,
    }


def export_champion(
    settings: Settings, k: int | None = None, execute: Callable[[Listing], None] = Listing.run
) -> Path:
    """Write the export unless it is current. With no k, renew the export if there is one."""
    home = Home(settings.home)
    path, parts = home / "recommendations.parquet", home / "export-parts"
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
            "gub.index_items": str(settings.index_items),
        }
        if not labels.items() <= old.items():
            for leftover in (parts, *path.parent.glob(f".draft-*-{path.name}")):
                remove(leftover)
            parts.mkdir()
            execute(
                Listing(
                    home=home / "",
                    ledger=ledger,
                    k=k,
                    out=parts,
                    **settings.pick("index_items", "device"),
                )
            )
            files = sorted(parts.iterdir())
            labels["gub.search"] = pl.read_parquet_metadata(files[0])["gub.search"]
            write_lists((pl.read_parquet(file, glob=False) for file in files), path, labels)
            remove(parts)
    return path
