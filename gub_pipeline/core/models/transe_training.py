"""The paper's training step, with the gradient written by hand.

A group of triples shares its corruptions, so their distances come from matrix products. Users,
items and relations lie in one table, in that order, and a step touches only its own rows.
"""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from gub_pipeline.core import team
from gub_pipeline.core.devices import Replay, product_dtype
from gub_pipeline.core.graph import Graph
from gub_pipeline.core.nadam import RowNadam, put_rows

if TYPE_CHECKING:
    from gub_pipeline.core.models.transe import TransE

TINY = 1e-6  # the least squared distance that is divided by
SHARERS = 512  # triples that share one draw of corruptions; 2,048 of them cost accuracy
FEW_ACTIVE = 0.15  # below this share of pairs within the margin, a CPU gains by skipping the rest
STEPS_AT_ONCE = 512  # batches are drawn in bulk, but not an epoch's worth of a large log


def margin_gradient(
    table: Tensor,
    triples: Tensor,
    corruptions: Tensor,
    relations: Tensor,
    margin: float,
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor]:
    """The sum of max(0, margin + d(u + r, i) - d(u' + r, i')), and its gradient.

    `triples` is [3, n]: rows of users, items and relations. `corruptions` is [2, groups, m]:
    rows of items, then of users, for each equal part of the triples. `relations` is every
    relation's row. The gradient has a row for each user, item, corruption and relation, in order.
    """
    n, (_, groups, m), dim = triples.shape[1], corruptions.shape, table.shape[1]
    ends, shift = triples[:2], triples[2].expand(2, n)
    signs = table.new_ones(2, n, 2)
    signs[1, :, 1].neg_()
    # d(u + r, i') is measured from u + r, and d(u' + r, i) from i - r.
    parts = torch.stack([ends, shift], 2).view(-1, 2)
    anchors = embedding_bag(parts, table, mode="sum", per_sample_weights=signs.view(-1, 2))
    gap = table.index_select(0, triples[1])
    gap = torch.sub(anchors[:n], gap, out=gap).view(groups, -1, dim)
    anchors, true = anchors.view(2, groups, -1, dim), gap.norm(dim=-1)
    rivals = table.index_select(0, corruptions.flatten()).view(2, groups, m, dim)

    # Each pair has a cell in [2, groups, m, triples of a group].
    low_anchors, low_rivals = anchors.to(dtype), rivals.to(dtype)
    squared = anchors.norm(dim=-1).square_()[:, :, None] + rivals.norm(dim=-1).square_()[..., None]
    squared.add_(low_rivals @ low_anchors.mT, alpha=-2).clamp_(min=TINY)
    inverse = squared.rsqrt()
    losses = torch.addcmul((true + margin)[:, None], squared, inverse, value=-1).relu_()
    own = ends.flip(0).view(2, groups, 1, -1).int()
    losses.mul_(torch.ne(own, corruptions[..., None].int(), out=squared))
    active = torch.sign(losses, out=squared)
    weights, counts = inverse.mul_(active), active.sum(-2).sum(0)
    skip = table.is_cpu and dtype == table.dtype and counts.sum() < FEW_ACTIVE * active.numel()
    product = sparse_product if skip else torch.matmul

    sizes, low_weights = [2 * n, 2 * groups * m, len(relations)], weights.to(dtype)
    gradient = table.new_empty(sum(sizes), dim)
    of_ends, of_rivals, of_relations = gradient.split(sizes)
    of_anchors, of_rivals = of_ends.view_as(anchors), of_rivals.view_as(rivals)
    pulled = product(low_weights, low_anchors)
    torch.addcmul(pulled, weights.sum(-1, keepdim=True), rivals, value=-1, out=of_rivals)
    pulled = product(low_weights.mT, low_rivals)
    torch.addcmul(pulled, weights.sum(-2)[..., None], anchors, value=-1, out=of_anchors)
    pull = (counts / true.clamp_(min=TINY**0.5))[..., None]
    of_anchors[0].addcmul_(gap, pull)
    uses = (relations[:, None, None] == shift) * signs[:, :, 1]
    torch.mm(uses.flatten(1), of_ends, out=of_relations)
    of_anchors[1].addcmul_(gap, pull, value=-1)
    return losses.sum(), gradient


def sparse_product(weights: Tensor, vectors: Tensor) -> Tensor:
    """weights @ vectors, skipping the zeros: the pairs that are past the margin."""
    rows, width = weights.shape[-2:]
    cells = torch.from_numpy(np.flatnonzero(weights.bool().numpy()))
    starts = torch.searchsorted(cells, torch.arange(0, weights.numel(), width))
    parts = cells // (rows * width) * width + cells % width
    table, factors = vectors.flatten(0, -2), weights.take(cells)
    sums = embedding_bag(parts, table, starts, mode="sum", per_sample_weights=factors)
    return sums.view(*weights.shape[:-1], -1)


class TransETraining:
    """Epochs over one graph. Inside an epoch nothing leaves a lone worker's device.

    Several workers share the triples out, and each brings a batch to every step.
    """

    def __init__(self, tables: tuple[Tensor, ...], graph: Graph, config: "TransE.Config") -> None:
        self.config, self.sizes = config, [len(table) for table in tables]
        self.table = torch.cat([*tables, torch.zeros_like(tables[0][:1])])  # and a spare row
        self.optimizer = RowNadam(self.table, config.learning_rate)
        self.dtype = product_dtype(graph.device)
        first_item, first_relation = self.sizes[0], self.sizes[0] + self.sizes[1]
        self.events, self.shifts = graph.events, (0, first_item, first_relation)
        triples = graph.events.first.nonzero()[:, 0].int()
        spare = triples[torch.arange(-len(triples) % team.size()) % max(len(triples), 1)]
        self.triples = torch.cat([triples, spare])[team.rank() :: team.size()].contiguous()
        self.relations = torch.arange(self.sizes[2], device=graph.device) + first_relation
        self.pools = (
            graph.active_items.nonzero()[:, 0] + first_item,
            graph.active_users.nonzero()[:, 0],
        )
        self.loss = self.table.new_zeros(())
        self.replay = Replay(capture=team.size() == 1)

    def tables(self) -> tuple[Tensor, ...]:
        return self.table[:-1].split(self.sizes)

    def epoch(self) -> float:
        """One pass over the triples. Returns the mean loss of a pair."""
        count, device, half = len(self.triples), self.table.device, self.config.negatives // 2
        if not count:
            return 0
        size = min(self.config.batch_size, count)
        groups = -(-size // SHARERS)
        size -= size % groups
        order = self.triples[torch.randperm(count, dtype=torch.int32, device=device)]
        order = torch.cat([order, order[: -count % size]])  # the last batch is filled up
        self.loss.zero_()
        for batches in order.view(-1, size).split(STEPS_AT_ONCE):
            shape = (len(batches), groups, half)
            drawn = [pool[torch.randint(len(pool), shape, device=device)] for pool in self.pools]
            columns = (self.events.user, self.events.item, self.events.relation)
            triples = [
                own[batches] + shift for own, shift in zip(columns, self.shifts, strict=True)
            ]
            self.steps(torch.stack(triples, 1).long(), torch.stack(drawn, 1))
        return float(team.summed(self.loss)) / (team.size() * len(order) * 2 * half)

    def steps(self, triples: Tensor, corruptions: Tensor) -> None:
        """One step for each entry of the first dimension."""
        relations = self.relations.expand(len(triples), -1)
        touched = torch.cat([triples[:, :2].flatten(1), corruptions.flatten(1), relations], 1)
        bags = row_bags(touched, spare=len(self.table) - 1)
        schedule = self.optimizer.schedule(len(triples))
        for inputs in zip(triples, corruptions, *bags, schedule, strict=True):
            self.replay(self.step, *inputs)

    def step(
        self,
        triples: Tensor,
        corruptions: Tensor,
        rows: Tensor,
        order: Tensor,
        starts: Tensor,
        coefficients: Tensor,
    ) -> None:
        loss, gradient = margin_gradient(
            self.table, triples, corruptions, self.relations, self.config.margin, self.dtype
        )
        self.loss += loss
        rows, gradient = team.pooled(rows, embedding_bag(order, gradient, starts, mode="sum"))
        vectors = self.optimizer.stepped(rows, gradient, coefficients)
        # Scaling users now, for the next step that reads them, keeps the stored ones at length 1.
        users = vectors[: team.size() * (triples.shape[1] + corruptions[1].numel())]  # or fewer
        lengths = users.norm(dim=1).masked_fill_(rows[: len(users)] >= self.sizes[0], 1)
        users.mul_(lengths.reciprocal_()[:, None])
        put_rows(self.table, rows, vectors)


def row_bags(touched: Tensor, spare: int) -> tuple[Tensor, Tensor, Tensor]:
    """For each step, its distinct rows, and the order and starts that gather each one's parts.

    Summing by bags has a fixed order, which atomic additions on a GPU would not. Steps are made
    one length with empty bags for the spare row.
    """
    width = touched.shape[1]
    ordered, order = touched.sort(dim=1, stable=True)
    repeated = ordered.diff(dim=1, prepend=ordered[:, :1] - 1) == 0
    places = torch.arange(width, device=touched.device)
    starts = torch.where(repeated, width, places).sort(dim=1).values
    if not touched.is_cuda:  # a GPU would have to wait to learn the length
        starts = starts[:, : width - int(repeated.sum(1).min())]
    return pad(ordered, (0, 1), value=spare).gather(1, starts), order, starts
