"""`revisit`: what the user has just been looking at."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from gub_pipeline.core.crowd import crowd_of
from gub_pipeline.core.model import Reason
from gub_pipeline.core.models.trending import FadingRule
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.search import heaviest

FILLER = 1e-6  # the most that popularity adds: it orders the items that the user never touched


class Revisit(FadingRule):
    """An item scores the user's own events on it. One that is a half-life old counts a half."""

    def score(self, requests: Requests) -> Tensor:
        history, scores = requests.history, self._fillers(requests).repeat(len(requests), 1)
        return scores.index_put_((history.user, history.item), self._weights(requests), True)

    def shortlist(self, requests: Requests, count: int, space: object) -> tuple[Tensor, Tensor]:
        history, fillers = requests.history, self._fillers(requests)
        popular = self.shared_best(requests, count, requests.relation, fillers)
        rows, places = (popular >= 0).nonzero(as_tuple=True)
        users, items = (
            torch.cat([history.user, rows]),
            torch.cat([history.item, popular[rows, places]]),
        )
        weights = pad(self._weights(requests), (0, len(rows)))
        return heaviest(users, items, weights, count, requests.barred(self.rules), fillers)

    def reasons(self, request: Requests, items: Tensor) -> list[list[Reason]]:
        history, weights = request.history, self._weights(request)
        popularity = request.graph.popularity(request.relation)

        def of(item: int) -> list[Reason]:
            own = history.item == item
            found = [
                Reason(
                    "revisit", float(weights[own & (history.relation == kind)].sum()), item, kind
                )
                for kind in history.relation[own].unique().tolist()
            ]
            found.sort(key=lambda reason: -reason.weight)
            return found or [Reason("popular", float(popularity[item]))]

        return [of(item) for item in items.tolist()]

    def _fillers(self, requests: Requests) -> Tensor:
        counts = requests.graph.popularity(requests.relation)
        return counts * (FILLER / counts.max().clamp(min=1))

    def _weights(self, requests: Requests) -> Tensor:
        history, at = requests.history, requests.at.clamp(max=crowd_of(requests.graph).end)
        return 1 / (1 + (at[history.user] - history.time).clamp_(min=0) / self.half_life)
