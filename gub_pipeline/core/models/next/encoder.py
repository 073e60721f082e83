"""From a user's latest events to the point near which the next item should lie."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, gelu, layer_norm

from gub_pipeline.core.graph import SECOND

HISTORY = 50  # how many of the latest triples make the head
DECAYS = (2.0, 0.5, 0.1, 0.01)  # where each pool's loss of weight for each step back starts
PAUSES = 16  # kinds of pause since the last event, each three times as long as the one before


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
        self.widen, self.narrow = nn.Linear(dim, 2 * dim), nn.Linear(2 * dim, dim)

    def forward(self, vectors: Tensor, windows: Windows) -> Tensor:
        """Each query's point, [windows, n, dim], given the item vector of each event."""
        events = layer_norm(vectors, vectors.shape[-1:])
        events = self._drop(events + embedding(windows.relation, self.behaviors))
        waits = (windows.at[:, :, None] - windows.time[:, None]).clamp_(min=0)
        ages, steps = (waits / SECOND + 1).log_(), steps_back(waits.shape[1], waits.device)
        logits = torch.where(windows.readable, 0, -1e9)[:, None]
        logits = logits - self.step_decays.exp()[:, None, None] * steps
        logits += embedding(windows.relation, self.emphasis).mT[:, :, None]
        logits.addcmul_(-self.time_decays[:, None, None], ages[:, None])
        pooled = (logits.softmax(3).flatten(1, 2) @ events).unflatten(1, logits.shape[1:3])
        pauses = (ages.diagonal(HISTORY - 1, 1, 2) / 1.1).ceil().long().clamp_(max=PAUSES - 1)
        head = self.mix(pooled.transpose(1, 2).flatten(2)) + embedding(pauses, self.pauses)
        head = head * windows.readable.diagonal(HISTORY - 1, 1, 2)[:, :, None]  # 0 with no past
        head = head + embedding(windows.wanted, self.relations)
        return head + self.narrow(self._drop(gelu(self.widen(layer_norm(head, head.shape[-1:])))))

    def _drop(self, values: Tensor) -> Tensor:
        """Dropout from 16 random bits a value, which a CPU draws several times faster."""
        if not self.training or not self.dropout:
            return values
        bits = values.new_empty((values.numel() + 3) // 4, dtype=torch.int64)
        draws = bits.random_(-(2**63), None).view(torch.int16)[: values.numel()].view(values.shape)
        kept = draws.to(values.dtype).gt_((self.dropout - 0.5) * 2**16)
        return values * kept.mul_(1 / (1 - self.dropout))
