"""What is recommended, and what may not be."""

from dataclasses import dataclass

from torch import Tensor

from gub_pipeline.core.graph import Events, Graph
from gub_pipeline.errors import UserError


@dataclass(frozen=True)
class Rules:
    """The rules that evaluation and serving share."""

    target: str
    creates: str | None = None  # users are never offered the items that they made
    repeats: bool = False  # offer again what a user already has under the wanted behaviour

    def relation(self, graph: Graph, behavior: str | None = None) -> int:
        """The row of a behaviour, by default the target's."""
        name = self.target if behavior is None else behavior
        row = graph.ids.relation.row(name)
        if row < 0:
            known = ", ".join(graph.ids.relation.ids)
            raise UserError(f"The log has no behaviour {name!r}. Name one of: {known}.")
        return row

    def creations(self, graph: Graph, events: Events) -> Tensor:
        """Which of the events create their item."""
        return events.relation == graph.ids.relation.row(self.creates or "")

    def barring(self, graph: Graph, events: Events, relation: int) -> Tensor:
        """Which of the events bar their item from their user's list for a relation."""
        own = self.creations(graph, events)
        return own if self.repeats else own | (events.relation == relation)
