"""A simulated community whose members create posts and browse those of others."""

from pathlib import Path
from typing import TYPE_CHECKING

from gub_pipeline.errors import UserError

if TYPE_CHECKING:
    import polars as pl

SYNTHETIC_PREFIX = "synthetic-"

USERS, ITEMS, CREATES, BROWSES = 2_000, 5_000, 3_800, 14_000
TOPICS = 40
ON_TOPIC = 0.92
START, DAY, DAYS = 1_704_067_200, 86_400, 365
FADE_DAYS = 120


def write_sample(path: Path, seed: int = 0) -> None:
    """Write the sample as CSV, or as Parquet or JSON Lines if the extension says so."""
    log = _simulate(seed)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        match path.suffix.lower():
            case ".parquet":
                log.write_parquet(path)
            case ".jsonl" | ".ndjson":
                log.write_ndjson(path)
            case ".json":
                log.write_json(path)
            case suffix:
                log.write_csv(path, separator="\t" if suffix == ".tsv" else ",")
    except OSError as error:
        raise UserError(f"Cannot write {path} ({error}); choose another path.") from error


def _simulate(seed: int) -> "pl.DataFrame":
    """Each user follows one topic and prefers its appealing and recent posts."""
    import numpy as np
    import polars as pl

    random = np.random.default_rng(seed)
    user_topic = random.permutation(USERS) % TOPICS
    activity = random.lognormal(0, 0.7, USERS)
    activity /= activity.sum()

    # The posts that nobody creates in the log were there before it began.
    creator = random.choice(USERS, CREATES, p=activity)
    item_topic = np.concatenate([user_topic[creator], np.arange(ITEMS - CREATES) % TOPICS])
    born = np.concatenate(
        [random.integers(0, DAYS * DAY, CREATES), -random.integers(1, 60 * DAY, ITEMS - CREATES)]
    )
    appeal = random.normal(0, 1.3, ITEMS)

    everyone_twice = np.tile(np.arange(USERS), 2)
    reader = np.concatenate(
        [everyone_twice, random.choice(USERS, BROWSES - len(everyone_twice), p=activity)]
    )
    when = random.integers(0, DAYS * DAY, BROWSES)
    strays = random.random(BROWSES) > ON_TOPIC
    topic = np.where(strays, random.integers(0, TOPICS, BROWSES), user_topic[reader])
    author = np.concatenate([creator, np.full(ITEMS - CREATES, -1)])
    browsed = np.empty(BROWSES, dtype=np.int64)
    for current in range(TOPICS):
        visits, posts = np.flatnonzero(topic == current), np.flatnonzero(item_topic == current)
        age = (when[visits, None] - born[posts]) / DAY
        pull = appeal[posts] - age / FADE_DAYS + random.gumbel(size=age.shape)
        pull[(age <= 0) | (author[posts] == reader[visits, None])] = -np.inf
        browsed[visits] = posts[pull.argmax(axis=1)]

    label = random.permutation(ITEMS)
    return (
        pl.DataFrame(
            {
                "user": [f"{SYNTHETIC_PREFIX}{user:04}" for user in (*creator, *reader)],
                "item": [f"post-{item:04}" for item in (*label[:CREATES], *label[browsed])],
                "behavior": ["create"] * CREATES + ["browse"] * BROWSES,
                "timestamp": START + np.concatenate([born[:CREATES], when]),
            }
        )
        .sort("timestamp", maintain_order=True)
        .with_columns(pl.from_epoch("timestamp").dt.strftime("%Y-%m-%dT%H:%M:%SZ"))
    )
