"""Dagster's UI, as `gub ui` starts it, in a real browser."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.sites import BIN, free_port, wait_for

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
BROWSER = next(filter(None, map(shutil.which, BROWSERS)), None)
QUIET = ["--disable-background-networking", "--disable-component-update"]
SETTINGS = "resources: {gub_settings: {config: {gub: {dim: 24}}}}"


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium on the PATH")
def test_metrics_is_materialized_from_the_launchpad(site):
    address = f"http://127.0.0.1:{(port := free_port())}"
    command = [BIN / "gub", "ui", "--port", str(port), "--set", "retrain.settle_seconds=9999"]
    ui = subprocess.Popen(
        command, start_new_session=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(f"{address}/server_info", trust_env=False).is_success

    try:
        wait_for(is_up, 180)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=BROWSER, args=QUIET).new_page()
            page.set_default_timeout(90_000)
            page.route(lambda url: not url.startswith(address), lambda route: route.abort())
            page.goto(f"{address}/assets/metrics")
            page.get_by_text("HR and NDCG with 95% intervals").first.wait_for()
            page.get_by_role("button", name="Materialize").first.click(modifiers=["Shift"])
            page.get_by_role("button", name="Confirm").click()
            editor = page.get_by_role("dialog").locator(".CodeMirror").last
            editor.evaluate("(node, text) => node.CodeMirror.setValue(text)", SETTINGS)
            page.wait_for_timeout(2000)  # the editor hands its text over after a pause
            page.get_by_role("dialog").get_by_role("button", name="Materialize").click()
            wait_for((site.home / "metrics.json").exists, 240)
            page.goto(f"{address}/assets/metrics")
            expect(page.get_by_text("MLflow run: gub").first).to_be_visible(timeout=90_000)
        run = site.mlflow.get_run(site.metrics["models"]["gub"]["mlflow_run"])
        assert run.data.params["gub.dim"] == "24"
        os.killpg(ui.pid, signal.SIGINT)  # Ctrl-C
        said = ui.communicate(timeout=90)[0]
        assert "Traceback" not in said
        assert "Warning" not in said
    finally:
        with suppress(ProcessLookupError):
            os.killpg(ui.pid, signal.SIGKILL)
