"""From trials' ranks to the figures of study.json: means, intervals, paired tests and groups."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from gub_pipeline.core.keys import distinct
from gub_pipeline.core.metrics import METRICS, SCOPES, Ranks, interval
from gub_pipeline.core.models import SIMPLE_RULES
from gub_pipeline.core.split import Split
from gub_pipeline.stages.evaluation import by_validation
from gub_pipeline.study.trial import Outcome

HEADLINE = "ndcg_at_10"
OURS = ("gub", "gub-next")
NOT_IN_PAPER = (*SIMPLE_RULES, "ease", "ease+")
GROUPS = 4

Seeds = Sequence[Outcome]  # one model's trials
Json = dict[str, Any]


def summarize(seeds: Sequence[Ranks]) -> Json:
    """As `Ranks.summary`, over seeds. An interval covers the choice of both users and seeds."""
    from scipy.special import stdtrit

    figures: Json = {scope: {} for scope in SCOPES}
    for scope, name in _all_metrics():
        values = _per_user(seeds, scope, name)
        mean, spread = interval(values.mean(0))
        if min(values.shape) > 1:
            error, freedom = _error(values.mean(0), values.mean(1))
            spread = min(float(stdtrit(freedom, 0.975)) * error, 1)
        figures[scope] |= {name: mean, f"{name}_ci95": spread}
    return figures


def p_value(one: Seeds, other: Seeds, scope: str = "full", name: str = HEADLINE) -> float:
    """Two-sided, of a t-test paired over the test users, whose error includes that of the seeds.

    Users alone would make one lucky seed look like a difference between two models.
    """
    from scipy.special import stdtr

    first, second = (_per_user(_tests(seeds), scope, name).double() for seeds in (one, other))
    gaps = first.mean(0) - second.mean(0)
    if len(gaps) < 2 or gaps.abs().max() < 1e-12:
        return 1.0
    error, freedom = _error(gaps, first.mean(1), second.mean(1))
    return float(2 * stdtr(freedom, -float(gaps.mean().abs()) / error))


def compare(outcomes: Mapping[str, Seeds], split: Split) -> Json:
    """The comparison, in the shape of metrics.json."""
    groups = _groups(split)
    models = {name: _describe(seeds, groups) for name, seeds in outcomes.items()}
    order = by_validation(models)
    for name, own in models.items():
        own["p_against_best"] = p_value(outcomes[name], outcomes[order[0]])
        if name.endswith("+") and name[:-1] in models:
            own["p_against_plain"] = p_value(outcomes[name], outcomes[name[:-1]])
    baselines = [name for name in models if name not in OURS]
    papers = [name for name in baselines if name not in NOT_IN_PAPER]
    rows = [
        ("gub", "the paper's baselines", papers),
        *((n, "all baselines", baselines) for n in OURS),
    ]
    return {
        "best": order[0],
        "by_validation": order,
        "models": models,
        "improvement": [
            {"model": name, "over": words, **_improvement(name, rivals, models, outcomes)}
            for name, words, rivals in rows
            if name in models and rivals
        ],
        "groups": {
            kind: {label: int(members.sum()) for label, members in each.items()}
            for kind, each in groups.items()
        },
    }


def ablate(outcomes: Mapping[tuple[str, ...], Seeds], behaviors: Sequence[str]) -> list[Json]:
    """A row for each set of behaviours, tested against all of them together."""
    whole, rows = outcomes.get(tuple(behaviors)), []
    for kept, seeds in outcomes.items() if whole else ():
        left = [name for name in behaviors if name not in kept]
        label = f"only {kept[0]}" if len(kept) == 1 else f"all but {left[0]}" if left else "all"
        p = p_value(seeds, whole or seeds)
        rows.append({"label": label, "behaviors": kept, **summarize(_tests(seeds)), "p": p})
    return rows


def statistics(split: Split) -> Json:
    graph, events = split.graph, split.graph.events
    behaviors: list[Json] = [
        {
            "behavior": name,
            "events": int((own := events.relation == row).count_nonzero()),
            "triples": int((own & events.first).count_nonzero()),
            "users": len(distinct(events.user[own])),
            "items": len(distinct(events.item[own])),
        }
        for row, name in enumerate(graph.ids.relation.ids)
    ]
    sizes = {
        "users": len(graph.ids.user),
        "items": len(graph.ids.item),
        "triples": graph.triple_count,
    }
    behaviors.sort(key=lambda row: -row["triples"])
    return {**sizes, "events": len(graph), "behaviors": [b for b in behaviors if b["triples"]]}


def _error(*samples: Tensor) -> tuple[float, float]:
    """The standard error of a sum of means, and its degrees of freedom (Welch-Satterthwaite)."""
    varied = [each for each in samples if len(each) > 1]
    errors = torch.stack([each.var() / len(each) for each in varied]).clamp(min=1e-24)
    freedoms = errors.new_tensor([len(each) - 1 for each in varied])
    freedom = errors.sum().square() / (errors.square() / freedoms).sum()
    return float(errors.sum().sqrt()), float(freedom)


def _describe(seeds: Seeds, groups: dict[str, dict[str, Tensor]]) -> Json:
    first, tests = seeds[0], _tests(seeds)
    each_answer = [Ranks(r.full.reshape(-1, 1), r.sampled.reshape(-1, 1)) for r in tests]
    gains = {
        "activity": _per_user(tests, "full", HEADLINE).mean(0),
        "popularity": _per_user(each_answer, "full", HEADLINE).mean(0),
    }
    facts = [
        k for k in ("epochs", "seconds", "cpu_seconds", "coverage") if vars(first)[k] is not None
    ]
    return {
        **summarize(tests),
        "validation": {
            protocol: summarize([each.validation[protocol] for each in seeds])
            for protocol in first.validation
        },
        "seeds": len(seeds),
        **{key: fmean(getattr(each, key) for each in seeds) for key in facts},
        **{
            kind: {label: float(gains[kind][members].mean()) for label, members in each.items()}
            for kind, each in groups.items()
        },
        "curves": [asdict(epoch) for epoch in first.curves],
    }


def _improvement(
    name: str, rivals: Collection[str], models: Json, outcomes: Mapping[str, Seeds]
) -> Json:
    """The paper's last row: (ours - best baseline) / best baseline, for each metric."""
    row: Json = {scope: {} for scope in SCOPES}
    for scope, metric in _all_metrics():
        figures = {rival: models[rival][scope][metric] for rival in rivals}
        best = max(figures, key=figures.__getitem__)
        gain = models[name][scope][metric] / figures[best] - 1 if figures[best] else None
        p = p_value(outcomes[name], outcomes[best], scope, metric)
        row[scope][metric] = {"baseline": best, "gain": gain, "p": p}
    return row


def _groups(split: Split) -> dict[str, dict[str, Tensor]]:
    """Test users by their visible target items, and test items by their visible target users."""
    test, events = split.test, split.test.visible.events
    own = events.user[events.first & (events.relation == test.relation)]
    activity = own.bincount(minlength=len(split.graph.ids.user))[test.users]
    truth = test.truth.flatten()
    popularity = test.visible.popularity(test.relation)[truth].long().masked_fill(truth < 0, -1)
    return {"activity": _quantiles(activity), "popularity": _quantiles(popularity)}


def _quantiles(counts: Tensor) -> dict[str, Tensor]:
    """Groups of about one size, named by their range. Negative counts are in none."""
    ordered, groups, low = counts[counts >= 0].sort().values, {}, -1
    ends = [(len(ordered) * n - 1) // GROUPS for n in range(1, GROUPS + 1)]
    for high in ordered[ends].unique().tolist():
        members = (counts > low) & (counts <= high)
        least, low = int(counts[members].min()), high
        groups[f"{least:,} to {high:,}" if least < high else f"{high:,}"] = members
    return groups


def _all_metrics() -> Iterator[tuple[str, str]]:
    return ((scope, name) for scope in SCOPES for name in METRICS)


def _tests(seeds: Seeds) -> list[Ranks]:
    return [each.test for each in seeds]


def _per_user(seeds: Sequence[Ranks], scope: str, name: str) -> Tensor:
    return torch.stack([ranks.per_user(scope, *METRICS[name]) for ranks in seeds])
