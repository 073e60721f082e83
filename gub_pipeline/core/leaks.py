"""Proof that a split does not leak, by other means than those that made it."""

from collections import Counter
from collections.abc import Iterator

from torch import Tensor

from gub_pipeline.core.graph import Events, Graph
from gub_pipeline.core.keys import among, distinct
from gub_pipeline.core.split import Holdout, Split


def answer_keys(graph: Graph, events: Events, repeats: bool) -> Tensor:
    """What must stay hidden of an event: its triple, or where repeats count, its very moment."""
    signatures = graph.signatures(events)
    return signatures.add_(events.time) if repeats else signatures


def find_leaks(split: Split) -> dict[str, int]:
    """How many times each promise is broken. All are 0 in a sound split."""
    broken: Counter[str] = Counter()
    for graph, holdouts in _graphs(split):
        shown = distinct(answer_keys(graph, graph.events, split.rules.repeats))
        for holdout in holdouts:
            answers = answer_keys(graph, holdout.answers, split.rules.repeats)
            broken["held-out triples in training"] += int(among(answers, shown).sum())
            broken["events later than their request"] += _later_events(graph, holdout)
    broken["negatives that the user reached"] = sum(map(_reached_negatives, split.ahead(0)))
    return dict(broken)


def _graphs(split: Split) -> Iterator[tuple[Graph, tuple[Holdout, ...]]]:
    """Each graph that a model is given, with the holdouts that it must not give away."""
    for step, holdout in enumerate(split.validations):
        yield split.training_graph(step), split.ahead(step)
        yield holdout.visible, (holdout, split.test)
    yield split.test.visible, (split.test,)


def _later_events(graph: Graph, holdout: Holdout) -> int:
    events = graph.events
    if holdout.protocol == "time":
        return int((events.time >= holdout.at[0]).sum())
    deadlines = events.time.new_full((len(graph.ids.user),), graph.end)
    deadlines[holdout.users] = holdout.at
    return int((events.time > deadlines.index_select(0, events.user)).sum())


def _reached_negatives(holdout: Holdout) -> int:
    graph, drawn = holdout.graph, holdout.negatives
    reached = distinct(graph.pairs(graph.events)[graph.events.relation == holdout.relation])
    pairs = holdout.users[:, None] * len(graph.ids.item) + drawn
    return int(among(pairs[drawn >= 0], reached).sum())
