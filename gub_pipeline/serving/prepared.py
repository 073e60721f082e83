"""Lists made ahead for the commonest request: a known user, the usual k, and no options."""

import time

import torch

from gub_pipeline.core.recommender import Query, Recommendation, Recommender
from gub_pipeline.core.requests import Requests


class Prepared:
    """Scoring in bulk costs a third as much a user, and is done off the requests' thread."""

    def __init__(self, recommender: Recommender, k: int) -> None:
        self.recommender, self.k = recommender, k
        self.lists: dict[str, tuple[list[int], list[float], bool]] = {}

    def fill(self, seconds: float) -> None:
        """As many users as there is time for, the most recently active first."""
        graph, deadline = self.recommender.graph, time.monotonic() + seconds
        latest = torch.full((len(graph.ids.user),), -1)
        latest.scatter_reduce_(0, graph.events.user, torch.arange(len(graph)), "amax")
        users = latest.argsort(descending=True)[: int(graph.active_users.sum())]
        relation = self.recommender.model.rules.relation(graph)
        requests = Requests(graph, users, torch.full_like(users, graph.end), relation)
        for part, lists in self.recommender.top(requests, self.k):
            names = (graph.ids.user[row] for row in users[part].tolist())
            self.lists.update(zip(names, lists.rows(), strict=True))
            if time.monotonic() > deadline:
                break

    def answer(self, query: Query) -> list[Recommendation] | None:
        found = self.lists.get(query.user or "")
        plain = query.k == self.k and query.allow is None
        options = (query.events, query.behavior, query.at, query.deny, query.tags, query.reasons)
        return self.recommender.named(*found) if found and plain and not any(options) else None
