"""The optional table of item attributes: tags, and whether an item may be offered."""

from functools import partial
from pathlib import Path

from gub_pipeline.errors import UserError
from gub_pipeline.logs.accounting import Accounting
from gub_pipeline.logs.cells import open_cells
from gub_pipeline.logs.columns import item_roles, listing
from gub_pipeline.logs.database import Connection, batches, connect, exactly, select, write
from gub_pipeline.logs.limits import MAX_ID_LENGTH
from gub_pipeline.logs.manifest import LogFile, Manifest, find_logs
from gub_pipeline.logs.options import SPACES, Items, LogOptions
from gub_pipeline.logs.parsed import Summary, account, parse_files, store


def item_locations(options: LogOptions) -> list[str]:
    return [options.items.path] if options.items.path else []


def build_items(options: LogOptions, out: Path, cache: Path) -> Accounting | None:
    """Write items.parquet into `out`. With no table configured it is empty, and None is given."""
    items, locations = options.items, item_locations(options)
    manifest = find_logs(locations, cache) if locations else Manifest(files=[])
    with connect(out, options.reader.memory_limit) as connection:
        settings = items.model_dump_json(exclude={"path", "max_rejected_share"})
        parsed = parse_files(manifest, settings, cache, partial(_parse, connection, items))
        if not parsed:
            write(connection, select("no_items"), out / "items.parquet")
            return None
        accounting = account(connection, parsed, out, items.max_rejected_share, "items")
        files = [exactly(file.path) for file in parsed if not file.is_copy]
        if not write(connection, select("items"), out / "items.parquet", files=files):
            raise UserError(f"{items.path} lists no items; fill it, or unset items.path.")
    return accounting


def _parse(connection: Connection, items: Items, file: LogFile, destination: Path) -> Summary:
    with open_cells(connection, file, item_roles(items), items) as cells:
        judged = batches(
            connection,
            select("clean_items"),
            spaces=SPACES,
            separator=items.tag_separator,
            longest=MAX_ID_LENGTH,
            item_header=cells.header["item"] if cells.headed else None,
        )
        summary = store(judged, destination)
    summary.notes = cells.notes
    for role in ("tags", "available"):
        if cells.unused and role not in cells.header and not getattr(items, role):
            summary.notes.append(
                f"no {role!r} column (set items.{role} to use one of {listing(cells.unused, 8)})"
            )
    return summary
