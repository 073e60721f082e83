from dataclasses import replace

import pytest
import torch

from gub_pipeline.core.fitting import Plan, fit, refit
from gub_pipeline.core.journal import Journal
from gub_pipeline.core.models.transe import TransE
from gub_pipeline.core.ranking import NotFiniteError, rank_holdout
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.split import make_split
from gub_pipeline.core.training import Trainer
from gub_pipeline.errors import UserError
from tests.graphs import community_rows, graph_of

CONFIG = TransE.Config(dim=16, epochs=40, patience=2, learning_rate=0.03, batch_size=512)
PLAN = Plan("gub", CONFIG)


@pytest.fixture(scope="module")
def cold(community):
    return fit(PLAN, community)


def test_training_stops_early_and_goes_back_to_the_best_epoch(community, cold):
    curve = [epoch.validation for epoch in cold.curves if epoch.phase == "last"]
    assert len(curve) == curve.index(max(curve)) + 1 + CONFIG.patience < CONFIG.epochs
    kept = rank_holdout(cold.checkpoints["last"].model, community.validations[-1])
    assert kept.per_user("full", "ndcg", 10**6).mean() == pytest.approx(max(curve))


@pytest.mark.parametrize(("shrink", "best", "run"), [(0.99, 1, 3), (0.8, 5, 7)])
def test_a_dip_ends_training_only_once_the_loss_has_settled(community, shrink, best, run):
    model, trainer = TransE(CONFIG, community.graph.ids, community.rules), Trainer("gub")
    model.epochs = lambda graph, planned: (shrink ** min(n, 4) for n in range(planned))
    trainer._validate = lambda model, holdout, number, loss: [3, 2, 1, 2, 4, 1, 1, 9][number - 1]
    assert trainer.train(model, community.graph, "last", 8, community.validations[-1]) == best
    assert len(trainer.curves) == run


def test_no_patience_turns_early_stopping_off(community):
    curves = fit(Plan("gub", replace(CONFIG, epochs=6, patience=0)), community).curves
    assert [epoch.number for epoch in curves if epoch.phase == "last"] == [1, 2, 3, 4, 5, 6]


def test_one_nan_embedding_is_an_error_that_names_model_and_epoch(community):
    model = TransE(CONFIG, community.graph.ids, community.rules)

    def spoil(epoch):
        model.items[3, 0] = torch.nan

    model.epochs = lambda graph, planned: (spoil(n) or 0.1 if n else 0.1 for n in range(planned))
    with pytest.raises(NotFiniteError, match=r"gub .* epoch 2"):
        Trainer("gub").train(model, community.graph, "all", 5)


def test_a_full_gpu_names_the_setting_to_lower(community, monkeypatch):
    def overflow(*arguments):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(TransE, "epochs", overflow)
    with pytest.raises(UserError, match=r"lower gub\.batch_size"):
        fit(PLAN, community)


def test_a_retrain_continues_by_id_in_fewer_epochs(cold):
    rows = [("first", "view", "newest", -1), *community_rows()]
    rows += [("late", "buy", f"i0-{n}", 1e8 + n) for n in range(12)]
    split = make_split(graph_of(rows), Rules("buy"))
    warm = fit(PLAN, split, cold.checkpoints)
    assert warm.continued
    assert len(warm.curves) < len(cold.curves) / 2
    assert rank_holdout(warm.model, split.test).summary()["full"]["hr_at_10"] > 0.9


def test_a_parent_that_saw_a_held_out_triple_is_passed_over(cold):
    shorter = make_split(graph_of(community_rows()[:-600]), Rules("buy"))
    result = fit(PLAN, shorter, cold.checkpoints)
    assert not result.continued
    assert torch.equal(result.model.items, fit(PLAN, shorter).model.items)


def test_the_refit_learns_what_the_test_hid():
    split = make_split(graph_of([*community_rows(), ("u0", "buy", "late", 1e8)]), Rules("buy"))
    tested = fit(Plan("gub", replace(CONFIG, epochs=1)), split).model
    assert refit(PLAN, tested, 1, split).trained_items[-1]
    assert not tested.trained_items[-1]


def test_a_window_keeps_old_events_out_of_training():
    rows = [("gone", "buy", "old", -1e8), *community_rows()]
    plan = Plan("gub", replace(CONFIG, epochs=1), window_days=365)
    model = fit(plan, make_split(graph_of(rows), Rules("buy"))).model
    assert model.trained_items.tolist() == [False] + [True] * 200


@pytest.mark.parametrize("stop", [("time", 2), ("last", 1)], ids=str)
def test_a_failed_fit_goes_on_from_its_journal(community, stop, tmp_path):
    before, after = [], []

    def fail(epoch):
        before.append(epoch)
        if (epoch.phase, epoch.number) == stop:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(replace(PLAN, watch=fail, journal=Journal(tmp_path, 0)), community)
    result = fit(replace(PLAN, watch=after.append, journal=Journal(tmp_path, 0)), community)
    assert result.curves == before + after
    assert len({(epoch.phase, epoch.number) for epoch in result.curves}) == len(result.curves)
    assert rank_holdout(result.model, community.test).summary()["full"]["hr_at_10"] > 0.9


def test_a_short_fit_writes_no_journal(community, tmp_path):
    fit(Plan("gub", replace(CONFIG, epochs=1), journal=Journal(tmp_path, 3600)), community)
    assert list(tmp_path.iterdir()) == []
