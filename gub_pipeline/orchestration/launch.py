"""Materializing assets from the command line, on the instance that the UI shows."""

import os
from importlib.resources import files
from pathlib import Path

import dagster as dg
from filelock import FileLock

from gub_pipeline.errors import UserError, did_you_mean
from gub_pipeline.files import atomic
from gub_pipeline.home import Home
from gub_pipeline.orchestration.assets import ASSETS, WHOLE_RUN
from gub_pipeline.orchestration.stage import KEY, definitions_of, lineage_of
from gub_pipeline.stages.run import Run

# Without this, Dagster would capture the terminal's output, and progress bars with it.
NO_CAPTURE = {
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    }
}


def instance_folder(home: Home) -> Path:
    """DAGSTER_HOME if it is set, and otherwise an instance of the home's own."""
    if given := os.environ.get("DAGSTER_HOME"):
        return Path(given).expanduser()
    with home.lock("dagster"):
        if not (home / "dagster").exists():
            with atomic(home / "dagster") as draft:  # half a schema would never open again
                draft.mkdir()
                settings = files(__package__).joinpath("dagster.yaml").read_bytes()
                (draft / "dagster.yaml").write_bytes(settings)
                with dg.DagsterInstance.from_config(str(draft)) as instance:
                    instance.get_runs_count()
                    instance.all_asset_keys()
    return home / "dagster"


def materialize(run: Run, until: str) -> None:
    """Bring an asset and all before it up to date. A failed data check is a UserError."""
    if until not in ASSETS:
        raise UserError(f"There is no asset {until!r}.{did_you_mean(until, ASSETS)}")
    ends = WHOLE_RUN if ASSETS[until] is WHOLE_RUN[0] else [ASSETS[until]]
    folder = instance_folder(run.home)
    with FileLock(folder / "opening.lock"):  # two first runs would both create its tables
        instance = dg.DagsterInstance.local_temp(str(folder), NO_CAPTURE)
        instance.get_runs_count()
        instance.all_asset_keys()
    with instance:
        try:
            dg.materialize(
                definitions_of(lineage_of(ends)),
                instance=instance,
                resources={KEY: run},
                run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
            )
        except (Exception, dg.DagsterExecutionInterruptedError) as error:
            if _is_ctrl_c(error):
                raise KeyboardInterrupt from None
            if run.failed_check is None:
                raise
            raise UserError(run.failed_check) from None


def _is_ctrl_c(error: BaseException | None) -> bool:
    """Dagster raises an error of its own for it, which DuckDB may wrap in yet another."""
    if error is None:
        return False
    return isinstance(error, dg.DagsterExecutionInterruptedError) or _is_ctrl_c(error.__context__)
