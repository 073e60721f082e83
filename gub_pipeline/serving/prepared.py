"""Lists made ahead for the commonest request: a known user, the usual k, and no options."""

import time

from gub_pipeline.core.recommender import Query, Recommendation, Recommender


class Prepared:
    """Scoring in bulk costs a third as much a user, and is done off the requests' thread."""

    def __init__(self, recommender: Recommender, k: int) -> None:
        self.recommender, self.k = recommender, k
        graph = recommender.graph
        active = graph.active_users.nonzero()[:, 0]
        latest = graph.by_user[(graph.user_starts + graph.events_by_user)[active] - 1]
        self.users = active[latest.argsort(descending=True)]
        self.blocks = recommender.top(recommender.latest(self.users), k)
        self.lists: dict[str, tuple[list[int], list[float], bool]] = {}

    def fill(self, seconds: float) -> None:
        """As many more users as there is time for, the most recently active first."""
        ids, deadline = self.recommender.graph.ids, time.monotonic() + seconds
        for part, lists in self.blocks:
            names = (ids.user[row] for row in self.users[part].tolist())
            self.lists.update(zip(names, lists.rows(), strict=True))
            if time.monotonic() > deadline:
                break

    def answer(self, query: Query) -> list[Recommendation] | None:
        found = self.lists.get(query.user or "")
        plain = query.k == self.k and query.allow is None
        options = (query.events, query.behavior, query.at, query.deny, query.tags, query.reasons)
        return self.recommender.named(*found) if found and plain and not any(options) else None
