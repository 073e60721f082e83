"""`gub study` and `gub tune`, driven as a user would."""

import json
import tomllib
from html.parser import HTMLParser

import pytest
import torch

from gub_pipeline.core import memory
from gub_pipeline.study import trial as trial_module
from gub_pipeline.study import tuning
from tests.graphs import community_rows
from tests.sites import SETTINGS, Site

ODD = "<b>$5_$&"  # a behaviour's name
STUDY = """
[study]
models = ["gub", "ease", "ease+"]
seeds = 2
dims = [2]
margins = []
"""


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(page.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def prepared(site, rows=None):
    (site.folder / "gub.toml").write_text(SETTINGS + STUDY)
    odd = [(u, ODD if b == "view" else b, i, t) for u, b, i, t in community_rows()]
    site.write_log(rows or odd)
    return site


def trials(site):
    experiment = site.mlflow.get_experiment_by_name("gub").experiment_id
    return site.mlflow.search_runs([experiment], "tags.`gub.study` = 'trial'")


@pytest.fixture(scope="module")
def studied(tmp_path_factory, empty_stores):
    """A study that was interrupted in its fourth trial, and then run again."""
    site, started = prepared(Site(tmp_path_factory.mktemp("studied"), empty_stores)), []
    run_trial = trial_module.run_trial

    def interrupted(trial, *more):
        started.append(trial)
        if len(started) == 4:
            raise KeyboardInterrupt
        return run_trial(trial, *more)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trial_module, "run_trial", interrupted)
        site.gub("study", status=130)
        site.said, site.started = site.gub("study"), started
    site.results = json.loads((site.home / "study.json").read_text())
    return site


def test_an_interrupted_study_redoes_only_the_trial_under_way(studied):
    # gub twice, three models that need no seed, one more sweep point, each behaviour twice
    assert len(set(studied.started)) == 2 + 3 + 1 + 2 * 2
    assert len(studied.started) == len(set(studied.started)) + 1
    assert "4 of 10 trials done; about 00:" in studied.said.err


def test_trials_side_by_side_give_the_same_figures(site, studied):
    torch.set_num_threads(2)
    try:
        said = prepared(site).gub("study")
    finally:
        torch.set_num_threads(1)
    assert said.out == studied.said.out


def test_a_finished_study_is_not_run_again(studied):
    written = (studied.home / "report.html").stat().st_mtime_ns
    again = studied.gub("study")
    assert (again.out, again.err) == (studied.said.out, "")
    assert (studied.home / "report.html").stat().st_mtime_ns == written


def test_the_results_find_what_was_planted(studied):
    results = studied.results
    assert list(results["models"]) == ["gub", "ease", "ease+", "popular"]
    assert results["by_validation"][-1] == "popular"
    assert results["models"]["gub"]["full"]["hr_at_10"] > 0.5
    assert [point["dim"] for point in results["sweeps"]["dim"]] == [2, 16]
    assert [point["dim"] for point in results["sweeps"]["margin"]] == [16]
    assert [row["label"] for row in results["ablation"]] == ["all", "only buy", f"only {ODD}"]
    assert results["ablation"][0]["full"] == results["models"]["gub"]["full"]
    assert f"Use {results['best']}." in studied.said.out


def test_trials_are_nested_runs_and_the_report_is_kept(studied):
    finished = [run for run in trials(studied) if run.info.status == "FINISHED"]
    assert len(finished) == 10
    for run in finished:
        parent = studied.mlflow.get_run(run.data.tags["mlflow.parentRunId"])
        assert parent.data.tags["gub.study"] in ("comparison", "sweeps", "ablation")
        assert "gub.data" not in run.data.tags | parent.data.tags
        assert "full.ndcg_at_10" in run.data.metrics
    kept = studied.mlflow.list_artifacts(studied.results["report_url"].split("/")[-3])
    assert {file.path for file in kept} == {"report.html", "report-tables", "study.json"}


def test_the_page_is_self_contained_and_names_stay_text(studied):
    page = Tags(studied.home / "report.html")
    assert page.links
    assert all(link.startswith("data:") for link in page.links)
    assert not page.tags & {"b", "script", "link"}
    assert f"only {ODD}" in page.text
    files = {path.name for path in (studied.home / "report-tables").glob("ablation.*")}
    assert files == {"ablation.csv", "ablation.md", "ablation.tex"}


def test_a_run_writes_the_short_form_once_and_leaves_the_study_s(studied):
    whole, page = (studied.home / "report.html").read_bytes(), studied.home / "run-report.html"
    assert "run-report.html" in studied.gub("run", "--until", "run_report").out
    assert f"{studied.metrics['best']} does best on validation." in Tags(page).text
    assert "only if it passes the gate" in Tags(page).text
    run = studied.metrics["models"][studied.metrics["best"]]["mlflow_run"]
    assert page.name in [file.path for file in studied.mlflow.list_artifacts(run)]
    written = page.stat().st_mtime_ns
    studied.gub("run", "--until", "run_report")
    assert page.stat().st_mtime_ns == written
    assert (studied.home / "report.html").read_bytes() == whole


def test_a_model_too_large_is_noted_and_the_study_goes_on(site, monkeypatch):
    monkeypatch.setattr(memory, "memory_of", lambda device: 100_000)
    said = site.gub("study", "--model", "ease")
    assert "Left out, ease: ease needs about" in said.out
    assert list(json.loads((site.home / "study.json").read_text())["models"]) == ["popular"]
    assert "ease needs about" in site.gub("run", "--model", "ease", status=1).err


def test_tuning_prints_settings_that_beat_bad_ones_and_a_study_uses_them(site, monkeypatch):
    monkeypatch.setattr(tuning, "MAX_TRIALS", 3)
    options = ["--model", "ease", "--set", "ease.l2=0.01", "--budget", "1000"]
    printed = site.gub("tune", *options).out
    tuned = tomllib.loads(printed)
    assert list(tuned) == ["ease"]
    assert 1 <= tuned["ease"]["l2"] <= 10_000
    count = len(trials(site))
    site.gub("study", *options)
    results = json.loads((site.home / "study.json").read_text())
    assert results["models"]["ease"]["settings"] == tuned["ease"]
    assert results["tuning"]["ease"]["after"] > results["tuning"]["ease"]["before"]
    assert len(trials(site)) == count + 1  # popular
    assert "nothing to tune" in site.gub("tune", "--model", "popular", status=1).err


def test_the_target_is_named_and_remembered_and_tuning_keeps_other_settings(site, monkeypatch):
    monkeypatch.setattr(tuning, "MAX_TRIALS", 1)
    rarer = ["--target", "make", "--model", "popular"]
    site.write_log([(u, "make", i, t + 1) for u, _, i, t in community_rows(users=30)], "more.csv")
    assert site.gub("study", *rarer).out.startswith("Target: make.")
    printed = site.gub("tune").out
    assert 'the target "make"' in printed
    assert tomllib.loads(printed)["gub"].items() >= tomllib.loads(SETTINGS)["gub"].items()


def test_a_log_too_small_for_validation_still_gets_a_report(site):
    prepared(site, [("synthetic-a", "buy", item, n) for n, item in enumerate("xy")])
    said = site.gub("study", "--seeds", "1")
    assert "too small for validation" in said.out
    assert "synthetic data" in said.out
    assert "synthetic" in (site.home / "report-tables" / "overview.csv").read_text("utf-8")
    assert "too small" in site.gub("tune", status=1).err
