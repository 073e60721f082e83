"""The events that tell what people are doing now. Scripts and wrong clocks would drown them."""

import math

import torch
from torch import Tensor

from gub_pipeline.core.graph import DAY, Graph

FLOOD = 200  # repeats by one user within a day
STRAY_SHARE = 0.001  # of the events, at most
FEWEST_EVENTS = 100  # a smaller log has no pace to stray from


def crowd_of(graph: Graph) -> Graph:
    """The graph without floods and strays. Most logs have neither, and are not copied."""

    def build() -> Graph | None:
        kept = ~_floods(graph)
        kept &= graph.events.time <= _horizon(graph.events.time[kept])
        return None if kept.all() else graph.where(kept)

    return graph.memo("crowd", build) or graph


def _floods(graph: Graph) -> Tensor:
    """The repeats that follow FLOOD others of their user's within a day."""
    events, repeats = graph.events, ~graph.events.first
    heavy = events.user[repeats].bincount(minlength=len(graph.ids.user)) > FLOOD
    places = (repeats & heavy.index_select(0, events.user)).nonzero()[:, 0]
    users, order = events.user[places].sort(stable=True)
    times = events.time[places := places[order]]
    fast = (users[FLOOD:] == users[:-FLOOD]) & (times[FLOOD:] - times[:-FLOOD] < DAY)
    return torch.zeros_like(repeats).index_fill_(0, places[FLOOD:][fast], True)


def _horizon(times: Tensor) -> int:
    """The last few events may take as long as the tenth of the log before them, or a day."""
    if len(times) < FEWEST_EVENTS:
        return torch.iinfo(times.dtype).max
    sound = len(times) - 1 - math.ceil(STRAY_SHARE * len(times))
    return int(times[sound]) + max(int(times[sound] - times[sound * 9 // 10]), DAY)
