import json
from datetime import UTC, datetime

import pytest

from gub_pipeline.core import requests
from gub_pipeline.core.models.popular import Popular
from gub_pipeline.core.recommender import FALLBACK, Event, Query, Recommender
from gub_pipeline.core.rules import Rules
from gub_pipeline.errors import UserError
from tests.graphs import graph_of

# A has five buyers, B four, and so on. User u0 has them all, and u4 only A.
ROWS = [(f"u{user}", "buy", item) for n, item in enumerate("ABCDE") for user in range(5 - n)]
ROWS += [("u4", "make", "C")]


def popular(rules=None, **attributes):
    graph = graph_of(ROWS, **attributes)
    return Recommender(
        "popular", Popular(Popular.Config(), graph.ids, rules or Rules("buy")), graph
    )


def items(found):
    return "".join(each.item for each in found)


def test_three_items_left_give_three_rows():
    found = popular().recommend("u3", k=10)
    assert [(each.item, each.rank) for each in found] == [("C", 1), ("D", 2), ("E", 3)]


def test_a_stranger_in_a_batch_gets_a_labelled_fallback():
    answers = popular().answer([Query("u3", 2), Query("stranger", 2), Query("u4", 1)])
    assert [[each.source for each in found] for found in answers] == [
        ["popular"] * 2,
        [FALLBACK] * 2,
        ["popular"],
    ]


def test_an_item_withdrawn_after_training_is_never_served():
    recommender = popular().over(graph_of(ROWS, withdrawn={"B"}))
    assert items(recommender.recommend("u4")) == "CDE"
    assert "B" not in items(recommender.recommend("stranger", allow=["B", "C"]))
    assert "B" not in items(recommender.similar("A"))


def test_own_items_are_barred_and_repeats_can_be_offered():
    assert items(popular(Rules("buy", creates="make")).recommend("u4")) == "BDE"
    assert items(popular(Rules("buy", "make", repeats=True)).recommend("u4")) == "ABDE"


def test_filters():
    recommender = popular(tags={"C": ["red"], "E": ["red", "blue"]})
    assert items(recommender.recommend("u4", allow=["E", "B", "A", "no such"])) == "BE"
    assert items(recommender.recommend("u4", allow=[])) == ""
    assert items(recommender.recommend("u4", deny=["B", "no such"])) == "CDE"
    assert items(recommender.recommend("u4", tags=["red"], deny=["C"])) == "E"


def test_sent_events_count_as_history_in_whichever_block_they_fall(monkeypatch):
    monkeypatch.setattr(requests, "BLOCK_REQUESTS", {"cpu": 2, "cuda": 2})
    queries = [Query("u4", events=[Event(item, "BUY"), Event("no such")]) for item in "BCDE"]
    assert [items(found) for found in popular().answer(queries)] == ["CDE", "BDE", "BCE", "BCD"]


def test_a_request_in_the_past_has_only_the_history_before_it():
    assert items(popular().recommend("u0", at=datetime.fromtimestamp(6, UTC))) == "CDE"


def test_similar_items_share_users():
    assert items(popular().similar("E", 2)) == "DB"


def test_an_item_that_shares_no_user_is_not_similar():
    graph = graph_of([*ROWS, ("loner", "buy", "F"), ("loner", "buy", "G")])
    recommender = popular().over(graph)
    recommender.model.trained_items.fill_(True)
    assert items(recommender.similar("F")) == "G"


def test_a_lone_id_or_a_number_is_an_id_wherever_one_is_taken():
    graph = graph_of(
        [("0", "buy", "10"), ("1", "buy", "10"), ("1", "buy", "20"), ("2", "buy", "30")]
    )
    recommender = Recommender("popular", Popular(Popular.Config(), graph.ids, Rules("buy")), graph)
    assert items(recommender.answer([Query(0, deny="20")])[0]) == "30"
    assert items(recommender.recommend(allow=[10, 30], events=[Event(10)])) == "30"
    assert items(recommender.similar(10)) == "20"


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: r.recommend("u1", behavior="steal"), "buy, make"),
        (lambda r: r.recommend("u1", k=0), "at least one"),
        (lambda r: r.similar("A", k=-1), "at least one"),
        (lambda r: r.similar("Z"), "no item 'Z'"),
    ],
)
def test_a_bad_request_is_named(ask, message):
    with pytest.raises(UserError, match=message):
        ask(popular())


def test_a_model_of_a_later_format_asks_for_an_upgrade(tmp_path):
    popular().save(tmp_path)
    card = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(card | {"format_version": 1000}))
    with pytest.raises(UserError, match="Upgrade"):
        Recommender.load(tmp_path)
