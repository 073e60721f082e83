"""The best k items of each request: from the model's shortlist, or else from all its scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from gub_pipeline.core.columns import Columns
from gub_pipeline.core.model import Model
from gub_pipeline.core.ranking import BARRED, allowed_scores, allowed_shortlist
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.search import Space, best_first, top


@dataclass(frozen=True, eq=False)
class Lists(Columns):
    """[requests, k], best first. A list ends at its first BARRED score."""

    items: Tensor
    scores: Tensor
    served: Tensor  # False where the list is the fallback

    def rows(self) -> Iterator[tuple[list[int], list[float], bool]]:
        return zip(self.items.tolist(), self.scores.tolist(), self.served.tolist(), strict=True)


@dataclass(frozen=True, eq=False)
class Filter:
    """One request's own limits, in rows of items."""

    only: Tensor | None = None
    never: Tensor | None = None

    def apply(self, scores: Tensor) -> None:
        """Bar what is filtered out, among the scores of all items."""
        if self.only is not None:
            scores += torch.full_like(scores, BARRED).index_fill_(0, self.only, 0)
        if self.never is not None:
            scores[self.never] = BARRED


def best_lists(
    model: Model, space: Space | None, requests: Requests, k: int, filters: Sequence[Filter] = ()
) -> Lists:
    """Only the requests that the shortlist leaves short of k available items are scored in full."""
    graph, count, k = requests.graph, len(requests), min(k, len(requests.graph.ids.item))
    scores = torch.full((count, k), BARRED, device=graph.device)
    served = torch.ones_like(requests.users, dtype=torch.bool)
    lists = Lists(torch.zeros_like(scores, dtype=torch.int64), scores, served)
    wide = [own.only is None for own in filters] or [True]  # a shortlist is no use to the others
    found = allowed_shortlist(model, requests, k, space) if any(wide) else None
    if found is not None and found[0].shape[1] >= k:
        items, scores = found
        offered = graph.attributes.available[items] & graph.catalogue[items]
        scores.masked_fill_(~(offered & served.new_tensor(wide)[:, None]), BARRED)
        for row, own in enumerate(filters):
            if own.never is not None:
                scores[row].masked_fill_(torch.isin(items[row], own.never), BARRED)
        lists.items[:], lists.scores[:] = best_first(items, scores, k)
    short = (lists.scores[:, -1] == BARRED).nonzero()[:, 0]
    for part, block in requests.select(short).blocks() if len(short) else ():
        rows = short[part]
        scores, lists.served[rows] = allowed_scores(model, block)
        scores.index_fill_(1, (~graph.attributes.available).nonzero()[:, 0], BARRED)
        for place, row in enumerate(rows.tolist() if filters else ()):
            filters[row].apply(scores[place])
        items = top(scores, k)
        lists.items[rows], lists.scores[rows] = best_first(items, scores.gather(1, items), k)
    return lists
