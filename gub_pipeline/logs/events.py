"""From log files to one table of events in log order."""

import shutil
from collections import Counter
from functools import partial
from itertools import accumulate
from pathlib import Path

from gub_pipeline.errors import UserError
from gub_pipeline.logs.accounting import Accounting, short
from gub_pipeline.logs.database import Connection, connect, exactly, run, select, write
from gub_pipeline.logs.event_file import check_behaviors, parse_event_file
from gub_pipeline.logs.manifest import Manifest
from gub_pipeline.logs.options import LogOptions
from gub_pipeline.logs.parsed import Parsed, account, parse_files

__all__ = ["Accounting", "build_events"]

# Settings that cannot change what a file is parsed into.
NOT_PARSING = {"logs": True, "items": True, "reader": {"memory_limit", "max_rejected_share"}}


def build_events(
    manifest: Manifest, options: LogOptions, out: Path, cache: Path, *, cache_lasts: bool = True
) -> Accounting:
    """Write events.parquet and rejected.parquet into `out`, parsing only files new to `cache`."""
    settings = options.model_dump_json(include=set(LogOptions.model_fields), exclude=NOT_PARSING)  # type: ignore[arg-type]
    with connect(out, options.reader.memory_limit, options.time.zone) as connection:
        parse = partial(parse_event_file, connection, options)
        parsed = parse_files(manifest, settings, cache, parse)
        limit = options.reader.max_rejected_share
        accounting = account(connection, parsed, out, limit, "reader", cache_lasts)
        sources = [file for file in parsed if file.summary.kept and not file.is_copy]
        if not sources:
            raise UserError(
                f"No events are left of the {accounting.total().read:,} rows in the logs; check "
                "the files, and behaviors.ignore if it is set."
            )
        behaviors = sum((Counter(file.summary.behaviors) for file in sources), Counter[str]())
        check_behaviors(behaviors)
        accounting.timed = _is_timed(sources)

        rows = select("kept_rows")
        if overlap := _overlap(sources):
            repeated = _find_repeated(connection, sources, overlap, behaviors)
            accounting.files = [file.count(repeated[file.location]) for file in parsed]
            if count := repeated.total():
                rows = select("unrepeated_rows", kept_rows=rows)
                accounting.notes.append(f"{count:,} events are in several files and count once")
            rows = select("merged_rows", kept_rows=rows)
        else:  # each file is in order already, so they need only be put end to end
            sources.sort(key=lambda file: file.summary.span or ())
        if accounting.timed and len(sources) == 1:
            _link(sources[0].path, out / "events.parquet")
        else:
            files = [exactly(file.path) for file in sources]
            sql = select("events", ordered=rows)
            write(connection, sql, out / "events.parquet", files=files, timed=accounting.timed)

    accounting.behaviors = dict(sorted(behaviors.items(), key=lambda pair: (-pair[1], pair[0])))
    if options.behaviors.ignore and not accounting.total().ignored:
        accounting.notes.append("behaviors.ignore matches no row")
    return accounting


def _link(source: Path, destination: Path) -> None:
    try:
        destination.hardlink_to(source)
    except OSError:  # another file system, or one without links
        shutil.copyfile(source, destination)


def _is_timed(sources: list[Parsed]) -> bool:
    timed = [file for file in sources if "timestamp" in file.summary.roles]
    if timed and len(timed) < len(sources):
        untimed = next(file for file in sources if file not in timed)
        raise UserError(
            f"{short(timed[0].location)} has a time column and {short(untimed.location)} has "
            "none, so their events cannot be ordered; add one, or set columns.timestamp=none."
        )
    return bool(timed)


def _overlap(sources: list[Parsed]) -> tuple[int, int] | None:
    """The first and last moment that more than one file covers."""
    spans = sorted(file.summary.span for file in sources if file.summary.span)
    reach = accumulate((end for _, end in spans), max)
    shared = [
        (start, min(end, covered))
        for covered, (start, end) in zip(reach, spans[1:], strict=False)
        if start <= covered
    ]
    return (shared[0][0], max(end for _, end in shared)) if shared else None


def _find_repeated(
    connection: Connection,
    sources: list[Parsed],
    overlap: tuple[int, int],
    behaviors: Counter[str],
) -> Counter[str]:
    """Fill the table `repeated`, take its rows off `behaviors`, and count them by file."""
    run(
        connection,
        f"create table repeated as {select('repeated_rows', kept_rows=select('kept_rows'))}",
        files=[exactly(file.path) for file in sources],
        since=overlap[0],
        until=overlap[1],
    )
    by_file = Counter[str]()
    counts = run(connection, "select file, behavior, count(*) from repeated group by all")
    for index, behavior, count in counts:
        by_file[sources[index].location] += count
        behaviors[behavior] -= count
    return by_file
