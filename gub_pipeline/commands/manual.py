"""`gub promote` and `gub rollback`."""

from argparse import Namespace
from typing import Any

from gub_pipeline.commands.status import describe
from gub_pipeline.configuration import load_settings
from gub_pipeline.errors import UserError
from gub_pipeline.home import Home
from gub_pipeline.publishing.ledger import Version
from gub_pipeline.settings import Settings
from gub_pipeline.stages import registry
from gub_pipeline.stages.export import export_champion


def promote(args: Namespace, overrides: dict[str, Any]) -> None:
    settings = load_settings(overrides, models=False)
    _announce(settings, registry.promote(settings, args.version))


def rollback(args: Namespace, overrides: dict[str, Any]) -> None:
    settings = load_settings(overrides, models=False)
    _announce(settings, registry.roll_back(settings))


def _announce(settings: Settings, version: Version) -> None:
    print(f"The champion is now {describe(version)}.", flush=True)
    try:
        export_champion(settings)
        registry.mirror_ledger(Home(settings.home))
    except (UserError, OSError) as error:
        raise UserError(
            f"The champion has changed, so do not repeat this command. The export or MLflow's "
            f"alias will follow at the next run: {error}"
        ) from None
