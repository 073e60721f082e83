"""Training `gub`. Users, items and relations lie in one table, in that order.

A step touches only its own rows.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from gub_pipeline.core import team
from gub_pipeline.core.devices import Replay, product_dtype
from gub_pipeline.core.graph import Graph
from gub_pipeline.core.models.transe_gradient import margin_gradient
from gub_pipeline.core.nadam import RowNadam, put_rows

if TYPE_CHECKING:
    from gub_pipeline.core.models.transe import TransE

SHARERS = 512  # triples that share one draw of corruptions; 2,048 of them cost accuracy
STEPS_AT_ONCE = 512  # batches are drawn in bulk, but not an epoch's worth of a large log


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
