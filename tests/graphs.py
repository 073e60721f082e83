"""Small graphs for tests. Needs only torch and numpy, like the core."""

import numpy as np
import torch

from gub_pipeline.core.graph import HOUR, SECOND, Attributes, Events, Graph, Ids
from gub_pipeline.core.vocabulary import Vocabulary


def graph_of(rows, tags=None, withdrawn=()):
    """A graph of (user, behavior, item[, seconds]) rows; `tags` maps listed items to theirs."""
    rows = [(*row, index)[:4] for index, row in enumerate(rows)]
    rows.sort(key=lambda row: row[3])
    tags = tags or {}
    users, behaviors, items, seconds = zip(*rows, strict=True)
    pairs = [(item, tag) for item, names in tags.items() for tag in names]
    columns = (users, behaviors, [*items, *tags], [tag for _, tag in pairs])
    ids = Ids(*(Vocabulary(list(dict.fromkeys(column))) for column in columns))
    firsts = {}
    first = [firsts.setdefault(row[:3], index) == index for index, row in enumerate(rows)]
    times = torch.tensor([round(second * SECOND) for second in seconds])
    events = Events(
        ids.user.rows(users),
        ids.relation.rows(behaviors),
        ids.item.rows(items),
        times,
        torch.tensor(first),
    )
    attributes = Attributes(
        listed=torch.tensor([item in tags for item in ids.item.ids]),
        available=torch.tensor([item not in withdrawn for item in ids.item.ids]),
        tagged_item=ids.item.rows(item for item, _ in pairs),
        tag=ids.tag.rows(tag for _, tag in pairs),
    )
    return Graph(ids, events, attributes)


def rows_of(graph, events=None):
    """The (user, behavior, item) of each event."""
    events, ids = graph.events if events is None else events, graph.ids
    columns = zip(events.user.tolist(), events.relation.tolist(), events.item.tolist(), strict=True)
    return [(ids.user[user], ids.relation[kind], ids.item[item]) for user, kind, item in columns]


def community_rows(users=200, groups=10, items_each=20, events_each=12, seed=0):
    """A log with a planted answer: a user views and buys only within their own group."""
    random = np.random.default_rng(seed)
    rows = [
        (f"u{user}", behavior, f"i{user % groups}-{item}")
        for user in range(users)
        for behavior, count in (("buy", events_each), ("view", events_each // 3))
        for item in random.choice(items_each, count, replace=False)
    ]
    order = random.permutation(len(rows))
    return [(*rows[row], place * HOUR / SECOND) for place, row in enumerate(order)]
