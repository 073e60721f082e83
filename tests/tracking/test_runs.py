from pathlib import Path

import mlflow
import pandas as pd
import pytest

from gub_pipeline.stages.records import tracker_of
from gub_pipeline.tracking.locations import tracking_uri, ui_url


def test_each_model_has_a_run_with_settings_curves_figures_and_artifacts(published):
    client, figures = published.mlflow, published.metrics["models"]["gub"]
    run = client.get_run(figures["mlflow_run"])
    assert (run.info.status, run.data.params["gub.dim"]) == ("FINISHED", "16")
    assert len(run.data.tags["gub.data_fingerprint"]) == 64
    assert run.data.metrics["rows_read"] == run.data.metrics["rows_kept"] == 3200
    for scope in ("sampled", "full"):
        for name, value in figures[scope].items():
            assert run.data.metrics[f"{scope}.{name}"] == pytest.approx(value)
    for curve in ("train_loss", "validation_ndcg"):
        assert len(client.get_metric_history(run.info.run_id, curve)) == 8
    kept = {
        each.path
        for at in ("data", "rankings")
        for each in client.list_artifacts(run.info.run_id, at)
    }
    assert {"data/triples.parquet", "data/split", "rankings/gub.parquet"} <= kept
    assert not (published.folder / "mlruns").exists()


def test_the_registered_champion_is_a_pyfunc_with_no_pickle(published, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri(published.home))
    folder = mlflow.artifacts.download_artifacts("models:/gub@champion", dst_path=str(tmp_path))
    assert not [path for path in Path(folder).rglob("*") if path.suffix in (".pkl", ".pt", ".pth")]
    found = mlflow.pyfunc.load_model(folder).predict(pd.DataFrame({"user": ["u3"]}), {"k": 4})
    assert list(found["item"]) == published.export.filter(user="u3")["item"][:4].to_list()


def test_names_that_mlflow_refuses_are_logged_all_the_same(site):
    with tracker_of(site.home, synthetic=False).run("names", {}) as record:
        record.metrics({"ndcg@10": 0.5, "rows": {"add (cart)": 3, "../é": 1}, "neumf+": 2})
    assert site.mlflow.get_run(record.id).data.metrics == {
        "ndcg_at_10": 0.5,
        "rows.add _cart_": 3,
        "rows...__": 1,
        "neumf_plus": 2,
    }


def test_links_to_a_server_leave_its_password_out(site, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "https://me:secret@localhost:8443/mlflow/")
    assert ui_url(site.home) == "https://localhost:8443/mlflow"
