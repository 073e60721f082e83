import pytest

from gub_pipeline.core.crowd import FLOOD, crowd_of
from gub_pipeline.core.fitting import Plan
from gub_pipeline.core.models import model_class
from gub_pipeline.core.recommender import Recommender
from gub_pipeline.core.rules import Rules
from tests.graphs import community_rows, graph_of, rows_of

ROWS = community_rows()
END = max(row[3] for row in ROWS)
STRAY = ("u9", "buy", "i0-0", 4e9)


def test_an_ordinary_log_is_not_copied():
    graph = graph_of(ROWS)
    assert crowd_of(graph) is graph


@pytest.mark.parametrize(("pause", "kept"), [(1, 1 + FLOOD), (600, 1000)])
def test_only_repeats_at_a_scripts_pace_are_a_flood(pause, kept, device):
    bot = [("bot", "view", "i0-0", END / 2 + n * pause) for n in range(1000)]
    reader = [("reader", "view", f"story{n}", END / 2 + n) for n in range(1000)]
    users = [row[0] for row in rows_of(crowd_of(graph_of(ROWS + bot + reader).to(device)))]
    assert (users.count("bot"), users.count("reader")) == (kept, 1000)
    assert len(users) == len(ROWS) + kept + 1000


@pytest.mark.parametrize(("count", "kept"), [(2, 0), (50, 50)])
def test_late_events_are_strays_only_while_they_are_few(count, kept, device):
    late = [(f"u{n}", "view", "new", 3 * END + n) for n in range(count)]
    assert len(crowd_of(graph_of(ROWS + late).to(device))) == len(ROWS) + kept


@pytest.mark.parametrize("name", ["trending", "revisit"])
def test_a_stray_bars_its_item_for_its_user_and_changes_no_other_list(name):
    def lists(rows, user):
        kind, graph = model_class(name), graph_of(rows)
        model = kind(kind.Config(), graph.ids, Rules("buy"))
        model.trained_items.fill_(True)
        return [each.item for each in Recommender(name, model, graph).recommend(user, 200)]

    assert lists([*ROWS, STRAY], "u1")[:5] == lists(ROWS, "u1")[:5]
    assert set(lists(ROWS, "u9")) - set(lists([*ROWS, STRAY], "u9")) == {"i0-0"}


def test_a_stray_does_not_move_the_window():
    plan = Plan("gub", None, window_days=10)
    assert len(plan.recent(graph_of([*ROWS, STRAY]))) == len(plan.recent(graph_of(ROWS))) + 1
