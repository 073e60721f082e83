"""The life of a home: retrains, refusals, promotions, rollbacks and pruning."""

import random
import shutil

import pytest

import gub_pipeline
from gub_pipeline.core.models.transe import TransE
from gub_pipeline.stages import evaluation
from tests.graphs import community_rows
from tests.sites import later_rows

RULE = ("--model", "popular")


def alias(site):
    return int(site.mlflow.get_model_version_by_alias("gub", "champion").version)


def source(site, user):
    return gub_pipeline.load(site.home.root).recommend(user)[0].source


def test_ruined_data_leaves_the_champion_but_removed_users_still_go(site):
    site.gub("run")
    before, rows = site.export, community_rows()

    items = random.Random(0).sample([row[2] for row in rows], len(rows))
    site.write_log([(*row[:2], item, row[3]) for row, item in zip(rows, items, strict=True)])
    said = site.gub("run").out
    assert "refused version 2" in said
    assert "collapsed" in said
    assert site.export.equals(before)

    site.write_log([row for row in rows[:900] if row[0] != "u5"])
    assert "shrunk" in site.gub("run").out
    assert (site.ledger.champions, alias(site)) == ([1], 1)
    assert "u5" not in site.export["user"]
    assert source(site, "u5") == "trending-fallback"
    assert site.export.filter(user="u6")["item"].equals(before.filter(user="u6")["item"])
    assert "refused" in site.gub("status").out
    assert site.mlflow.get_model_version("gub", 3).tags["gub.decision"] == "refused"

    site.write_log(rows + later_rows(["new"]))
    assert "champion is version 4" in site.gub("run").out
    assert site.metrics["models"]["gub"]["parent_run"] is None  # nothing of the ruin lives on


def test_promotion_and_rollback_move_the_alias_and_the_export_and_stay_put(site):
    site.gub("run", *RULE)
    before = site.export
    site.write_log([(*row[:2], f"renamed-{row[2]}", row[3]) for row in community_rows()])
    site.gub("run", *RULE)
    assert "version 2" in site.gub("promote").out
    assert alias(site) == 2
    assert site.export["item"].str.starts_with("renamed").all()
    assert "already" in site.gub("promote", 2, status=1).err
    assert "1, 2" in site.gub("promote", 9, status=1).err
    site.gub("rollback")
    site.gub("run", *RULE)
    assert (site.ledger.champions, alias(site)) == ([1], 1)
    assert site.export.equals(before)
    assert "rolled back" in site.gub("status").out


def test_a_refresh_brings_new_users_and_withdrawals_but_no_rewritten_log(site):
    site.gub("run")
    item = site.export.filter(user="u1")["item"][0]
    (site.folder / "items.csv").write_text(f"item,available\n{item},false\n")
    refresh = ("run", "--until", "served_log", "--set", "items.path=items.csv")
    site.write_log(later_rows(["new"]), "more.csv")
    assert site.stages_redone(lambda: site.gub(*refresh)).isdisjoint({"split", "transe_model"})
    assert source(site, "new") == "gub"
    assert item not in site.gub("recommend", "--user", "u1").out.replace(",", " ").split()

    site.write_log(later_rows(["u1", "impostor"]))
    site.gub(*refresh)
    assert source(site, "impostor") == "trending-fallback"
    assert "not served" in site.gub("status").out


def test_a_diverging_model_fails_the_run_and_the_champion_stays(site, monkeypatch):
    site.gub("run", *RULE)
    monkeypatch.setattr(TransE, "epochs", lambda *_: iter([0.5, float("nan")]))
    assert "gub reached values that are not finite in epoch 2" in site.gub("run", status=1).err
    assert site.ledger.champion.model == "popular"


def test_a_first_run_publishes_the_rule_when_the_best_model_is_refused(site, monkeypatch):
    honest = evaluation.rank_holdout

    def gub_fails_the_test(model, test):
        ranks = honest(model, test)
        ranks.full.fill_(99 if isinstance(model, TransE) else 1)
        return ranks

    monkeypatch.setattr(evaluation, "rank_holdout", gub_fails_the_test)
    assert "gub was refused" in site.gub("run").out
    assert site.ledger.champion.model == "popular"


def test_many_runs_take_bounded_room_and_can_still_roll_back(site):
    keep = ("--set", "keep.runs=1", "--set", "keep.champions=1")
    counts = []
    for day in range(6):
        site.write_log(later_rows([f"day{day}"], 200 + day), f"day{day}.csv")
        site.gub("run", *RULE, *keep)
        parts = ("stages", "versions", "snapshots", "mlflow-artifacts")
        counts.append(sum(path.is_file() for p in parts for path in (site.home / p).rglob("*")))
    assert counts[-1] == counts[-2]
    assert len(site.mlflow.search_model_versions()) == 2
    site.gub("rollback")
    assert (site.ledger.champions, source(site, "day5")) == ([5], "popular")


def test_a_log_of_strangers_still_leaves_a_fallback(site):
    site.gub("run", *RULE)
    site.write_log([(f"other-{row[0]}", *row[1:]) for row in community_rows()])
    assert "only the fallback" in site.gub("run", *RULE).out
    assert len(gub_pipeline.load(site.home.root).recommend("u1")) == 10


def test_trying_another_target_does_not_change_what_is_published(site):
    site.gub("run", *RULE)
    site.gub("run", *RULE, "--until", "metrics", "--target", "view")
    assert "Target: buy" in site.gub("run", "--until", "triples").out


def test_a_run_recovers_from_a_new_store_and_from_deleted_files(site, empty_stores, monkeypatch):
    site.gub("run", *RULE)
    site.mlflow.delete_run(site.metrics["models"]["popular"]["mlflow_run"])
    site.gub("run")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonsense://here")
    assert "do not repeat" in site.gub("rollback", status=1).err
    other = shutil.copy(empty_stores / "mlflow.db", site.folder / "other.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{other}")
    site.write_log(community_rows()[:900])
    assert "refused" in site.gub("run", *RULE).out
    assert site.mlflow.get_model_version("gub", alias(site)).tags["gub.version"] == "1"
    for folder in ("versions", "snapshots"):
        shutil.rmtree(site.home / folder)
    site.gub("run", *RULE)
    assert source(site, "u1") == "popular"


def test_a_home_of_a_later_format_asks_for_an_upgrade(site):
    (site.home / "ledger.json").write_text('{"format_version": 2}')
    with pytest.raises(Exception, match="Upgrade"):
        gub_pipeline.load(site.home.root)


def test_a_report_that_fails_does_not_hold_up_the_export(site, monkeypatch):
    def fail(*arguments):
        raise OSError("no fonts")

    monkeypatch.setattr("gub_pipeline.study.reporting._write_page", fail)
    assert "no fonts" in site.gub("run", status=1).err
    assert site.export["user"].n_unique() == 200
