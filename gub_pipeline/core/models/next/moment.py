"""What is known when a batch of requests is made: each user's past, and the log until then."""

from functools import cached_property

import torch
from torch import Tensor

from gub_pipeline.core.graph import SECOND, Events
from gub_pipeline.core.models.next.timeline import Timeline
from gub_pipeline.core.requests import Requests

REMEMBERED = 1000  # how many of a user's latest events are signals
LEADS = 4  # how many of a user's latest items bring their companions


class Moment:
    """Time stands still where the log ends: silence after that says nothing about anyone."""

    def __init__(self, requests: Requests, timeline: Timeline) -> None:
        self.requests, self.timeline = requests, timeline
        history, lengths = requests.history, requests.history_lengths
        steps = _steps_back(history, lengths)
        kept = (steps < REMEMBERED).nonzero()[:, 0]
        self.past, self.steps = history[kept], steps[kept]
        self.log_time = requests.at.clamp(max=requests.graph.end)
        latest = self.log_time.scatter_reduce(0, self.past.user, self.past.time + SECOND, "amax")
        self.user_time = requests.at.minimum(latest)

    def __len__(self) -> int:
        return len(self.requests)

    def latest(self, count: int, repeats: bool = False) -> Events:
        """Each request's last triples, oldest first: [requests, count], padded with -1 in front."""
        past = self.past if repeats else self.past[self.past.first.nonzero()[:, 0]]
        lengths = past.user.bincount(minlength=len(self))
        back = torch.arange(count, 0, -1, device=lengths.device)
        rows = (lengths.cumsum(0)[:, None] - back).where(back <= lengths[:, None], -1)
        padded = {k: torch.cat([v, v.new_full((1,), -1)]) for k, v in past.columns().items()}
        return Events(**padded)[rows]

    @cached_property
    def companions(self) -> Tensor:
        return self.timeline.companions(self.latest(LEADS).item, self.log_time)


def _steps_back(events: Events, lengths: Tensor) -> Tensor:
    """How many later events each one's request has."""
    return lengths.cumsum(0)[events.user] - 1 - torch.arange(len(events), device=lengths.device)
