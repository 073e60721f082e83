"""`revisit`: what the user has just been looking at."""

from torch import Tensor

from gub_pipeline.core.model import Reason
from gub_pipeline.core.models.trending import FadingRule
from gub_pipeline.core.requests import Requests

FILLER = 1e-6  # the most that popularity adds: it orders the items that the user never touched


class Revisit(FadingRule):
    """An item scores the user's own events on it. One that is a half-life old counts a half."""

    def score(self, requests: Requests) -> Tensor:
        history, counts = requests.history, requests.graph.popularity(requests.relation)
        scores = (counts * (FILLER / counts.max().clamp(min=1))).repeat(len(requests), 1)
        return scores.index_put_((history.user, history.item), self._weights(requests), True)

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

    def _weights(self, requests: Requests) -> Tensor:
        history = requests.history
        return 1 / (1 + (requests.at[history.user] - history.time) / self.half_life)
