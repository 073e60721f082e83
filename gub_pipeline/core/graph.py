"""The log as integers: who did what to which item, and when."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import torch
from torch import Tensor

from gub_pipeline.core.vocabulary import Vocabulary

SECOND = 1_000_000  # times are int64 microseconds since 1970, in UTC
HOUR = 3600 * SECOND
DAY = 24 * HOUR

T = TypeVar("T")


class Columns:
    """A dataclass of tensors that have one length."""

    def __len__(self) -> int:
        return len(next(iter(self.columns().values())))

    def columns(self) -> dict[str, Tensor]:
        return vars(self)

    def __getitem__(self, index: Tensor | slice) -> Self:
        return type(self)(**{name: column[index] for name, column in self.columns().items()})

    def to(self, device: torch.device | str) -> Self:
        return type(self)(**{name: column.to(device) for name, column in self.columns().items()})

    def __add__(self, other: Self) -> Self:
        more = other.columns()
        return type(self)(**{k: torch.cat([v, more[k]]) for k, v in self.columns().items()})


@dataclass(frozen=True, eq=False)
class Events(Columns):
    """Events, repeats included. `first` marks the one that dates its triple."""

    user: Tensor
    relation: Tensor
    item: Tensor
    time: Tensor
    first: Tensor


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
    """Events in log order. A part of a graph shares its ids, so some ids may have no events."""

    ids: Ids
    events: Events
    attributes: Attributes
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.events)

    @property
    def device(self) -> torch.device:
        return self.events.user.device

    def where(self, keep: Tensor) -> "Graph":
        return replace(self, events=self.events[keep])

    def to(self, device: torch.device | str) -> "Graph":
        return Graph(self.ids, self.events.to(device), self.attributes.to(device))

    def memo(self, key: Hashable, build: Callable[[], T]) -> T:
        """Something derived from this graph, built once and kept for as long as the graph."""
        if key not in self._memo:
            self._memo[key] = build()
        return self._memo[key]

    @cached_property
    def triples(self) -> Events:
        return self.events[self.events.first]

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
            items = self.triples.item[self.triples.relation == relation]
            return items.bincount(minlength=len(self.ids.item)).float()

        return self.memo(("popularity", relation), count)

    @cached_property
    def _by_user(self) -> tuple[Events, Tensor]:
        grouped = self.events[self.events.user.argsort(stable=True)]
        return grouped, self.events_by_user.cumsum(0) - self.events_by_user

    def events_of(self, users: Tensor) -> Events:
        """The events of each given user in turn, with `user` as a position in `users`."""
        grouped, starts = self._by_user
        counts = self.events_by_user[users] * (users >= 0)
        owner = torch.repeat_interleave(counts)
        shift = starts[users] - (counts.cumsum(0) - counts)
        rows = torch.arange(len(owner), device=self.device) + shift[owner]
        return replace(grouped[rows], user=owner)

    def pairs(self, events: Events) -> Tensor:
        """One number for each event's (user, item)."""
        return events.user * len(self.ids.item) + events.item

    def signatures(self, events: Events) -> Tensor:
        """A hash of each event's triple that depends on the ids alone, not on their rows."""
        signature = torch.zeros_like(events.user)
        for axis in ("user", "relation", "item"):
            hashes = getattr(self.ids, axis).hashes.to(self.device)[getattr(events, axis)]
            signature = signature * 0x2545F4914F6CDD1D + hashes  # wraps around
        return signature
