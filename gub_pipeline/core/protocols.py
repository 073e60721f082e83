"""The two ways to hold events out. Each returns the events still shown, and those asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from gub_pipeline.core.graph import Graph
from gub_pipeline.core.keys import among, distinct, occurrence
from gub_pipeline.core.rules import Rules

Protocol = Literal["last", "time"]

TIME_CUT_QUANTILE = 0.8
NEXT_ITEMS = 5


@dataclass(frozen=True)
class Cut:
    shown: Tensor  # a mask over the graph's events
    held: Tensor  # positions of the events asked for, in log order
    at: Tensor  # when each is asked for
    later: int  # how many target events could have been asked for


def leave_last_out(graph: Graph, rules: Rules, within: Tensor) -> Cut:
    """Hide each user's last target triple, and all that they did from then on.

    Earlier events on that item stay, unless they share its timestamp.
    """
    events, users = graph.events, len(graph.ids.user)
    targets = _targets(graph, rules, within)
    owners = events.user[targets].long()
    last = torch.full((users,), -1).scatter_reduce_(0, owners, targets, "amax")
    last[owners.bincount(minlength=users) < 2] = -1
    own = last.index_select(0, events.user)
    earlier = torch.arange(len(graph)) < own
    same_moment = (events.item == events.item[own]) & (events.time == events.time[own])
    held = last[last >= 0].sort().values
    return Cut(within & ((own < 0) | (earlier & ~same_moment)), held, events.time[held], len(held))


def cut_in_time(graph: Graph, rules: Rules, within: Tensor) -> Cut:
    """Hide everything from one moment on; ask for each known user's next few known items."""
    events, targets = graph.events, _targets(graph, rules, within)
    if not len(targets):
        return Cut(within, targets, targets, 0)
    moment = events.time[targets[int(len(targets) * TIME_CUT_QUANTILE)]]
    shown = within & (events.time < moment)
    before, later = graph.where(shown), targets[events.time[targets] >= moment]
    held = later[before.active_users[events.user[later]] & before.active_items[events.item[later]]]
    held = held[occurrence(graph.pairs(events[held])) == 0]
    held = held[occurrence(events.user[held]) < NEXT_ITEMS]
    return Cut(shown, held, moment.repeat(len(held)), len(later))


PROTOCOLS: dict[Protocol, Callable[[Graph, Rules, Tensor], Cut]] = {
    "time": cut_in_time,
    "last": leave_last_out,
}


def _targets(graph: Graph, rules: Rules, within: Tensor) -> Tensor:
    """Positions of the target events that the rules would have let us recommend."""
    events = graph.events
    wanted = within & (events.relation == rules.relation(graph))
    if not rules.repeats:
        wanted &= events.first
    if rules.creates not in (None, rules.target):
        pairs = graph.pairs(events)
        wanted &= ~among(pairs, distinct(pairs[rules.creations(graph, events)]))
    return wanted.nonzero()[:, 0]
