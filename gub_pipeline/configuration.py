"""Where settings come from. Later wins: gub.toml, GUB_* variables, `--set` or the Launchpad."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.dataclasses import dataclass
from pydantic.fields import FieldInfo

from gub_pipeline.core.models import MODELS
from gub_pipeline.errors import UserError, did_you_mean
from gub_pipeline.settings import Settings, section_of, with_models

SETTINGS_FILE = Path("gub.toml")
PREFIX = "GUB_"


def load_settings(overrides: Mapping[str, Any] | None = None, models: bool = True) -> Settings:
    """The settings in force. Without `models`, their sections are passed over, and torch too."""
    schema = with_models() if models else Settings
    variables = {k.removeprefix(PREFIX): v for k, v in os.environ.items() if k.startswith(PREFIX)}
    passed_over = () if models else tuple(_plain(section_of(name)) + "_" for name in MODELS)
    values: dict[str, Any] = {}
    sources = {f"in {SETTINGS_FILE}": _read_file(), f"in a {PREFIX} variable": variables}
    for place, source in (*sources.items(), ("given", overrides or {})):
        for key, value in flatten(source):
            if not _plain(key).startswith(passed_over):
                _assign(values, schema, key, value, place)
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key, reason = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise UserError(f"The setting {key} is not valid: {reason}") from None


@cache
def fields_of(schema: type) -> dict[str, FieldInfo]:
    """Every setting by its dotted key."""
    own = schema.model_fields if issubclass(schema, BaseModel) else _dataclass_fields(schema)
    found: dict[str, FieldInfo] = {}
    for name, field in own.items():
        kind = field.annotation
        if isinstance(kind, type) and (issubclass(kind, BaseModel) or is_dataclass(kind)):
            found |= {f"{name}.{key}": inner for key, inner in fields_of(kind).items()}
        else:
            found[name] = field
    return found


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _dataclass_fields(schema: type) -> dict[str, FieldInfo]:
    return vars(dataclass(schema, frozen=True))["__pydantic_fields__"]


def _read_file() -> dict[str, Any]:
    if not SETTINGS_FILE.exists():
        return {}
    try:
        return tomllib.loads(SETTINGS_FILE.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{SETTINGS_FILE} is not TOML in UTF-8: {error}.") from None


def _plain(key: str) -> str:
    """One spelling for gub-next.dim, gub_next.dim and GUB_NEXT__DIM."""
    return re.sub(r"[._-]+", "_", key.strip().lower())


def _assign(values: dict[str, Any], schema: type, key: str, value: Any, place: str) -> None:
    fields = fields_of(schema)
    name = next((name for name in fields if _plain(name) == _plain(key)), None)
    tables = [name for name, field in fields.items() if get_origin(field.annotation) is dict]
    if name is not None:
        path, value = name.split("."), _parsed(name, value, fields[name])
    elif table := next((table for table in tables if key.startswith(f"{table}.")), None):
        path = [*table.split("."), key.removeprefix(f"{table}.")]
    else:
        raise UserError(f"Unknown setting {key!r} {place}.{did_you_mean(key.lower(), fields)}")
    for section in path[:-1]:
        values = values.setdefault(section, {})
    values[path[-1]] = value


def _parsed(name: str, value: Any, field: FieldInfo) -> Any:
    """A value typed as text: empty unsets, a list has commas, and a table is JSON."""
    if not isinstance(value, str):
        return value
    kind = get_origin(field.annotation)
    if kind is dict or (kind is list and value.startswith('["')):
        try:
            parsed = json.loads(value)
        except ValueError:
            parsed = None
        if not isinstance(parsed, kind):
            example = f"{name}.OLD=NEW" if kind is dict else f"{name}=A,B"
            raise UserError(f"The setting {name} is not valid JSON. Write it as {example}.")
        return parsed
    if kind is list:
        return [part.strip() for part in value.split(",") if part.strip()]
    return None if value == "" and field.default is None else value
