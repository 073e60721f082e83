"""What the baselines share: they know one relation, the target or, with a "+", all merged."""

from collections.abc import Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor

from gub_pipeline.core.graph import Events, Graph, Ids
from gub_pipeline.core.model import Model
from gub_pipeline.core.pairs import Pairs
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules


class Baseline(Model):
    """A model of a users x items matrix of ones."""

    MERGED: ClassVar[bool] = False  # `model_class` sets it in a "+" variant
    AXES: ClassVar = {"known_users": ("user",), "known_items": ("item",)}

    known_users: Tensor  # those of the matrix: other behaviours' users and items may not be
    known_items: Tensor

    def __init__(self, config: Any, ids: Ids, rules: Rules) -> None:
        super().__init__(config, ids, rules)
        self.register_buffer("known_users", torch.zeros_like(self.trained_users))
        self.register_buffer("known_items", torch.zeros_like(self.trained_items))

    def learn(self, graph: Graph, pairs: Pairs, planned: int) -> Iterator[float]:
        """As `epochs`, given the graph's matrix, which is not empty."""
        raise NotImplementedError

    def epochs(self, graph: Graph, planned: int) -> Iterator[float]:
        pairs = self.matrix(graph, graph.events, len(self.ids.user))
        if len(pairs):
            self.meet(pairs)
            yield from self.learn(graph, pairs, planned)

    def matrix(self, graph: Graph, events: Events, users: int) -> Pairs:
        if not self.MERGED:
            events = events[events.relation == graph.ids.relation.row(self.rules.target)]
        return Pairs.of(events.user, events.item, (users, len(self.ids.item)))

    def meet(self, pairs: Pairs) -> None:
        self.known_users[pairs.rows] = True
        self.known_items[pairs.columns] = True

    def serves(self, requests: Requests) -> Tensor:
        return (requests.users >= 0) & self.known_users[requests.users]

    def scorable(self, graph: Graph) -> Tensor:
        return self.known_items


class Autoencoder(Baseline):
    """A baseline that reads the user's history as it answers, and so serves new users too."""

    def history(self, requests: Requests) -> Pairs:
        events = requests.history
        return self.matrix(requests.graph, events[self.known_items[events.item]], len(requests))

    def serves(self, requests: Requests) -> Tensor:
        return self.history(requests).counts > 0
