"""What the workers of one training say to each other. For a lone process it all does nothing.

Every worker holds the whole model and takes every step, so their copies stay equal.
"""

from contextlib import AbstractContextManager, nullcontext

import torch
import torch.distributed as dist
from torch import Tensor

from gub_pipeline.core.devices import reproducible


def size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if size() > 1 else 0


def leads() -> bool:
    """Whether this is the worker that writes the results."""
    return rank() == 0


def meet() -> None:
    """Wait for the others, and fail if one is lost."""
    if size() > 1:
        dist.barrier()


def apart(device: torch.device) -> AbstractContextManager[None]:
    """For a while, each worker draws random numbers of its own."""
    if size() == 1:
        return nullcontext()
    return reproducible(int(torch.randint(2**31, ())) + rank(), device)


def summed(values: Tensor) -> Tensor:
    if size() > 1:
        dist.all_reduce(values)
    return values


def agreed(values: Tensor) -> Tensor:
    """The leader's values, which may have another length than this worker's."""
    if size() == 1:
        return values
    length = _lengths(values)[0]
    values = values if leads() else values.new_empty(length, *values.shape[1:])
    dist.broadcast(values, 0)
    return values


def pooled(rows: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """The rows that any worker touched, in rising order, and the sum of their gradients."""
    if size() == 1:
        return rows, gradient
    lengths = _lengths(rows)
    touched, places = torch.cat(_gathered(rows, lengths)).unique(return_inverse=True)
    total = gradient.new_zeros(len(touched), gradient.shape[1])
    for own, part in zip(places.split(lengths), _gathered(gradient, lengths), strict=True):
        total.index_add_(0, own, part)  # a worker at a time, so that all round alike
    return touched, total


def _lengths(values: Tensor) -> list[int]:
    lengths = torch.zeros(size(), dtype=torch.int64, device=values.device)
    lengths[rank()] = len(values)
    return summed(lengths).tolist()


def _gathered(values: Tensor, lengths: list[int]) -> list[Tensor]:
    parts = list(values.new_zeros(size(), max(*lengths, 1), *values.shape[1:]))
    own = torch.zeros_like(parts[0])
    own[: len(values)] = values
    dist.all_gather(parts, own)
    return [part[:length] for part, length in zip(parts, lengths, strict=True)]
