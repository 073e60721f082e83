from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gub_pipeline.core.leaks import find_leaks
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.saving import load_split, save_split
from gub_pipeline.core.split import make_split
from gub_pipeline.errors import UserError
from tests.graphs import community_rows, graph_of, rows_of

BUY = Rules("buy")


def held_out(rows, rules=BUY, protocol="last"):
    split = make_split(graph_of(rows), rules, protocol)
    return rows_of(split.graph, split.test.answers), rows_of(split.test.visible)


def test_within_one_second_the_last_line_is_last():
    assert held_out([("u", "buy", item, 7) for item in "925"])[0] == [("u", "buy", "5")]


def test_a_repeat_is_not_held_out_and_is_hidden_with_all_that_follows():
    answers, visible = held_out([("u", "buy", item) for item in "ABA"])
    assert (answers, visible) == ([("u", "buy", "B")], [("u", "buy", "A")])


def test_where_repeats_are_offered_they_are_held_out():
    answers, visible = held_out([("u", "buy", item) for item in "ABA"], Rules("buy", repeats=True))
    assert (answers, len(visible)) == ([("u", "buy", "A")], 2)


def test_an_earlier_view_stays_and_one_of_the_same_moment_goes():
    rows = [
        ("u", "buy", "A", 1),
        ("u", "view", "B", 2),
        ("u", "cart", "B", 3),
        ("u", "buy", "B", 3),
    ]
    assert held_out(rows)[1] == [("u", "buy", "A"), ("u", "view", "B")]


def test_a_users_own_item_is_never_held_out():
    rows = [("u", "buy", "A"), ("u", "buy", "B"), ("u", "make", "C"), ("u", "buy", "C")]
    assert held_out(rows, Rules("buy", creates="make"))[0] == [("u", "buy", "B")]


def test_the_time_cut_asks_for_five_known_items_of_known_users():
    rows = [(f"old{user}", "buy", f"i{item}") for user in range(4) for item in range(8)]
    rows += [("u", "view", "i0"), ("new", "buy", "i0"), ("u", "buy", "fresh")]
    rows += [("u", "buy", f"i{item}") for item in range(6)]
    test = make_split(graph_of(rows), BUY, "time").test
    assert rows_of(test.graph, test.answers) == [("u", "buy", f"i{item}") for item in range(5)]
    assert (len(test.visible), test.left_out) == (33, 3 / 8)


@pytest.mark.parametrize("protocol", ["last", "time"])
def test_a_log_with_nothing_to_hold_out_says_so(protocol):
    with pytest.raises(UserError, match="Nothing can be held out"):
        make_split(graph_of([("a", "buy", "x"), ("b", "buy", "y")]), BUY, protocol)


def test_negatives_are_distinct_unreached_and_the_same_every_time(community):
    test, bought = community.test, set(rows_of(community.graph))
    ids = community.graph.ids
    for user, drawn in zip(test.requests.users.tolist(), test.negatives.tolist(), strict=True):
        assert len(set(drawn) - {-1}) == 100
        assert not {(ids.user[user], "buy", ids.item[item]) for item in drawn} & bought
    assert torch.equal(make_split(community.graph, BUY).test.negatives, test.negatives)


def test_a_sample_of_users_is_scored_but_all_are_hidden(community):
    test = make_split(community.graph, BUY, max_users=30).test
    assert (len(test), test.eligible_users) == (30, 200)
    assert torch.equal(test.shown, community.test.shown)


def test_the_leak_check_sees_each_kind_of_leak(community):
    test = community.test
    shown = replace(community, test=replace(test, shown=torch.ones_like(test.shown)))
    assert find_leaks(shown)["held-out triples in training"] >= len(test)
    assert find_leaks(shown)["events later than their request"] > 0
    drawn = replace(community, test=replace(test, negatives=test.truth))
    assert find_leaks(drawn)["negatives that the user reached"] == len(test)


def test_a_saved_split_is_the_same(tmp_path):
    split = make_split(graph_of(community_rows(users=60)), BUY, "time")
    save_split(split, tmp_path)
    for ours, loaded in zip(split.ahead(0), load_split(tmp_path).ahead(0), strict=True):
        assert rows_of(loaded.visible) == rows_of(ours.visible)
        assert torch.equal(loaded.negatives, ours.negatives)
        assert (loaded.protocol, loaded.left_out) == (ours.protocol, ours.left_out)


EVENTS = st.tuples(
    st.sampled_from("abc"),
    st.sampled_from(["buy", "buy", "view", "make"]),
    st.sampled_from("stuvwxyz"),
    st.integers(0, 12),
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(EVENTS, min_size=8, max_size=40), st.sampled_from(["last", "time"]), st.booleans())
def test_no_split_leaks(rows, protocol, repeats):
    start = [("z", "buy", "s", -3), ("z", "buy", "t", -2), ("z", "make", "u", -1)]
    try:
        split = make_split(graph_of(start + rows), Rules("buy", "make", repeats), protocol)
    except UserError:
        assert protocol == "time"
    else:
        assert not any(find_leaks(split).values())
