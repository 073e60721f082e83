"""Searches and sets against plain Python."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gub_pipeline.core import graph as graph_module
from gub_pipeline.core import search
from gub_pipeline.core.graph import Events, Graph, Ids
from gub_pipeline.core.keys import among, distinct, occurrence
from gub_pipeline.core.pairs import Pairs
from gub_pipeline.core.search import Space, heaviest, leaders, top
from tests.graphs import community_rows, graph_of

NUMBERS = st.lists(st.integers(-5, 5), max_size=12)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(NUMBERS, NUMBERS)
def test_sets_of_keys(some, others):
    keys, ordered = torch.tensor(some).long(), distinct(torch.tensor(others).long())
    assert ordered.tolist() == sorted(set(others))
    assert among(keys, ordered).tolist() == [key in others for key in some]
    assert occurrence(keys).tolist() == [some[:n].count(key) for n, key in enumerate(some)]


@pytest.mark.parametrize("width", [10, 159, 160, 5003])
def test_the_quick_top_is_exact(width):
    scores = torch.randn(20, width, generator=torch.Generator().manual_seed(0))
    scores[0, -1] = 9
    assert torch.equal(top(scores, 10).sort().values, scores.topk(10).indices.sort().values)


def test_the_nearest_items_are_present_and_not_barred(device, monkeypatch):
    monkeypatch.setattr(search, "TILE_SCORES", {device.type: 30})
    torch.manual_seed(0)
    vectors, offsets, points = torch.randn(9, 4), torch.randn(9), torch.randn(7, 4)
    present, barred = torch.arange(9) != 3, torch.rand(7, 9) < 0.4
    space = Space(*(each.to(device) for each in (vectors, offsets, present)))
    pairs = Pairs.of(*barred.nonzero().to(device).unbind(1), barred.shape)
    for found, point, own in zip(
        space.nearest(points.to(device), 6, pairs), points, barred, strict=True
    ):
        order = (vectors @ point + offsets).argsort(descending=True).tolist()
        assert found.tolist() == [*(i for i in order if present[i] and not own[i]), *[-1] * 6][:6]


def test_a_shared_order_and_summed_weights_pass_over_what_is_barred():
    barred = Pairs.of(torch.tensor([0, 0, 1]), torch.tensor([2, 0, 1]), (2, 4))
    assert leaders(torch.tensor([2, 1, 0]), 2, barred).tolist() == [[1, -1], [2, 0]]
    rows, items = torch.tensor([[0, 0, 0, 0, 1], [1, 3, 3, 2, 1]])
    found, sums = heaviest(rows, items, torch.tensor([3.0, 2, 2, 9, 9]), 2, barred)
    assert (found.tolist(), sums[0].tolist()) == ([[3, 1], [-1, -1]], [4, 3])


def test_a_large_graph_keeps_one_part_at_a_time(monkeypatch):
    graph = graph_of(community_rows())
    one, other = (graph.events.relation == row for row in (0, 1))
    part = graph.part(one)
    assert graph.part(other) is not part is graph.part(one)
    monkeypatch.setattr(graph_module, "KEPT_EVENTS", 10)
    graph.part(one & other)
    assert graph.part(one) is not part


def test_pairs_do_not_overflow_the_stored_integers():
    ids, row = Ids(*[range(10**6)] * 4), torch.tensor([10**6 - 1])
    graph = Graph(ids, Events(row, row, row, row, row > 0), None)
    assert graph.pairs(graph.events).item() == 10**12 - 1
    assert Pairs.of(graph.events.user, graph.events.item, (10**6, 10**6)).rows.item() == 10**6 - 1
