"""Tables whose columns are tensors."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor


class Columns:
    """A dataclass of tensors that have one length."""

    def __len__(self) -> int:
        return len(next(iter(self.columns().values())))

    def columns(self) -> dict[str, Tensor]:
        return vars(self)

    def __getitem__(self, index: Tensor | slice | tuple[slice, ...]) -> Self:
        def rows(column: Tensor) -> Tensor:
            if isinstance(index, Tensor) and index.dim() == 1 and index.dtype != torch.bool:
                return column.index_select(0, index.to(column.device))  # several times faster
            return column[index]

        return type(self)(**{name: rows(column) for name, column in self.columns().items()})

    def to(self, device: torch.device | str) -> Self:
        return type(self)(**{name: column.to(device) for name, column in self.columns().items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names = parts[0].columns()
        return cls(**{name: torch.cat([getattr(part, name) for part in parts]) for name in names})

    def __add__(self, other: Self) -> Self:
        return self.joined([self, other])
