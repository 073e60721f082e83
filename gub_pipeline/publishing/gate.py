"""Whether a candidate may replace the champion. Each test gives an objection, or a remark."""

from dataclasses import dataclass

from gub_pipeline.core.crowd import crowd_of
from gub_pipeline.core.graph import Graph
from gub_pipeline.core.keys import among, distinct
from gub_pipeline.core.leaks import answer_keys
from gub_pipeline.core.metrics import Ranks, interval
from gub_pipeline.core.model import Model
from gub_pipeline.core.ranking import NotFiniteError, rank_holdout
from gub_pipeline.core.recommender import Recommender
from gub_pipeline.core.split import Holdout
from gub_pipeline.publishing.snapshots import share_kept
from gub_pipeline.settings import Gate

PROBED_USERS = 200


@dataclass(frozen=True)
class Finding:
    passed: bool
    words: str = ""


def finite_scores(candidate: Recommender, test: Holdout) -> Finding:
    try:
        rank_holdout(candidate.model, test.sample(PROBED_USERS))
    except NotFiniteError:
        return Finding(False, "Its scores are not finite.")
    return Finding(True)


def against_rule(candidate: Ranks, rule: Ranks, name: str) -> Finding:
    lead, spread = _lead(candidate, rule)
    if lead + spread < 0:
        return Finding(False, f"It is clearly worse than {name} ({_words(lead, spread)}).")
    return Finding(True)


def against_champion(candidate: Model, champion: Recommender, test: Holdout, gate: Gate) -> Finding:
    """A paired test on the requests whose answers arrived after the champion was trained.

    The candidate is the model that has not seen the test. Both answer as in a replay, and if the
    candidate loses, as in service: either way alone is biased against it on some logs.
    """
    old, repeats = champion.graph, champion.model.rules.repeats
    keys = answer_keys(test.graph, test.graph.events[test.held], repeats)
    known = among(keys, distinct(answer_keys(old, old.events, repeats))) & (test.held >= 0)
    until = int(crowd_of(old).events.time[-1])
    rows = (~known.any(1) & (test.at > until)).nonzero()[:, 0]
    if len(rows) < gate.min_paired_users:
        return Finding(
            True,
            f"The comparison with the champion was skipped: {len(rows)} users have held-out "
            f"events that arrived after it was trained, and {gate.min_paired_users} are needed.",
        )
    models, later = (candidate, champion.over(test.graph).model), test.select(rows)
    for moment in (test.graph.end, until):
        for model in models:
            model.serve_from(moment)
        lead, spread = _lead(*(rank_holdout(model, later) for model in models))
        figures = f"({_words(lead, spread)} on {len(rows)} users' new events)"
        if lead + spread >= 0:
            return Finding(True, f"It is not clearly worse than the champion {figures}.")
    return Finding(False, f"It is clearly worse than the champion {figures}.")


def no_collapse(validation: dict[str, Ranks], champions: dict[str, float], gate: Gate) -> Finding:
    """Judged on next-event validation: the figure at a time cut swings with where the cut falls."""
    if "last" not in validation or "last" not in champions:
        return Finding(True)
    score, spread = interval(validation["last"].per_user("full", "ndcg"))
    if score + spread < gate.min_score_share * champions["last"]:
        fall = f"from the champion's {champions['last']:.3f} to {score:.3f}"
        return Finding(False, f"Its validation NDCG@10 has collapsed, {fall}.")
    return Finding(True)


def log_intact(trusted: Graph, graph: Graph, gate: Gate) -> Finding:
    share = share_kept(trusted, graph)
    if share < gate.min_log_share:
        return Finding(
            False, f"The log has shrunk or was rewritten: {share:.0%} of its triples remain."
        )
    return Finding(True)


def _lead(ours: Ranks, theirs: Ranks) -> tuple[float, float]:
    return interval(ours.per_user("full", "ndcg") - theirs.per_user("full", "ndcg"))


def _words(lead: float, spread: float) -> str:
    return f"NDCG@10 {lead:+.3f} ± {spread:.3f}"
