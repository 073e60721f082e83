"""Real torchrun jobs, started from the assets. Everything stays on loopback."""

import json
import subprocess
import threading

import dagster as dg
import psutil
from safetensors import safe_open

import gub_pipeline
from tests.sites import BIN, wait_for

ENDLESS = ("--set", "gub.epochs=60", "--set", "gub.patience=0", "--set", "checkpoint_seconds=0")


def dagster_log(site):
    with dg.DagsterInstance.from_config(str(site.home / "dagster")) as instance:
        entries = [entry for run in instance.get_runs() for entry in instance.all_logs(run.run_id)]
    return "\n".join(entry.user_message for entry in entries)


def test_two_hosts_train_and_export(site, published, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with subprocess.Popen([BIN / "gub", "worker"]) as other_host:
        try:
            site.gub("run", "--set", "cluster.hosts=2")
        finally:
            other_host.terminate()
    assert dagster_log(site).count("2 workers have joined, on gloo") == 3  # fit, refit and export
    one, two = (each.metrics["models"]["gub"]["full"] for each in (published, site))
    assert abs(two["ndcg_at_10"] - one["ndcg_at_10"]) < one["ndcg_at_10_ci95"]
    assert site.export["user"].equals(published.export["user"])
    asked = gub_pipeline.load(site.home.root).recommend("u7")
    assert site.export.filter(user="u7")["item"].to_list() == [each.item for each in asked]


def test_a_lost_worker_fails_the_run_and_the_next_goes_on_from_the_checkpoint(site):
    def journals():
        return list((site.home / "checkpoints").glob("fits/gub/*/time.safetensors"))

    def kill_a_worker():
        wait_for(journals, 200)
        family = psutil.Process().children(recursive=True)
        [*_, last] = (each for each in family if "gub_pipeline.worker" in each.cmdline())
        last.kill()

    threading.Thread(target=kill_a_worker, daemon=True).start()
    command = ("run", "--until", "metrics", *ENDLESS)
    assert "A worker was lost" in site.gub(*command, "--set", "cluster.workers=2", status=1).err
    with safe_open(*journals(), "pt") as file:
        kept = json.loads(file.metadata()["epochs"])
    site.gub(*command)
    [facts] = (site.home / "stages" / "transe_model").glob("*/gub/fit.json")
    curves = json.loads(facts.read_text())["curves"]
    assert curves[: len(kept)] == kept
    assert [epoch["number"] for epoch in curves[:60]] == list(range(1, 61))
    assert not journals()


def test_a_host_that_never_comes_is_not_waited_for(site):
    options = ("--set", "cluster.hosts=2", "--set", "cluster.timeout_seconds=1")
    assert "never came" in site.gub("run", *options, status=1).err
