"""What Dagster loads. Merge `defs` into a project of your own to have the same assets there."""

import dagster as dg

from gub_pipeline.configuration import load_settings
from gub_pipeline.orchestration import automation
from gub_pipeline.orchestration.assets import ASSETS
from gub_pipeline.orchestration.resource import run_resource
from gub_pipeline.orchestration.stage import KEY

_settings = load_settings()

defs = dg.Definitions(
    assets=[action.asset for action in ASSETS.values()],
    asset_checks=[check for action in ASSETS.values() for check in action.checks],
    resources={KEY: run_resource},
    jobs=automation.JOBS,
    sensors=[automation.sensor(_settings)],
    schedules=[automation.schedule(_settings)],
    executor=dg.in_process_executor,
)
