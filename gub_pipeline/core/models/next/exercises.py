"""Requests with known answers, made up from the log for the blend to learn from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gub_pipeline.core.columns import Columns
from gub_pipeline.core.graph import SECOND, Graph
from gub_pipeline.core.keys import occurrence
from gub_pipeline.core.protocols import NEXT_ITEMS
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules

RESERVED_SHARE = 0.1  # of a user's triples, at most
RESERVED_TARGETS = 6  # of a user's, at most
RESERVING_USERS = 4000  # about how many users give up their latest events
EXAMINED_EVENTS = 2_000_000  # in a larger log, exercises are set for a sample of the users


@dataclass(frozen=True, eq=False)
class Exercises(Columns):
    """Each sees its user's events up to a place in the log."""

    users: Tensor
    at: Tensor
    until: Tensor  # how many of the user's events are its history
    answers: Tensor  # [requests, NEXT_ITEMS], items, padded with -1

    def sample(self, most: int) -> "Exercises":
        return self[torch.randperm(len(self), device=self.at.device)[:most]]

    def blocks(self, graph: Graph, relation: int, ahead: bool) -> Iterator[tuple[slice, Requests]]:
        """The exercises as requests from strangers, who send their history along."""
        for part, block in Requests(graph, self.users, self.at, relation).blocks(dense=False):
            these, past = self[part], graph.events_of(block.users)
            places = torch.arange(len(past), device=graph.device)
            shown = places - torch.searchsorted(past.user, past.user) < these.until[past.user]
            if not ahead:  # as in evaluation, a click with the timestamp of the purchase is hidden
                same_item = past.item == these.answers[past.user, 0]
                shown &= ~(same_item & (past.time == these.at[past.user]))
            nobody = torch.full_like(block.users, -1)
            yield part, Requests(graph, nobody, these.at, relation, past[shown.nonzero()[:, 0]])


def reserved(graph: Graph, rules: Rules) -> Tensor:
    """Some users' latest target events, and all that they did from then on.

    Earlier events on those items go too if they share the timestamp, or they would give it away.
    As the log grows, an old event may leave this set but never joins it. So a network that is
    continued has not seen these events either.
    """
    events, users = graph.events, len(graph.ids.user)
    counted = events.first | rules.repeats
    targets = counted & (events.relation == rules.relation(graph))
    totals, reached = (events.user[each].bincount(minlength=users) for each in (counted, targets))
    regulars = int(((reached > 0) & (totals > 1)).sum())
    chosen = lucky(graph, RESERVING_USERS / max(regulars, 1)).nonzero()[:, 0]
    events, counted, targets = events[chosen], counted[chosen], targets[chosen]
    left, totals = _later(events.user, counted), totals[events.user]
    late = targets & (left < RESERVED_SHARE * totals) & (left + 1 < totals)
    late &= _later(events.user, targets) < RESERVED_TARGETS
    tails = _later(events.user, late) < events.user[late].bincount(minlength=users)[events.user]
    moments = graph.pairs(events) * 0x2545F4914F6CDD1D + events.time  # a hash; it wraps around
    found = tails | torch.isin(moments, moments[late])
    return torch.zeros_like(graph.events.first).index_put_((chosen,), found)


def lucky(graph: Graph, share: float) -> Tensor:
    """The events of a share of the users. A smaller share's users are among a larger one's."""
    lots = graph.ids.user.hashes.to(graph.device) % 2**20 / 2**20
    return (lots < share).index_select(0, graph.events.user)


def _later(users: Tensor, counted: Tensor) -> Tensor:
    """For each event, how many later ones of its user are counted."""
    ordered, order = users.sort(stable=True)
    running, ends = counted[order].cumsum(0), users.bincount().cumsum(0)[ordered] - 1
    return torch.empty_like(order).scatter_(0, order, running[ends] - running)


class Examiner:
    """Sets exercises on one relation of one graph."""

    def __init__(self, graph: Graph, rules: Rules, relation: int) -> None:
        def sample() -> tuple[Tensor, Graph, Tensor]:
            born = graph.events.time.new_full((len(graph.ids.item),), graph.end)
            born.scatter_reduce_(0, graph.events.item.long(), graph.events.time, "amin")
            examined = lucky(graph, EXAMINED_EVENTS / len(graph))
            return examined, graph.where(examined), born

        self.examined, self.graph, self.born = graph.memo("examined", sample)
        self.events = events = self.graph.events.cast(torch.int64)
        self.places = self.graph.memo("places by user", lambda: occurrence(events.user))
        wanted = (events.relation == relation) & (events.first | rules.repeats) & (self.places > 0)
        self.targets = wanted.nonzero()[:, 0]

    def next_events(self, among: Tensor, most: int) -> Exercises:
        """Each asks for one event at its own time. Every user's latest are the likeliest."""
        events, targets = self.events, self.targets[among[self.examined][self.targets]]
        back = occurrence(events.user[targets].flip(0)).flip(0)
        lots = torch.rand(len(targets), device=targets.device) * (1 + back)
        targets = targets[lots.argsort(stable=True)[:most]]
        answers = targets.new_full((len(targets), NEXT_ITEMS), -1)
        answers[:, 0] = events.item[targets]
        return Exercises(events.user[targets], events.time[targets], self.places[targets], answers)

    def in_session(self, among: Tensor, most: int) -> Exercises:
        """Each asks for one event, straight after its user's event before it."""
        found = self.next_events(among, most)
        previous = self.graph.by_user[self.graph.user_starts[found.users] + found.until - 1]
        return replace(found, at=self.events.time[previous])

    def after_cut(self, moment: int, most: int) -> Exercises:
        """Each asks, as if the log ended before a moment, for a user's next few known items."""
        events, ids = self.events, self.graph.ids
        before = events[: int(torch.searchsorted(events.time, moment))]
        lengths = before.user.bincount(minlength=len(ids.user))
        later = events[self.targets[self.targets >= len(before)][: len(self.targets) // 4 + 1]]
        later = later[(lengths[later.user] > 0) & (self.born[later.item] < moment)]
        users, rows = later.user.unique(return_inverse=True)
        places = occurrence(rows)
        answers, early = users.new_full((len(users), NEXT_ITEMS), -1), places < NEXT_ITEMS
        answers[rows[early], places[early]] = later.item[early]
        at = before.time[-1:].repeat(len(users)) + SECOND
        return Exercises(users, at.clamp(max=moment), lengths[users], answers).sample(most)
