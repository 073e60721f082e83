import polars as pl
import pytest
import torch

from gub_pipeline.core.graph import Attributes, Events, Graph, Ids
from gub_pipeline.core.models.popular import Popular
from gub_pipeline.core.models.transe import TransE
from gub_pipeline.core.recommender import Query, Recommender
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.vocabulary import Vocabulary
from gub_pipeline.serving import index
from gub_pipeline.serving.export import everyone, list_frames
from gub_pipeline.serving.index import EXACT, use_index

USERS, ITEMS = 600, 4000


@pytest.fixture
def recommender():
    """Users and items lie in 40 clumps. User 0 has 300 items, and each tenth item is withdrawn."""
    torch.manual_seed(0)
    ids = Ids(*(Vocabulary([*map(str, range(n))]) for n in (USERS, 1, ITEMS, 0)))
    item = torch.arange(ITEMS)
    user = (item % USERS).where(item >= 300, 0)
    attributes = Attributes.none(ITEMS)
    attributes.available[::10] = False
    graph = Graph(ids, Events(user, 0 * user, item, item, item >= 0), attributes)
    model, clumps = TransE(TransE.Config(dim=14), ids, Rules("0")), torch.randn(40, 14)
    for table in (model.users, model.items):
        table.copy_(clumps[torch.arange(len(table)) % 40] + torch.randn_like(table) / 2)
    model.trained_users[:] = model.trained_items[:] = True
    return Recommender("gub", model, graph)


def export(recommender):
    return pl.concat(list_frames(recommender, 10, everyone(recommender)))


def test_an_index_finds_nearly_the_exact_lists_under_the_same_rules(recommender):
    exact = export(recommender)
    assert use_index(recommender, 1000).startswith("approximate, with 0.9")
    found = export(recommender)
    assert len(found.join(exact, on=["user", "item", "score"])) >= 0.98 * len(exact)
    assert not found["item"].str.ends_with("0").any()
    assert found.filter(user="0")["item"].cast(int).min() >= 300
    [alone, _] = recommender.answer([Query("1"), Query("0")])
    assert [each.item for each in alone] == found.filter(user="1")["item"].to_list()
    assert [each.item for each in recommender.recommend("1", allow=["3999"])] == ["3999"]


def test_an_index_that_misses_too_much_is_not_used(recommender, monkeypatch):
    exact = export(recommender)
    monkeypatch.setattr(index, "EFFORTS", [(1e-9, 1)])
    assert use_index(recommender, 1000) == EXACT
    assert export(recommender).equals(exact)


def test_a_small_catalogue_and_a_rule_need_none(recommender):
    assert use_index(recommender, ITEMS) == EXACT
    rule = Popular(Popular.Config(), recommender.graph.ids, Rules("0"))
    assert use_index(Recommender("popular", rule, recommender.graph), 1000) == EXACT
