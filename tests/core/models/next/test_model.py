"""gub-next on logs with a planted answer, or with none."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
import torch

from gub_pipeline.core.fitting import Plan, fit, refit
from gub_pipeline.core.graph import SECOND
from gub_pipeline.core.journal import Journal
from gub_pipeline.core.models.next import calibration
from gub_pipeline.core.models.next.candidates import CANDIDATES
from gub_pipeline.core.models.next.model import Next
from gub_pipeline.core.models.next.network_training import NetworkTraining
from gub_pipeline.core.models.trending import Trending
from gub_pipeline.core.ranking import rank_holdout
from gub_pipeline.core.recommender import EPOCH, Event, Recommender
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.split import make_split
from tests.graphs import community_rows, graph_of

PLAN = Plan("gub-next", Next.Config(dim=16, epochs=4, learning_rate=0.02, practice=0.1))
TAGS = {f"i{group}-{item}": [f"t{group}"] for group in range(10) for item in range(20)}


def trained(rows, device, rules=None, tags=None):
    split = make_split(graph_of(rows, tags), rules or Rules("buy")).to(device)
    result = fit(PLAN, split)
    model = refit(PLAN, result.model, result.epochs, split)
    return split, result, Recommender("gub-next", model, split.graph)


def hit_rate(split, result, k=10):
    return rank_holdout(result.model, split.test).per_user("full", "hr", k).mean()


def groups(found):
    return [each.item.split("-")[0] for each in found]


@pytest.fixture(scope="module")
def community(device):
    return trained(community_rows(), device, tags=TAGS)


@pytest.fixture(scope="module")
def shop(device):
    """Users view at random, and buy the item that they viewed last."""
    random, rows = np.random.default_rng(0), []
    for visit in range(1500):
        user, items = f"u{random.integers(200)}", random.integers(600, size=3)
        steps = [*(("view", item) for item in items), ("buy", items[-1])]
        rows += [(user, b, f"i{i}", visit * 3600 + n * 60) for n, (b, i) in enumerate(steps)]
    return trained(rows, device)


@pytest.fixture(scope="module")
def news(device):
    """Everyone reads the latest stories, of which there are four a day."""
    random = np.random.default_rng(0)
    stories = np.arange(4000) // 10 + random.integers(3, size=4000)
    rows = [(f"u{random.integers(400)}", "buy", f"i{i}", n * 2160) for n, i in enumerate(stories)]
    return trained(rows, device)


def test_pure_noise_scores_at_chance_on_test_and_on_validation(device):
    random = np.random.default_rng(0)
    pairs = random.integers((1000, 400), size=(10_000, 2))
    split, result, _ = trained([(f"u{u}", "buy", f"i{i}") for u, i in pairs], device)
    chance = 10 / 391
    spread = 3 * (chance / 1000) ** 0.5
    assert hit_rate(split, result) == pytest.approx(chance, abs=spread)
    validation = result.validation["last"].per_user("full", "hr").mean()
    assert validation == pytest.approx(chance, abs=spread)


def test_it_follows_the_news(news):
    split, result, _ = news
    rule = fit(Plan("trending", Trending.Config()), split)
    assert hit_rate(split, result, k=5) > hit_rate(split, rule, k=5) - 0.03 > 0.6


def test_beyond_its_candidates_it_still_prefers_what_is_recent_and_says_so(news):
    found = news[2].recommend("u1", 400)[CANDIDATES:]
    stories = [int(each.item[1:]) for each in found]
    assert np.corrcoef(stories, range(len(stories)))[0, 1] < -0.9
    [best] = news[2].recommend("u1", 1, allow=[found[0].item, found[-1].item], reasons=True)
    assert (best.item, best.reasons[0]["signal"]) == (found[0].item, "trending")


def test_it_offers_what_was_just_viewed_to_known_users_and_to_strangers(shop):
    split, result, recommender = shop
    assert hit_rate(split, result, k=1) > 0.9
    for user in ("u1", "stranger"):
        [best] = recommender.recommend(user, 1, events=[Event("i7", "view"), Event("i8", "view")])
        assert (best.item, best.source) == ("i8", "gub-next")


def test_reasons_name_the_event_and_the_signal_that_made_the_difference(shop):
    events = [Event(f"i{item}", "view") for item in (5, 6, 7, 8)]
    [best] = shop[2].recommend("u1", 1, events=events, reasons=True)
    weights = [reason["weight"] for reason in best.reasons]
    assert weights == sorted(weights, reverse=True)
    event = next(reason for reason in best.reasons if "item" in reason)
    assert (event["item"], event["behavior"]) == ("i8", "view")
    assert next(r["signal"] for r in best.reasons if "item" not in r) == "own history"


def test_an_events_weight_is_what_the_score_loses_without_it(community):
    # The catalogue is small enough that nearly every item is a candidate either way.
    recommender, items = community[2], ["i1-3", "i4-2", "i1-9"]

    def score(item, past):
        found = recommender.recommend(None, 200, events=[Event(each) for each in past])
        return next(each.score for each in found if each.item == item)

    [best] = recommender.recommend(None, 1, events=[Event(each) for each in items], reasons=True)
    falls = {gone: best.score - score(best.item, [i for i in items if i != gone]) for gone in items}
    reason = next(reason for reason in best.reasons if "item" in reason)
    assert reason["item"] == max(falls, key=falls.get)
    assert reason["weight"] == pytest.approx(max(falls.values()), abs=0.3)


def test_where_the_network_answers_alone_the_reasons_are_its_own(device):
    recommender = trained([(*row[:3], 0) for row in community_rows()], device)[2]

    def chances(*past):
        found = recommender.recommend(None, 200, events=[Event(each, "view") for each in past])
        logs = torch.tensor([each.score for each in found]).log_softmax(0)
        return dict(zip((each.item for each in found), logs.tolist(), strict=True))

    events = [Event("i1-3", "view"), Event("i4-2", "view")]
    [found] = recommender.recommend(None, events=events, allow=["i4-5"], reasons=True)
    weight = next(reason["weight"] for reason in found.reasons if reason.get("item") == "i4-2")
    fall = chances("i1-3", "i4-2")["i4-5"] - chances("i1-3")["i4-5"]
    assert weight == pytest.approx(fall, abs=1e-3)


def test_a_request_sees_others_before_its_time_and_its_user_up_to_it(community, device):
    graph, model = community[2].graph, community[2].model
    events, place = graph.events, 2000
    user, at = events.user[place : place + 1], events.time[place : place + 1]

    def scores(keep, time=events.time):
        changed = replace(graph, events=replace(events, time=time)).where(keep)
        return model.score(Requests(changed, user, at, 0))

    order = torch.arange(len(graph), device=device)
    whole, last = scores(order >= 0), order == len(graph) - 1
    torch.testing.assert_close(scores((order <= place) | last), whole, rtol=0, atol=0.02)
    others_now = events.time.where((order <= place) | (order > place + 9), at)
    mine_too = (order > place) & (events.user == user)
    torch.testing.assert_close(scores(~mine_too, others_now), whole, rtol=0, atol=0.02)
    assert (scores(order != place) - whole).abs().max() > 0.1
    assert (scores(order != place - 1) - whole).abs().max() > 0.02


def test_a_request_at_the_end_scores_the_same_in_any_company(community, device):
    graph, model = community[2].graph, community[2].model
    users, at = torch.tensor([[3, 5], [graph.end, graph.end // 2]], device=device)
    alone = model.score(Requests(graph, users[:1], at[:1], 0))
    torch.testing.assert_close(
        model.score(Requests(graph, users, at, 0))[:1], alone, rtol=0, atol=1e-3
    )


def test_a_request_long_after_the_log_is_answered_as_at_its_end(community):
    recommender = community[2]
    later = EPOCH + timedelta(seconds=recommender.graph.end / SECOND, days=400)
    assert recommender.recommend("u1", at=later) == recommender.recommend("u1")


def test_a_row_from_a_wrong_clock_changes_nobody_elses_list(community, device):
    rows, recommender = [*community_rows(), ("u9", "view", "i9-9", 4e9)], community[2]
    refreshed = recommender.over(graph_of(rows, TAGS).to(device))
    for user in ("u1", "stranger"):
        assert refreshed.recommend(user) == recommender.recommend(user)


def test_a_refresh_serves_untouched_items_by_their_tags_and_new_users(community, device):
    tags = TAGS | {f"new{group}": [f"t{group}", "unheard of"] for group in range(10)}
    rows = [*community_rows(), *(("late", "buy", f"i3-{n}", 2e7 + n) for n in range(3))]
    refreshed, new = community[2].over(graph_of(rows, tags).to(device)), tags.keys() - TAGS.keys()
    for user, group in (("u1", 1), ("u17", 7), ("late", 3)):
        assert refreshed.recommend(user, 1, allow=new)[0].item == f"new{group}"
    assert "new1" in [each.item for each in refreshed.recommend("u1", 20)]
    assert groups(refreshed.recommend("late", 5, deny=new)) == ["i3"] * 5
    assert groups(refreshed.similar("new4", 3)) == ["i4"] * 3


def test_a_new_item_takes_after_its_creator(device):
    made = [(f"maker{n % 10}", "make", f"i{n % 10}-{n // 10}", n - 200) for n in range(200)]
    rows = [*made, *community_rows()]
    recommender = trained(rows, device, Rules("buy", creates="make"))[2]
    rows += [(f"maker{group}", "make", f"new{group}", 2e7) for group in range(10)]
    similar = recommender.over(graph_of(rows).to(device)).similar("new6", 5)
    assert groups(similar) == ["i6"] * 5


def test_each_behaviour_gets_its_own_answer(device):
    rows = [(u, b, i if b == "buy" else f"page-{i}", t) for u, b, i, t in community_rows()]
    recommender = trained(rows, device)[2]
    assert groups(recommender.recommend("u1", 3)) == ["i1"] * 3
    assert groups(recommender.recommend("u1", 3, behavior="view")) == ["page"] * 3


def test_with_repeats_it_offers_what_a_user_keeps_buying(device):
    random = np.random.default_rng(0)
    staples, users = random.integers(500, size=(200, 2)), random.integers(200, size=3000)
    rows = [(f"u{user}", "buy", f"i{random.choice(staples[user])}") for user in users]
    assert hit_rate(*trained(rows, device, Rules("buy", repeats=True))[:2], k=2) > 0.9


def test_validation_is_scored_by_a_blend_that_never_met_its_answers(community):
    split, result, _ = community
    validated = [(result.checkpoints[h.protocol].model, h) for h in split.validations]
    lessons = calibration.gather(validated, 1)
    assert lessons.fair.any()
    assert not lessons.fair[: len(split.validations[-1])].any()  # the holdouts' own come first

    def blends(lessons):
        torch.manual_seed(0)
        model, checkpoint = (Next(PLAN.config, split.graph.ids, split.rules) for _ in range(2))
        calibration.teach(model.to(split.graph.device), [(checkpoint, None)], lessons)
        return checkpoint.blend.first.weight.cpu(), model.blend.first.weight.cpu()

    lessons = lessons[::20]
    spoiled = lessons.marks.where(lessons.fair[:, None], lessons.marks.roll(1, 1))
    before, after = blends(lessons), blends(replace(lessons, marks=spoiled * lessons.offered))
    assert torch.allclose(before[0], after[0], atol=1e-4)
    assert not torch.allclose(before[1], after[1], atol=1e-4)


@pytest.mark.parametrize("rules", [Rules("buy"), Rules("buy", creates="make")])
def test_a_retrain_continues_and_keeps_its_accuracy(community, device, rules):
    rows = [*community_rows(), *((f"u{n}", "view", f"i{n % 10}-0", 2e7 + n) for n in range(60))]
    split = make_split(graph_of([*rows, ("u0", "make", "i0-0", 3e7)], TAGS), rules).to(device)
    warm = fit(PLAN, split, community[1].checkpoints)
    assert warm.continued
    assert len(warm.curves) < len(community[1].curves) / 2
    assert hit_rate(split, warm) > hit_rate(*community[:2]) - 0.05 > 0.8


@pytest.mark.parametrize("times", ["one moment", "file order, sorted by user"])
def test_a_log_without_real_times_is_served_as_well_as_it_is_tested(times):
    rows = sorted(community_rows(), key=lambda row: row[0])
    rows = [(*row[:3], 0 if times == "one moment" else n) for n, row in enumerate(rows)]
    split = make_split(graph_of(rows), Rules("buy"))
    model = fit(PLAN, split).model
    served = replace(split.test, at=torch.full_like(split.test.at, split.graph.end))
    tested, served = (rank_holdout(model, h).per_user("full", "hr") for h in (split.test, served))
    assert served.mean() > 0.9 * tested.mean() > 0.5


def test_a_resumed_catching_up_still_knows_what_is_new(community, tmp_path, monkeypatch):
    (split, result, _), news, start = community, [], NetworkTraining.__init__

    def started(self, model, graph, stream, new):
        news.append(int(new.sum()))
        start(self, model, graph, stream, new)

    def fail(epoch):
        raise KeyboardInterrupt

    monkeypatch.setattr(NetworkTraining, "__init__", started)
    plan = replace(PLAN, journal=Journal(tmp_path, 0))
    with pytest.raises(KeyboardInterrupt):
        refit(replace(plan, watch=fail), result.model, 30, split)
    assert list(tmp_path.iterdir())
    refit(plan, result.model, 30, split)
    assert news[0] == news[1] > 0
