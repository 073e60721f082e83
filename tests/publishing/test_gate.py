import torch

from gub_pipeline.core.fitting import Plan, fit, refit
from gub_pipeline.core.metrics import Ranks
from gub_pipeline.core.models.next.model import Next
from gub_pipeline.core.models.transe import TransE
from gub_pipeline.core.recommender import Recommender
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.split import make_split
from gub_pipeline.publishing import gate
from gub_pipeline.settings import Gate
from tests.graphs import community_rows, graph_of

GUB = Plan("gub", TransE.Config(dim=16, epochs=8, learning_rate=0.03, batch_size=512))


def ranks(*places):
    return Ranks(*[torch.tensor(places)[:, None]] * 2)


def champion_of(rows, plan=GUB):
    split = make_split(graph_of(rows), Rules("buy"))
    return Recommender(plan.name, refit(plan, fit(plan, split).model, 8, split), split.graph), split


def test_only_a_clear_loss_to_a_rule_is_an_objection():
    assert gate.against_rule(ranks(1, 99, 99, 2), ranks(99, 1, 1, 1), "popular").passed
    assert not gate.against_rule(ranks(*[99] * 9, 1), ranks(*[1] * 10), "popular").passed


def test_a_collapse_is_a_clear_fall_below_half():
    assert gate.no_collapse({"last": ranks(*[1, 99] * 50)}, {"last": 0.9}, Gate()).passed
    assert not gate.no_collapse({"last": ranks(*[1, *[99] * 9] * 10)}, {"last": 0.9}, Gate()).passed


def test_the_champion_is_met_only_on_events_that_came_after_it():
    rows = community_rows()
    champion, own = champion_of(rows[:2400])
    skipped = gate.against_champion(champion.model, champion, own.test, Gate())
    assert skipped.passed
    assert "skipped: 0 users" in skipped.words
    test = make_split(graph_of(rows), Rules("buy")).test
    untrained = TransE(champion.model.config, test.graph.ids, Rules("buy"))
    assert not gate.against_champion(untrained, champion, test, Gate()).passed
    assert gate.against_champion(champion.over(test.graph).model, champion, test, Gate()).passed


def test_gub_next_is_level_with_itself_however_far_it_was_trained():
    rows = community_rows()
    config = Next.Config(dim=16, epochs=2, learning_rate=0.02, practice=0.1)
    champion, _ = champion_of([*rows[:2400], ("u1", "buy", "i1-1", 4e9)], Plan("gub-next", config))
    test = make_split(graph_of(rows), Rules("buy")).test
    candidate = champion.over(test.graph).model
    candidate.trained_until.fill_(test.graph.end)
    assert (
        "NDCG@10 +0.000 ± 0.000" in gate.against_champion(candidate, champion, test, Gate()).words
    )


def test_scores_that_are_not_finite_are_an_objection():
    candidate, split = champion_of(community_rows(users=20))
    assert gate.finite_scores(candidate, split.test).passed
    candidate.model.items[0] = torch.nan
    assert not gate.finite_scores(candidate, split.test).passed
