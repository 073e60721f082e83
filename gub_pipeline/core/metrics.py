"""HR and NDCG from the ranks of held-out items."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gub_pipeline.core.columns import Columns

CUTOFFS = (5, 10, 15, 20)
SCOPES = ("sampled", "full")
METRICS = {f"{metric}_at_{k}": (metric, k) for metric in ("hr", "ndcg") for k in CUTOFFS}
MISS = 2**31 - 1  # the rank of an item that the model cannot score
Z95 = 1.96


@dataclass(frozen=True, eq=False)
class Ranks(Columns):
    """Where each held-out item came, from 1: [requests, answers], 0 where there is no answer."""

    full: Tensor  # in the whole catalogue
    sampled: Tensor  # among the user's negatives

    def per_user(self, scope: str, metric: str, k: int = 10) -> Tensor:
        """One figure a user. `scope` is "full" or "sampled"; `metric` is "hr" or "ndcg"."""
        ranks = getattr(self, scope).double()
        asked = ranks > 0
        hits = asked & (ranks <= k) & (ranks < MISS)
        gains = hits.double() if metric == "hr" else hits / torch.log2(ranks.clamp(min=1) + 1)
        if scope == "sampled":  # each answer has a list of its own
            return gains.sum(1) / asked.sum(1)
        if metric == "hr":
            return gains.amax(1)
        places = asked.cumsum(1)
        return gains.sum(1) / ((asked & (places <= k)) / torch.log2(places.clamp(min=1) + 1)).sum(1)

    def summary(self) -> dict[str, dict[str, float]]:
        """Every metric, with the half-width of its 95% interval as `NAME_ci95`."""
        figures: dict[str, dict[str, float]] = {scope: {} for scope in SCOPES}
        for scope, table in figures.items():
            for name, (metric, k) in METRICS.items():
                table[name], table[f"{name}_ci95"] = interval(self.per_user(scope, metric, k))
        return figures


def interval(values: Tensor) -> tuple[float, float]:
    """The mean and the half-width of its 95% interval. One value tells nothing: its width is 1."""
    spread = Z95 * float(values.std()) / len(values) ** 0.5 if len(values) > 1 else 1.0
    return float(values.mean()), spread
