"""Two processes train as well as one, and their copies of the model stay equal."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import pytest
import torch
import torch.distributed as dist

from gub_pipeline.core import team
from gub_pipeline.core.fitting import Plan, fit
from gub_pipeline.core.models.next.model import Next
from gub_pipeline.core.models.transe import TransE
from gub_pipeline.core.ranking import rank_holdout
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.split import make_split
from tests.graphs import community_rows, graph_of

PLANS = [
    Plan("gub", TransE.Config(dim=16, epochs=12, learning_rate=0.03, batch_size=256)),
    Plan("gub-next", Next.Config(dim=16, epochs=4, learning_rate=0.02, practice=0.05)),
]


def fitted():
    """Each plan's test figures and weights. Few items have a tag, so some batches meet none."""
    split = make_split(graph_of(community_rows(users=201), {"i0-0": ["t"]}), Rules("buy"))
    tiny = make_split(graph_of([("a", "buy", item) for item in "wxyz"]), Rules("buy"))
    found = {}
    for plan in PLANS:
        fit(replace(plan, config=replace(plan.config, epochs=1)), tiny)
        model = fit(plan, split).model
        weights = {key: value.tolist() for key, value in model.state_dict().items()}
        found[plan.name] = rank_holdout(model, split.test).summary()["full"], weights
    return found


def as_one_of_two(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", store=dist.FileStore(store, 2), rank=rank, world_size=2)
    rows = torch.tensor([[7, 10**9], [3, 7, 8]][rank])
    pooled = [each.tolist() for each in team.pooled(rows, torch.full((len(rows), 1), rank + 1.0))]
    return pooled, fitted()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    store = str(tmp_path_factory.mktemp("team") / "store")
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        both = pool.map(as_one_of_two, (0, 1), (store, store), timeout=300)
        return fitted(), *both


def test_only_touched_rows_are_pooled(results):
    assert results[1][0] == results[2][0] == [[3, 7, 8, 10**9], [[2], [3], [2], [1]]]


@pytest.mark.parametrize("name", [plan.name for plan in PLANS])
def test_two_processes_match_one(results, name):
    (one, alone), (two, first), (_, second) = (
        results[0][name],
        *(each[1][name] for each in results[1:]),
    )
    assert first == second != alone
    assert one["ndcg_at_10"] > 0.3
    assert two["ndcg_at_10"] == pytest.approx(one["ndcg_at_10"], abs=one["ndcg_at_10_ci95"])
