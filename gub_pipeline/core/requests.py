"""Who asks, when, for what, and with what history."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from gub_pipeline.core.graph import Events, Graph
from gub_pipeline.core.keys import among
from gub_pipeline.core.pairs import Pairs
from gub_pipeline.core.rules import Rules

# A block's scores fit a processor's cache, or keep a GPU busy.
BLOCK_SCORES = {"cpu": 1 << 22, "cuda": 1 << 26}
BLOCK_REQUESTS = {"cpu": 256, "cuda": 4096}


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

    def barred(self, rules: Rules) -> Pairs:
        """The items that may not be offered to each request."""
        events = self.history[rules.barring(self.graph, self.history, self.relation)]
        return Pairs.of(events.user, events.item, (len(self), len(self.graph.ids.item)))

    def select(self, rows: Tensor) -> "Requests":
        """Some of the requests, given in rising order."""
        sent = self.sent
        if sent is not None:
            sent = sent[among(sent.user, rows)]
            sent = replace(sent, user=torch.searchsorted(rows, sent.user))
        return Requests(self.graph, self.users[rows], self.at[rows], self.relation, sent)

    def blocks(self, dense: bool = True) -> Iterator[tuple[slice, "Requests"]]:
        """The requests in parts. If `dense`, a part's scores of all items must fit in memory."""
        size = BLOCK_REQUESTS[device := self.graph.device.type]
        if dense:
            size = min(max(BLOCK_SCORES[device] // len(self.graph.ids.item), 16), size)
        rows = torch.arange(len(self), device=self.users.device)
        for start in range(0, len(self), size):
            part = slice(start, start + size)
            yield part, self if size >= len(self) else self.select(rows[part])
