"""What every model in the table must do."""

from dataclasses import fields, replace

import pytest
import torch

from gub_pipeline.core.fitting import Plan, fit, refit
from gub_pipeline.core.models import MODELS, SIMPLE_RULES, model_class
from gub_pipeline.core.ranking import BARRED, allowed_scores, rank_holdout
from gub_pipeline.core.recommender import Recommender
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.split import make_split
from tests.graphs import community_rows, graph_of

# Settings under which a model learns the planted groups in a second or two.
QUICK = {
    "gub-next": {"dim": 16, "epochs": 4, "learning_rate": 0.02, "practice": 0.05},
    "gub": {"dim": 16, "epochs": 15, "learning_rate": 0.03, "batch_size": 512},
    **{
        name: {"dim": 16, "epochs": 6, "learning_rate": 0.03, "l2": 0.1, "steps": 8}
        for name in ("pmf", "gmf", "neumf", "lightgcn", "diag-style")
    },
    "mlp": {"dim": 16, "epochs": 8, "learning_rate": 0.02, "l2": 0.003, "steps": 16},
    "recvae": {"dim": 16, "width": 32, "epochs": 8, "learning_rate": 0.02, "batch_size": 100},
}


def plan_for(name, **changes):
    config = model_class(name).Config(**QUICK.get(name.rstrip("+"), {}))
    known = {field.name for field in fields(config)}
    return Plan(name, replace(config, **{k: v for k, v in changes.items() if k in known}))


def lists(recommender, users=("u0", "u1", "u17")):
    return [[each.item for each in recommender.recommend(user, 5)] for user in users]


def scores(recommender, user="u1"):
    return {each.item: each.score for each in recommender.recommend(user, 1000)}


@pytest.fixture(scope="module", params=MODELS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(name, community, device):
    return fit(plan_for(name), community.to(device))


@pytest.fixture(scope="module")
def recommender(name, fitted, community, device):
    split = community.to(device)
    return Recommender(name, refit(plan_for(name), fitted.model, fitted.epochs, split), split.graph)


def test_a_trained_model_finds_planted_groups(name, fitted, community, device):
    figures = rank_holdout(fitted.model, community.to(device).test).summary()
    # Nine of a user's 189 candidates are in their group, so chance is about 0.05.
    assert figures["full"]["hr_at_10"] > (0 if name in SIMPLE_RULES else 0.5)


def test_a_seed_reproduces_the_run(name, community, device):
    split, plan = community.to(device), plan_for(name, epochs=2)
    first, second = (fit(plan, split).model.score(split.test.requests) for _ in range(2))
    # On a GPU, sums made by atomic additions may differ in their last bits.
    torch.testing.assert_close(first, second, rtol=0, atol=0 if device.type == "cpu" else 1e-2)


def test_held_out_items_do_not_change_the_fit(name, community):
    graph, held = community.graph, community.test.held[:, 0]
    items = graph.events.item.clone()
    items[held] = items[held].roll(1)
    other = replace(graph, events=replace(graph.events, item=items))
    swapped = replace(
        community,
        graph=other,
        test=community.test.on(other),
        validations=tuple(holdout.on(other) for holdout in community.validations),
    )
    plan = plan_for(name, epochs=1)
    first, second = (fit(plan, s).model.score(s.test.requests) for s in (community, swapped))
    assert torch.equal(first, second)


def test_a_saved_model_gives_the_same_lists_on_a_cpu(recommender, tmp_path):
    recommender.save(tmp_path)
    loaded = Recommender.load(tmp_path)
    assert scores(loaded) == pytest.approx(scores(recommender), rel=1e-3, abs=1e-3)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}


@pytest.mark.parametrize("k", [5, 190])
def test_lists_are_the_top_of_the_scores_that_evaluation_ranks(recommender, k, device):
    available = torch.arange(200, device=device) % 7 > 0
    graph = replace(
        recommender.graph, attributes=replace(recommender.graph.attributes, available=available)
    )
    recommender = Recommender(recommender.name, recommender.model, graph)
    requests = recommender.latest(torch.arange(-1, 20, device=device))
    scores = allowed_scores(recommender.model, requests)[0].masked_fill(~available, BARRED)
    [(_, found)] = recommender.top(requests, k)
    close = {"rtol": 1e-3, "atol": 1e-3}
    torch.testing.assert_close(found.scores, scores.topk(k).values, **close)
    listed = found.scores > BARRED
    torch.testing.assert_close(scores.gather(1, found.items)[listed], found.scores[listed], **close)


def test_weights_follow_ids_not_rows(recommender, device):
    graph = recommender.graph
    order = {axis: torch.randperm(len(names)).to(device) for axis, names in vars(graph.ids).items()}
    order["relation"] = torch.tensor([1, 0], device=device)
    ids = {
        axis: type(names)([names[row] for row in order[axis].argsort().tolist()])
        for axis, names in vars(graph.ids).items()
    }
    moved = {a: order[a][getattr(graph.events, a)] for a in ("user", "relation", "item")}
    shuffled = replace(graph, ids=replace(graph.ids, **ids), events=replace(graph.events, **moved))
    before, after = scores(recommender), scores(recommender.over(shuffled))
    assert after == pytest.approx(before, rel=1e-3, abs=1e-3)


def test_new_ids_are_served_without_training(recommender, device):
    rows = [("early", "rate", "new", -1), *community_rows(), ("late", "buy", "i3-1", 1e9)]
    refreshed = recommender.over(graph_of(rows).to(device))
    for found in lists(refreshed, ["u1", "early", "late", "nobody"]):
        assert len(set(found)) == 5
    assert "i3-1" not in scores(refreshed, "late")


def test_any_behaviour_reasons_and_similar_items_can_be_asked_for(recommender):
    found = recommender.recommend("u1", 3, behavior="view", reasons=True)
    assert [each.rank for each in found] == [1, 2, 3]
    assert all(isinstance(each.reasons, list) for each in found)
    similar = [each.item for each in recommender.similar("i1-1", 3)]
    assert len(similar) == 3
    assert "i1-1" not in similar


@pytest.mark.parametrize(
    "rows",
    [
        [("a", "buy", item) for item in "xy"],
        [("a", "buy", item) for item in "wxyz"],
        [(user, "buy", item) for item in "xyz" for user in "abc"],
    ],
    ids=["two events", "one user", "everyone has every item"],
)
def test_a_tiny_log_ends_with_a_result(name, rows, device):
    split, plan = make_split(graph_of(rows), Rules("buy")).to(device), plan_for(name, epochs=2)
    result = fit(plan, split)
    assert len(rank_holdout(result.model, split.test)) == len(split.test)
    model = refit(plan, result.model, result.epochs, split)
    assert Recommender(name, model, split.graph).recommend("a") == []
