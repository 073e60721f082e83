"""`popular`: what most users have."""

from collections.abc import Hashable

from torch import Tensor

from gub_pipeline.core.graph import Graph
from gub_pipeline.core.model import Model, Reason
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.search import in_order, leaders


class Rule(Model):
    """A model that reads the log as it answers, and so knows every user and item in it."""

    def serves(self, requests: Requests) -> Tensor:
        return requests.history_lengths > 0

    def scorable(self, graph: Graph) -> Tensor:
        return graph.catalogue

    def shared_best(self, requests: Requests, count: int, key: Hashable, scores: Tensor) -> Tensor:
        """Each request's best items by scores that all requests share, and that `key` names."""
        graph = requests.graph
        order = graph.memo(
            ("order", key), lambda: in_order(scores, graph.catalogue & graph.attributes.available)
        )
        return leaders(order, count, requests.barred(self.rules))


class Popular(Rule):
    """An item scores the number of users who have it under the wanted behaviour."""

    def score(self, requests: Requests) -> Tensor:
        return requests.graph.popularity(requests.relation).repeat(len(requests), 1)

    def shortlist(self, requests: Requests, count: int, space: object) -> tuple[Tensor, Tensor]:
        counts = requests.graph.popularity(requests.relation)
        items = self.shared_best(requests, count, requests.relation, counts)
        return items, counts[items]

    def reasons(self, request: Requests, items: Tensor) -> list[list[Reason]]:
        return [[Reason("popular", count)] for count in self.score(request)[0, items].tolist()]
