import subprocess
from dataclasses import replace
from pathlib import Path

import dagster as dg
import polars as pl
import pytest

from gub_pipeline.definitions import defs
from gub_pipeline.orchestration.stage import KEY
from gub_pipeline.stages import dataset
from tests.sites import BIN, later_rows

CHECKOUT = Path(__file__).parents[2]
DATASET = {"raw_logs", "events", "item_attributes", "triples", "split"}
MODELS = {"transe_model", "next_model", "baseline_models", "rankings"}


def launch(asset, instance=None, **settings):
    """What the UI does when one asset is materialized with settings from the Launchpad."""
    return defs.resolve_implicit_global_asset_job_def().execute_in_process(
        {"resources": {KEY: {"config": settings}}},
        instance=instance,
        asset_selection=[dg.AssetKey(asset)],
        raise_on_error=False,
    )


def test_metrics_alone_redoes_just_what_is_outdated(site):
    instance = dg.DagsterInstance.ephemeral()
    assert site.stages_redone(lambda: launch("metrics", instance)) == DATASET | MODELS
    assert {key.path[0] for key in instance.all_asset_keys()} == DATASET | MODELS | {"metrics"}
    first = site.metrics
    shown = instance.get_latest_materialization_event(dg.AssetKey("metrics")).asset_materialization
    assert [row.data["model"] for row in shown.metadata["metrics"].records] == ["gub", "popular"]
    ranked = instance.get_latest_materialization_event(
        dg.AssetKey("rankings")
    ).asset_materialization
    assert shown.tags["dagster/input_data_version/rankings"] == ranked.tags["dagster/data_version"]
    assert first["models"]["gub"]["mlflow_run"] in shown.metadata["MLflow run: gub"].url

    assert site.stages_redone(lambda: launch("metrics")) == set()
    assert site.stages_redone(lambda: launch("metrics", gub={"dim": 8})) == {
        "transe_model",
        "rankings",
    }
    assert site.metrics["models"]["gub"] != first["models"]["gub"]
    assert site.stages_redone(lambda: launch("metrics")) == set()
    assert site.metrics == first

    site.write_log(later_rows(["new"]), "more.csv")
    assert site.stages_redone(lambda: launch("metrics")) == DATASET - {"item_attributes"} | MODELS
    assert site.metrics["models"]["gub"]["parent_run"] == first["models"]["gub"]["mlflow_run"]


def test_invalid_triples_block_the_run_show_their_rows_and_fail_again(site, monkeypatch):
    build = dataset.build_triples

    def spoiled(events, out, *more):
        count = build(events, out, *more)
        table = pl.read_parquet(out / "triples.parquet")
        bad = table.head(1).with_columns(user_id=pl.lit("culprit"), item_id=pl.lit(""))
        pl.concat([table, bad]).write_parquet(out / "triples.parquet")
        return count

    monkeypatch.setattr(dataset, "build_triples", spoiled)
    (check,) = launch("triples").get_asset_check_evaluations()
    assert not check.passed
    assert "culprit" in str(check.metadata["offending rows"].records)
    assert not launch("metrics").success
    assert "culprit" in site.gub("run", status=1).err
    assert not (site.home / "stages" / "split").exists()


def test_a_leaking_split_blocks_training(site, monkeypatch):
    make = dataset.make_split

    def leaking(*arguments):
        split = make(*arguments)
        return replace(split, test=replace(split.test, shown=split.test.shown | True))

    monkeypatch.setattr(dataset, "make_split", leaking)
    assert "held-out triples in training" in site.gub("run", status=1).err
    assert not (site.home / "stages" / "transe_model").exists()


def test_the_launchpad_refuses_an_unknown_key(site):
    with pytest.raises(dg.DagsterInvalidConfigError, match="dimension"):
        launch("metrics", gub={"dimension": 8})


def test_the_bare_dagster_command_and_gub_run_work_at_once(site, monkeypatch):
    monkeypatch.setenv("GUB_HOME", str(site.home.root))
    monkeypatch.setenv("GUB_LOGS", str(site.folder / "logs"))
    monkeypatch.setenv("GUB_MODELS", "popular")
    monkeypatch.setenv("DAGSTER_HOME", str(site.home / "dagster"))
    commands = [["dagster", "asset", "materialize", "--select", "metrics"], ["gub", "run"]]
    runs = [subprocess.Popen([BIN / name, *rest], cwd=CHECKOUT) for name, *rest in commands]
    assert [run.wait(300) for run in runs] == [0, 0]
    assert list(site.metrics["models"]) == ["popular"]
    assert len(list((site.home / "stages" / "baseline_models").glob("*/"))) == 1
