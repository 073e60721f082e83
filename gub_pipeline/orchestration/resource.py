"""The resource that gives assets their Run, with the settings as its Launchpad form."""

from collections.abc import Iterator
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import dagster as dg
from pydantic.fields import FieldInfo

from gub_pipeline.configuration import fields_of, load_settings
from gub_pipeline.home import Home
from gub_pipeline.orchestration.assets import ASSETS, lane_for
from gub_pipeline.orchestration.stage import Action, bring_up_to_date, lineage_of
from gub_pipeline.settings import with_models
from gub_pipeline.stages.run import Lane, Run

LANE_TAG = "gub/lane"


def launchpad_form() -> dict[str, dg.Field]:
    """Every field is optional, so that what is left out comes from gub.toml or the environment."""
    form: dict[str, Any] = {}
    for key, field in fields_of(with_models()).items():
        section, _, name = key.rpartition(".")
        if section != "serve":
            about = f"{field.description} Default: {field.default}."
            fields = form.setdefault(section, {}) if section else form
            fields[name] = dg.Field(_config_type(field), is_required=False, description=about)
    sections = with_models().model_fields
    return {
        name: dg.Field(entry, is_required=False, description=sections[name].description)
        if isinstance(entry, dict)
        else entry
        for name, entry in form.items()
    }


def _config_type(field: FieldInfo) -> Any:
    kind = field.annotation
    if get_origin(kind) in (list, dict):
        return [str] if get_origin(kind) is list else dg.Map(str, str)
    if get_origin(kind) is Literal:
        return str
    kinds = [each for each in get_args(kind) or [kind] if each is not NoneType]
    plain = kinds[0] if kinds[0] in (bool, int, float) else str
    return dg.Any if len(kinds) > 1 else dg.Noneable(plain) if field.default is None else plain


@dg.resource(
    config_schema=launchpad_form(),
    description="The settings of this run. Those left out come from gub.toml and GUB_* variables.",
)
def run_resource(context: dg.InitResourceContext) -> Iterator[Run]:
    settings = load_settings(context.resource_config)
    selection = context.run.asset_selection if context.run else None
    names = {key.to_user_string() for key in selection or ()}
    tagged = context.run is not None and context.run.tags.get(LANE_TAG) == "refresh"
    lane: Lane = "refresh" if tagged else lane_for(names)
    with Home(settings.home).lock(lane):
        run = Run(settings, lane)
        if context.instance is not None:
            # Each step would see to this too, but by then Dagster has noted its inputs' versions,
            # and would show the asset as out of step with them.
            bring_up_to_date(run, _before(names), context.instance)
        yield run


def _before(names: set[str]) -> list[Action]:
    """What a run's selection needs and does not itself lead to."""
    chosen = {action for name, action in ASSETS.items() if name in names}
    needed = (upstream for action in chosen for upstream in action.after)
    return [action for action in needed if chosen.isdisjoint(lineage_of([action]))]
