"""One model, fitted cold and measured. This needs only the core, so it runs on any GPU host."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from gub_pipeline.core.fitting import Plan, fit
from gub_pipeline.core.graph import Graph
from gub_pipeline.core.journal import Epoch
from gub_pipeline.core.metrics import MISS, Ranks
from gub_pipeline.core.model import Model, changed_settings
from gub_pipeline.core.ranking import BARRED, allowed_scores, rank_holdout
from gub_pipeline.core.saving import load_split, save_tensors
from gub_pipeline.core.split import Holdout, Split
from gub_pipeline.errors import UserError

COVERAGE_USERS, COVERAGE_K = 1000, 10


@dataclass(frozen=True)
class Trial:
    name: str
    config: Any
    seed: int = 0
    behaviors: tuple[str, ...] | None = None  # train on these alone

    def __str__(self) -> str:
        kept = f" on {', '.join(self.behaviors)}" if self.behaviors else ""
        changes = "".join(f", {k}={v}" for k, v in changed_settings(self.config).items())
        return f"{self.name}{kept}{changes}, seed {self.seed}"


@dataclass(frozen=True)
class Outcome:
    test: Ranks
    validation: dict[str, Ranks]  # by protocol; empty if the log is too small to have one
    curves: list[Epoch]
    epochs: int
    seconds: float
    cpu_seconds: float
    coverage: float | None = None  # the share of the catalogue that is in someone's top 10

    @property
    def merit(self) -> float:
        """What sweeps and tuning choose by: NDCG@10 on validation, over the whole catalogue."""
        return sum(float(r.per_user("full", "ndcg").mean()) for r in self.validation.values())

    def save(self, path: Path) -> None:
        parts = {"test": self.test, **self.validation}
        tensors = {f"{p}.{k}": v.int() for p in parts for k, v in parts[p].columns().items()}
        facts = {key: value for key, value in vars(self).items() if key != "test"}
        facts |= {"validation": [*self.validation], "curves": [*map(asdict, self.curves)]}
        save_tensors(tensors, path, {"facts": json.dumps(facts)})

    @classmethod
    def load(cls, path: Path) -> "Outcome":
        with safe_open(path, "pt") as file:
            facts = json.loads(file.metadata()["facts"])
            ranks = {
                part: Ranks(*(file.get_tensor(f"{part}.{k}").long() for k in ("full", "sampled")))
                for part in ["test", *facts.pop("validation")]
            }
        curves = [Epoch(**epoch) for epoch in facts.pop("curves")]
        return cls(ranks.pop("test"), ranks, curves, **facts)


@dataclass(frozen=True)
class Ablated(Plan):
    """A plan that trains on some relations alone."""

    relations: tuple[int, ...] = ()
    target: int = 0

    def recent(self, graph: Graph) -> Graph:
        """Without the target, the first relation stands in for it: lists need a trained vector."""
        graph = super().recent(graph)
        kinds = graph.events.relation
        events = graph.events[torch.isin(kinds, kinds.new_tensor(self.relations))]
        if not len(events):
            raise UserError("Training would have no such events.")
        if self.target not in self.relations:
            renamed = events.relation.masked_fill(events.relation == self.relations[0], self.target)
            events = replace(events, relation=renamed)
        return replace(graph, events=events)


def for_study(split: Split) -> Split:
    """The split with the test's own kind of validation alone, so that models start cold."""
    own = tuple(each for each in split.validations if each.protocol == split.test.protocol)
    return replace(split, validations=own)


def run_trial(
    trial: Trial,
    split: Split,
    window_days: float | None = None,
    watch: Callable[[Epoch], None] = lambda epoch: None,
) -> Outcome:
    """A user whom the model cannot serve is a miss: the fallback's score is not the model's."""
    plan, test = Plan(trial.name, trial.config, trial.seed, window_days, watch), split.test
    counted = torch.ones_like(test.at, dtype=torch.bool)
    if trial.behaviors:
        relations = tuple(split.rules.relation(split.graph, name) for name in trial.behaviors)
        plan = Ablated(**vars(plan), relations=relations, target=test.relation)
        known = (each.select(_trained(plan, each)) for each in split.validations)
        split = replace(split, validations=tuple(each for each in known if len(each)))
        counted = _trained(plan, test)
    result = fit(plan, split)
    model = result.model
    validation: dict[str, Ranks] = {
        each.protocol: _own(
            result.validation[each.protocol],
            result.checkpoints[each.protocol].model.serves(each.requests),
        )
        for each in split.validations
    }
    ranks = _own(rank_holdout(model, test), counted & model.serves(test.requests))
    times = (result.seconds, result.cpu_seconds)
    return Outcome(ranks, validation, result.curves, result.epochs, *times, _coverage(model, test))


def attempt(trial: Trial, *more: Any) -> tuple[Trial, Outcome | str]:
    """A trial with its outcome, or with why the model refused or diverged."""
    try:
        return trial, run_trial(trial, *more)
    except (UserError, torch.OutOfMemoryError) as error:
        return trial, str(error).splitlines()[0]


def attempt_apart(
    trial: Trial, split: Path, window_days: float | None
) -> tuple[Trial, Outcome | str]:
    """The same in a process of its own, which reads the split from its folder."""
    return attempt(trial, for_study(load_split(split)), window_days)


def _trained(plan: Plan, holdout: Holdout) -> Tensor:
    """Which requests come from a user with an event that the plan trains on."""
    return plan.recent(holdout.visible).active_users[holdout.requests.users]


def _own(ranks: Ranks, served: Tensor) -> Ranks:
    missed = ~served.cpu()[:, None] & (ranks.full > 0)
    return Ranks(*(column.masked_fill(missed, MISS) for column in ranks.columns().values()))


def _coverage(model: Model, test: Holdout) -> float:
    listed = torch.zeros_like(test.visible.catalogue)
    for _, block in test.sample(COVERAGE_USERS).requests.blocks():
        scores, served = allowed_scores(model, block)
        best = scores[served].topk(min(COVERAGE_K, len(listed)))
        listed[best.indices[best.values > BARRED]] = True
    return int(listed.sum()) / int(test.visible.catalogue.sum())
