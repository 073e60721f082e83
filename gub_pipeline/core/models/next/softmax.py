"""A softmax of each right answer against rivals that a whole step shares."""

import torch
from torch import Tensor

from gub_pipeline.core.devices import product_dtype


class Rivals:
    """Draws items by the root of their popularity. A small catalogue is taken whole."""

    def __init__(self, counts: Tensor, draws: int) -> None:
        chances = counts.double().sqrt()
        chances /= chances.sum()
        self.draws, self.pool, self.ladder = draws, counts.nonzero()[:, 0], chances.cumsum(0)
        drawn = -torch.expm1(draws * torch.log1p(-chances))
        self.corrections = (drawn.log() if len(self.pool) > draws else 0 * drawn).float()

    def draw(self) -> tuple[Tensor, Tensor]:
        """Distinct items, and the log of each one's chance of being among them."""
        items = self.pool
        if len(items) > self.draws:
            rungs = torch.rand(self.draws, dtype=torch.float64, device=items.device)
            items = torch.searchsorted(self.ladder, rungs * self.ladder[-1], right=True).unique()
        return items, self.corrections[items]


def cross_entropy(
    heads: Tensor,
    answers: Tensor,
    rivals: Tensor,
    corrections: Tensor,
    barred: Tensor,
    weights: Tensor,
) -> Tensor:
    """The weighted sum of -log(the answer's chance), with a gradient that is written by hand.

    `heads` and `answers` are [n, dim] and `rivals` is [m, dim]. `barred` lists for each head the
    rivals that it ignores, padded with m.
    """
    with torch.no_grad():
        dtype = product_dtype(heads.device)
        columns = torch.cat([rivals, rivals[:1]]).to(dtype)  # the last is for the answer
        offsets = -torch.cat([corrections, corrections[:1]]).to(dtype)
        logits = torch.addmm(offsets, heads.to(dtype), columns.T).scatter_(1, barred, -torch.inf)
        logits[:, -1] = (heads * answers).sum(1)
        chances = torch.softmax(logits, 1, out=logits)
        right = chances[:, -1].to(heads.dtype, copy=True)
        chances[:, -1] = 0
        pull = ((right - 1) * weights)[:, None]
        of_heads = (chances @ columns) * weights[:, None] + pull * answers
        of_rivals = ((heads * weights[:, None]).to(dtype).T @ chances).T[:-1]
        of_answers, loss = pull * heads, -(right.clamp(min=1e-30).log() * weights).sum()
    linear = (heads * of_heads).sum() + (answers * of_answers).sum() + (rivals * of_rivals).sum()
    return loss + (linear - linear.detach())
