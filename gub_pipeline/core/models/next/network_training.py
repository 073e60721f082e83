"""Teaches the network to predict every next triple. A step touches only its own rows."""

import copy
import math
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import embedding

from gub_pipeline.core.devices import product_dtype
from gub_pipeline.core.graph import Graph
from gub_pipeline.core.models.next.encoder import HISTORY, Windows, steps_back
from gub_pipeline.core.models.next.items import Traits
from gub_pipeline.core.nadam import RowNadam

if TYPE_CHECKING:
    from gub_pipeline.core.models.next.model import Next

QUERIES = 32  # in a window
WINDOWS = 32  # in a step
LEAST_STEPS = 16  # in an epoch: a small log gets smaller steps
AVERAGINGS = 8  # in an epoch
MEMORY = 12  # how many averagings the moving average remembers
ANONYMOUS = 0.2  # how often an item must do with its traits alone
INITIAL_SPREAD = 0.05
DECAY = 0.05
NEAR = 0
NEAR_SPAN = 200
TARGET_WEIGHT = 1.0
MASK = True


class NetworkTraining:
    """Epochs over one graph. The model is given the moving average of the weights."""

    def __init__(self, model: "Next", graph: Graph) -> None:
        self.config, self.repeats = model.config, model.rules.repeats
        self.dtype, self.target = product_dtype(graph.device), model.rules.relation(graph)
        self.log = graph.events if self.repeats else graph.triples
        self.order = self.log.user.argsort(stable=True)
        self.stream = self.log[self.order]
        self.traits = Traits.of(graph, model.rules)
        fresh = graph.active_items & ~model.items.any(1)
        model.items[fresh] = torch.randn_like(model.items[fresh]) * INITIAL_SPREAD
        self.encoder = copy.deepcopy(model.encoder).train()
        self.items, self.shared = model.items.clone(), torch.cat([model.tags, model.creators])
        self.kept = [model.items, model.tags, model.creators, *model.encoder.parameters()]
        self.live = [self.items, *self.shared.split([len(model.tags), len(model.creators)])]
        self.live += self.encoder.parameters()
        rate = self.config.learning_rate
        self.optimizer = torch.optim.AdamW(self.encoder.parameters(), rate, fused=True)
        self.row_optimizers = RowNadam(self.items, rate), RowNadam(self.shared, rate)
        self.averaged = 0
        roots = self.log.item.bincount(minlength=len(self.items)).double().sqrt()
        self.pool, self.ladder = roots.nonzero()[:, 0], (roots / roots.sum()).cumsum(0)
        drawn = -torch.expm1(self.config.negatives * torch.log1p(-roots / roots.sum()))
        self.exhaustive = len(self.pool) <= self.config.negatives
        self.corrections = (drawn > 0).float().log() if self.exhaustive else drawn.log().float()

    def epoch(self) -> float:
        """One pass over the triples, cut into windows at a new offset. Returns the mean loss."""
        first = -int(torch.randint(QUERIES, ()))
        starts = torch.arange(first, len(self.stream), QUERIES, device=self.items.device)
        starts = starts[torch.randperm(len(starts), device=starts.device)]
        batches = starts.split(min(WINDOWS, math.ceil(len(starts) / LEAST_STEPS)))
        total = self.items.new_zeros(())
        for left, batch in zip(reversed(range(len(batches))), batches, strict=True):
            total += self._step(batch)
            if left % math.ceil(len(batches) / AVERAGINGS) == 0:
                self._average()
        return float(total) / max(len(self.stream), 1)

    @torch.no_grad()
    def _average(self) -> None:
        self.averaged += 1
        for kept, live in zip(self.kept, self.live, strict=True):
            kept.lerp_(live, max(1 / MEMORY, 2 / (self.averaged + 1)))

    def _negatives(self) -> Tensor:
        if self.exhaustive:
            return self.pool
        draws = torch.rand(self.config.negatives, dtype=torch.float64, device=self.ladder.device)
        return torch.searchsorted(self.ladder, draws * self.ladder[-1], right=True).unique()

    @torch.enable_grad()
    def _step(self, starts: Tensor) -> Tensor:
        places = starts[:, None] + torch.arange(-HISTORY, QUERIES, device=starts.device)
        inside = places.clamp(0, len(self.stream) - 1)
        events, real = self.stream[inside], places == inside
        users, wanted = events.user.where(real, -1), events.relation[:, HISTORY:]
        steps = steps_back(QUERIES + 1, starts.device)[:-1]
        own = users[:, HISTORY:, None] == users[:, None]
        readable = (own & (steps >= 0) & (steps < HISTORY))[:, :, :-1]
        windows = Windows(
            events.relation[:, :-1], events.time[:, :-1], readable, wanted, events.time[:, HISTORY:]
        )
        negatives = self._negatives()
        near = self.order[inside[:, HISTORY:], None]
        near = near + torch.randint(
            -NEAR_SPAN, NEAR_SPAN + 1, (*wanted.shape, NEAR), device=near.device
        )
        near = self.log.item[near.clamp(0, len(self.log) - 1)]
        items, rows = torch.cat([events.item.flatten(), negatives, near.flatten()]).unique(
            return_inverse=True
        )
        of_events, of_negatives, of_near = rows.split(
            [inside.numel(), len(negatives), near.numel()]
        )
        of_events = of_events.view_as(inside)
        vectors, leaves = self._vectors(items)
        heads, tastes = self.encoder(embedding(of_events[:, :-1], vectors[:, :-1]), windows)
        heads = torch.cat([heads, torch.ones_like(heads[:, :, :1])], 2)  # for the item's bias
        answers = embedding(of_events[:, HISTORY:], vectors)

        # An item that the user has under the wanted behaviour is no rival, nor is the answer.
        had = steps == -1
        if MASK and not self.repeats:
            had = had | (own & (steps >= 0) & (wanted[:, :, None] == events.relation[:, None]))
        columns = torch.full_like(items, len(negatives))
        columns[of_negatives] = torch.arange(len(negatives), device=items.device)
        barred = columns[of_events][:, None].where(had, len(negatives))
        weights = real[:, HISTORY:] * torch.where(wanted == self.target, TARGET_WEIGHT, 1.0)
        rivals = embedding(of_negatives, vectors)
        loss, gradients = softmax_gradients(
            heads.detach().flatten(0, 1),
            answers.detach().flatten(0, 1),
            torch.cat(
                [
                    rivals.detach()[:, :-1],
                    rivals.detach()[:, -1:] - self.corrections[negatives, None],
                ],
                1,
            ),
            barred.flatten(0, 1),
            weights.flatten(),
            self.dtype,
        )
        outputs = [heads.flatten(0, 1), answers.flatten(0, 1), rivals]
        if NEAR:
            others = embedding(of_near.view_as(near), vectors[:, :-1])
            logits = (torch.cat([answers[:, :, None, :-1], others], 2) * tastes[:, :, None]).sum(3)
            outputs.append(-(logits.log_softmax(2)[:, :, 0] * weights).sum())
            gradients.append(torch.ones_like(outputs[-1]))
        self.optimizer.zero_grad()
        torch.autograd.backward(outputs, gradients)
        self.optimizer.step()
        for optimizer, (rows, leaf) in zip(self.row_optimizers, leaves, strict=False):
            stepped = optimizer.stepped(rows, leaf.grad, optimizer.schedule(1)[0])
            optimizer.table.index_copy_(
                0, rows, stepped.mul_(1 - DECAY * self.config.learning_rate)
            )
        return loss

    def _vectors(self, items: Tensor) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """The items' vectors, and the rows of each table that they were made from."""
        own = self.items.index_select(0, items).requires_grad_()
        if not len(self.traits.rows):
            return own, [(items, own)]
        traits = self.traits.select(items)
        rows, places = traits.rows.unique(return_inverse=True)
        shared = self.shared.index_select(0, rows).requires_grad_()
        named = (traits.counts == 0) | (torch.rand_like(own[:, 0]) >= ANONYMOUS)
        vectors = own * named[:, None] + replace(traits, rows=places).vectors(shared)
        return vectors, [(items, own), (rows, shared)]


def softmax_gradients(
    heads: Tensor,
    answers: Tensor,
    rivals: Tensor,
    barred: Tensor,
    weights: Tensor,
    dtype: torch.dtype,
) -> tuple[Tensor, list[Tensor]]:
    """The weighted cross-entropy of each answer against shared rivals, and its three gradients.

    `barred` lists the rivals that each head ignores, padded with len(rivals).
    """
    low_heads, low_rivals = heads.to(dtype), torch.cat([rivals, rivals[:1]]).to(dtype)
    logits = (low_heads @ low_rivals.T).scatter_(1, barred, -torch.inf)
    logits[:, -1] = (heads * answers).sum(1)
    chances = logits.softmax(1)
    right = chances[:, -1].float().clone()
    chances[:, -1] = 0
    pull = ((right - 1) * weights)[:, None]
    of_heads = (chances @ low_rivals) * weights[:, None] + pull * answers
    of_rivals = ((heads * weights[:, None]).to(dtype).T @ chances).T[:-1].float()
    return -(right.clamp(min=1e-30).log() * weights).sum(), [of_heads, pull * heads, of_rivals]
