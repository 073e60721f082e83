"""A sparse matrix of ones, such as which users have which items."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


class Pairs:
    """The distinct (row, column) pairs among those given, in order of row and then column."""

    def __init__(self, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> None:
        self.shape, self.keys = shape, (rows * shape[1] + columns).unique()
        self.rows, self.columns = self.keys // shape[1], self.keys % shape[1]

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def counts(self) -> Tensor:
        """How many pairs each row has."""
        return self.rows.bincount(minlength=self.shape[0])

    @cached_property
    def starts(self) -> Tensor:
        return self.counts.cumsum(0) - self.counts

    def transposed(self) -> "Pairs":
        return Pairs(self.columns, self.rows, (self.shape[1], self.shape[0]))

    def holds(self, rows: Tensor, columns: Tensor) -> Tensor:
        keys = rows * self.shape[1] + columns
        return self.keys[torch.searchsorted(self.keys, keys).clamp_(max=len(self) - 1)] == keys

    def select(self, rows: Tensor) -> "Pairs":
        """The given rows, numbered by their place in `rows`."""
        counts = self.counts[rows]
        owner = torch.repeat_interleave(counts)
        shift = self.starts[rows] - (counts.cumsum(0) - counts)
        columns = self.columns[torch.arange(len(owner), device=rows.device) + shift[owner]]
        return Pairs(owner, columns, (len(rows), self.shape[1]))

    def times(self, dense: Tensor, values: Tensor | None = None) -> Tensor:
        """This matrix times a dense one. `values`, one for each pair, replace the ones."""
        return embedding_bag(
            self.columns, dense, self.starts, mode="sum", per_sample_weights=values
        )
