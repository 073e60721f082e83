"""Lists as tables, made and written a block at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import polars as pl
import torch
from pyarrow.parquet import ParquetWriter

from gub_pipeline.core.lists import Lists
from gub_pipeline.core.ranking import BARRED
from gub_pipeline.core.recommender import FALLBACK, Recommender
from gub_pipeline.core.requests import Requests
from gub_pipeline.errors import UserError
from gub_pipeline.files import atomic
from gub_pipeline.serving.index import EXACT, use_index

SCHEMA = pl.Schema(
    {
        "user": pl.String,
        "item": pl.String,
        "rank": pl.Int32,
        "score": pl.Float32,
        "source": pl.String,
    }
)
FORMATS = (".parquet", ".csv", ".jsonl", ".ndjson")
USERS_AT_ONCE = 16_384  # a Parquet row group
INDEX_USERS = 10_000


def at_the_end(users: Iterable[str]) -> pl.DataFrame:
    """Requests that name no time."""
    table = pl.DataFrame({"user": list(users)}, {"user": pl.String})
    return table.with_columns(at=pl.lit(None, pl.Int64))


def everyone(recommender: Recommender) -> pl.DataFrame:
    graph = recommender.graph
    return at_the_end(graph.ids.user.ids).filter(graph.active_users.cpu().numpy())


def search_for(recommender: Recommender, asked: pl.DataFrame, index_items: int) -> str:
    """Use an index if there are requests enough to repay it. Returns how the lists are found."""
    return use_index(recommender, index_items) if len(asked) > INDEX_USERS else EXACT


def list_frames(
    recommender: Recommender, k: int, asked: pl.DataFrame | None = None, timed: bool = False
) -> Iterator[pl.DataFrame]:
    """The lists for `asked` (user, and at in microseconds or null), or else for every user.

    With `timed`, each row also has its request's time.
    """
    graph, asked = recommender.graph, everyone(recommender) if asked is None else asked
    items = graph.memo("item ids", lambda: pl.Series(graph.ids.item.ids))
    relation = recommender.model.rules.relation(graph)
    sources = pl.Series([FALLBACK, recommender.name])
    schema = pl.Schema({**SCHEMA, "at": pl.Datetime("us", "UTC")}) if timed else SCHEMA
    yield schema.to_frame()
    for part in asked.iter_slices(USERS_AT_ONCE):
        # Requests of one block should lie close in time; the table keeps the asker's order.
        at, order = torch.tensor(part["at"].fill_null(graph.end).to_numpy()).sort(stable=True)
        rows = graph.ids.user.rows(part["user"])[order]
        requests = Requests(graph, rows.to(graph.device), at.to(graph.device), relation)
        lists = Lists.joined([each for _, each in recommender.top(requests, k)])
        lists = lists.to("cpu")[order.argsort()]
        row, place = (lists.scores != BARRED).nonzero(as_tuple=True)
        columns = {
            "user": part["user"].gather(row.numpy()),
            "item": items.gather(lists.items[row, place].numpy()),
            "rank": place.numpy() + 1,
            "score": lists.scores[row, place].numpy(),
            "source": sources.gather(lists.served[row].long().numpy()),
        }
        times = {"at": part["at"].gather(row.numpy())} if timed else {}
        yield pl.DataFrame(columns | times).cast(schema)


def write_lists(
    frames: Iterable[pl.DataFrame], path: Path, labels: dict[str, str] | None = None
) -> None:
    """Write in the format of the extension. The file appears whole or not at all."""
    if path.suffix.lower() not in FORMATS:
        raise UserError(f"Cannot tell a format from {path.name}. End it in {', '.join(FORMATS)}.")
    with atomic(path) as draft, draft.open("wb") as file:
        stream_lists(frames, file, path.suffix.lower(), labels)


def stream_lists(
    frames: Iterable[pl.DataFrame], file: BinaryIO, form: str, labels: dict[str, str] | None = None
) -> None:
    if form == ".parquet":
        tables = (frame.to_arrow() for frame in frames)
        first = next(tables)
        with ParquetWriter(file, first.schema, compression="zstd") as writer:
            for table in chain([first], tables):
                writer.write_table(table)
            writer.add_key_value_metadata(labels or {})
        return
    for index, frame in enumerate(frames):
        text = frame.write_csv(include_header=not index) if form == ".csv" else frame.write_ndjson()
        file.write(text.encode())
