"""Nadam over a few rows of a table, so that a step's cost does not depend on the table's size."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

BETA1, BETA2, EPSILON, MOMENTUM_DECAY = 0.9, 0.999, 1e-8, 0.004  # as in torch.optim.NAdam


def scaled_rows(table: Tensor, rows: Tensor, factor: float) -> Tensor:
    """Read and scale in one pass."""
    factors = table.new_full((len(rows), 1), factor)
    return embedding_bag(rows[:, None], table, mode="sum", per_sample_weights=factors)


def put_rows(table: Tensor, rows: Tensor, values: Tensor) -> None:
    """torch copies rows a number at a time, so it is told that they hold fewer, wider numbers."""
    wide = torch.complex128 if table.shape[1] % 4 == 0 else table.dtype
    table.view(wide).index_copy_(0, rows, values.view(wide))


class RowNadam:
    """Equal to torch.optim.NAdam when every step touches every row."""

    def __init__(self, table: Tensor, learning_rate: float) -> None:
        self.table, self.learning_rate = table, learning_rate
        self.means, self.squares = torch.zeros_like(table), torch.zeros_like(table)
        self.steps, self.momentum_product = 0, 1.0

    def schedule(self, count: int) -> Tensor:
        """The two coefficients of each of the next steps, on the table's device: [count, 2]."""
        step = torch.arange(self.steps + 1, self.steps + count + 2, dtype=torch.float64)
        momentum = BETA1 * (1 - 0.5 * 0.96 ** (step * MOMENTUM_DECAY))
        product = self.momentum_product * momentum.cumprod(0)
        of_gradient = (1 - momentum[:-1]) / (1 - product[:-1])
        of_mean = momentum[1:] / (1 - product[1:])
        total = of_gradient + of_mean
        size = self.learning_rate * total * (1 - BETA2 ** step[:-1]).sqrt()
        self.steps, self.momentum_product = self.steps + count, float(product[-2])
        return torch.stack([of_mean / total, -size], 1).to(self.table, non_blocking=True)

    def stepped(self, rows: Tensor, gradient: Tensor, coefficients: Tensor) -> Tensor:
        """The rows' next values, for the caller to store. The gradient is overwritten."""
        means = scaled_rows(self.means, rows, BETA1).add_(gradient, alpha=1 - BETA1)
        squares = scaled_rows(self.squares, rows, BETA2)
        squares.addcmul_(gradient, gradient, value=1 - BETA2)
        put_rows(self.means, rows, means)
        put_rows(self.squares, rows, squares)
        direction = gradient.lerp_(means, coefficients[0])
        sizes = squares.add_(EPSILON**2).rsqrt_().mul_(coefficients[1])
        return torch.index_select(self.table, 0, rows, out=means).addcmul_(direction, sizes)
