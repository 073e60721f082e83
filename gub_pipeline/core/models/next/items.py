"""What an item's vector is made of: its own row, its tags' rows and its creator's."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from gub_pipeline.core.graph import Graph
from gub_pipeline.core.keys import occurrence, runs, starts_of
from gub_pipeline.core.rules import Rules


@dataclass(frozen=True, eq=False)
class Traits:
    """Each item's tags and creator, as rows of one table: the tags, then the users."""

    rows: Tensor  # grouped by item
    weights: Tensor
    counts: Tensor  # [items]
    starts: Tensor  # [items]

    @classmethod
    def of(cls, graph: Graph, rules: Rules) -> "Traits":
        tagged, items = graph.attributes.tagged_item, len(graph.ids.item)
        made = graph.events[rules.creations(graph, graph.events)].cast(torch.int64)
        made = made[occurrence(made.item) == 0]
        owners = torch.cat([tagged, made.item])
        rows = torch.cat([graph.attributes.tag, made.user + len(graph.ids.tag)])
        shares = tagged.bincount(minlength=items)[tagged].float().rsqrt()
        weights = torch.cat([shares, shares.new_ones(len(made))])
        order, counts = owners.argsort(stable=True), owners.bincount(minlength=items)
        return cls(rows[order], weights[order], counts, starts_of(counts))

    def select(self, items: Tensor) -> "Traits":
        counts = self.counts[items]
        owner, places = runs(counts)
        places += self.starts[items][owner]
        return Traits(self.rows[places], self.weights[places], counts, starts_of(counts))

    def vectors(self, table: Tensor) -> Tensor:
        """The weighted sum of each item's rows."""
        return embedding_bag(
            self.rows, table, self.starts, mode="sum", per_sample_weights=self.weights
        )
