"""Tables of vectors, and reading them in ways whose gradients are fast."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag


def table(rows: int, dim: int, spread: float = 0.01) -> nn.Parameter:
    return nn.Parameter(spread * torch.randn(rows, dim))


def lookup(vectors: Tensor, rows: Tensor) -> Tensor:
    """`vectors[rows]`, with a gradient that is several times faster on a CPU."""
    return vectors.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def dots(queries: Tensor, vectors: Tensor, rows: Tensor) -> Tensor:
    """Each of `queries` [batch, dim] times each of its `rows` [batch, n] of `vectors`."""
    return _Dots.apply(queries, vectors, rows)


class _Dots(torch.autograd.Function):
    """Both gradients are weighted sums of rows, so neither needs a [batch, n, dim] tensor."""

    @staticmethod
    def forward(context: Any, queries: Tensor, vectors: Tensor, rows: Tensor) -> Tensor:
        context.save_for_backward(queries.detach(), vectors.detach(), rows)
        return lookup(vectors, rows).mul_(queries[:, None]).sum(2)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (queries, vectors, rows), weights = context.saved_tensors, gradients[0].contiguous()
        of_queries = embedding_bag(rows, vectors, mode="sum", per_sample_weights=weights)
        ordered, order = rows.flatten().sort(stable=True)
        starts = torch.searchsorted(ordered, torch.arange(len(vectors), device=rows.device))
        owners, weights = order // rows.shape[1], lookup(weights.flatten(), order)
        of_vectors = embedding_bag(owners, queries, starts, mode="sum", per_sample_weights=weights)
        return of_queries, of_vectors, None
