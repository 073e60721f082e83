"""`trending`: what has been happening lately."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor

from gub_pipeline.core.graph import DAY, HOUR, Ids
from gub_pipeline.core.metrics import MISS
from gub_pipeline.core.model import Reason
from gub_pipeline.core.models.popular import Rule
from gub_pipeline.core.ranking import rank_holdout
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.split import Holdout
from gub_pipeline.core.trends import HALF_LIFE, trending

HALF_LIVES = (HALF_LIFE, HOUR // 2, 3 * HOUR, DAY // 2, 14 * DAY, 90 * DAY)  # a tie: the first
CHOOSING_USERS = 1000


class FadingRule(Rule):
    """A rule under which events fade, with the half-life that does best on validation."""

    half_life: Tensor
    chosen: Tensor

    def __init__(self, config: Any, ids: Ids, rules: Rules) -> None:
        super().__init__(config, ids, rules)
        self.register_buffer("half_life", torch.tensor(HALF_LIFE))
        self.register_buffer("chosen", torch.tensor(False))

    def calibrate(self, validated: Sequence[tuple[Self, Holdout]]) -> None:
        """A continued rule keeps its parent's choice."""

        def quality(holdout: Holdout, half_life: int) -> float:
            self.half_life.fill_(half_life)
            ranks = rank_holdout(self, holdout.sample(CHOOSING_USERS))
            return float(ranks.per_user("full", "ndcg", MISS).mean())

        best = int(self.half_life)
        if not self.chosen:
            scores = [{life: quality(each, life) for life in HALF_LIVES} for _, each in validated]
            best = max(HALF_LIVES, key=lambda life: sum(each[life] for each in scores))
        for model in (self, *(model for model, _ in validated)):
            model.half_life.fill_(best)
            model.chosen.fill_(True)


class Trending(FadingRule):
    """An item scores its events before the request, each halved every half-life."""

    def score(self, requests: Requests) -> Tensor:
        return trending(requests, int(self.half_life))

    def shortlist(
        self, requests: Requests, count: int, space: object
    ) -> tuple[Tensor, Tensor] | None:
        if not (requests.at == requests.graph.end).all():
            return None
        [counts] = self.score(requests.select(requests.users.new_zeros(1)))
        items = self.shared_best(requests, count, ("trend", int(self.half_life)), counts)
        return items, counts[items]

    def reasons(self, request: Requests, items: Tensor) -> list[list[Reason]]:
        return [[Reason("trending", count)] for count in self.score(request)[0, items].tolist()]
