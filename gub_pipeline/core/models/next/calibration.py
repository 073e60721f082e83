"""Fits the blend. An exercise shows it the network's scores only if the network is blind to it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from gub_pipeline.core.graph import Graph
from gub_pipeline.core.models.next.blend import Slates
from gub_pipeline.core.models.next.exercises import Examiner, Exercises
from gub_pipeline.core.split import Holdout

if TYPE_CHECKING:
    from gub_pipeline.core.models.next.model import Next

    Validated = Sequence[tuple[Next, Holdout]]

# The most exercises of each sort. The network's scores are withheld from the two marked "seen".
HOLDOUT = 2000  # a validation holdout's own requests
RESERVED = 6000  # next events that were kept from the network
SEEN = 4000  # next events, seen
LATE, LATE_CUTS = 2000, 8  # after cuts that follow the first validated network's last event
EARLY, EARLY_CUTS = 4000, 24  # after earlier cuts, seen
LIVE = 500  # in a session, after that network's last event
OTHERS, OTHER_SHARE = 4, 0.15  # how many other behaviours are practised, and how much together

PASSES, FINAL_PASSES = 4, 1.5
WARM = 0.1  # the share of the exercises that a fitted blend is continued on


@dataclass(frozen=True, eq=False)
class Lessons(Slates):
    marks: Tensor  # [requests, candidates]: above 0 for a right answer
    fair: Tensor  # False where an answer is also one of a validation holdout's


def calibrate(model: "Next", validated: "Validated") -> None:
    """The validated models get a blend that met none of their answers; `model`'s meets all."""
    scale = model.config.practice * (WARM if model.blend.fitted else 1)
    teach(model, validated, gather(validated, scale))


def teach(model: "Next", validated: "Validated", lessons: Lessons) -> None:
    blend, warm = model.blend, bool(model.blend.fitted)
    rows = torch.arange(len(lessons), device=lessons.fair.device)
    blend.fit(lessons, lessons.marks, rows[lessons.fair], *((1, 0.05) if warm else (PASSES, 1)))
    for each, _ in validated:
        each.blend.load_state_dict(blend.state_dict())
    blend.fit(lessons, lessons.marks, rows, *((1, 0.05) if warm else (FINAL_PASSES, 0.3)))


@torch.no_grad()
def gather(validated: "Validated", scale: float) -> Lessons:
    """The exercises that have a right answer among their candidates."""
    graph = validated[-1][1].graph
    held = torch.cat([graph.pairs(holdout.answers) for _, holdout in validated])
    parts = []
    for slates, users, answers in chain(_held_out(validated, scale), _made_up(validated, scale)):
        right = (slates.items[:, :, None] == answers[:, None]).any(2) & slates.offered
        asked = answers >= 0
        marks = right / (asked.sum(1) * right.sum(1)).sqrt()[:, None]
        shared = torch.isin(users[:, None] * len(graph.ids.item) + answers, held) & asked
        small = replace(slates, signals=slates.signals.half())
        parts.append(Lessons(**vars(small), marks=marks, fair=~shared.any(1))[right.any(1)])
    return Lessons.joined(parts)


def _held_out(validated: "Validated", scale: float) -> Iterator[tuple[Slates, Tensor, Tensor]]:
    """Slates, with their users and their right answers."""
    for model, holdout in validated:
        sample = holdout.sample(math.ceil(HOLDOUT * scale))
        truth = sample.truth
        for part, block in sample.requests.blocks(dense=False):
            slates = model.searched(model.moment(block), model.space(block.graph))
            yield slates, block.users, truth[part]


def _made_up(validated: "Validated", scale: float) -> Iterator[tuple[Slates, Tensor, Tensor]]:
    (early, _), (late, holdout) = validated[0], validated[-1]
    shown = holdout.shown.index_fill(0, holdout.held[holdout.held >= 0], True)
    unseen = torch.zeros_like(shown).masked_scatter_(holdout.shown, late.reserved(holdout.visible))
    graph = holdout.graph.part(shown)
    unseen, seen = unseen[shown], (holdout.shown & ~unseen)[shown]
    common = graph.events.relation.bincount().argsort(descending=True, stable=True).tolist()
    others = [relation for relation in common if relation != holdout.relation][:OTHERS]
    for relation in (holdout.relation, *others):
        share = scale if relation == holdout.relation else scale * OTHER_SHARE / len(others)
        examiner = Examiner(graph, late.rules, relation)
        for blind, ahead, exercises in _exercises(graph, examiner, seen, unseen, early, share):
            model = early if ahead else late
            for part, block in exercises.blocks(graph, relation, ahead):
                slates = model.searched(
                    model.moment(block, ahead), model.space(graph) if blind else None
                )
                yield slates, exercises.users[part], exercises.answers[part]


def _exercises(
    graph: Graph, examiner: Examiner, seen: Tensor, unseen: Tensor, early: "Next", share: float
) -> Iterator[tuple[bool, bool, Exercises]]:
    """Each sort, with whether the network is blind to it and whether it is asked ahead."""
    future = graph.events.time > early.trained_until
    yield True, False, examiner.next_events(unseen, int(share * RESERVED))
    yield False, False, examiner.next_events(seen, int(share * SEEN))
    yield True, True, examiner.in_session(future, int(share * LIVE))
    times = examiner.events.time[examiner.targets]
    met = int((times <= early.trained_until).sum())
    for blind, period, cuts, most in (
        (True, times[met : (len(times) + met + 1) // 2], LATE_CUTS, int(share * LATE)),
        (False, times[met // 4 : met], EARLY_CUTS, int(share * EARLY)),
    ):
        cuts = min(cuts, len(period), most // 20)
        if cuts:
            places = (torch.arange(cuts) + torch.rand(cuts)) * (len(period) / cuts)
            found = [examiner.after_cut(cut, most) for cut in period[places.long()].tolist()]
            yield blind, True, Exercises.joined(found).sample(most)
