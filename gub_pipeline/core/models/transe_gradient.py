"""The paper's loss, with the gradient written by hand.

A group of triples shares its corruptions, so their distances come from matrix products.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

TINY = 1e-6  # the least squared distance that is divided by
FEW_ACTIVE = 0.2  # below this share of pairs within the margin, a CPU gains by skipping the rest


def margin_gradient(
    table: Tensor,
    triples: Tensor,
    corruptions: Tensor,
    relations: Tensor,
    margin: float,
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor]:
    """The sum of max(0, margin + d(u + r, i) - d(u' + r, i')), and its gradient.

    `triples` is [3, n]: rows of users, items and relations. `corruptions` is [2, groups, m]:
    rows of items, then of users, for each equal part of the triples. `relations` is every
    relation's row. The gradient has a row for each user, item, corruption and relation, in order.
    """
    n, (_, groups, m), dim = triples.shape[1], corruptions.shape, table.shape[1]
    ends, shift = triples[:2], triples[2].expand(2, n)
    signs = table.new_ones(2, n, 2)
    signs[1, :, 1].neg_()
    # d(u + r, i') is measured from u + r, and d(u' + r, i) from i - r. These anchors, the rivals
    # and the relations are read in one pass, into the tensor that then becomes the gradient.
    singles = torch.cat([corruptions.flatten(), relations])
    parts = torch.cat([torch.stack([ends, shift], 2).flatten(), singles])
    starts = torch.arange(2 * n + len(singles), device=table.device)
    factors = pad(signs.flatten(), (0, len(singles)), value=1)
    starts += starts.clamp(max=2 * n)
    vectors = embedding_bag(parts, table, starts, mode="sum", per_sample_weights=factors)
    sizes = [2 * n, 2 * groups * m, len(relations)]
    of_ends, rivals, of_relations = vectors.split(sizes)
    anchors, rivals = of_ends.view(2 * groups, -1, dim), rivals.view(2 * groups, m, dim)
    gap = table.index_select(0, triples[1])
    true = torch.sub(of_ends[:n], gap, out=gap).norm(dim=1)

    # Each pair has a cell in [2 * groups, m, triples of a group].
    low_anchors = anchors.to(dtype)
    squares = vectors.norm(dim=1).square_().split(sizes)
    squared = squares[0].view(2 * groups, 1, -1) + squares[1].view(2 * groups, m, 1)
    inverse = _add_product(squared, rivals.to(dtype), low_anchors.mT, -2).clamp_(min=TINY).rsqrt()
    reach = (true + margin).repeat(2).view(2 * groups, 1, -1)
    losses = torch.addcmul(reach, squared, inverse, value=-1, out=squared).relu_()
    own = ends.flip(0).view(2 * groups, 1, -1).int()
    active = torch.empty_like(losses)
    losses.mul_(torch.ne(own, corruptions.view(-1, m, 1).int(), out=active))
    weights = inverse.mul_(torch.sign(losses, out=active))
    counts = active.sum(1).view(2, n).sum(0)
    if table.is_cpu and dtype == table.dtype and counts.sum() < FEW_ACTIVE * active.numel():
        _pull_sparsely(weights, rivals, anchors)
    else:
        low_weights, low_rivals = weights.to(dtype), rivals.to(dtype, copy=True)
        _add_product(rivals.mul_(weights.sum(2).neg_()[..., None]), low_weights, low_anchors)
        _add_product(anchors.mul_(weights.sum(1).neg_()[..., None]), low_weights.mT, low_rivals)
    pull = (counts / true.clamp_(min=TINY**0.5))[:, None]
    of_ends[:n].addcmul_(gap, pull)
    uses = (relations[:, None, None] == shift) * signs[:, :, 1]
    torch.mm(uses.flatten(1), of_ends, out=of_relations)
    of_ends[n:].addcmul_(gap, pull, value=-1)
    return losses.sum(), vectors


def _add_product(total: Tensor, left: Tensor, right: Tensor, times: int = 1) -> Tensor:
    if left.dtype == total.dtype:
        return total.baddbmm_(left, right, alpha=times)
    return total.add_(left @ right, alpha=times)


def _pull_sparsely(weights: Tensor, rivals: Tensor, anchors: Tensor) -> None:
    """As the dense products do, but skipping the zeros: the pairs that are past the margin."""
    groups, m, n = weights.shape
    cells = np.flatnonzero(weights.numpy() != 0)
    factors, rival = weights.numpy().take(cells), cells // n
    anchor = cells - (rival - rival // m) * n
    order = anchor.astype(np.min_scalar_type(groups * n)).argsort(stable=True)  # a radix sort
    pulls = [
        _summed(anchors, anchor, factors, rival, groups * m),
        _summed(rivals, rival[order], factors[order], anchor[order], groups * n),
    ]
    for own, pull, total in zip(
        (rivals, anchors), pulls, (weights.sum(2), weights.sum(1)), strict=True
    ):
        torch.addcmul(pull.view_as(own), own, total[..., None], value=-1, out=own)


def _summed(vectors: Tensor, rows: NDArray, factors: NDArray, bags: NDArray, count: int) -> Tensor:
    parts, starts, weights = map(
        torch.from_numpy, (rows, bags.searchsorted(np.arange(count)), factors)
    )
    return embedding_bag(
        parts, vectors.flatten(0, 1), starts, mode="sum", per_sample_weights=weights
    )
