import os
import signal
import subprocess
import time

import dagster as dg
import httpx
import pytest
from dagster._core.test_utils import create_run_for_test

from gub_pipeline.configuration import load_settings
from gub_pipeline.definitions import defs
from gub_pipeline.orchestration import automation
from gub_pipeline.publishing.ledger import editing
from gub_pipeline.stages.run import stamps
from tests.sites import BIN, free_port, later_rows, wait_for

Status = dg.DagsterRunStatus


class Daemon:
    """Ticks the sensor, and files each run that it asks for with a given outcome."""

    def __init__(self, folder):
        self.instance, self.cursor = dg.DagsterInstance.from_config(str(folder)), None

    def tick(self, outcome=Status.SUCCESS):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=defs)
        result = defs.resolve_sensor_def("new_logs").evaluate_tick(context)
        self.cursor, self.reason = result.cursor, result.skip_message
        for request in result.run_requests:
            tags = {**request.tags, automation.LANE_TAG: request.job_name}
            run = create_run_for_test(self.instance, request.job_name, tags=tags)
            kind = {Status.SUCCESS: "PIPELINE_SUCCESS", Status.FAILURE: "PIPELINE_FAILURE"}
            for event in filter(None, ["PIPELINE_START", kind.get(outcome)]):
                self.instance.report_dagster_event(dg.DagsterEvent(event, run.job_name), run.run_id)
        return [request.job_name for request in result.run_requests]

    def night(self):
        context = dg.build_schedule_context(self.instance)
        return len(defs.resolve_schedule_def("nightly_retrain").evaluate_tick(context).run_requests)


@pytest.fixture
def daemon(site, monkeypatch):
    monkeypatch.setenv("GUB_RETRAIN_SETTLE_SECONDS", "0")
    monkeypatch.setenv("GUB_RETRAIN_MIN_INTERVAL_MINUTES", "0")
    monkeypatch.setattr(automation, "RETRY_SECONDS", 0)
    return Daemon(site.home / "dagster")


def test_a_file_with_last_weeks_time_is_picked_up_once(site, daemon):
    assert [daemon.tick() for _ in range(3)] == [[], ["retrain"], []]
    site.write_log(later_rows(["new"]), "old.csv")
    os.utime(site.folder / "logs" / "old.csv", (0, time.time() - 7 * 86400))
    assert [daemon.tick() for _ in range(3)] == [[], ["retrain"], []]


def test_a_file_that_is_still_being_copied_waits(site, daemon, monkeypatch):
    for size in range(1, 4):
        site.write_log(later_rows(range(size)), "growing.csv")
        assert daemon.tick() == []
    monkeypatch.setenv("GUB_RETRAIN_SETTLE_SECONDS", "3600")
    assert daemon.tick() == []
    monkeypatch.setenv("GUB_RETRAIN_SETTLE_SECONDS", "0")
    assert daemon.tick() == ["retrain"]


def test_a_failing_run_is_tried_a_bounded_number_of_times(daemon):
    assert sum(len(daemon.tick(Status.FAILURE)) for _ in range(7)) == 3
    assert "failed 3 times" in daemon.reason


def test_a_killed_run_is_tried_again_but_a_live_one_is_left_alone(site, daemon, monkeypatch):
    assert [daemon.tick(Status.STARTED) for _ in range(3)] == [[], ["retrain"], []]
    monkeypatch.setattr(automation, "START_UP_SECONDS", -5)
    holder = type(site.home.lock("x"))(site.home.lock("retrain").lock_file)
    with holder:
        assert daemon.tick() == []
    assert daemon.tick() == ["retrain"]


def test_a_refresh_waits_neither_for_training_nor_for_the_interval(site, daemon, monkeypatch):
    site.gub("run", "--model", "popular")
    assert daemon.tick() + daemon.tick() == ["refresh", "retrain"]
    monkeypatch.setenv("GUB_RETRAIN_MIN_INTERVAL_MINUTES", "60")
    site.write_log(later_rows(["a"]), "more.csv")
    assert daemon.tick() + daemon.tick() == ["refresh"]
    monkeypatch.setenv("GUB_RETRAIN_MIN_INTERVAL_MINUTES", "0")
    assert daemon.tick(Status.STARTED) == ["retrain"]
    site.write_log(later_rows(["a", "b"]), "more.csv")
    assert daemon.tick() + daemon.tick() == ["refresh"]


def test_the_schedule_runs_only_after_a_change_and_undoes_no_rollback(site, daemon, monkeypatch):
    assert daemon.night() == 1
    with editing(site.home) as ledger:
        ledger.completed = stamps(load_settings())
    assert daemon.night() == 0
    monkeypatch.setenv("GUB_SEED", "1")
    assert daemon.night() == 1
    with editing(site.home) as ledger:
        ledger.rolled_back = [ledger.completed[0]]
    assert (daemon.night(), daemon.tick(), daemon.tick()) == (0, [], [])


def test_with_no_logs_nothing_runs_and_old_history_goes(site, daemon, monkeypatch):
    assert daemon.tick() + daemon.tick() == ["retrain"]
    (site.folder / "logs" / "events.csv").unlink()
    monkeypatch.setenv("GUB_KEEP_HISTORY_DAYS", "1e-12")
    time.sleep(1.1)  # the database keeps whole seconds
    assert (daemon.tick(), daemon.night()) == ([], 0)
    assert daemon.instance.get_runs_count() == 0


def test_the_real_daemon_takes_a_dropped_file_to_a_running_server(site, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(site.home / "dagster"))
    monkeypatch.setenv("GUB_RETRAIN_SETTLE_SECONDS", "1")
    monkeypatch.setenv("GUB_RETRAIN_POLL_SECONDS", "1")
    port = free_port()
    commands = [
        [BIN / "dagster-daemon", "run", "-m", "gub_pipeline.definitions"],
        [BIN / "gub", "serve", "--port", str(port)],
    ]
    processes = [subprocess.Popen(command, start_new_session=True) for command in commands]

    def served(user):
        try:
            answer = httpx.get(
                f"http://127.0.0.1:{port}/recommend?user={user}&k=3", trust_env=False
            )
        except httpx.ConnectError:
            return None
        items = answer.json().get("items", [])
        return [each["item"] for each in items if each["source"] == "gub"]

    try:
        wait_for(lambda: served("u1"), 240)
        assert not served("newcomer")
        site.write_log(later_rows(["newcomer"]), "more.csv")
        assert all(item.startswith("i0-") for item in wait_for(lambda: served("newcomer"), 240))
        assert site.ledger.champions == [1]  # the refresh alone did that
    finally:
        for process in processes:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
