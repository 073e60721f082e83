"""From a user's latest events to the point near which the next item should lie."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, gelu, layer_norm

from gub_pipeline.core.graph import SECOND

HISTORY = 50  # how many of the latest triples make the head
DECAYS = (2.0, 0.5, 0.1, 0.01)  # where each pool's loss of weight for each step back starts
PAUSES = 16  # kinds of pause, each three times as long as the one before
KEY = 16
ATTEND = False
TIMED = True
WIDE = 2


@dataclass(frozen=True, eq=False)
class Windows:
    """Runs of HISTORY + n - 1 events. Each of n queries follows HISTORY of them, in turn."""

    relation: Tensor  # [windows, events]
    time: Tensor  # [windows, events]
    readable: Tensor  # [windows, n, events]: the query's user's own, among those HISTORY
    wanted: Tensor  # [windows, n], relations
    at: Tensor  # [windows, n]


def steps_back(queries: int, device: torch.device) -> Tensor:
    """How many events lie between each event of a window and each query: [n, events]."""
    places = torch.arange(HISTORY + queries - 1, device=device)
    return places[HISTORY - 1 :, None] - places


class Encoder(nn.Module):
    """Pools the events under several decays, adds the wanted relation, and refines the sum."""

    def __init__(self, dim: int, relations: int, dropout: float) -> None:
        super().__init__()
        pools, self.dropout = len(DECAYS), dropout
        self.behaviors = nn.Parameter(torch.zeros(relations, dim))
        self.emphasis = nn.Parameter(torch.zeros(relations, pools))
        self.relations = nn.Parameter(torch.zeros(relations, dim))
        self.pauses = nn.Parameter(torch.zeros(PAUSES, dim))
        self.step_decays = nn.Parameter(torch.tensor(DECAYS).log())
        self.time_decays = nn.Parameter(torch.zeros(pools))
        self.mix = nn.Linear(pools * dim, dim)
        self.widen, self.narrow = nn.Linear(dim, WIDE * dim), nn.Linear(WIDE * dim, dim)
        self.taste = nn.Linear((pools + 1) * dim, dim)
        self.query, self.key = nn.Linear(dim, pools * KEY), nn.Linear(dim, KEY)

    def forward(self, vectors: Tensor, windows: Windows) -> Tensor:
        """Two points for each query, [2, windows, n, dim], given the events' item vectors."""
        events = layer_norm(vectors, vectors.shape[-1:])
        events = self._drop(events + embedding(windows.relation, self.behaviors))
        seconds = (windows.at[:, :, None] - windows.time[:, None]).clamp_(min=0) / SECOND
        ages, steps = seconds.log1p_(), steps_back(windows.at.shape[1], vectors.device)
        logits = embedding(windows.relation, self.emphasis).mT[:, :, None]
        logits = logits - self.step_decays.exp()[:, None, None] * steps
        if TIMED:
            logits = logits - self.time_decays[:, None, None] * ages[:, None]
        if ATTEND:
            q = self.query(events[:, HISTORY - 1 :]).unflatten(2, (-1, KEY)).transpose(1, 2)
            logits = logits + (q.flatten(1, 2) @ self.key(events).mT).view(q.shape[:3] + (-1,)) / 4
        weights = (logits + torch.where(windows.readable, 0, -1e9)[:, None]).softmax(3)
        pooled = (weights.flatten(1, 2) @ events).unflatten(1, weights.shape[1:3])
        known = windows.readable.diagonal(HISTORY - 1, 1, 2)[:, :, None]
        pooled = pooled.transpose(1, 2).flatten(2) * known
        head = self.mix(pooled) + embedding(windows.wanted, self.relations)
        if TIMED:
            pause = (ages.diagonal(HISTORY - 1, 1, 2) / 1.1).ceil().long().clamp_(max=PAUSES - 1)
            head = head + embedding(pause, self.pauses) * known
        head = head + self.narrow(self._drop(gelu(self.widen(layer_norm(head, head.shape[-1:])))))
        return torch.stack([head, self.taste(torch.cat([pooled, head], 2))])

    def _drop(self, values: Tensor) -> Tensor:
        """Dropout from 16 random bits a value, which a CPU draws several times faster."""
        if not self.training or not self.dropout:
            return values
        bits = values.new_empty((values.numel() + 3) // 4, dtype=torch.int64).random_(
            -(2**63), None
        )
        draws = bits.view(torch.int16)[: values.numel()].view(values.shape)
        kept = (draws.to(values.dtype) - (self.dropout - 0.5) * 2**16).sign_().relu_()
        return values * kept.div_(1 - self.dropout)
