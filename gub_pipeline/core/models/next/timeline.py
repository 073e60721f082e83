"""Each item's events in order, so that its state at any moment is one look-up."""

import math

import torch
from torch import Tensor

from gub_pipeline.core.graph import DAY, HOUR, Graph

KINDS = 4  # the target, the two most common other behaviours, and all the rest
HALF_LIVES = (HOUR // 6, HOUR, 6 * HOUR, DAY, 7 * DAY, 60 * DAY)  # of all events
KIND_HALF_LIVES = (DAY, 3650 * DAY)  # of each kind's triples
FORGOTTEN = 30.0  # a count that has faded by e to this power is nothing
COMPANIONS = 48  # how many of an item's latest events tell what goes with it
STEPS = (1, 2, 3, -1, -2)  # which of those users' triples count, seen from that event


class Timeline:
    """Reads only events strictly before the moments that it is asked about."""

    def __init__(self, graph: Graph, kinds: Tensor) -> None:
        self.log = events = graph.events
        self.items, order = events.item.sort(stable=True)
        self.keys, self.times = self.items * len(events) + order, events.time[order]
        counts = events.item.bincount(minlength=len(graph.ids.item))
        self.starts = counts.cumsum(0) - counts
        self.kinds = kinds[events.relation[order]]
        first = events.first[order]
        columns = [(half_life, torch.ones_like(first)) for half_life in HALF_LIVES]
        for kind in range(KINDS):
            columns += [(half_life, first & (self.kinds == kind)) for half_life in KIND_HALF_LIVES]
        self.rates = torch.tensor([math.log(2) / life for life, _ in columns], device=graph.device)
        self.logs = torch.stack([self._log_counts(*column) for column in columns], 1)
        by_user = events.user.argsort(stable=True)
        self.trail = events[by_user[events.first[by_user]]]
        places = torch.empty_like(order).scatter_(0, by_user, events.first[by_user].cumsum(0) - 1)
        self.places = places[order].where(first, -1)  # in the trail

    def before(self, at: Tensor) -> Tensor:
        """How many events of the log are earlier than each moment."""
        return torch.searchsorted(self.log.time, at)

    def latest(self, items: Tensor, at: Tensor) -> Tensor:
        """The row of each item's last event before its request's moment, or -1: [requests, n]."""
        rows = torch.searchsorted(self.keys, items * len(self.log) + self.before(at)[:, None]) - 1
        return rows.where(rows >= self.starts[items], -1)

    def counts(self, rows: Tensor, at: Tensor) -> Tensor:
        """The decayed counts of those items, by half-life and then by kind: [requests, n, 14]."""
        waits = (at[:, None] - self.times[rows]).float().where(rows >= 0, torch.inf)
        logs = self.logs.index_select(0, rows.clamp(min=0).flatten()).unflatten(0, rows.shape)
        return torch.addcmul(logs.float(), waits[:, :, None], -self.rates).clamp_(-FORGOTTEN).exp_()

    def companions(self, items: Tensor, at: Tensor) -> Tensor:
        """What the latest users of each item had around it, or -1: [requests, n, STEPS, users]."""
        rows = self.latest(items.clamp(min=0), at)[:, :, None]
        rows = rows - torch.arange(COMPANIONS, device=items.device)
        places = self.places[rows.clamp(min=0)][:, :, None]
        valid = ((rows >= self.starts[items, None]) & (items >= 0)[:, :, None])[:, :, None]
        others = places + items.new_tensor(STEPS)[:, None]
        inside = others.clamp(0, len(self.trail) - 1)
        valid = valid & (places >= 0) & (others == inside)
        valid &= self.trail.user.take(inside) == self.trail.user[places]
        valid &= self.trail.time.take(inside) < at[:, None, None, None]
        return self.trail.item.take(inside).where(valid, -1)

    def _log_counts(self, half_life: int, counted: Tensor) -> Tensor:
        """The log of the item's decayed count just after each event.

        One running sum serves all items, since its clock leaps ahead between two of them.
        """
        if not counted.any():
            return torch.full_like(counted, -FORGOTTEN, dtype=torch.float16)
        ticks = self.times.diff(prepend=self.times[:1]).double() * (math.log(2) / half_life)
        ticks[self.items.diff(prepend=self.items[:1]) != 0] = 2 * FORGOTTEN
        clock = ticks.clamp_(max=2 * FORGOTTEN).cumsum(0)
        sums = clock.where(counted, -FORGOTTEN).logcumsumexp(0)
        return (sums - clock).clamp_(min=-FORGOTTEN).half()
