from dataclasses import replace

import pytest
import torch
from torch.nn.functional import normalize

from gub_pipeline.core.fitting import Plan, fit
from gub_pipeline.core.models import transe_gradient
from gub_pipeline.core.models.transe import TransE
from gub_pipeline.core.models.transe_gradient import margin_gradient
from gub_pipeline.core.models.transe_training import TransETraining
from gub_pipeline.core.nadam import RowNadam
from gub_pipeline.core.recommender import Event, Recommender
from gub_pipeline.core.rules import Rules
from tests.graphs import graph_of

USERS, ITEMS, RELATIONS, MARGIN = 7, 9, 2, 0.5
QUICK = TransE.Config(dim=16, epochs=15, learning_rate=0.03, batch_size=512)


def papers_loss(table, triples, corruptions):
    """One pair at a time, as the paper states it."""

    def d(user, relation, item):
        return torch.dist(table[user] + table[relation], table[item])

    loss = 0
    for place, (user, item, relation) in enumerate(triples.T.tolist()):
        items, users = corruptions[:, place * corruptions.shape[1] // triples.shape[1]].tolist()
        pairs = [(user, other) for other in items if other != item]
        pairs += [(other, item) for other in users if other != user]
        for head, tail in pairs:
            loss += torch.relu(MARGIN + d(user, relation, item) - d(head, relation, tail))
    return loss


def random_batch(seed):
    torch.manual_seed(seed)
    users, items = (0, USERS), (USERS, USERS + ITEMS)
    relations = (USERS + ITEMS, USERS + ITEMS + RELATIONS)
    triples = torch.stack([torch.randint(*rows, (12,)) for rows in (users, items, relations)])
    corruptions = torch.stack([torch.randint(*rows, (2, 8)) for rows in (items, users)])
    return torch.randn(USERS + ITEMS + RELATIONS, 8) / 3, triples, corruptions


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 5e-2)])
@pytest.mark.parametrize("few", [0, 2], ids=["every pair", "skipping"])
def test_the_fast_gradient_is_autograds(seed, dtype, tolerance, few, device, monkeypatch):
    monkeypatch.setattr(transe_gradient, "FEW_ACTIVE", few)
    table, triples, corruptions = random_batch(seed)
    slow = table.double().requires_grad_()
    expected = papers_loss(slow, triples, corruptions)
    expected.backward()

    relations = torch.arange(RELATIONS) + USERS + ITEMS
    on_device = (tensor.to(device) for tensor in (table, triples, corruptions, relations))
    loss, gradient = margin_gradient(*on_device, MARGIN, dtype)
    rows = torch.cat([triples[0], triples[1], corruptions.flatten(), relations])
    found = torch.zeros_like(table).index_add_(0, rows, gradient.cpu())
    assert float(loss) == pytest.approx(expected.item(), rel=tolerance)
    assert (found - slow.grad).norm() / slow.grad.norm() < tolerance


def test_whole_steps_follow_the_dense_algorithm(device):
    table, *_ = random_batch(0)
    table[:USERS] = normalize(table[:USERS])
    sizes = [USERS, ITEMS, RELATIONS]
    graph = graph_of([("a", "buy", "x")]).to(device)
    config = TransE.Config(margin=MARGIN, learning_rate=0.01)
    training = TransETraining(table.to(device).split(sizes), graph, config)
    training.dtype = torch.float32
    dense = table.clone().requires_grad_()
    optimizer = torch.optim.NAdam([dense], lr=0.01)
    every_row = torch.stack([torch.arange(ITEMS) + USERS, torch.arange(ITEMS) % USERS])[:, None]
    for seed in range(5):
        triples = random_batch(seed)[1]
        training.steps(triples[None].to(device), every_row[None].to(device))
        optimizer.zero_grad()
        papers_loss(dense, triples, every_row).backward()
        optimizer.step()
        dense.data[:USERS] = normalize(dense.data[:USERS])
    assert (training.table[:-1].cpu() - dense).norm() < 0.02 * (table - dense).norm()


def test_row_nadam_is_torchs_and_leaves_other_rows_alone():
    torch.manual_seed(0)
    table, rows = torch.randn(5, 4), torch.tensor([3, 1])
    before, dense = table.clone(), table[rows].requires_grad_()
    ours, theirs = RowNadam(table, 0.01), torch.optim.NAdam([dense], lr=0.01)
    for coefficients in torch.cat([ours.schedule(10), ours.schedule(20)]):
        dense.grad = torch.randn(2, 4)
        table[rows] = ours.stepped(rows, dense.grad.clone(), coefficients)
        theirs.step()
    torch.testing.assert_close(table[rows], dense.detach())
    assert torch.equal(table[[0, 2, 4]], before[[0, 2, 4]])


def test_users_stay_at_length_one_and_items_do_not(community, device):
    model = fit(Plan("gub", replace(QUICK, epochs=2)), community.to(device)).model
    assert (model.users.norm(dim=1) - 1).abs().max() < 1e-5
    assert (model.items.norm(dim=1) - 1).abs().max() > 0.1


def test_a_seed_gives_the_same_bits_on_any_one_device(community, device):
    plans = [Plan("gub", replace(QUICK, epochs=3), seed) for seed in (5, 5, 6)]
    first, again, other = (fit(plan, community.to(device)).model.items for plan in plans)
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_the_score_is_minus_the_distance():
    graph = graph_of([("a", "buy", "x"), ("b", "buy", "y"), ("b", "buy", "z")])
    model = TransE(TransE.Config(dim=2), graph.ids, Rules("buy"))
    model.trained_users[:] = model.trained_items[:] = True
    model.users[0], model.relations[0] = torch.eye(2)
    model.items[:] = torch.tensor([[1.0, 1], [4, 5], [1, 3]])
    found = Recommender("gub", model, graph).recommend("a")
    assert [(each.item, each.score) for each in found] == [("z", -2), ("y", -5)]


def test_a_stranger_is_placed_by_their_events(community):
    recommender = Recommender("gub", fit(Plan("gub", QUICK), community).model, community.graph)
    found = recommender.recommend("new", 5, events=[Event(f"i4-{n}") for n in range(4)])
    assert {(each.item[:2], each.source) for each in found} == {("i4", "gub")}
