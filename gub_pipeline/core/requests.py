"""Who asks, when, for what, and with what history."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from gub_pipeline.core.graph import Events, Graph

# A block's scores fit a processor's cache, or keep a GPU busy.
BLOCK_SCORES = {"cpu": 1 << 22, "cuda": 1 << 26}
BLOCK_REQUESTS = 1024


@dataclass(frozen=True, eq=False)
class Requests:
    """A batch of requests for one relation, against all that `graph` knows."""

    graph: Graph
    users: Tensor  # rows, or UNKNOWN
    at: Tensor
    relation: int
    sent: Events | None = None  # events that came with the requests; `user` is the request

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def history(self) -> Events:
        """Each request's own events up to its time, in log order; `user` is the request."""
        events = self.graph.events_of(self.users)
        if self.sent is not None:
            events += self.sent
            events = events[events.time.argsort(stable=True)]
            events = events[events.user.argsort(stable=True)]
        return events[events.time <= self.at[events.user]]

    @cached_property
    def history_lengths(self) -> Tensor:
        return self.history.user.bincount(minlength=len(self))

    def blocks(self) -> Iterator[tuple[slice, "Requests"]]:
        """The requests in parts, so that no users x items matrix is ever made."""
        size = BLOCK_SCORES[self.graph.device.type] // len(self.graph.ids.item)
        size = min(max(size, 16), BLOCK_REQUESTS)
        for start in range(0, len(self), size):
            part, sent = slice(start, start + size), self.sent
            if sent is not None:
                sent = sent[(sent.user >= start) & (sent.user < start + size)]
                sent.user.sub_(start)
            yield part, Requests(self.graph, self.users[part], self.at[part], self.relation, sent)
