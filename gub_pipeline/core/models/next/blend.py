"""A small network that weighs each candidate's signals, fitted by a softmax over each list."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gub_pipeline.core.devices import product_dtype
from gub_pipeline.core.graph import Columns
from gub_pipeline.core.models.next.signals import CONTEXT, WIDTHS

HIDDEN = (64, 32)
BATCH = 64
RATE = 0.01
WEIGHT_DECAY = 0.1
NOT_OFFERED = -1e4


@dataclass(frozen=True, eq=False)
class Slates(Columns):
    """Each request's candidates."""

    items: Tensor  # [requests, candidates]
    offered: Tensor  # False where a small catalogue left nothing better than a barred item
    signals: Tensor  # [requests, candidates, signals]
    context: Tensor  # [requests, CONTEXT]


class Blend(nn.Module):
    """Each signal has a weight that depends on the request, and an MLP adds what that misses."""

    fitted: Tensor

    def __init__(self) -> None:
        super().__init__()
        width, (first, second) = sum(WIDTHS.values()), HIDDEN
        self.setting = nn.Sequential(
            nn.Linear(CONTEXT, 32), nn.ReLU(), nn.Linear(32, first + width)
        )
        self.first = nn.Linear(width, first, bias=False)
        self.rest = nn.Sequential(nn.ReLU(True), nn.Linear(first, second), nn.ReLU(True))
        self.last = nn.Linear(second, 1, bias=False)
        for weights in self.setting[2].parameters():
            nn.init.zeros_(weights)
        self.register_buffer("fitted", torch.tensor(False))

    def forward(self, slates: Slates) -> Tensor:
        """The log of each candidate's chance of being the answer."""
        signals = slates.signals
        shift, weights = self.setting(slates.context).split([HIDDEN[0], signals.shape[2]], 1)
        refined = self.last(self.rest(self.first(signals) + shift[:, None]))[:, :, 0]
        scores = (signals * weights[:, None]).sum(2).float() + refined + 2 * signals[:, :, 0]
        return scores.masked_fill(~slates.offered, NOT_OFFERED).log_softmax(1)

    @torch.enable_grad()
    def fit(
        self, slates: Slates, answers: Tensor, rows: Tensor, passes: float, pace: float
    ) -> None:
        """Learn from some rows. `answers` holds each candidate's weight as a right answer."""
        if not len(rows):
            return
        device, dtype = rows.device, product_dtype(rows.device)
        orders = [torch.randperm(len(rows), device=device) for _ in range(math.ceil(passes))]
        batches = rows[torch.cat(orders)[: math.ceil(passes * len(rows))]].split(BATCH)
        optimizer = torch.optim.AdamW(self.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
        for step, batch in enumerate(batches):
            ramp = min((step + 1) / 20, 1 - step / len(batches))
            optimizer.param_groups[0]["lr"] = RATE * pace * ramp
            part = slates[batch]
            part = Slates(part.items, part.offered, part.signals.to(dtype), part.context)
            with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                loss = -(self(part) * answers[batch]).sum() / BATCH
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(self.parameters(), 1.0)
            optimizer.step()
        optimizer.zero_grad()
        self.fitted.fill_(True)
