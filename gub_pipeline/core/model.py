"""What every model is: something that trains by epochs and scores requests."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from gub_pipeline.core.devices import keep_freed_memory
from gub_pipeline.core.graph import Graph, Ids
from gub_pipeline.core.keys import distinct
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.search import Space
from gub_pipeline.core.split import Holdout


def setting(default: Any, description: str, **bounds: float) -> Any:
    """A field of a model's Config. Bounds are pydantic's: gt, ge, lt, le."""
    finite = {"allow_inf_nan": False} if isinstance(default, float) else {}
    return field(default=default, metadata={"description": description, **bounds, **finite})


def changed_settings(config: Any) -> dict[str, Any]:
    """The fields of a model's Config that are not at their defaults."""
    usual = asdict(type(config)())
    return {key: value for key, value in asdict(config).items() if value != usual[key]}


@dataclass(frozen=True)
class Span:
    """A range of numbers for tuning to search."""

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Reason:
    """One thing that raised an item's score: a past event of the user's, or a signal."""

    signal: str
    weight: float
    item: int | None = None
    relation: int | None = None


class Model(nn.Module):
    """A model knows nothing of files, masking, top-k or MLflow, and of ids only how many."""

    @dataclass(frozen=True)
    class Config:
        """The model's settings. One that trains has `epochs` and `patience` among them."""

    SEARCH: ClassVar[dict[str, Span | tuple[Any, ...]]] = {}
    # For each tensor of the state dict that has a row for each id: the axes of its leading
    # dimensions, as named in Ids, or None. These rows follow their ids when the log changes.
    AXES: ClassVar[dict[str, tuple[str | None, ...]]] = {}
    # The tensors by which `epochs` tells what is new. A resumed phase needs them as it began.
    BOOKMARKS: ClassVar[tuple[str, ...]] = ()
    TEAMWORK: ClassVar[bool] = False  # whether `epochs` shares its work out among `team`
    # Patience does not run out while the loss shrinks by this factor an epoch, or faster.
    STEEP: ClassVar[float] = 0

    trained_users: Tensor
    trained_items: Tensor

    def __init__(self, config: Any, ids: Ids, rules: Rules) -> None:
        super().__init__()
        keep_freed_memory()
        self.config, self.ids, self.rules = config, ids, rules
        self.register_buffer("trained_users", torch.zeros(len(ids.user), dtype=torch.bool))
        self.register_buffer("trained_items", torch.zeros(len(ids.item), dtype=torch.bool))

    @classmethod
    def footprint(cls, config: Any, graph: Graph) -> int:
        """About how many bytes a fit needs, or 0 where that is not known."""
        return 0

    def score(self, requests: Requests) -> Tensor:
        """A new tensor of finite scores, [requests, items]; higher is better."""
        raise NotImplementedError

    def space(self, graph: Graph) -> Space | None:
        """The items' vectors, if this model finds its best items by a search among them."""
        return None

    def shortlist(self, requests: Requests, count: int, space: Any) -> tuple[Tensor, Tensor] | None:
        """The top of what `score` gives, without scoring every item; None if that cannot be had.

        It is items, padded with -1, and their scores: [requests, about `count`]. It has no item
        that the rules bar. `space` is what this model's `space` gave, or an index of that.
        """
        return None

    def epochs(self, graph: Graph, planned: int) -> Iterator[float]:
        """Train on from the present weights, and yield the mean loss after each epoch.

        The caller scores and saves the model between epochs, and stops after `planned` of them
        at the latest. A rule yields nothing.
        """
        return iter(())

    def catch_up(self, epochs: int, new_share: float) -> int:
        """Epochs needed to take in new triples, for a model that took `epochs` from cold."""
        return max(1, round(epochs * min(1, 0.1 + 2 * new_share)))

    def stopping(self, holdout: Holdout) -> Holdout:
        """The part of a validation holdout that may be scored after each epoch."""
        return holdout

    def reserved(self, graph: Graph) -> Tensor:
        """Which events of the last validation's graph training leaves until after `calibrate`."""
        return torch.zeros_like(graph.events.first)

    def calibrate(self, validated: Sequence[tuple[Self, Holdout]]) -> None:
        """Fit whatever is chosen on validation, in this model and in each of the given ones.

        Each is this model as it stood before it had seen that holdout.
        """

    def serve_from(self, moment: int) -> None:
        """Answer requests after a moment as in service, and earlier ones as a replay of the log."""

    def serves(self, requests: Requests) -> Tensor:
        """Which requests this model can answer. The others get what is trending."""
        return (requests.users >= 0) & self.trained_users[requests.users]

    def scorable(self, graph: Graph) -> Tensor:
        """Which items this model's scores mean something for."""
        return self.trained_items

    def similarity(self, graph: Graph, item: int) -> Tensor:
        """How alike each item is to one: by default, the cosine of their sets of users.

        It is -inf where there is nothing to go on.
        """
        events = graph.events
        shared = graph.events_of(events.user[events.item == item].unique())
        together = (graph.pairs(shared).unique() % len(graph.ids.item)).bincount(
            minlength=len(graph.ids.item)
        )
        users = graph.memo(
            "users by item",
            lambda: (distinct(graph.pairs(events)) % len(together)).bincount(
                minlength=len(together)
            ),
        )
        return (together / (users * users[item]).sqrt()).where(together > 0, -torch.inf)

    def reasons(self, request: Requests, items: Tensor) -> list[list[Reason]]:
        """For one request, what raised each item's score, the most first. May be empty."""
        return [[] for _ in items]

    def moved_to(self, ids: Ids, rules: Rules | None = None) -> Self:
        """This model over other vocabularies, on the CPU. New ids get untrained rows."""
        moved = type(self)(self.config, ids, rules or self.rules)
        known = {axis: getattr(self.ids, axis).rows(new.ids) for axis, new in vars(ids).items()}
        axes = {"trained_users": ("user",), "trained_items": ("item",), **self.AXES}
        state = moved.state_dict()
        for name, old in self.state_dict().items():
            if name not in axes:
                state[name] = old
                continue
            sources = [
                torch.arange(old.shape[dim]) if axis is None else known[axis]
                for dim, axis in enumerate(axes[name])
            ]
            rows = torch.meshgrid([(s >= 0).nonzero()[:, 0] for s in sources], indexing="ij")
            old_rows = torch.meshgrid([s[s >= 0] for s in sources], indexing="ij")
            state[name][rows] = old.cpu()[old_rows]
        moved.load_state_dict(state)
        return moved.eval()
