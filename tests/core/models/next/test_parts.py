"""Each part of gub-next against a slow and obvious version of it."""

import numpy as np
import torch

from gub_pipeline.core.graph import SECOND
from gub_pipeline.core.models.next.exercises import Examiner, reserved
from gub_pipeline.core.models.next.kindred import of_alike_users
from gub_pipeline.core.models.next.moment import Moment
from gub_pipeline.core.models.next.softmax import Rivals, cross_entropy
from gub_pipeline.core.models.next.timeline import (
    HALF_LIVES,
    KIND_HALF_LIVES,
    KINDS,
    STEPS,
    Timeline,
)
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules
from tests.graphs import community_rows, graph_of, rows_of


def test_the_timeline_counts_as_a_plain_sum_over_earlier_events(device):
    random = np.random.default_rng(0)
    times = 1.7e9 + (random.random(300) ** 4 * 3e7).round(-2)
    rows = [(f"u{n % 7}", f"b{n % 3}", f"i{random.integers(9)}", t) for n, t in enumerate(times)]
    graph = graph_of(rows, tags={"untouched": []}).to(device)
    events, kinds = graph.events, torch.tensor([0, 3, 3], device=device)
    timeline, at = Timeline(graph, kinds), torch.cat([events.time[::20], events.time[-1:] + SECOND])
    items = torch.arange(10, device=device).repeat(len(at), 1)
    counts = timeline.counts(timeline.latest(items, at), at)
    columns = [(life, torch.ones_like(events.first)) for life in HALF_LIVES]
    for kind in range(KINDS):
        columns += [(h, events.first & (kinds[events.relation] == kind)) for h in KIND_HALF_LIVES]
    waits = (at[:, None] - events.time).double()
    for column, (life, counted) in enumerate(columns):
        weights = (0.5 ** (waits / life)).where((waits > 0) & counted, 0)
        expected = weights @ (events.item[:, None] == items[0]).double()
        torch.testing.assert_close(counts[:, :, column].double(), expected, rtol=0.01, atol=1e-5)


def test_companions_are_the_same_users_neighbouring_items_before_the_request():
    rows = [("a", "buy", "w"), ("a", "buy", "x"), ("b", "buy", "x"), ("a", "buy", "y")]
    graph = graph_of([*rows, ("c", "buy", "v"), ("b", "buy", "z")])
    timeline, item = Timeline(graph, torch.tensor([0])), graph.ids.item.rows("x")[None]

    def after(second):
        found = timeline.companions(item, torch.tensor([second * SECOND]))[0, 0].tolist()
        named = ([graph.ids.item[row] for row in rows if row >= 0] for rows in found)
        return {step: names for step, names in zip(STEPS, named, strict=True) if names}

    assert after(5) == {1: ["y"], -1: ["w"]}
    assert after(6) == {1: ["z", "y"], -1: ["w"]}


def test_the_written_gradient_is_the_cross_entropys(device):
    torch.manual_seed(0)
    leaves = [torch.randn(n, 8, device=device).div(2).requires_grad_() for n in (5, 5, 7)]
    (heads, answers, rivals), corrections = leaves, -torch.rand(7, device=device)
    barred = torch.tensor([[0, 7], [7, 7], [3, 6], [1, 1], [7, 2]], device=device)
    weights = torch.tensor([1, 0, 1, 2, 1.0], device=device)
    ignored = (barred[:, :, None] == torch.arange(7, device=device)).any(1)
    logits = (heads @ rivals.T - corrections).masked_fill(ignored, -torch.inf)
    logits = torch.cat([(heads * answers).sum(1, keepdim=True), logits], 1)
    losses = [
        cross_entropy(heads, answers, rivals, corrections, barred, weights),
        -(logits.log_softmax(1)[:, 0] * weights).sum(),
    ]
    found, expected = ((loss, *torch.autograd.grad(loss, leaves)) for loss in losses)
    torch.testing.assert_close(found, expected, rtol=0.03, atol=0.03)  # products may be bfloat16


def test_a_rivals_correction_is_how_often_it_is_drawn():
    torch.manual_seed(0)
    rivals = Rivals(torch.tensor([100, 0, 1, 9, 25, 4]), 3)
    drawn = torch.cat([rivals.draw()[0] for _ in range(2000)]).bincount() / 2000
    torch.testing.assert_close(drawn, rivals.corrections.exp(), rtol=0, atol=0.04)


def test_a_timeline_built_in_pieces_is_the_same(monkeypatch):
    graph, kinds = graph_of(community_rows()), torch.tensor([0, 1])
    whole = Timeline(graph, kinds)
    monkeypatch.setattr("gub_pipeline.core.models.next.timeline.AT_ONCE", 100)
    torch.testing.assert_close(Timeline(graph, kinds).logs, whole.logs, rtol=0, atol=0.02)


def test_alike_users_are_those_who_met_the_asker_before_the_request():
    rows = [("friend", "buy", "x", 0), ("me", "buy", "x", 60), ("other", "buy", "z", 70)]
    rows += [("friend", "buy", "y", 80), ("other", "buy", "x", 200), ("friend", "buy", "w", 300)]
    graph = graph_of(rows)
    items = graph.ids.item.rows("yzw")[None]

    def alike(second):
        request = Requests(graph, graph.ids.user.rows(["me"]), torch.tensor([second * SECOND]), 0)
        moment = Moment(request, Rules("buy"), torch.tensor([0]), torch.tensor([False]))
        signals = of_alike_users(moment, items, moment.timeline.latest(items, request.at))
        return signals[0].any(1).tolist()

    assert alike(100) == [True, False, False]
    assert alike(301) == [True, True, True]


def test_reserved_events_are_each_users_latest_and_no_old_one_joins_them():
    rows = community_rows(events_each=18)
    earlier, later = (reserved(graph_of(rows[:end]), Rules("buy")) for end in (4000, None))
    assert earlier.any()
    assert not (later[:4000] & ~earlier).any()
    begun = set()
    for (user, behavior, *_), kept in zip(rows, later.tolist(), strict=True):
        assert kept == (user in begun) or (behavior == "buy" and kept)
        begun |= {user} if kept else set()


def test_a_click_at_the_moment_of_a_reserved_purchase_is_reserved_too():
    rows = [("a", "view", "x", 0), ("a", "cart", "x", 5), ("a", "view", "w", 5)]
    kept = reserved(graph_of([*rows, ("a", "buy", "x", 5)]), Rules("buy"))
    assert kept.tolist() == [False, True, False, True]


def test_an_exercise_sees_only_what_its_user_did_before_the_answer():
    rows = [("a", "view", "x", 0), ("a", "view", "w", 5), ("a", "view", "x", 5)]
    graph = graph_of([*rows, ("a", "buy", "x", 5), ("a", "view", "z", 5)])
    buy = graph.ids.relation.row("buy")
    exercises = Examiner(graph, Rules("buy"), buy).next_events(torch.ones(5, dtype=torch.bool), 9)
    [(_, request)] = exercises.blocks(graph, buy, ahead=False)
    assert rows_of(graph, request.history) == [("a", "view", "x"), ("a", "view", "w")]
