"""`gub promote` and `gub rollback`."""

from argparse import Namespace
from typing import Any

from gub_pipeline.commands.status import describe
from gub_pipeline.configuration import load_settings
from gub_pipeline.stages import registry


def promote(args: Namespace, overrides: dict[str, Any]) -> None:
    version = registry.promote(load_settings(overrides, models=False), args.version)
    print(f"The champion is now {describe(version)}.")


def rollback(args: Namespace, overrides: dict[str, Any]) -> None:
    version = registry.roll_back(load_settings(overrides, models=False))
    print(f"The champion is {describe(version)} again.")
