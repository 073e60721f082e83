"""Generated logs of any size, with something to learn: users keep to a topic, and items age."""

import numpy as np
import polars as pl

START, SPAN = 1_700_000_000, 180 * 86_400
TOPIC_ITEMS = 250
BEHAVIORS = pl.Series(["view", "view", "view", "cart", "buy"])
FILE_ROWS = 5_000_000


def write_log(folder, events, users, items, seed=0):
    """CSV files in order of time. Seven events in ten fall in the user's own topic."""
    random, topics = np.random.default_rng(seed), max(items // TOPIC_ITEMS, 4)
    folder.mkdir(parents=True)
    for first in range(0, events, FILE_ROWS):
        size = min(FILE_ROWS, events - first)
        age = (first + np.arange(size)) / events
        user = (users * random.random(size) ** 1.5).astype(np.int64)
        topic = np.where(
            random.random(size) < 0.7, user % topics, random.integers(topics, size=size)
        )
        rank = (random.random(size) ** 3 + age / 4) % 1 * (items // topics)
        columns = {
            "user": user,
            "item": rank.astype(np.int64) * topics + topic,
            "behavior": BEHAVIORS.gather(random.integers(len(BEHAVIORS), size=size)),
            "timestamp": START + (age * SPAN).astype(np.int64),
        }
        pl.DataFrame(columns).write_csv(folder / f"{first:012}.csv")
