"""Gradient descent with weight decay, on some rows of a table or on a whole module."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from gub_pipeline.core.nadam import RowNadam


class RowDescent(RowNadam):
    """Only the rows that a step touches decay."""

    def __init__(self, table: Tensor, learning_rate: float, decay: float) -> None:
        super().__init__(table, learning_rate)
        self.decay = decay

    def step(self, rows: Tensor, gradient: Tensor) -> None:
        if not len(rows):
            return
        stepped = self.stepped(rows, gradient, self.schedule(1)[0])
        self.table.index_copy_(0, rows, stepped.mul_(1 - self.decay * self.learning_rate))


class ModuleDescent(RowDescent):
    """Makes a module's parameters views of one row, and steps them together."""

    def __init__(self, module: nn.Module, learning_rate: float, decay: float) -> None:
        self.parameters = list(module.parameters())
        row = parameters_to_vector(self.parameters).detach()
        vector_to_parameters(row, self.parameters)
        super().__init__(row[None], learning_rate, decay)

    def descend(
        self, loss: Tensor, *leaves: Tensor, pool: Callable[[Tensor], Tensor] = lambda row: row
    ) -> tuple[Tensor, ...]:
        """Step the module along the gradient's direction, and return the leaves' gradients."""
        gradients = torch.autograd.grad(loss, [*leaves, *self.parameters], materialize_grads=True)
        row = pool(torch.cat([each.flatten() for each in gradients[len(leaves) :]]))[None]
        self.step(row.new_zeros(1, dtype=torch.int64), row / row.norm().clamp(min=1))
        return gradients[: len(leaves)]
