"""Fits the blend on exercises whose answers the network has not seen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from gub_pipeline.core.graph import Columns, Graph
from gub_pipeline.core.models.next.blend import Slates
from gub_pipeline.core.models.next.exercises import Examiner, Exercises, reserved
from gub_pipeline.core.protocols import NEXT_ITEMS
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.split import Holdout

if TYPE_CHECKING:
    from gub_pipeline.core.models.next.model import Next

VALIDATION = 2000
RESERVED = 6000
SEEN = 4000
LATE_CUTS, LATE = 8, 2000
EARLY_CUTS, EARLY = 24, 4000
LIVE = 500
OTHER = 800
PASSES, FINAL_PASSES = 4, 1.5
WARM = 0.15


@dataclass(frozen=True, eq=False)
class Marks(Columns):
    answers: Tensor  # [requests, candidates], summing to 1
    fair: Tensor  # False where an answer is also one of a validation holdout's


def calibrate(model: "Next", validated: Sequence[tuple["Next", Holdout]]) -> None:
    """The validated models get a blend that met none of their answers; `model`'s meets all."""
    warm = bool(model.blend.fitted)
    slates, marks = gather(validated, WARM if warm else 1)
    teach(model, validated, slates, marks, warm)


def teach(model, validated, slates, marks, warm):
    rows = torch.arange(len(marks), device=marks.fair.device)
    model.blend.fit(slates, marks.answers, rows[marks.fair], *((1, 0.05) if warm else (PASSES, 1)))
    for each, _ in validated:
        each.blend.load_state_dict(model.blend.state_dict())
    model.blend.fit(slates, marks.answers, rows, FINAL_PASSES, 0.1 if warm else 0.3)


def gather(validated: Sequence[tuple["Next", Holdout]], scale: float) -> tuple[Slates, Marks]:
    graph = validated[-1][1].visible
    held = torch.cat([graph.pairs(holdout.answers) for _, holdout in validated])
    parts = []
    for model, sighted, users, answers, requests in _lessons(validated, scale):
        slates = model.slates(requests, sighted)[0]
        right = (slates.items[:, :, None] == answers[:, None]).any(2) & slates.offered
        shared = torch.isin(users[:, None] * len(graph.ids.item) + answers, held) & (answers >= 0)
        marks = Marks(
            right / (answers >= 0).sum(1, keepdim=True).sqrt() / right.sum(1, keepdim=True).sqrt(),
            ~shared.any(1),
        )
        useful = right.any(1)
        parts.append((replace(slates, signals=slates.signals.bfloat16())[useful], marks[useful]))
    all_slates, all_marks = zip(*parts, strict=True)
    return _joined(all_slates), _joined(all_marks)


def _joined(parts):
    return type(parts[0])(**{k: torch.cat([vars(p)[k] for p in parts]) for k in vars(parts[0])})


def _lessons(validated, scale) -> Iterator[tuple["Next", bool, Tensor, Tensor, Requests]]:
    for model, holdout in validated:
        sample = holdout.sample(int(VALIDATION * max(scale, 0.25)))
        for part, block in sample.requests.blocks():
            yield model, True, block.users, sample.truth[part], block
    graph = validated[-1][1].visible
    for model, sighted, relation, exercises, ahead in _exercises(
        validated[0][0], validated[-1][0], graph, scale
    ):
        for these, block in exercises.blocks(graph, relation):
            yield _Tuned(model, ahead), sighted, these.users, these.answers, block


class _Tuned:
    def __init__(self, model, ahead):
        self.model, self.ahead = model, ahead

    def slates(self, requests, sighted):
        return self.model.slates(requests, sighted, self.ahead)


def _exercises(early: "Next", late: "Next", graph: Graph, scale: float):
    rules, times = late.rules, graph.events.time
    target, unseen = rules.relation(graph), reserved(graph, rules)
    common = graph.events.relation.bincount().argsort(descending=True, stable=True)[:5].tolist()
    others = [relation for relation in common if relation != target]
    for relation in (target, *others):
        examiner = Examiner(graph, rules, relation)
        if not len(examiner.targets):
            continue
        share = scale if relation == target else scale * OTHER / len(others) / (RESERVED + LATE)
        yield late, True, relation, examiner.next_events(unseen, share * RESERVED), False
        moments = times[examiner.targets]
        seen = int(torch.searchsorted(moments, early.trained_until, right=True))
        periods = [(True, moments[seen:], LATE_CUTS, LATE)]
        if relation == target:
            yield late, False, relation, examiner.next_events(~unseen, share * SEEN), False
            periods.append((False, moments[seen // 4 : seen], EARLY_CUTS, EARLY))
        for sighted, period, cuts, most in periods:
            if len(period) and most:
                places = (torch.arange(cuts) + torch.rand(cuts)) / cuts * len(period) * 0.9
                found = [
                    examiner.after_cut(cut, share * most) for cut in period[places.long()].tolist()
                ]
                yield early, sighted, relation, _joined(found).sample(share * most), True
