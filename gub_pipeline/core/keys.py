"""Sets and runs of integers, in little more memory than the integers take."""

import numpy as np
import torch
from torch import Tensor

AT_ONCE = 1 << 22


def distinct(keys: Tensor) -> Tensor:
    """As `Tensor.unique`, which on a CPU is slower and needs five times the memory."""
    if not keys.is_cpu:
        return keys.unique()
    return torch.from_numpy(np.sort(keys.numpy(), None)).unique_consecutive()


def among(keys: Tensor, ordered: Tensor) -> Tensor:
    """As `torch.isin`, where the second tensor is in rising order."""
    found = torch.zeros_like(keys, dtype=torch.bool, memory_format=torch.contiguous_format)
    if len(ordered):
        parts = zip(keys.flatten().split(AT_ONCE), found.view(-1).split(AT_ONCE), strict=True)
        for some, out in parts:
            torch.lt(places_of(some.contiguous(), ordered), len(ordered), out=out)
    return found


def places_of(keys: Tensor, ordered: Tensor) -> Tensor:
    """Where each key is in its row of `ordered`, or the row's length if it is not there."""
    length = ordered.shape[-1]
    places = torch.searchsorted(ordered, keys).clamp_(max=length - 1)
    return places.masked_fill_(ordered.gather(-1, places) != keys, length)


def occurrence(keys: Tensor) -> Tensor:
    """For each key, how many equal ones come before it."""
    ordered, order = keys.sort(stable=True)
    return torch.empty_like(order).scatter_(
        0, order, runs(ordered.unique_consecutive(return_counts=True)[1])[1]
    )


def starts_of(counts: Tensor) -> Tensor:
    """Where each run begins, if runs of these lengths are laid end to end."""
    return counts.cumsum(0) - counts


def runs(counts: Tensor) -> tuple[Tensor, Tensor]:
    """For runs of these lengths laid end to end: each member's run, and its place in that."""
    owner = torch.repeat_interleave(counts)
    return owner, torch.arange(len(owner), device=counts.device).sub_(starts_of(counts)[owner])
