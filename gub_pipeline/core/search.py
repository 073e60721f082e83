"""Finding each request's best items, without ranking the rest. Lists are padded with -1."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from gub_pipeline.core.keys import occurrence
from gub_pipeline.core.pairs import Pairs

ABSENT = -1e30  # the score of an item that must not be found; infinity would make NaN in a product
TILE_SCORES = {"cpu": 1 << 25, "cuda": 1 << 28}


class Space:
    """An item scores its vector's dot product with a point, plus an offset. The search is exact."""

    def __init__(self, vectors: Tensor, offsets: Tensor | float, present: Tensor) -> None:
        self.present = present
        self.keys = torch.cat([vectors, torch.where(present, offsets, ABSENT)[:, None]], 1)

    def nearest(self, points: Tensor, count: int, barred: Pairs) -> Tensor:
        """The best items for each point, best first: [points, count]."""
        parts = -(-len(points) * len(self.keys) // TILE_SCORES[points.device.type])
        blocks = pad(points, (0, 1), value=1).tensor_split(parts)
        tile = self.keys.new_empty(len(blocks[0]), len(self.keys))
        return torch.cat(
            [
                best_allowed(torch.mm(some, self.keys.T, out=tile[: len(some)]), count, own)
                for some, own in zip(blocks, barred.split(parts), strict=True)
            ]
        )


def best_allowed(scores: Tensor, count: int, barred: Pairs) -> Tensor:
    """The columns of each row's highest scores, best first. The scores are left as they were."""
    cells = barred.rows, barred.columns
    hidden = scores[cells]
    scores[cells] = ABSENT
    items = top(scores, min(count, scores.shape[1]))
    items, best = best_first(items, scores.gather(1, items), count)
    scores[cells] = hidden
    return items.masked_fill_(best <= ABSENT / 2, -1)


def best_first(items: Tensor, scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's best items and their scores. Among equal scores, the lower item comes first."""
    items, order = items.sort()
    scores, order = scores.gather(1, order).sort(descending=True, stable=True)
    return items.gather(1, order[:, :count]), scores[:, :count]


def first_allowed(items: Tensor, count: int, barred: Pairs) -> Tensor:
    """The first of each row's items that are not barred."""
    rows = torch.arange(len(items), device=items.device)[:, None]
    allowed = (items >= 0) & ~barred.holds(rows, items)
    places = allowed.cumsum(1).mul_(allowed).clamp_(max=count + 1)
    return items.new_full((len(items), count + 2), -1).scatter_(1, places, items)[:, 1:-1]


def leaders(order: Tensor, count: int, barred: Pairs) -> Tensor:
    """Each request's best items, where all share one order."""
    depth = count + int(barred.counts.max())
    return first_allowed(order[:depth].expand(len(barred.counts), -1), count, barred)


def heaviest(
    rows: Tensor,
    items: Tensor,
    weights: Tensor,
    count: int,
    barred: Pairs,
    base: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Each row's items with the highest sums of weights, plus the item's `base`; and those sums."""
    kept = (~barred.holds(rows, items)).nonzero()[:, 0]
    pairs, pair = (rows[kept] * barred.width + items[kept]).unique(return_inverse=True)
    rows, items = pairs // barred.width, pairs % barred.width
    sums = weights.new_zeros(len(pairs)) if base is None else base[items]
    order = sums.index_add_(0, pair, weights[kept]).argsort(descending=True, stable=True)
    cells = rows[order], occurrence(rows[order]).clamp_(max=count)
    found = items.new_full((len(barred.counts), count + 1), -1).index_put_(cells, items[order])
    return found[:, :-1], sums.new_zeros(found.shape).index_put_(cells, sums[order])[:, :-1]


def in_order(scores: Tensor, present: Tensor) -> Tensor:
    """The items that are present, best first."""
    order = scores.argsort(descending=True, stable=True)
    return order[present[order]]


def top(scores: Tensor, count: int) -> Tensor:
    """The columns of each row's highest scores. In a long row, whole groups are ruled out first."""
    width = scores.shape[1]
    depth = int((width / count) ** 0.5)
    if depth < 4:
        return scores.topk(count, sorted=False).indices
    groups = width // depth
    peaks = scores[:, : groups * depth].unflatten(1, (depth, groups)).amax(1)
    offsets = torch.arange(depth, device=scores.device) * groups
    columns = (peaks.topk(count, sorted=False).indices[:, None] + offsets[:, None]).flatten(1)
    rest = torch.arange(groups * depth, width, device=scores.device).expand(len(scores), -1)
    columns = torch.cat([columns, rest], 1)
    return columns.gather(1, scores.gather(1, columns).topk(count, sorted=False).indices)
