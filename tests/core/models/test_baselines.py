"""Each baseline against a slow and obvious version of its paper's formula."""

import numpy as np
import pytest
import torch
from torch.distributions import Normal

from gub_pipeline.core import memory
from gub_pipeline.core.fitting import Plan, fit
from gub_pipeline.core.models import ease, lightgcn, mlp, model_class, recvae
from gub_pipeline.core.models.diag import Attention
from gub_pipeline.core.pairs import Pairs
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.split import make_split
from gub_pipeline.core.vectors import dots
from tests.graphs import community_rows, graph_of

ROWS = community_rows(users=20, groups=2, items_each=10, events_each=6)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def trained(name, graph, epochs=1, creates=None, **settings):
    kind = model_class(name)
    model = kind(kind.Config(**settings), graph.ids, Rules("buy", creates))
    list(zip(range(epochs), model.epochs(graph, epochs), strict=False))
    return model.eval()


def everyone(graph):
    users = torch.arange(len(graph.ids.user))
    return Requests(graph, users, torch.full_like(users, graph.end), graph.ids.relation.row("buy"))


def sparse_and_dense(height=7, width=5):
    dense = (torch.rand(height, width) < 0.5).float()
    dense[1] = 0
    return Pairs.of(*dense.nonzero().repeat(2, 1).unbind(1), dense.shape), dense


def test_pairs_act_as_their_dense_matrix():
    (pairs, dense), other, rows = sparse_and_dense(), torch.randn(5, 3), torch.tensor([4, 1, 4, 0])
    torch.testing.assert_close(pairs.select(rows).times(other), dense[rows] @ other)
    torch.testing.assert_close(torch.cat([p.times(other) for p in pairs.split(3)]), dense @ other)
    assert torch.equal(pairs.holds(torch.arange(7)[:, None], torch.arange(5)), dense.bool())


def test_the_gradient_of_dots_is_right():
    queries, vectors = (torch.randn(n, 3, dtype=torch.float64, requires_grad=True) for n in (4, 9))
    assert torch.autograd.gradcheck(dots, (queries, vectors, torch.randint(1, 7, (4, 5))))


@pytest.mark.parametrize(("name", "behaviors"), [("ease", {"buy"}), ("ease+", {"buy", "view"})])
@pytest.mark.parametrize("users", [8, 30], ids=["fewer users than items", "more"])
def test_ease_is_a_ridge_regression_of_each_item_on_the_others(name, behaviors, users, monkeypatch):
    monkeypatch.setattr(ease, "BLOCK_VALUES", 70)
    rows = community_rows(users, groups=2, items_each=10, events_each=6)
    graph = graph_of(rows)
    ones = np.zeros((len(graph.ids.user), len(graph.ids.item)))
    for user, behavior, item, _ in rows:
        if behavior in behaviors:
            ones[graph.ids.user.row(user), graph.ids.item.row(item)] = 1
    expected = np.empty_like(ones)
    for item, wanted in enumerate(ones.T):
        others = np.delete(ones, item, 1)
        gram = others.T @ others + 5 * np.eye(others.shape[1])
        expected[:, item] = others @ np.linalg.solve(gram, others.T @ wanted)
    scores = trained(name, graph, l2=5.0).score(everyone(graph))
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_ease_takes_no_room_for_items_that_have_no_event(monkeypatch):
    monkeypatch.setattr(memory, "memory_of", lambda device: 1 << 20)
    graph, listed = graph_of(ROWS), graph_of(ROWS, tags={f"shelf{n}": ["a"] for n in range(3000)})
    model = fit(Plan("ease+", ease.EASE.Config()), make_split(listed, Rules("buy"))).model
    assert len(listed.ids.item) > 3000
    assert len(model.weights) <= len(graph.ids.item)
    own = listed.ids.item.rows(graph.ids.item.ids)
    scores = model.moved_to(graph.ids).score(everyone(graph))
    torch.testing.assert_close(scores, model.score(everyone(listed))[:, own])


def test_light_convolution_is_the_mean_of_powers_of_the_normalised_adjacency():
    pairs, dense = sparse_and_dense()
    adjacency = torch.zeros(12, 12)
    adjacency[:7, 7:], adjacency[7:, :7] = dense, dense.T
    scale = adjacency.sum(1).clamp(min=1).rsqrt()
    mean = sum(torch.matrix_power(scale[:, None] * adjacency * scale, n) for n in range(4)) / 4
    vectors, pull = torch.randn(12, 3, requires_grad=True), torch.randn(12, 3)
    found = lightgcn.Convolved.apply(lightgcn.Convolution(pairs, 3), vectors[:7], vectors[7:])
    torch.cat(found).backward(pull)
    torch.testing.assert_close(torch.cat(found), mean @ vectors)
    torch.testing.assert_close(vectors.grad, mean.T @ pull)


@pytest.mark.parametrize("block", [100, 5000])
def test_the_factored_tower_is_an_mlp_over_joined_vectors(block, monkeypatch):
    monkeypatch.setitem(mlp.BLOCK_VALUES, "cpu", block)
    graph = graph_of(ROWS)
    model = trained("mlp+", graph, steps=4, width=16)
    tower, (user, item) = model.tower, torch.cartesian_prod(*[torch.arange(20)] * 2).T
    first = torch.cat([tower.of_user.weight, tower.of_item.weight], 1)
    values = torch.cat([tower.users[user], tower.items[item]], 1) @ first.T + tower.of_user.bias
    for layer in (*tower.layers, tower.last):
        values = layer(values.relu())
    torch.testing.assert_close(model.score(everyone(graph)), values.view(20, 20))


@pytest.mark.parametrize("name", ["pmf+", "gmf+", "mlp+", "neumf+", "diag-style"])
def test_what_is_served_is_what_was_trained(name):
    graph = graph_of(ROWS, tags={"i0-1": ["a", "b"], "i1-1": ["a"]})
    model, rows = trained(name, graph, epochs=2, steps=2), torch.arange(20)
    logits = model.logits(rows, rows.repeat(20, 1)).view(-1, 20, 20).mean(0)
    torch.testing.assert_close(model.score(everyone(graph)), logits)


def test_lightgcn_serves_the_average_of_its_epochs_smoothed_vectors():
    graph, kind = graph_of(ROWS), model_class("lightgcn+")
    model = kind(kind.Config(steps=2), graph.ids, Rules("buy"))
    first, second = (model.convolution(model.users, model.items) for _ in model.epochs(graph, 2))
    users, items = ((early + 2 * late) / 3 for early, late in zip(first, second, strict=True))
    torch.testing.assert_close(model.score(everyone(graph)), users @ items.T)


def test_neumf_s_halves_train_apart_and_then_together():
    graph = graph_of(ROWS)

    def product(pretraining, width):
        kind = model_class("neumf")
        config = kind.Config(pretraining=pretraining, width=width, steps=2)
        model = kind(config, graph.ids, Rules("buy"))
        torch.manual_seed(1)
        torch.nn.init.normal_(model.product.users), torch.nn.init.normal_(model.product.items)
        list(model.epochs(graph, 2))
        return model.product.items

    assert torch.equal(product(2, width=8), product(2, width=16))
    assert not torch.equal(product(1, width=8), product(1, width=16))


def test_recvae_s_gradients_are_those_of_a_plain_softmax(monkeypatch):
    monkeypatch.setattr(recvae, "BLOCK_SCORES", 12)
    own, dense = sparse_and_dense()
    latent, decoder = (torch.randn(*shape, requires_grad=True) for shape in ((7, 3), (5, 4)))
    plain = -(dense * (latent @ decoder[:, :3].T + decoder[:, 3]).log_softmax(1)).sum()
    ours = recvae.surprise(own, latent.detach(), decoder, torch.arange(5))
    slope = recvae.surprise_slope(own, latent, decoder.detach(), decoder.detach())
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(f, [latent, decoder]) for f in (ours + slope, plain))
    )


def test_recvae_s_prior_is_the_paper_s_mixture():
    latent, old = torch.randn(4, 3), torch.randn(4, 6)
    parts = [Normal(0, 1), Normal(old[:, :3], old[:, 3:].exp().sqrt()), Normal(0, np.exp(5))]
    weighted = zip((0.15, 0.75, 0.1), parts, strict=True)
    expected = sum(weight * part.log_prob(latent).exp() for weight, part in weighted)
    torch.testing.assert_close(recvae.log_prior(latent, old), expected.log())


def test_attention_is_a_softmax_over_each_row_s_edges():
    (pairs, dense), attention = sparse_and_dense(), Attention(3)
    rows, columns = torch.randn(7, 3), torch.randn(5, 3)
    logits = (rows @ attention.of_row)[:, None] + columns @ attention.of_column
    weights = (torch.nn.functional.leaky_relu(logits, 0.2) + dense.log()).softmax(1).nan_to_num()
    torch.testing.assert_close(attention(pairs, rows, columns), weights @ columns)


def test_diag_style_places_an_unbought_item_by_its_creator():
    made = [(f"maker{g}", "make", f"i{g}-{n}", -1) for g in range(2) for n in [*range(10), "new"]]
    graph = graph_of([*made, *ROWS])
    model = trained("diag-style", graph, 10, "make", steps=4, l2=0.01, learning_rate=0.02)
    scores = model.score(everyone(graph))[graph.ids.user.rows(["u0", "u1"])]
    scores = scores[:, graph.ids.item.rows(["i0-new", "i1-new"])]
    assert scores.argmax(1).tolist() == [0, 1]


@pytest.mark.parametrize("name", ["pmf", "recvae", "ease"])
def test_only_a_merged_variant_knows_the_other_behaviours(name):
    graph = graph_of([*ROWS, ("viewer", "view", "viewed", 1e6)])
    user, item = graph.ids.user.row("viewer"), graph.ids.item.row("viewed")
    for suffix in ("", "+"):
        model = trained(name + suffix, graph)
        assert model.serves(everyone(graph))[user] == model.scorable(graph)[item] == bool(suffix)


def test_a_model_that_cannot_fit_is_refused_before_it_is_built(community, monkeypatch):
    monkeypatch.setattr(memory, "memory_of", lambda device: 200 * 200 * 4)
    monkeypatch.setattr(ease.EASE, "__init__", None)
    with pytest.raises(memory.TooLargeError, match="ease needs about"):
        fit(Plan("ease", ease.EASE.Config()), community)
