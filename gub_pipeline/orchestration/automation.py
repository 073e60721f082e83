"""Unattended running: the jobs, the sensor that watches the logs, and the nightly schedule."""

import json
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import dagster as dg
from filelock import Timeout

from gub_pipeline.configuration import load_settings
from gub_pipeline.errors import UserError
from gub_pipeline.home import Home
from gub_pipeline.orchestration.assets import WHOLE_RUN, served_log
from gub_pipeline.orchestration.resource import LANE_TAG
from gub_pipeline.orchestration.stage import Action
from gub_pipeline.publishing.ledger import read_ledger
from gub_pipeline.settings import Settings
from gub_pipeline.stages.run import Lane, stamps

CHANGE_TAG = "gub/change"
Status = dg.DagsterRunStatus
ACTIVE = [Status.QUEUED, Status.STARTING, Status.STARTED, Status.CANCELING]
START_UP_SECONDS = 120  # a started run has taken its lane's lock by then
RETRY_SECONDS = 20  # the pause after one failure; it triples with each further one


def _job(lane: Lane, ends: Sequence[Action], description: str) -> "dg.UnresolvedAssetJobDefinition":
    return dg.define_asset_job(
        lane,
        dg.AssetSelection.assets(*(end.name for end in ends)).upstream(),
        description=description,
        tags={LANE_TAG: lane},
        executor_def=dg.in_process_executor,
    )


JOBS = [
    _job("retrain", WHOLE_RUN, "Train, evaluate, pass the gate, and export."),
    _job("refresh", [served_log], "Bring new events into the served lists, with no training."),
]


def sensor(settings: Settings) -> dg.SensorDefinition:
    @dg.sensor(
        jobs=JOBS,
        minimum_interval_seconds=settings.retrain.poll_seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def new_logs(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Starts a refresh and a retrain when the log files have changed and then settled."""
        now, instance = load_settings(), context.instance
        _bury_dead_runs(instance, Home(now.home))
        if (marks := stamps(now)) is None:
            return dg.SensorResult(skip_reason="There are no log files.")
        files, since = json.loads(context.cursor or "[null, 0]")
        if files != marks[0]:
            cursor = json.dumps([marks[0], time.time()])
            return dg.SensorResult(skip_reason="The files changed; waiting.", cursor=cursor)
        if time.time() - since < now.retrain.settle_seconds:
            return dg.SensorResult(skip_reason="Waiting for the files to settle.")
        change, requests = f"{files}@{since:.3f}", []
        holds = {
            "refresh": None if read_ledger(Home(now.home)).champion else "there is no champion yet",
            "retrain": _retrain_hold(instance, now, marks),
        }
        for lane, hold in holds.items():
            past = instance.get_run_records(
                dg.RunsFilter(tags={LANE_TAG: lane, CHANGE_TAG: change})
            )
            holds[lane] = _attempt_hold(past, now) or hold or _busy(instance, lane)
            if holds[lane] is None:
                key = f"{lane}:{change}:{len(past)}"
                requests.append(dg.RunRequest(key, job_name=lane, tags={CHANGE_TAG: change}))
        reasons = " ".join(f"No {lane}: {hold}." for lane, hold in holds.items())
        return dg.SensorResult(requests, None if requests else reasons)

    return new_logs


def schedule(settings: Settings) -> dg.ScheduleDefinition:
    try:
        return _schedule(settings)
    except dg.DagsterInvalidDefinitionError:
        raise UserError(
            f"retrain.cron is {settings.retrain.cron!r}. Give five cron fields, as in '0 3 * * *'."
        ) from None


def _schedule(settings: Settings) -> dg.ScheduleDefinition:
    @dg.schedule(
        job=JOBS[0],
        cron_schedule=settings.retrain.cron,
        execution_timezone=settings.retrain.zone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def nightly_retrain(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Retrains if the files or the settings have changed since the last whole run."""
        now, instance = load_settings(), context.instance
        _forget_old_runs(instance, now)
        if (marks := stamps(now)) is None:
            return dg.SkipReason("There are no log files.")
        hold = _retrain_hold(instance, now, marks) or _busy(instance, "retrain")
        return dg.SkipReason(f"No retrain: {hold}.") if hold else dg.RunRequest()

    return nightly_retrain


def _retrain_hold(
    instance: dg.DagsterInstance, settings: Settings, marks: tuple[str, str]
) -> str | None:
    ledger = read_ledger(Home(settings.home))
    if ledger.completed == marks:
        return "nothing has changed"
    if marks[0] in ledger.rolled_back:
        return "a model of these files was rolled back"
    done = dg.RunsFilter(tags={LANE_TAG: "retrain"}, statuses=[Status.SUCCESS])
    for last in instance.get_run_records(done, limit=1):
        if time.time() - (last.start_time or 0) < 60 * settings.retrain.min_interval_minutes:
            return "the last one was too recent"
    return None


def _attempt_hold(past: Sequence[dg.RunRecord], settings: Settings) -> str | None:
    """Why these files get no further run, given the runs that they have had, newest first."""
    if any(record.dagster_run.status != Status.FAILURE for record in past):
        return "these files have had one"
    if len(past) >= settings.retrain.attempts:
        return f"it failed {len(past)} times on these files"
    if past and time.time() - (past[0].end_time or 0) < RETRY_SECONDS * 3 ** (len(past) - 1):
        return "it failed, and will be tried again shortly"
    return None


def _busy(instance: dg.DagsterInstance, lane: str) -> str | None:
    active = instance.get_runs_count(dg.RunsFilter(tags={LANE_TAG: lane}, statuses=ACTIVE))
    return "one is under way" if active else None


def _bury_dead_runs(instance: dg.DagsterInstance, home: Home) -> None:
    """Dagster never learns that a run was killed, and its lane would stay taken for ever."""
    quiet = datetime.now(UTC) - timedelta(seconds=START_UP_SECONDS)
    for lane in ("retrain", "refresh"):
        started = dg.RunsFilter(tags={LANE_TAG: lane}, statuses=ACTIVE[1:], updated_before=quiet)
        if instance.get_runs_count(started):
            try:
                with home.lock(lane).acquire(blocking=False):
                    for run in instance.get_runs(started):
                        instance.report_run_failed(run, "The process of this run has died.")
            except Timeout:
                continue


def _forget_old_runs(instance: dg.DagsterInstance, settings: Settings) -> None:
    old = datetime.now(UTC) - timedelta(days=settings.keep.history_days)
    for lane in ("retrain", "refresh"):
        for run_id in instance.get_run_ids(
            dg.RunsFilter(tags={LANE_TAG: lane}, updated_before=old)
        ):
            instance.compute_log_manager.delete_logs(prefix=[run_id])
            instance.delete_run(run_id)
