"""Each item's events in order, so that its state at any moment is one look-up."""

import math

import torch
from torch import Tensor

from gub_pipeline.core.graph import DAY, HOUR, Graph

KINDS = 4  # the target, the two most common other behaviours, and all the rest
HALF_LIVES = (HOUR // 6, HOUR, 6 * HOUR, DAY, 7 * DAY, 60 * DAY)  # of all events
KIND_HALF_LIVES = (DAY, 14 * DAY, 3650 * DAY)  # of each kind's triples
FORGOTTEN = 30.0  # a count that has faded by e to this power is nothing
COMPANIONS = 48  # how many of an item's latest events tell what goes with it
STEPS = (1, 2, 3, -1, -2)  # which of those users' triples count, seen from that event


class Timeline:
    """Reads only events strictly before the moments that it is asked about."""

    def __init__(self, graph: Graph, kinds: Tensor) -> None:
        self.log = events = graph.events
        self.items, order = events.item.sort(stable=True)
        self.positions, self.times = order, events.time[order]
        self.keys = self.items * len(events) + order
        counts = events.item.bincount(minlength=len(graph.ids.item))
        self.starts = counts.cumsum(0) - counts
        self.kinds = kinds[events.relation[order]]
        first = events.first[order]
        columns = [(half_life, torch.ones_like(first)) for half_life in HALF_LIVES]
        for kind in range(KINDS):
            columns += [(half_life, first & (self.kinds == kind)) for half_life in KIND_HALF_LIVES]
        self.rates = torch.tensor([math.log(2) / life for life, _ in columns], device=graph.device)
        self.logs = torch.stack([self._log_counts(*column) for column in columns], 1)
        # The trail is each user's triples in turn, with room for every step between two users.
        by_user, room = events.user.argsort(stable=True), max(map(abs, STEPS))
        places = torch.empty_like(order).scatter_(0, by_user, events.first[by_user].cumsum(0))
        places = (places + room * (events.user + 2)).where(events.first, room)
        self.trail_items = order.new_full((len(events) + room * (len(graph.ids.user) + 3),), -1)
        self.trail_items[places[events.first]] = graph.triples.item
        self.trail_times = torch.zeros_like(self.trail_items)
        self.trail_times[places[events.first]] = graph.triples.time
        self.places, self.nowhere = places[order], room

    def before(self, at: Tensor) -> Tensor:
        """How many events of the log are earlier than each moment."""
        return torch.searchsorted(self.log.time, at)

    def latest(self, items: Tensor, at: Tensor) -> Tensor:
        """The row of each item's last event before its request's moment, or -1: [requests, n]."""
        rows = torch.searchsorted(self.keys, items * len(self.log) + self.before(at)[:, None]) - 1
        return rows.where(rows >= self.starts[items], -1)

    def counts(self, rows: Tensor, at: Tensor) -> Tensor:
        """The decayed counts of those items, by half-life and then by kind: [requests, n, 18]."""
        waits = (at[:, None] - self.times[rows]).float().where(rows >= 0, torch.inf)
        logs = self.logs.index_select(0, rows.clamp(min=0).flatten()).unflatten(0, rows.shape)
        return torch.addcmul(logs.float(), waits[:, :, None], -self.rates).clamp_(-FORGOTTEN).exp_()

    def companions(self, items: Tensor, at: Tensor) -> Tensor:
        """What the latest users of each item had around it, or -1: [requests, n, STEPS, users]."""
        rows = self.latest(items.clamp(min=0), at)[:, :, None]
        rows = rows - torch.arange(COMPANIONS, device=items.device)
        valid = (rows >= self.starts[items, None]) & (items >= 0)[:, :, None]
        places = self.places.take(rows.clamp(min=0)).where(valid, self.nowhere)
        others = places[:, :, None] + items.new_tensor(STEPS)[:, None]
        earlier = self.trail_times.take(others) < at[:, None, None, None]
        return self.trail_items.take(others).where(earlier, -1)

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
