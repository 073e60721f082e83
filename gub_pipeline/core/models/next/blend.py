"""A small network that weighs each candidate's signals, fitted by a softmax over each list."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from gub_pipeline.core.columns import Columns
from gub_pipeline.core.devices import product_dtype
from gub_pipeline.core.models.next.descent import ModuleDescent
from gub_pipeline.core.models.next.signals import AHEAD, CONTEXT, FLAGS, WIDTHS, columns_of

HIDDEN = (48, 16)
BATCH = 64  # requests in a step; fewer when there are few
RATE = 0.01
WEIGHT_DECAY = 0.5
DROPPED, JITTER = 0.2, 0.45  # of the signals, and on the context, of a request ahead: see _blurred
HEARD = 0.25  # scales what the MLP gets from the network, which only some requests have
WARM_UP = 20  # steps
NOT_OFFERED = -1e4


@dataclass(frozen=True, eq=False)
class Slates(Columns):
    """Each request's candidates."""

    items: Tensor  # [requests, candidates]
    offered: Tensor  # False where a small catalogue left nothing better than a barred item
    signals: Tensor  # [requests, candidates, width]
    context: Tensor  # [requests, CONTEXT]


class Blend(nn.Module):
    """Each signal has a weight that depends on the request, and an MLP adds what that misses.

    The network's score is added on, with a trust that depends on the user alone. For a request
    ahead of training that is all it does: few such answers are unknown to the network, and they
    all come from one period, which a freer fit would learn by heart.
    """

    fitted: Tensor

    def __init__(self) -> None:
        super().__init__()
        width, (first, second) = sum(WIDTHS.values()), HIDDEN
        self.situation, self.setting = nn.Linear(CONTEXT + 1, 32), nn.Linear(32, first + width)
        self.first, self.second = nn.Linear(width, first, bias=False), nn.Linear(first, second)
        self.last = nn.Linear(second, 1, bias=False)
        self.trust = nn.Linear(AHEAD + 2, 1)
        for weights in (*self.setting.parameters(), *self.trust.parameters(), self.last.weight):
            nn.init.zeros_(weights)
        self.register_buffer("fitted", torch.tensor(False))

    def forward(self, slates: Slates) -> Tensor:
        """The log of each candidate's chance of being the answer."""
        within = 1 - slates.context[:, AHEAD, None]
        heard = torch.ones_like(slates.signals[:, 0])
        heard[:, columns_of("network")] = within * HEARD
        signals = slates.signals * heard[:, None]
        context = torch.cat([slates.context, signals[:, 0, WIDTHS["network"] - 1, None]], 1)
        setting = self.setting(self.situation(context).relu())
        shift, weights = setting[:, None].split([self.first.out_features, signals.shape[2]], 2)
        refined = self.last(self.second((self.first(signals) + shift).relu_()).relu())[:, :, 0]
        scores = (weights @ signals.mT)[:, 0].float() + refined
        trust = (3 * self.trust(slates.context[:, : AHEAD + 2]) - 2 * (1 - within)).sigmoid()
        scores = scores + 2 * trust * slates.signals[:, :, 0]
        return scores.masked_fill(~slates.offered, NOT_OFFERED).log_softmax(1)

    @torch.enable_grad()
    def fit(self, slates: Slates, marks: Tensor, rows: Tensor, passes: float, pace: float) -> None:
        """Learn from some rows. `marks` holds each candidate's weight as a right answer."""
        if not len(rows):
            return
        device, dtype = rows.device, product_dtype(rows.device)
        orders = [torch.randperm(len(rows), device=device) for _ in range(math.ceil(passes))]
        rows_in_turn = rows[torch.cat(orders)[: math.ceil(passes * len(rows))]]
        batches = rows_in_turn.split(min(BATCH, 8 + len(rows) // 64))
        descent = ModuleDescent(self, RATE, WEIGHT_DECAY)
        for step, batch in enumerate(batches):
            descent.learning_rate = RATE * pace * min((step + 1) / WARM_UP, 1 - step / len(batches))
            part = _blurred(slates[batch], dtype)
            with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
                chances = self(part)
            descent.descend(-(chances * marks[batch]).sum() / BATCH)
        self.fitted.fill_(True)


def _blurred(slates: Slates, dtype: torch.dtype) -> Slates:
    """Requests after nearby cuts share users and answers. Unblurred, they are learned by heart."""
    ahead = slates.context[:, AHEAD, None]
    kept = torch.rand(slates.signals[:, 0].shape, device=ahead.device) >= DROPPED * ahead
    kept[:, columns_of("network")] = True
    noise = torch.randn_like(slates.context) * (JITTER * ahead)
    noise[:, FLAGS] = 0
    signals = slates.signals.to(dtype) * kept[:, None]
    return replace(slates, signals=signals, context=slates.context + noise)
