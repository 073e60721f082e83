"""`popular`: what most users have."""

from torch import Tensor

from gub_pipeline.core.graph import Graph
from gub_pipeline.core.model import Model, Reason
from gub_pipeline.core.requests import Requests


class Rule(Model):
    """A model that reads the log as it answers, and so knows every user and item in it."""

    def serves(self, requests: Requests) -> Tensor:
        return requests.history_lengths > 0

    def scorable(self, graph: Graph) -> Tensor:
        return graph.catalogue


class Popular(Rule):
    """An item scores the number of users who have it under the wanted behaviour."""

    def score(self, requests: Requests) -> Tensor:
        return requests.graph.popularity(requests.relation).repeat(len(requests), 1)

    def reasons(self, request: Requests, items: Tensor) -> list[list[Reason]]:
        return [[Reason("popular", count)] for count in self.score(request)[0, items].tolist()]
