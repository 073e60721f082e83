"""From tables of text ids to the integer arrays that models train on."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gub_pipeline.logs.database import Connection, batches, connect, exactly, query, run, select


@dataclass(frozen=True)
class Encoded:
    """The events of the users that have triples, in log order. Arrays hold rows of the lists."""

    users: list[str]
    items: list[str]
    behaviors: list[str]
    tags: list[str]
    user: NDArray[np.int32]
    behavior: NDArray[np.int32]
    item: NDArray[np.int32]
    time: NDArray[np.int64]  # microseconds since 1970, UTC
    first: NDArray[np.bool_]  # whether the event is its triple's first occurrence
    tagged_item: NDArray[np.int32]
    tag: NDArray[np.int32]
    listed: NDArray[np.bool_]  # for each item, whether the attribute table has it
    available: NDArray[np.bool_]


def encode(events: Path, triples: Path, items: Path, memory_limit: str = "2GB") -> Encoded:
    """Encode the tables in these three folders."""
    files = {
        "events": exactly(events / "events.parquet"),
        "triples": exactly(triples / "triples.parquet"),
        "items": exactly(items / "items.parquet"),
    }
    with connect(None, memory_limit) as connection:
        run(connection, "set preserve_insertion_order = false")
        names = {}
        for kind in ("user", "item", "behavior", "tag"):
            run(connection, f"create table {kind}_rows as {select(f'{kind}_rows')}", **files)
            names[kind] = [
                n for (n,) in run(connection, f"select name from {kind}_rows order by row")
            ]

        # Joins shuffle the events. Putting each at its number orders them without a sort.
        [(count,)] = run(connection, f"select count(*) from ({select('stored_events')})", **files)
        user, behavior, item = (np.full(count, -1, np.int32) for _ in range(3))
        time, first = np.zeros(count, np.int64), np.zeros(count, np.bool_)
        for order, *columns in _arrays(connection, select("encoded_events"), files):
            user[order], behavior[order], item[order], time[order] = columns
        sql = "select first_order from read_parquet($triples, hive_partitioning = false)"
        for (order,) in _arrays(connection, sql, files):
            first[order] = True
        pairs = query(connection, select("encoded_tags"), **files).fetchnumpy()
        flags = query(connection, "from item_rows order by row").fetchnumpy()

    kept = slice(None) if user.min() >= 0 else user >= 0
    return Encoded(
        users=names["user"],
        items=names["item"],
        behaviors=names["behavior"],
        tags=names["tag"],
        user=user[kept],
        behavior=behavior[kept],
        item=item[kept],
        time=time[kept],
        first=first[kept],
        tagged_item=np.array(pairs["item"], np.int32),
        tag=np.array(pairs["tag"], np.int32),
        listed=np.array(flags["listed"], np.bool_),
        available=np.array(flags["available"], np.bool_),
    )


def _arrays(connection: Connection, sql: str, files: dict[str, str]) -> Iterator[list[NDArray]]:
    for batch in batches(connection, sql, **files):
        yield [np.from_dlpack(column) for column in batch.columns]
