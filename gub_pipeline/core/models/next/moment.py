"""What is known when a batch of requests is made: each user's past, and the log until then."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from gub_pipeline.core.crowd import crowd_of
from gub_pipeline.core.graph import SECOND, Events
from gub_pipeline.core.models.next.encoder import HISTORY
from gub_pipeline.core.models.next.timeline import Timeline
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules

REMEMBERED = 1000  # how many of a user's latest events are signals
ARRIVALS = 32  # how many of their latest triples tell of their habits and their company


class Moment:
    """`ahead` marks the requests that come after all that the network was trained on.

    For those, time stands still at the last known event, since the log may simply not have
    arrived yet: silence after that says nothing about any item or user.
    """

    def __init__(self, requests: Requests, rules: Rules, kinds: Tensor, ahead: Tensor) -> None:
        self.requests, self.kinds, self.ahead = requests, kinds, ahead
        self.barred = requests.barred(rules)
        history, ends = requests.history, requests.history_lengths.cumsum(0)
        steps = ends[history.user] - 1 - torch.arange(len(history), device=ends.device)
        kept = (steps < REMEMBERED).nonzero()[:, 0]
        self.past, self.steps = history[kept], steps[kept]  # steps: how many events came later
        self.crowd = crowd_of(requests.graph)
        self.log_time = requests.at.clamp(max=self.crowd.end)
        latest = self.log_time.scatter_reduce(0, self.past.user, self.past.time + SECOND, "amax")
        self.user_time = latest.where(ahead, requests.at)

    def __len__(self) -> int:
        return len(self.requests)

    @cached_property
    def timeline(self) -> Timeline:
        graph = self.crowd
        return graph.memo(("timeline", *self.kinds.tolist()), lambda: Timeline(graph, self.kinds))

    @cached_property
    def at_end(self) -> bool:
        """Whether every request sees the whole log, so that what is read from it can be kept."""
        return bool((self.log_time == self.crowd.end).all())

    @cached_property
    def triples(self) -> Events:
        """Each request's latest triples, oldest first: [requests, HISTORY], -1 in front."""
        return self._latest(self.past.first.nonzero()[:, 0])

    @cached_property
    def events(self) -> Events:
        """The same, with repeats."""
        return self._latest(torch.arange(len(self.past), device=self.steps.device))

    @cached_property
    def arrivals(self) -> tuple[Events, Tensor]:
        """The last few of `triples`, and for each the item's timeline row just before, or -1."""
        own = self.triples[:, -ARRIVALS:]
        before = self.timeline.latest(
            own.item.clamp(min=0), own.time.minimum(self.log_time[:, None])
        )
        return own, before.where(own.item >= 0, -1)

    def _latest(self, rows: Tensor) -> Events:
        table = pad(torch.stack(list(self.past.columns().values()))[:, rows], (1, 0), value=-1)
        lengths = self.past.user[rows].bincount(minlength=len(self))[:, None]
        back = torch.arange(HISTORY - 1, -1, -1, device=rows.device)
        return Events(*table[:, (lengths.cumsum(0) - back) * (back < lengths)])
