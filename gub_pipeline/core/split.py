"""Test and validation holdouts, and the nested graphs that a model is trained on."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gub_pipeline.core.graph import Events, Graph
from gub_pipeline.core.keys import occurrence
from gub_pipeline.core.protocols import PROTOCOLS, Cut, Protocol
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules
from gub_pipeline.errors import UserError

NEGATIVES = 100
MIN_SECOND_OPINION = 20  # the other protocol's validation counts only with this many users


@dataclass(frozen=True, eq=False)
class Holdout:
    """Requests with known answers, in order of time. Tables are padded with -1."""

    protocol: Protocol
    graph: Graph  # the whole log: a model must see `visible` alone
    relation: int
    shown: Tensor  # a mask over the graph's events
    held: Tensor  # [requests, answers], positions in the graph's events
    at: Tensor  # [requests]
    negatives: Tensor  # [requests, NEGATIVES], items
    eligible_users: int  # more than len(self) when only a sample of them is scored
    left_out: float  # the share of later target events that the protocol cannot ask for

    def __len__(self) -> int:
        return len(self.held)

    @property
    def visible(self) -> Graph:
        return self.graph.part(self.shown)

    @property
    def truth(self) -> Tensor:
        """The held-out items, [requests, answers]."""
        return torch.where(self.held >= 0, self.graph.events.item[self.held].long(), -1)

    @property
    def answers(self) -> Events:
        return self.graph.events[self.held[self.held >= 0]].cast(torch.int64)

    @property
    def users(self) -> Tensor:
        return self.graph.events.user[self.held[:, 0]].long()

    @property
    def requests(self) -> Requests:
        return Requests(self.visible, self.users, self.at, self.relation)

    def select(self, rows: Tensor) -> "Holdout":
        return replace(self, held=self.held[rows], at=self.at[rows], negatives=self.negatives[rows])

    def sample(self, most: int) -> "Holdout":
        """At most this many requests, the same ones every time."""
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(0))
        return self.select(order[:most].sort().values.to(self.at.device))

    def on(self, graph: Graph) -> "Holdout":
        """This holdout over a copy of its graph that lies on another device."""
        names = ("shown", "held", "at", "negatives")
        return replace(self, graph=graph, **{n: getattr(self, n).to(graph.device) for n in names})


@dataclass(frozen=True, eq=False)
class Split:
    """A test holdout, and validation holdouts made from what it leaves."""

    graph: Graph
    rules: Rules
    test: Holdout
    validations: tuple[Holdout, ...]  # in the order that training goes through them

    def ahead(self, step: int) -> tuple[Holdout, ...]:
        """The holdouts that a model must not have seen when it meets validation `step`."""
        return (*self.validations[step:], self.test)

    def training_graph(self, step: int, *masks: Tensor) -> Graph:
        """What may be trained on before validation `step`, within any further masks."""
        return self.graph.where(torch.stack([*(h.shown for h in self.ahead(step)), *masks]).all(0))

    def to(self, device: torch.device | str) -> "Split":
        if (graph := self.graph.to(device)) is self.graph:
            return self
        validations = tuple(holdout.on(graph) for holdout in self.validations)
        return Split(graph, self.rules, self.test.on(graph), validations)


def make_split(
    graph: Graph,
    rules: Rules,
    protocol: Protocol = "last",
    seed: int = 0,
    max_users: int | None = None,
    validate: Collection[Protocol] = ("time", "last"),
) -> Split:
    random = np.random.default_rng(seed)

    def holdout(name: Protocol, within: Tensor) -> Holdout | None:
        cut = PROTOCOLS[name](graph, rules, within)
        return _holdout(name, graph, rules, cut, max_users, random) if len(cut.held) else None

    test = holdout(protocol, torch.ones(len(graph), dtype=torch.bool))
    if test is None or not test.shown.any():
        raise UserError(
            f"Nothing can be held out: no user has two different items under {rules.target!r}. "
            "Add more events, or choose another target."
            if protocol == "last"
            else f"Nothing can be held out: no known user has a {rules.target!r} event on a known "
            "item after the time cut. Add more events, or set protocol=last."
        )
    validations: list[Holdout] = []
    trainable = test.shown
    for name in reversed([name for name in PROTOCOLS if name in validate]):
        found = holdout(name, test.shown)
        enough = 1 if name == protocol else MIN_SECOND_OPINION
        if found is not None and len(found) >= enough and (trainable & found.shown).any():
            validations.insert(0, found)
            trainable = trainable & found.shown
    return Split(graph, rules, test, tuple(validations))


def _holdout(
    name: Protocol,
    graph: Graph,
    rules: Rules,
    cut: Cut,
    most: int | None,
    random: np.random.Generator,
) -> Holdout:
    users, row = graph.events.user[cut.held].long().unique(return_inverse=True)
    place = occurrence(row)
    held = torch.full((len(users), int(place.max()) + 1), -1).index_put_((row, place), cut.held)
    at = torch.empty_like(users).index_put_((row,), cut.at)
    chosen = torch.from_numpy(random.permutation(len(users))[:most])
    chosen = chosen[held[chosen, 0].argsort()]
    negatives = _negatives(graph, rules, cut.shown, users[chosen], random)
    return Holdout(
        name,
        graph,
        rules.relation(graph),
        cut.shown,
        held[chosen],
        at[chosen],
        negatives,
        eligible_users=len(users),
        left_out=1 - len(cut.held) / cut.later,
    )


def _negatives(
    graph: Graph, rules: Rules, shown: Tensor, users: Tensor, random: np.random.Generator
) -> Tensor:
    """For each user, distinct items of the visible log that they never reached or made."""
    pool = graph.events.item[shown].bincount().nonzero()[:, 0].numpy()
    events = graph.events_of(users)
    reached = events[(events.relation == rules.relation(graph)) | rules.creations(graph, events)]
    ends = reached.user.bincount(minlength=len(users)).cumsum(0).numpy()
    table = np.full((len(users), NEGATIVES), -1)
    barred = np.zeros(len(graph.ids.item), dtype=bool)
    for row, own in zip(table, np.split(reached.item.numpy(), ends[:-1]), strict=True):
        drawn = random.choice(pool, min(len(pool), NEGATIVES + len(own)), replace=False)
        barred[own] = True
        drawn = drawn[~barred[drawn]][:NEGATIVES]
        barred[own] = False
        row[: len(drawn)] = drawn
    return torch.from_numpy(table)
