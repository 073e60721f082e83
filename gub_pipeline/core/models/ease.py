"""`ease`: Steck, "Embarrassingly Shallow Autoencoders for Sparse Data" (2019)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from gub_pipeline.core.graph import Graph, Ids
from gub_pipeline.core.model import Reason, Span, setting
from gub_pipeline.core.models.baseline import Autoencoder
from gub_pipeline.core.pairs import Pairs
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules
from gub_pipeline.errors import UserError

BLOCK_VALUES = 1 << 22
COPIES = 8  # of the items x items matrix: the solver's, the checkpoints', and those being saved


class EASE(Autoencoder):
    """Each item is regressed on all the others, in closed form."""

    @dataclass(frozen=True)
    class Config:
        l2: float = setting(300.0, "Weight of the squared norm beside the squared error.", gt=0)

    SEARCH: ClassVar = {"l2": Span(1, 10_000, log=True)}
    AXES: ClassVar = {**Autoencoder.AXES, "places": ("item",)}

    weights: Tensor  # among the known items alone, since an item table may list far more
    places: Tensor  # each known item's row and column there

    def __init__(self, config: Config, ids: Ids, rules: Rules) -> None:
        super().__init__(config, ids, rules)
        self.register_buffer("weights", torch.zeros(1, 1))
        self.register_buffer("places", torch.zeros(len(ids.item), dtype=torch.int64))
        self.register_load_state_dict_pre_hook(_make_room)

    @classmethod
    def footprint(cls, config: Any, graph: Graph) -> int:
        return 4 * COPIES * int(graph.active_items.sum()) ** 2

    def learn(self, graph: Graph, pairs: Pairs, planned: int) -> Iterator[float]:
        items, l2 = pairs.columns.unique(), self.config.l2
        users_of = pairs.select(pairs.rows.unique()).transposed().select(items)
        if users_of.width < len(items):  # Woodbury's identity inverts the smaller side
            matrix = _product(users_of, _inverse(users_of.transposed(), l2)).div_(-l2)
            matrix.diagonal().add_(1 / l2)
        else:
            matrix = _inverse(users_of, l2)
        loss = float((1 / matrix.diagonal() - l2).sum()) / len(pairs)  # the objective's minimum
        matrix.div_(-matrix.diagonal()).fill_diagonal_(0)
        self.weights = matrix.contiguous()
        self.places.zero_()[items] = torch.arange(len(items), device=items.device)
        self.known_items.zero_()[items] = True
        yield loss

    def score(self, requests: Requests) -> Tensor:
        history = self.history(requests)
        scores = replace(history, columns=self.places[history.columns]).times(self.weights)
        return scores.gather(1, self.places.expand(len(scores), -1)).mul_(self.known_items)

    def reasons(self, request: Requests, items: Tensor) -> list[list[Reason]]:
        """A score is a sum over the user's past items: name those that add the most."""
        own, events = self.history(request).columns, request.history
        if not self.MERGED:
            events = events[events.relation == self.rules.relation(request.graph)]
        relation = dict(zip(events.item.tolist(), events.relation.tolist(), strict=True))
        most = self.weights[self.places[own, None], self.places[items]].T.topk(min(3, len(own)))
        return [
            [Reason("together", w, i, relation[i]) for w, i in zip(*row, strict=True) if w > 0]
            for row in zip(most.values.tolist(), own[most.indices].tolist(), strict=True)
        ]


def _make_room(model: EASE, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    model.weights = model.weights.new_empty(state[prefix + "weights"].shape)


def _inverse(rows: Pairs, l2: float) -> Tensor:
    """The inverse of X Xᵀ + l2 I."""
    matrix = _product(rows)
    matrix.diagonal().add_(l2)
    matrix, failed = torch.linalg.cholesky_ex(matrix)
    if failed:
        raise UserError(f"ease cannot be solved for this log at ease.l2={l2:g}. Raise it.")
    return torch.cholesky_inverse(matrix).mT  # symmetric, and so laid out by rows


def _product(rows: Pairs, middle: Tensor | None = None) -> Tensor:
    """X M Xᵀ for a symmetric M. With none, how many columns each two rows share."""
    height, width = rows.shape
    product = torch.empty(height, height, device=rows.rows.device)
    parts = min(height * width // BLOCK_VALUES + 1, height)
    for part, block in zip(rows.split(parts), product.tensor_split(parts), strict=True):
        if middle is None:
            dense = product.new_zeros(width, len(block))
            dense[part.columns, part.rows] = 1
        else:
            dense = part.times(middle).T.contiguous()
        block.copy_(rows.times(dense).T)
    return product
