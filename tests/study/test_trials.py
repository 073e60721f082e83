"""Trials, their design, the figures made of them, and the tuning budget."""

from functools import partial
from types import SimpleNamespace

import pytest
import torch
from scipy.stats import ttest_1samp, ttest_ind, ttest_rel

from gub_pipeline.core.metrics import Ranks
from gub_pipeline.core.models import model_class
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.split import make_split
from gub_pipeline.study import figures
from gub_pipeline.study.design import Design
from gub_pipeline.study.report.findings import findings
from gub_pipeline.study.trial import Outcome, Trial, for_study, run_trial
from gub_pipeline.study.tuning import Search
from tests.graphs import community_rows, graph_of

CONFIGS = {name: model_class(name).Config() for name in ("gub", "pmf", "pmf+", "ease")}
STUDY = {"synthetic": False, "protocol": "last", "ablation": []}
STUDY |= {"test": {"users_scored": 200}, "data": {"behaviors": "a"}}
GUB = model_class("gub").Config(dim=16, epochs=6, learning_rate=0.03, batch_size=256)


@pytest.fixture(scope="module")
def split():
    """Only the first 50 users ever view."""
    rows = [row for row in community_rows() if row[1] == "buy" or int(row[0][1:]) < 50]
    return for_study(make_split(graph_of(rows), Rules("buy")))


def outcome(test, validation=None):
    test, validation = (torch.as_tensor(r)[:, None] for r in (test, validation or test))
    return Outcome(Ranks(test, test), {"last": Ranks(validation, validation)}, [], 1, 1.0, 1.0)


def test_trials_that_would_repeat_each_other_are_equal():
    one, two = (Design(CONFIGS, range(3), list(names)) for names in ("a", "ab"))
    assert one.comparison()["pmf+"] == one.comparison()["pmf"]
    assert two.comparison()["pmf+"] != two.comparison()["pmf"]
    assert [len(two.comparison()[name]) for name in ("gub", "ease")] == [3, 1]
    assert two.ablation()["a", "b"] == two.comparison()["gub"]


@pytest.mark.parametrize(
    ("names", "expected"), [("a", ""), ("ab", "ab a b"), ("abc", "abc a b c bc ac ab")]
)
def test_the_ablation_has_all_each_alone_and_all_but_one(names, expected):
    assert ["".join(k) for k in Design(CONFIGS, [0], list(names)).ablation()] == expected.split()


def test_each_sweep_is_at_the_other_s_best_point():
    design = Design(CONFIGS, [0], ["a"], dims=[8, 400], margins=[0.01, 2.0])
    sweeps = design.sweeps(partial(max, key=lambda trial: trial.config.margin - trial.config.dim))
    assert {trial.config.margin for trial in sweeps["dim"]} == {2.0}
    assert {trial.config.dim for trial in sweeps["margin"]} == {8}


def test_in_the_ablation_a_user_with_no_kept_event_is_a_miss(split):
    hits = run_trial(Trial("gub", GUB, 0, ("view",)), split).test.per_user("full", "hr")
    viewers = torch.tensor(
        [int(split.graph.ids.user[u][1:]) < 50 for u in split.test.requests.users]
    )
    assert hits[viewers].mean() > 0.1
    assert hits[~viewers].sum() == 0


def test_coverage_counts_the_items_in_any_top_ten():
    rows = [(f"u{n}", "buy", item) for n in range(20) for item in (f"own{n}", f"last{n}")]
    rows = [(f"fan{n}", "buy", f"hit{n % 10}") for n in range(30)] + rows
    split = make_split(graph_of(rows), Rules("buy"))
    trial = Trial("popular", model_class("popular").Config())
    assert run_trial(trial, split).coverage == 10 / 30


def test_where_seeds_agree_the_paired_test_is_scipy_s():
    ranks = torch.randint(1, 15, (2, 40), generator=torch.Generator().manual_seed(0))
    gains = (ranks <= 10) / torch.log2(ranks + 1.0)
    found = figures.p_value([outcome(ranks[0])] * 2, [outcome(ranks[1])])
    assert found == pytest.approx(ttest_rel(*gains).pvalue, rel=1e-4)


def test_one_lucky_seed_is_no_difference_however_many_users_agree():
    sides = [3, 3, 3, 1], [3, 3, 7, 3]
    found = figures.p_value(*([outcome([rank] * 500) for rank in side] for side in sides))
    gains = (1 / torch.log2(torch.tensor(side) + 1.0) for side in sides)
    assert found == pytest.approx(ttest_ind(*gains, equal_var=False).pvalue, rel=1e-4)
    assert found > 0.05


def test_an_interval_widens_when_seeds_disagree():
    seeds = [outcome([1] * 50).test, outcome([99] * 50).test]
    summary = figures.summarize(seeds)["full"]
    assert (summary["hr_at_10"], summary["hr_at_10_ci95"]) == (0.5, 1)
    ranks = [3, 3, 7, 3, 1]
    summary = figures.summarize([outcome([rank] * 50).test for rank in ranks])["full"]
    high = ttest_1samp(1 / torch.log2(torch.tensor(ranks) + 1.0), 0).confidence_interval().high
    assert summary["ndcg_at_10"] + summary["ndcg_at_10_ci95"] == pytest.approx(high, rel=1e-4)


def test_the_choice_is_by_validation_and_the_finding_owns_up(split):
    ranks = {"gub": (3, 1), "pmf": (7, 3), "popular": (1, 7)}  # NDCG is 1, 1/2, 1/3 at 1, 3, 7
    results = figures.compare(
        {name: [outcome([test] * 200, [own] * 200)] for name, (test, own) in ranks.items()}, split
    )
    cells = [row["full"]["ndcg_at_10"] for row in results["improvement"]]
    assert [cell["baseline"] for cell in cells] == ["pmf", "popular"]
    assert [cell["gain"] for cell in cells] == pytest.approx([0.5, -0.5])
    assert [sum(sizes.values()) for sizes in results["groups"].values()] == [200, 200]
    words = " ".join(findings(results | STUDY))
    assert words.startswith("Use gub.")
    assert "popular did clearly better" in words
    assert "gub beats the best of the paper's baselines, pmf" in words
    assert "as the paper ranks, it is 50.0% above pmf (p < 0.001)." in words
    assert "may be luck" not in words
    results["models"]["gub"]["settings"] = {"epochs": 1}
    assert "may be luck" in findings(results | STUDY)[-1]


def test_a_model_that_does_not_beat_a_rule_is_not_recommended(split):
    ranks = {"pmf": (3, 1), "pmf+": (3, 1), "popular": (3, 7)}
    results = figures.compare(
        {name: [outcome([test] * 200, [own] * 200)] for name, (test, own) in ranks.items()}, split
    )
    words = findings(results | STUDY | {"protocol": "time"})[0]
    assert words.startswith("pmf does best on validation, but is not shown to beat popular")
    assert "one or more of the five items" in words
    assert "pmf+" not in words


@pytest.mark.parametrize(("budget", "expected"), [(1, 1), (3500, 4)])
def test_a_search_ends_with_its_budget_and_never_does_worse(budget, expected):
    start = Trial("ease", CONFIGS["ease"])

    def finished(trial):
        return SimpleNamespace(seconds=1000, merit=-abs(trial.config.l2 - start.config.l2))

    best = Search(SimpleNamespace(finished=finished), start, budget).run()
    assert (best["trials"], best["settings"]) == (expected, {"l2": start.config.l2})
