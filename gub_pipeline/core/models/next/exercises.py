"""Requests with known answers, made up from the log for the blend to learn from."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from gub_pipeline.core.graph import Columns, Graph
from gub_pipeline.core.protocols import NEXT_ITEMS, occurrence
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules

RESERVED_SHARE = 0.1  # of each user's triples, at most
RESERVED_TARGETS = 6  # of each user, at most
RESERVING_USERS = 4000  # about how many users give up their latest events


@dataclass(frozen=True, eq=False)
class Exercises(Columns):
    """Each sees its user's events up to a place in the log."""

    users: Tensor
    at: Tensor
    until: Tensor  # how many of the user's events are its history
    answers: Tensor  # [requests, NEXT_ITEMS], items, padded with -1

    def sample(self, most: float) -> "Exercises":
        return self[torch.randperm(len(self), device=self.at.device)[: int(most)]]

    def blocks(self, graph: Graph, relation: int) -> Iterator[tuple["Exercises", Requests]]:
        for part, block in Requests(graph, self.users, self.at, relation).blocks():
            these, past = self[part], graph.events_of(block.users)
            places = torch.arange(len(past), device=graph.device)
            earlier = places - torch.searchsorted(past.user, past.user) < these.until[past.user]
            # As in evaluation, a click logged at the very time of the purchase is no clue.
            clue = (past.item == these.answers[past.user, 0]) & (past.time == these.at[past.user])
            nobody = torch.full_like(block.users, -1)
            past = past[(earlier & ~clue).nonzero()[:, 0]]
            yield these, Requests(graph, nobody, these.at, relation, past)


def reserved(graph: Graph, rules: Rules) -> Tensor:
    """The latest events of some users. As the log grows, an event may leave but never join."""
    events = graph.events
    left = _later(events.user, events.first)
    totals = events.user[events.first].bincount(minlength=len(graph.ids.user))[events.user]
    targets = _later(events.user, events.first & (events.relation == rules.relation(graph)))
    lots = graph.ids.user.hashes.to(graph.device) % 2**20 / 2**20
    drawn = lots * _regulars(graph, rules) < RESERVING_USERS
    late = (left < RESERVED_SHARE * totals) & (targets < RESERVED_TARGETS) & (left + 1 < totals)
    return late & drawn[events.user]


def _regulars(graph: Graph, rules: Rules) -> Tensor:
    """How many users have a target event, and anything besides."""
    users = graph.events.user[graph.events.relation == rules.relation(graph)].unique()
    return (graph.events_by_user[users] > 1).sum()


def _later(users: Tensor, counted: Tensor) -> Tensor:
    """For each event, how many later ones of its user are counted."""
    ordered, order = users.sort(stable=True)
    running = counted[order].cumsum(0)
    ends = torch.searchsorted(ordered, ordered, right=True) - 1
    return torch.empty_like(order).scatter_(0, order, running[ends] - running)


class Examiner:
    """Sets exercises on one relation of one graph."""

    def __init__(self, graph: Graph, rules: Rules, relation: int) -> None:
        self.graph, events = graph, graph.events
        self.places = graph.memo("places by user", lambda: occurrence(events.user))
        wanted = (events.relation == relation) & (events.first | rules.repeats) & (self.places > 0)
        self.targets = wanted.nonzero()[:, 0]

    def next_events(self, among: Tensor, most: float) -> Exercises:
        """Each asks for one event at its own time. Every user's latest are the likeliest."""
        events, targets = self.graph.events, self.targets[among[self.targets]]
        back = occurrence(events.user[targets].flip(0)).flip(0)
        lots = torch.rand(len(targets), device=targets.device) * (1 + back)
        targets = targets[lots.argsort(stable=True)[: int(most)]]
        answers = targets.new_full((len(targets), NEXT_ITEMS), -1)
        answers[:, 0] = events.item[targets]
        return Exercises(events.user[targets], events.time[targets], self.places[targets], answers)

    def after_cut(self, moment: int, most: float) -> Exercises:
        """Each asks at one moment for a known user's next few known items."""
        events = self.graph.events
        before = events[: int(torch.searchsorted(events.time, moment))]
        lengths = before.user.bincount(minlength=len(self.graph.ids.user))
        known = before.item.bincount(minlength=len(self.graph.ids.item)) > 0
        later = events[self.targets[self.targets >= len(before)][:LOOK_AHEAD]]
        later = later[: len(self.targets) // 4 + 1]
        later = later[(lengths[later.user] > 0) & known[later.item]]
        users, rows = later.user.unique(return_inverse=True)
        places = occurrence(rows)
        answers = users.new_full((len(users), NEXT_ITEMS), -1)
        early = places < NEXT_ITEMS
        answers[rows[early], places[early]] = later.item[early]
        return Exercises(users, torch.full_like(users, moment), lengths[users], answers).sample(
            most
        )


LOOK_AHEAD = 200_000  # the most target events after a cut that are read
