"""Teaches the network to predict every next triple. A step touches only its own rows."""

import copy
import math
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from gub_pipeline.core import team
from gub_pipeline.core.graph import Events, Graph
from gub_pipeline.core.models.next.descent import ModuleDescent, RowDescent
from gub_pipeline.core.models.next.encoder import HISTORY, Windows, steps_back
from gub_pipeline.core.models.next.items import Traits
from gub_pipeline.core.models.next.softmax import Rivals, cross_entropy

if TYPE_CHECKING:
    from gub_pipeline.core.models.next.model import Next

QUERIES = 32  # triples in a window
WINDOWS = 32  # in a step; fewer in a small log, and more in a very large one
FEWEST_STEPS, MOST_STEPS, MOST_WINDOWS = 16, 512, 2**16  # in an epoch
REVISION = 0.15  # the share of windows with nothing new that an epoch of catching up reads
AVERAGINGS = 8  # in an epoch
MEMORY = 12  # how many averagings the moving average remembers
ANONYMOUS = 0.2  # how often an item must do with its tags and creator alone
INITIAL_SPREAD = 0.05
DECAY = 0.5  # of the rows of items, tags and creators


class NetworkTraining:
    """Epochs over one graph. The model is given the moving average of the weights.

    `stream` holds the events to predict, grouped by user, and `new` marks those that matter most.
    """

    def __init__(self, model: "Next", graph: Graph, stream: Events, new: Tensor) -> None:
        self.stream, self.new, self.repeats = stream, new, model.rules.repeats
        self.traits = Traits.of(graph, model.rules)
        counts = stream.item.bincount(minlength=len(model.items))
        self.rivals = Rivals(counts, model.config.negatives)
        fresh = (counts > 0) & ~model.items.any(1)
        model.items[fresh] = team.agreed(torch.randn_like(model.items[fresh]) * INITIAL_SPREAD)
        rate, traits = model.config.learning_rate, model.trait_tables()
        self.encoder = copy.deepcopy(model.encoder).train()
        self.descent = ModuleDescent(self.encoder, rate, 0.01)
        self.items = RowDescent(model.items.clone(), rate, DECAY)
        self.shared = RowDescent(torch.cat(traits), rate, DECAY)
        self.kept = [model.items, *traits, *model.encoder.parameters()]
        self.live = [self.items.table, *self.shared.table.split([len(each) for each in traits])]
        self.live += self.encoder.parameters()
        self.averagings = 0

    def epoch(self) -> float:
        """One pass over the stream, cut into windows at a new offset. Returns the mean loss."""
        first, device = -int(torch.randint(QUERIES, ())), self.new.device
        starts = torch.arange(first, len(self.stream), QUERIES, device=device)
        read = torch.rand(len(starts), device=device) < REVISION
        read |= pad(self.new, (-first, (first - len(self.new)) % QUERIES)).view(-1, QUERIES).any(1)
        read[-1] = True
        starts = starts[read][torch.randperm(int(read.sum()), device=device)[:MOST_WINDOWS]]
        starts = team.agreed(starts)
        steps = min(max(math.ceil(len(starts) / WINDOWS), FEWEST_STEPS), MOST_STEPS, len(starts))
        total = torch.zeros((), device=device)
        for step, batch in enumerate(starts.tensor_split(steps), 1):
            total += self._step(batch[team.rank() % len(batch) :: team.size()])
            if (steps - step) % math.ceil(steps / AVERAGINGS) == 0:
                self._average()
        return float(team.summed(total)) / (len(starts) * QUERIES)

    @torch.no_grad()
    def _average(self) -> None:
        self.averagings += 1
        for kept, live in zip(self.kept, self.live, strict=True):
            kept.lerp_(live, max(1 / MEMORY, 2 / (self.averagings + 3)))

    @torch.enable_grad()
    def _step(self, starts: Tensor) -> Tensor:
        places = starts[:, None] + torch.arange(-HISTORY, QUERIES, device=starts.device)
        inside = places.clamp(0, len(self.stream) - 1)
        events, real = self.stream[inside].cast(torch.int64), places == inside
        users, wanted = events.user.where(real, -1), events.relation[:, HISTORY:]
        steps = steps_back(QUERIES + 1, starts.device)[:-1]
        earlier = (users[:, HISTORY:, None] == users[:, None]) & (steps >= 0)
        readable, at = (earlier & (steps < HISTORY))[:, :, :-1], events.time[:, HISTORY:]
        windows = Windows(events.relation[:, :-1], events.time[:, :-1], readable, wanted, at)

        rivals, corrections = self.rivals.draw()
        items, rows = torch.cat([events.item.flatten(), rivals]).unique(return_inverse=True)
        of_events, of_rivals = rows[: inside.numel()].view_as(inside), rows[inside.numel() :]
        # The answer is not its own rival, nor is what the user has under the wanted behaviour.
        had = earlier & (wanted[:, :, None] == events.relation[:, None]) & (not self.repeats)
        columns = torch.full_like(items, len(rivals))
        columns[of_rivals] = torch.arange(len(rivals), device=items.device)
        barred = columns[of_events][:, None].where(had | (steps == -1), len(rivals))

        own = self.items.table.index_select(0, items).requires_grad_()
        traits = self.traits.select(items)
        shared_rows, shared_places = traits.rows.unique(return_inverse=True)
        shared, vectors = self.shared.table.index_select(0, shared_rows).requires_grad_(), own
        if len(shared):
            named = (traits.counts == 0) | (torch.rand_like(own[:, 0]) >= ANONYMOUS)
            vectors = own * named[:, None] + replace(traits, rows=shared_places).vectors(shared)
        loss = cross_entropy(
            self.encoder(embedding(of_events[:, :-1], vectors), windows).flatten(0, 1),
            embedding(of_events[:, HISTORY:].flatten(), vectors),
            embedding(of_rivals, vectors),
            corrections,
            barred.flatten(0, 1),
            real[:, HISTORY:].flatten().float(),
        )
        of_own, of_shared = self.descent.descend(loss, own, shared, pool=team.summed)
        self.items.step(*team.pooled(items, of_own))
        if len(self.traits.rows):
            self.shared.step(*team.pooled(shared_rows, of_shared))
        return loss.detach()
