"""The paper's training step, with the gradient written by hand.

A batch shares its corruptions, so their distances come from matrix products. Users, items and
relations lie in one table, in that order, and a step reads and writes only its own rows.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from gub_pipeline.core.devices import Replay, product_dtype, sum_by_row
from gub_pipeline.core.graph import Graph
from gub_pipeline.core.nadam import RowNadam

if TYPE_CHECKING:
    from gub_pipeline.core.models.transe import TransE

TINY = 1e-6  # the least squared distance that is divided by
STEPS_AT_ONCE = 512  # batches are drawn in bulk, but not an epoch's worth of a large log


def margin_gradient(
    table: Tensor, triples: Tensor, corruptions: Tensor, margin: float, dtype: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    """The sum of max(0, margin + d(u + r, i) - d(u' + r, i')), and its gradient.

    `triples` is [3, n]: rows of users, items and relations. `corruptions` is [2, m]: rows of
    items, then of users. Returns the loss, the gradient for the rows of users, items and
    corruptions in that order [2n + 2m, dim], and for each triple's relation [n, dim].
    """
    n, m, dim = triples.shape[1], corruptions.shape[1], table.shape[1]
    users, items, relations = table.index_select(0, triples.flatten()).view(3, n, dim)
    rivals = table.index_select(0, corruptions.flatten()).view(2, m, dim)
    # d(u + r, i') is measured from u + r, and d(u' + r, i) from i - r.
    anchors = table.new_empty(2, n, dim)
    torch.add(users, relations, out=anchors[0])
    torch.sub(items, relations, out=anchors[1])
    gap = torch.sub(anchors[0], items, out=users)
    true = gap.norm(dim=1, keepdim=True)

    low_anchors, low_rivals = anchors.to(dtype), rivals.to(dtype)
    squared = anchors.norm(dim=2, keepdim=True).square_() + rivals.square().sum(2)[:, None]
    squared.add_(torch.bmm(low_anchors, low_rivals.mT), alpha=-2).clamp_(min=TINY)
    inverse = squared.rsqrt()
    losses = torch.addcmul(true + margin, squared, inverse, value=-1).relu_()
    losses.masked_fill_(triples[:2].flip(0)[:, :, None] == corruptions[:, None], 0)
    active = torch.sign(losses, out=squared)
    weights = inverse.mul_(active)

    gradient, low_weights = table.new_empty(2 * n + 2 * m, dim), weights.to(dtype)
    of_anchors, of_rivals = gradient[: 2 * n].view(2, n, dim), gradient[2 * n :].view(2, m, dim)
    pulled = torch.bmm(low_weights.mT, low_anchors)
    torch.addcmul(pulled, weights.sum(1)[:, :, None], rivals, value=-1, out=of_rivals)
    pulled = torch.bmm(low_weights, low_rivals)
    torch.addcmul(pulled, weights.sum(2, keepdim=True), anchors, value=-1, out=of_anchors)
    pull = active.sum((0, 2))[:, None] / true.clamp_(min=TINY**0.5)
    of_users = of_anchors[0].addcmul_(gap, pull)
    of_relations = torch.sub(of_users, of_anchors[1], out=relations)
    of_anchors[1].addcmul_(gap, pull, value=-1)
    return losses.sum(), gradient, of_relations


class TransETraining:
    """Epochs over one graph. Inside an epoch nothing leaves the device."""

    def __init__(self, tables: tuple[Tensor, ...], graph: Graph, config: "TransE.Config") -> None:
        self.config, self.sizes = config, [len(table) for table in tables]
        self.table = torch.cat(tables)
        self.optimizer = RowNadam(self.table, config.learning_rate)
        self.dtype = product_dtype(graph.device)
        first_item, first_relation = self.sizes[0], self.sizes[0] + self.sizes[1]
        triples = graph.triples
        self.triples = torch.stack(
            [triples.user, triples.item + first_item, triples.relation + first_relation]
        )
        self.relations = torch.arange(first_relation, len(self.table), device=graph.device)
        self.pools = (
            graph.active_items.nonzero()[:, 0] + first_item,
            graph.active_users.nonzero()[:, 0],
        )
        self.loss = self.table.new_zeros(())
        self.replay = Replay()

    def tables(self) -> tuple[Tensor, ...]:
        return self.table.split(self.sizes)

    def epoch(self) -> float:
        """One pass over the triples. Returns the mean loss of a pair."""
        count, device = self.triples.shape[1], self.table.device
        size, half = min(self.config.batch_size, count), self.config.negatives // 2
        order = torch.randperm(count, device=device)
        order = torch.cat([order, order[: -count % size]])  # the last batch is filled up
        self.loss.zero_()
        for batches in order.view(-1, size).split(STEPS_AT_ONCE):
            shape = (len(batches), half)
            drawn = [pool[torch.randint(len(pool), shape, device=device)] for pool in self.pools]
            for inputs in zip(
                self.triples[:, batches].transpose(0, 1).contiguous(),
                torch.stack(drawn, 1),
                self.optimizer.schedule(len(batches)),
                strict=True,
            ):
                self.replay(self.step, *inputs)
        return float(self.loss) / (len(order) * 2 * half)

    def step(self, triples: Tensor, corruptions: Tensor, coefficients: Tensor) -> None:
        loss, gradient, of_relations = margin_gradient(
            self.table, triples, corruptions, self.config.margin, self.dtype
        )
        self.loss += loss
        rows = torch.cat([triples[:2].flatten(), corruptions.flatten()])
        rows, gradient = sum_by_row(rows, gradient)
        vectors = self.optimizer.stepped(rows, gradient, coefficients)
        # Scaling users now, for the next step that reads them, keeps the stored ones at length 1.
        lengths = vectors.norm(dim=1).masked_fill_(rows >= self.sizes[0], 1)
        self.table.index_copy_(0, rows, vectors.mul_(lengths.reciprocal_()[:, None]))
        gradient = (self.relations[:, None] == triples[2]).to(gradient) @ of_relations
        vectors = self.optimizer.stepped(self.relations, gradient, coefficients)
        self.table.index_copy_(0, self.relations, vectors)
