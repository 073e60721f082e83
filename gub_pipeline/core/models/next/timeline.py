"""Each item's events in order, so that its state at any moment is one look-up."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from gub_pipeline.core.graph import DAY, HOUR, Events, Graph
from gub_pipeline.core.keys import distinct, starts_of

KINDS = 4  # the target, the two most common other behaviours, and all the rest
HALF_LIVES = (HOUR // 6, HOUR, 6 * HOUR, DAY, 7 * DAY, 60 * DAY)  # of all events
KIND_HALF_LIVES = (DAY, 14 * DAY, 3650 * DAY)  # of each kind's triples
FORGOTTEN = 30.0  # a count that has faded by e to this power is nothing
COMPANIONS = 48  # how many of an item's latest events tell what goes with it
STEPS = (1, 2, 3, -1, -2)  # which of those users' triples count, seen from that event
ROOM = max(map(abs, STEPS))
AT_ONCE = 1 << 20  # about how many events' counts are worked out together
POSITION = 2**32 - 1  # a key's lower half


class Timeline:
    """Reads only events strictly before the moments that it is asked about.

    It has a row for each event, grouped by item, and takes 52 bytes for each.
    """

    def __init__(self, graph: Graph, kinds: Tensor) -> None:
        self.log, self.kinds, device = graph.events, kinds, graph.device
        self._lay_trail(graph)
        self.keys = distinct(
            (self.log.item.long() << 32).add_(torch.arange(len(graph), device=device))
        )
        counts = self.log.item.bincount(minlength=len(graph.ids.item))
        self.starts, self.ends = (
            starts_of(counts),
            torch.where(counts > 0, counts.cumsum(0) - 1, -1),
        )
        lives = HALF_LIVES + KINDS * KIND_HALF_LIVES
        self.rates = torch.tensor([math.log(2) / life for life in lives], device=device)
        self.logs = torch.empty(len(graph), len(lives), dtype=torch.float16, device=device)
        cuts = self.starts[self.keys[::AT_ONCE] >> 32].unique()[1:].tolist()
        for keys, logs in zip(
            self.keys.tensor_split(cuts), self.logs.tensor_split(cuts), strict=True
        ):
            logs.copy_(self._log_counts(self.log[keys & POSITION]))

    def before(self, at: Tensor) -> Tensor:
        """How many events of the log are earlier than each moment."""
        return torch.searchsorted(self.log.time, at.contiguous())

    def positions(self, rows: Tensor) -> Tensor:
        """Where some rows' events are in the log."""
        return self.keys.take(rows) & POSITION

    def times(self, rows: Tensor) -> Tensor:
        return self.log.time.take(self.positions(rows))

    def latest(self, items: Tensor, at: Tensor) -> Tensor:
        """The row of each item's last event before its moment, or -1: [requests, n]."""
        before = self.before(at).view(len(at), -1)
        if (before == len(self.log)).all():
            return self.ends.take(items)
        rows = torch.searchsorted(self.keys, (items << 32) + before) - 1
        return rows.where(rows >= self.starts[items], -1)

    def counts(self, rows: Tensor, at: Tensor) -> Tensor:
        """The decayed counts of those items, by half-life and then by kind: [requests, n, 18]."""
        waits = at[:, None] - self.times(rows)
        waits = waits.float().where(rows >= 0, torch.inf)
        logs = self.logs.index_select(0, rows.clamp(min=0).flatten()).unflatten(0, rows.shape)
        return torch.addcmul(logs.float(), waits[:, :, None], -self.rates).clamp_(-FORGOTTEN).exp_()

    def companions(self, items: Tensor, at: Tensor) -> Tensor:
        """What the latest users of each item had around it, or -1: [requests, n, STEPS, users]."""
        rows = self.latest(items.clamp(min=0), at)[:, :, None]
        rows = rows - torch.arange(COMPANIONS, device=items.device)
        valid = (rows >= self.starts[items, None]) & (items >= 0)[:, :, None]
        places = self.places.take(self.positions(rows.clamp(min=0))).where(valid, ROOM)
        others = self.trail.take(places[:, :, None] + items.new_tensor(STEPS)[:, None]).long()
        earlier = others < self.before(at)[:, None, None, None]
        return self.log.item.take(others * earlier).where(earlier, -1)

    def triples_so_far(self, positions: Tensor, users: Tensor) -> Tensor:
        """How many triples the users of some events had by then."""
        return (self.places.take(positions) - self.trail_starts.take(users)).clamp_(min=1)

    def _lay_trail(self, graph: Graph) -> None:
        """The trail is each user's triples in turn, with room for every step between two users."""
        triples = graph.by_user[self.log.first.index_select(0, graph.by_user)]
        places = self.log.user.index_select(0, triples)
        lengths = places.bincount(minlength=len(graph.ids.user))
        self.trail_starts = starts_of(lengths + ROOM) + 2 * ROOM
        places.add_(2).mul_(ROOM)
        places += torch.arange(1, len(triples) + 1, dtype=torch.int32, device=graph.device)
        size = len(triples) + ROOM * (len(graph.ids.user) + 3)
        self.trail = triples.new_full((size,), len(graph)).index_put_((places,), triples)
        self.places = torch.full_like(self.log.user, ROOM).index_put_((triples,), places)

    def _log_counts(self, events: Events) -> Tensor:
        """The logs of the item's decayed counts just after each of some items' events."""
        waits = events.time.diff(prepend=events.time[:1]).double()
        waits[events.item.diff(prepend=events.item[:1]) != 0] = torch.inf
        columns = [_log_sums(_clock(waits, life), None) for life in HALF_LIVES]
        clocks, kinds = (
            [_clock(waits, life) for life in KIND_HALF_LIVES],
            self.kinds[events.relation],
        )
        for kind in range(KINDS):
            columns += [_log_sums(clock, events.first & (kinds == kind)) for clock in clocks]
        return torch.stack(columns, 1)


def _clock(waits: Tensor, half_life: int) -> Tensor:
    """It leaps ahead between two items, so that one running sum serves them all."""
    return (waits * (math.log(2) / half_life)).clamp_(max=2 * FORGOTTEN).cumsum(0)


def _log_sums(clock: Tensor, counted: Tensor | None) -> Tensor:
    if counted is None:
        sums = clock.logcumsumexp(0)
    else:
        sums = pad(clock[counted].logcumsumexp(0), (1, 0), value=-FORGOTTEN)[counted.cumsum(0)]
    return sums.sub_(clock).clamp_(min=-FORGOTTEN).half()
