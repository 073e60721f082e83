"""The log as integers: who did what to which item, and when."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

from gub_pipeline.core.columns import Columns
from gub_pipeline.core.keys import runs, starts_of
from gub_pipeline.core.vocabulary import Vocabulary

SECOND = 1_000_000  # times are int64 microseconds since 1970, in UTC
HOUR = 3600 * SECOND
DAY = 24 * HOUR

KEPT_EVENTS = 20_000_000  # in all of a graph's parts but the latest

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Events(Columns):
    """Events, repeats included. `first` marks the one that dates its triple."""

    user: Tensor
    relation: Tensor
    item: Tensor
    time: Tensor
    first: Tensor

    def cast(self, dtype: torch.dtype) -> "Events":
        """With users, relations and items in integers of another size."""
        user, relation, item = (rows.to(dtype) for rows in (self.user, self.relation, self.item))
        return Events(user, relation, item, self.time, self.first)


@dataclass(frozen=True, eq=False)
class Attributes:
    """What the item table says. Item `tagged_item[n]` has tag `tag[n]`."""

    listed: Tensor
    available: Tensor
    tagged_item: Tensor
    tag: Tensor

    @classmethod
    def none(cls, items: int) -> "Attributes":
        no, empty = torch.zeros(items, dtype=torch.bool), torch.zeros(0, dtype=torch.int64)
        return cls(listed=no, available=~no, tagged_item=empty, tag=empty)

    def to(self, device: torch.device | str) -> "Attributes":
        return Attributes(**{name: column.to(device) for name, column in vars(self).items()})


@dataclass(frozen=True, eq=False)
class Ids:
    """The vocabulary of each axis that a table can have."""

    user: Vocabulary
    relation: Vocabulary
    item: Vocabulary
    tag: Vocabulary


@dataclass(frozen=True, eq=False)
class Graph:
    """Events in log order. A part of a graph shares its ids, so some ids may have no events.

    Rows are stored in 32 bits. Widen them before multiplying; `events_of` and `pairs` do.
    """

    ids: Ids
    events: Events
    attributes: Attributes
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        vars(self)["events"] = self.events.cast(torch.int32)

    def __len__(self) -> int:
        return len(self.events)

    @property
    def device(self) -> torch.device:
        return self.events.user.device

    def where(self, keep: Tensor) -> "Graph":
        return replace(self, events=self.events[keep.nonzero()[:, 0]])

    def part(self, keep: Tensor) -> "Graph":
        """As `where`, but the same graph, with all that was derived from it, for the same mask.

        A large graph keeps only the part that was last asked for.
        """
        parts: dict[Tensor, Graph] = self.memo("parts", dict)
        if keep not in parts:
            if sum(map(len, parts.values())) > KEPT_EVENTS:
                parts.clear()
            parts[keep] = self.where(keep)
        return parts[keep]

    def to(self, device: torch.device | str) -> "Graph":
        if torch.device(device) == self.device:
            return self
        return Graph(self.ids, self.events.to(device), self.attributes.to(device))

    def memo(self, key: Hashable, build: Callable[[], T]) -> T:
        """Something derived from this graph, built once and kept for as long as the graph."""
        if key not in self._memo:
            self._memo[key] = build()
        return self._memo[key]

    @property
    def triples(self) -> Events:
        """A copy of the events that date their triples."""
        return self.where(self.events.first).events

    @cached_property
    def triple_count(self) -> int:
        return int(self.events.first.count_nonzero())

    @cached_property
    def end(self) -> int:
        """Just after the last event: the time of a request that names none."""
        return int(self.events.time[-1]) + SECOND if len(self) else 0

    @cached_property
    def events_by_user(self) -> Tensor:
        return self.events.user.bincount(minlength=len(self.ids.user))

    @cached_property
    def active_users(self) -> Tensor:
        return self.events_by_user > 0

    @cached_property
    def active_items(self) -> Tensor:
        return self.events.item.bincount(minlength=len(self.ids.item)) > 0

    @cached_property
    def catalogue(self) -> Tensor:
        """Which items are known to exist: those with an event or a row in the item table."""
        return self.active_items | self.attributes.listed

    def popularity(self, relation: int) -> Tensor:
        """How many users have each item under a relation."""

        def count() -> Tensor:
            items = self.events.item[self.events.first & (self.events.relation == relation)]
            return items.bincount(minlength=len(self.ids.item)).float()

        return self.memo(("popularity", relation), count)

    @cached_property
    def by_user(self) -> Tensor:
        """The events' positions, grouped by user and then in log order."""
        return self.events.user.argsort(stable=True).int()

    @cached_property
    def user_starts(self) -> Tensor:
        """Where each user's events begin in `by_user`."""
        return starts_of(self.events_by_user)

    def events_of(self, users: Tensor) -> Events:
        """The events of each given user in turn, with `user` as a position in `users`."""
        owner, places = runs(self.events_by_user[users] * (users >= 0))
        positions = self.by_user[places.add_(self.user_starts[users][owner])].long()
        return replace(self.events[positions], user=owner).cast(torch.int64)

    def pairs(self, events: Events) -> Tensor:
        """One number for each event's (user, item)."""
        return (events.user.long() * len(self.ids.item)).add_(events.item)

    def signatures(self, events: Events) -> Tensor:
        """A hash of each event's triple that depends on the ids alone, not on their rows."""
        signature = torch.zeros_like(events.time)
        for axis in ("user", "relation", "item"):
            hashes, rows = getattr(self.ids, axis).hashes.to(self.device), getattr(events, axis)
            signature.mul_(0x2545F4914F6CDD1D)  # wraps around
            signature.add_(hashes.index_select(0, rows.flatten()).view_as(rows))
        return signature
