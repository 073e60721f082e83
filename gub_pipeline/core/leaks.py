"""Proof that a split does not leak, by other means than those that made it."""

import torch
from torch import Tensor

from gub_pipeline.core.graph import Events, Graph
from gub_pipeline.core.split import Holdout, Split


def answer_keys(graph: Graph, events: Events, repeats: bool) -> Tensor:
    """What must stay hidden of an event: its triple, or where repeats count, its very moment."""
    signatures = graph.signatures(events)
    return signatures + events.time if repeats else signatures


def find_leaks(split: Split) -> dict[str, int]:
    """How many times each promise is broken. All are 0 in a sound split."""
    seen: list[tuple[Graph, tuple[Holdout, ...]]] = [(split.test.visible, (split.test,))]
    for step, holdout in enumerate(split.validations):
        seen += [(split.training_graph(step), split.ahead(step))]
        seen += [(holdout.visible, (holdout, split.test))]
    checks = [(graph, holdout) for graph, holdouts in seen for holdout in holdouts]
    return {
        "held-out triples in training": sum(_answers_in(*c, split.rules.repeats) for c in checks),
        "events later than their request": sum(_later_events(*check) for check in checks),
        "negatives that the user reached": sum(map(_reached_negatives, split.ahead(0))),
    }


def _answers_in(graph: Graph, holdout: Holdout, repeats: bool) -> int:
    answers = answer_keys(graph, holdout.answers, repeats)
    return int(torch.isin(answer_keys(graph, graph.events, repeats), answers).sum())


def _later_events(graph: Graph, holdout: Holdout) -> int:
    if holdout.protocol == "time":
        return int((graph.events.time >= holdout.at[0]).sum())
    own = graph.events_of(holdout.requests.users)
    return int((own.time > holdout.at[own.user]).sum())


def _reached_negatives(holdout: Holdout) -> int:
    graph, drawn = holdout.graph, holdout.negatives
    reached = graph.pairs(graph.events[graph.events.relation == holdout.relation])
    pairs = holdout.requests.users[:, None] * len(graph.ids.item) + drawn
    return int(torch.isin(pairs[drawn >= 0], reached).sum())
