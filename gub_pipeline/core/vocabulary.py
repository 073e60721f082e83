"""Outside ids to table rows, and back."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from hashlib import blake2b

import numpy as np
import torch
from torch import Tensor

UNKNOWN = -1


class Vocabulary:
    """The ids of one kind of thing. An id's row is its position."""

    def __init__(self, ids: Sequence[str]) -> None:
        self.ids = list(ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, row: int) -> str:
        return self.ids[row]

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.ids)}

    def row(self, name: str) -> int:
        return self._rows.get(name, UNKNOWN)

    def rows(self, names: Iterable[str]) -> Tensor:
        """The row of each id, UNKNOWN where there is none."""
        return torch.tensor([self.row(name) for name in names], dtype=torch.int64)

    @cached_property
    def hashes(self) -> Tensor:
        """A 64-bit number for each id that is the same in every vocabulary and process."""
        digests = b"".join(blake2b(name.encode(), digest_size=8).digest() for name in self.ids)
        return torch.from_numpy(np.frombuffer(digests, "<i8").copy())
