from math import log2

import pytest
import torch

from gub_pipeline.core import requests
from gub_pipeline.core.metrics import MISS, Ranks
from gub_pipeline.core.models.popular import Popular, Rule
from gub_pipeline.core.ranking import NotFiniteError, rank_holdout
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.split import make_split
from tests.graphs import graph_of


class Fixed(Rule):
    """Gives each item the score that it was told to."""

    def score(self, requests):
        return self.config.repeat(len(requests), 1)


def test_a_model_that_scores_everything_zero_has_no_hits(community):
    model = Fixed(torch.zeros(200), community.graph.ids, community.rules)
    figures = rank_holdout(model, community.test).summary()
    assert figures["full"]["hr_at_10"] == figures["sampled"]["hr_at_20"] == 0


def test_a_score_that_is_not_finite_is_an_error(community):
    model = Fixed(torch.zeros(200), community.graph.ids, community.rules)
    model.config[3] = torch.nan
    with pytest.raises(NotFiniteError):
        rank_holdout(model, community.test)


def test_ranks_skip_seen_items_count_ties_against_and_miss_unseen_items():
    rows = [(f"other-{item}", "buy", item) for item in "ABCDE"]
    rows += [("u", "buy", "A"), ("u", "buy", "C"), ("v", "buy", "A"), ("v", "buy", "never seen")]
    split = make_split(graph_of(rows), Rules("buy"))
    model = Fixed(torch.tensor([9.0, 8, 5, 5, 1, 99]), split.graph.ids, split.rules)
    ranks = rank_holdout(model, split.test)
    assert ranks.full.tolist() == ranks.sampled.tolist() == [[3], [MISS]]


def test_blocks_do_not_change_the_ranks(community, device, monkeypatch):
    model = Popular(None, community.graph.ids, community.rules)
    whole = rank_holdout(model, community.test)
    monkeypatch.setattr(requests, "BLOCK_REQUESTS", {"cpu": 7, "cuda": 7})
    assert torch.equal(rank_holdout(model.to(device), community.to(device).test).full, whole.full)


def test_metrics_match_a_case_worked_by_hand():
    table = torch.tensor([[1], [3], [11], [MISS]])
    figures = Ranks(table, table).summary()["full"]
    assert (figures["hr_at_10"], figures["hr_at_15"]) == (0.5, 0.75)
    assert figures["ndcg_at_10"] == pytest.approx((1 + 1 / 2) / 4)
    assert figures["hr_at_10_ci95"] == pytest.approx(1.96 * (1 / 3) ** 0.5 / 2)


def test_several_answers_share_one_list_in_full_and_have_their_own_when_sampled():
    table = torch.tensor([[1, 30, 0]])
    figures = Ranks(table, table).summary()
    assert figures["full"]["hr_at_10"] == 1
    assert figures["full"]["ndcg_at_10"] == pytest.approx(1 / (1 + 1 / log2(3)))
    assert figures["sampled"]["hr_at_10"] == figures["sampled"]["ndcg_at_10"] == 0.5
