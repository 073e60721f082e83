"""A sparse matrix of ones, such as which users have which items."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from gub_pipeline.core.keys import among, distinct, runs, starts_of


@dataclass(frozen=True, eq=False)
class Pairs:
    """Distinct (row, column) pairs, in order of row and then column."""

    rows: Tensor
    columns: Tensor
    counts: Tensor  # how many pairs each row has
    width: int

    @classmethod
    def of(cls, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> "Pairs":
        height, width = shape
        keys = distinct(rows.long() * width + columns)
        return cls(keys // width, keys % width, (keys // width).bincount(minlength=height), width)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.counts), self.width

    def transposed(self) -> "Pairs":
        return Pairs.of(self.columns, self.rows, self.shape[::-1])

    def holds(self, rows: Tensor, columns: Tensor) -> Tensor:
        return among(rows * self.width + columns, self._keys)

    def select(self, rows: Tensor) -> "Pairs":
        """The given rows, numbered by their place in `rows`."""
        counts = self.counts[rows]
        owner, places = runs(counts)
        return Pairs(owner, self.columns[places + self._starts[rows][owner]], counts, self.width)

    def split(self, parts: int) -> Iterator["Pairs"]:
        """Runs of rows, cut as by `Tensor.tensor_split`. It waits for a GPU only once."""
        counts, first = self.counts.tensor_split(parts), 0
        sizes = torch.stack([part.sum() for part in counts]).tolist()
        for rows, columns, own in zip(
            self.rows.split(sizes), self.columns.split(sizes), counts, strict=True
        ):
            yield Pairs(rows - first, columns, own, self.width)
            first += len(own)

    def times(self, dense: Tensor, values: Tensor | None = None) -> Tensor:
        """This matrix times a dense one. `values`, one for each pair, replace the ones."""
        return embedding_bag(
            self.columns, dense, self._starts, mode="sum", per_sample_weights=values
        )

    @cached_property
    def _keys(self) -> Tensor:
        return self.rows * self.width + self.columns

    @cached_property
    def _starts(self) -> Tensor:
        return starts_of(self.counts)
