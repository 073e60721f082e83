"""A model's way through a split: each validation holdout, then test, then all the data.

The graphs are nested, so each phase continues from the one before:

    before the time cut  ->  all but each user's last two  ->  all but the test  ->  everything
    validation "time"        validation "last"                 test                  published
"""

import copy
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from gub_pipeline.core.crowd import crowd_of
from gub_pipeline.core.devices import reproducible, within_memory
from gub_pipeline.core.graph import DAY, Graph
from gub_pipeline.core.journal import Epoch, Journal
from gub_pipeline.core.keys import among, distinct
from gub_pipeline.core.leaks import answer_keys
from gub_pipeline.core.memory import require_memory
from gub_pipeline.core.metrics import Ranks
from gub_pipeline.core.model import Model
from gub_pipeline.core.models import model_class
from gub_pipeline.core.ranking import rank_holdout
from gub_pipeline.core.split import Split
from gub_pipeline.core.training import Trainer

MIN_SHARED_WITH_PARENT = 0.6


@dataclass(frozen=True)
class Checkpoint:
    """A model as it met one validation holdout, for a later run to continue from."""

    model: Model
    seen: Tensor  # the answer keys, in order, of all that it, or any ancestor, was trained on
    epochs: int  # how many it took from cold


@dataclass(frozen=True)
class Plan:
    """Which model to fit, and how."""

    name: str
    config: Any
    seed: int = 0
    window_days: float | None = None
    watch: Callable[[Epoch], None] = lambda epoch: None
    journal: Journal | None = None

    def recent(self, graph: Graph) -> Graph:
        if self.window_days is None:
            return graph
        return graph.where(graph.events.time >= crowd_of(graph).end - int(self.window_days * DAY))


@dataclass
class Fit:
    model: Model  # ready for the test holdout
    epochs: int = 0
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)  # by protocol
    validation: dict[str, Ranks] = field(default_factory=dict)  # by protocol
    curves: list[Epoch] = field(default_factory=list)
    continued: bool = False  # whether it started from a parent's weights
    cpu_seconds: float = 0
    seconds: float = 0


def fit(plan: Plan, split: Split, parent: Mapping[str, Checkpoint] | None = None) -> Fit:
    """Train on the split's device. A parent that has seen a held-out answer is passed over."""
    started, cpu_started = time.perf_counter(), time.process_time()
    graph, rules = split.graph, split.rules
    trainer, most = Trainer(plan.name, plan.watch, plan.journal), getattr(plan.config, "epochs", 1)
    needed = model_class(plan.name).footprint(plan.config, graph)
    require_memory(plan.name, needed, graph.device)
    with reproducible(plan.seed, graph.device), within_memory(plan.name, plan.config):
        result = Fit(model_class(plan.name)(plan.config, graph.ids, rules).to(graph.device))
        seen, known = torch.zeros(0, dtype=torch.int64, device=graph.device), 0
        usable = torch.ones_like(split.test.shown)
        if split.validations:
            widest = split.validations[-1]
            usable.masked_scatter_(widest.shown, ~result.model.reserved(widest.visible))
        for step, holdout in enumerate(split.validations):
            studied = split.training_graph(step, usable)
            shown, phase = plan.recent(studied), holdout.protocol
            keys = distinct(answer_keys(graph, shown.events, rules.repeats))
            start = (parent or {}).get(phase)
            if start is not None and _is_blind(start, split, step) and _is_kin(start, keys):
                result.model = start.model.moved_to(graph.ids, rules).to(graph.device)
                result.epochs, result.continued, seen = start.epochs, True, start.seen.to(seen)
                new_share = 1 - int(among(keys, seen).count_nonzero()) / max(len(keys), 1)
                epochs = result.model.catch_up(result.epochs, new_share)
                trainer.train(result.model, shown, phase, epochs, holdout)
            else:
                stopping = result.model.stopping(holdout)
                result.epochs += trainer.train(result.model, shown, phase, most, stopping)
            seen, known = distinct(torch.cat([seen, keys])), studied.triple_count
            result.checkpoints[phase] = Checkpoint(_copy(result.model), seen, result.epochs)
            del studied, shown, keys  # each is about as large as the log
        validated = [(result.checkpoints[h.protocol].model, h) for h in split.validations]
        result.model.calibrate(validated)
        result.validation = {h.protocol: rank_holdout(model, h) for model, h in validated}
        shown = split.test.visible
        if validated:
            epochs = result.model.catch_up(result.epochs, 1 - known / shown.triple_count)
            trainer.train(result.model, plan.recent(shown), "test", min(epochs, most))
        else:
            result.epochs = trainer.train(result.model, plan.recent(shown), "test", most)
    result.curves = trainer.curves
    result.seconds = time.perf_counter() - started
    result.cpu_seconds = time.process_time() - cpu_started
    return result


def refit(plan: Plan, model: Model, epochs: int, split: Split) -> Model:
    """A tested model, which took `epochs` from cold, trained on until it knows the whole log."""
    graph, model = split.graph, _copy(model).to(split.graph.device)
    new_share = (
        1 - int((split.test.shown & graph.events.first).count_nonzero()) / graph.triple_count
    )
    epochs = min(model.catch_up(epochs, new_share), getattr(plan.config, "epochs", 1))
    with reproducible(plan.seed + 1, graph.device), within_memory(plan.name, plan.config):
        Trainer(plan.name, plan.watch, plan.journal).train(model, plan.recent(graph), "all", epochs)
    return model


def _is_blind(checkpoint: Checkpoint, split: Split, step: int) -> bool:
    graph, repeats = split.graph, split.rules.repeats
    answers = torch.cat([answer_keys(graph, h.answers, repeats) for h in split.ahead(step)])
    return not among(answers, checkpoint.seen.to(graph.device)).any()


def _is_kin(checkpoint: Checkpoint, keys: Tensor) -> bool:
    """Weights from a much smaller or a different log are a worse start than new ones."""
    shared = int(among(keys, checkpoint.seen.to(keys)).count_nonzero())
    return shared >= MIN_SHARED_WITH_PARENT * max(len(keys), len(checkpoint.seen))


def _copy(model: Model) -> Model:
    return copy.deepcopy(model, {id(model.ids): model.ids})
