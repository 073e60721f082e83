import numpy as np
import pytest

from gub_pipeline.core.fitting import Plan, fit
from gub_pipeline.core.graph import DAY, HOUR
from gub_pipeline.core.models import model_class
from gub_pipeline.core.recommender import Recommender
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.split import make_split
from tests.graphs import graph_of


def recommender(name, rows, half_life):
    graph, kind = graph_of(rows), model_class(name)
    model = kind(kind.Config(), graph.ids, Rules("buy"))
    model.half_life.fill_(half_life)
    return Recommender(name, model, graph)


def test_trending_puts_one_fresh_event_above_three_stale_ones():
    rows = [(user, "buy", "stale", 0) for user in "abc"]
    rows += [("me", "buy", "mine", 0), ("d", "view", "fresh", 3 * 3600 - 1)]
    found = recommender("trending", rows, HOUR).recommend("me")
    assert [each.item for each in found] == ["fresh", "stale"]
    assert [each.score for each in found] == pytest.approx([1, 3 / 8], abs=1e-3)


def test_revisit_offers_the_users_own_items_and_then_the_popular_ones():
    rows = [("a", "buy", "hit", 0), ("a", "view", "other", 0), ("me", "buy", "had", 0)]
    rows += [("me", "view", "old", 0), ("me", "view", "new", 7200), ("a", "view", "old", 10799)]
    found = recommender("revisit", rows, HOUR).recommend("me", reasons=True)
    assert [each.item for each in found] == ["new", "old", "hit", "other"]
    assert [each.score for each in found[:2]] == pytest.approx([1 / 2, 1 / 4])
    assert found[0].reasons == [
        {"signal": "revisit", "weight": 0.5, "item": "new", "behavior": "view"}
    ]
    assert found[2].reasons == [{"signal": "popular", "weight": 1}]


@pytest.mark.parametrize("news", [True, False])
def test_the_half_life_follows_how_fast_items_go_stale(news):
    random = np.random.default_rng(0)
    items = np.arange(3000) // 6 if news else (300 * random.random(3000) ** 3).astype(int)
    rows = [(f"u{random.integers(300)}", "buy", f"i{i}", n * 1200) for n, i in enumerate(items)]
    plan = Plan("trending", model_class("trending").Config())
    half_life = fit(plan, make_split(graph_of(rows), Rules("buy"))).model.half_life
    assert half_life < DAY if news else half_life > DAY
