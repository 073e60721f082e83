"""The settings that say how to read the logs. Their names are the keys that users type."""

import unicodedata
from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from gub_pipeline.errors import did_you_mean

# What is trimmed from a cell: white space, no-break and zero-width spaces, a byte-order mark.
SPACES = " \t\r\n\u00a0\u2009\u200b\u202f\u3000\ufeff"

EVENT_KEYS = ("logs", "columns", "behaviors", "time", "reader")
ITEM_KEYS = ("items",)


def normalize_behavior(name: str) -> str:
    """A behaviour's name as the events table holds it: trimmed, composed and in lower case."""
    composed = unicodedata.normalize("NFC", name.strip(SPACES))
    # DuckDB lowers one letter to one letter, with no regard for its neighbours.
    return "".join(letter.lower()[0] for letter in composed)


def _known_zone(zone: str) -> str:
    if zone.upper() == "UTC":
        return "UTC"
    zones = available_timezones() - {"localtime"}
    if zone not in zones:
        raise ValueError(f"{zone!r} is not a time zone.{did_you_mean(zone, zones)}")
    return zone


Zone = Annotated[str, AfterValidator(_known_zone)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


def _column(what: str) -> str:
    return f"Column of {what}: a name, or a position from 1. Unset, the usual names are tried."


class Columns(Section):
    user: str | int | None = Field(default=None, description=_column("the user"))
    item: str | int | None = Field(default=None, description=_column("the item"))
    behavior: str | int | None = Field(
        default=None, description=_column("the behaviour") + " 'none' gives one behaviour."
    )
    timestamp: str | int | None = Field(
        default=None, description=_column("the time") + " 'none' uses file order."
    )


class Behaviors(Section):
    rename: dict[str, str] = Field(
        default={}, description="New names for behaviours. Two given one name are merged."
    )
    ignore: list[str] = Field(
        default=[], description="Behaviours to leave out, by their old or new name."
    )
    default: str = Field(
        default="interact", min_length=1, description="The behaviour of a log with no such column."
    )


class Time(Section):
    format: str | None = Field(
        default=None,
        description="How times are written: day-first, month-first, seconds, milliseconds, "
        "microseconds, nanoseconds, excel, or a pattern such as %d/%m/%Y %H:%M.",
    )
    zone: Zone = Field(
        default="UTC", description="The zone of times that name none, such as Europe/Berlin."
    )
    year: int | None = Field(
        default=None, ge=1900, le=2200, description="The year, for a pattern that has none."
    )


class FileOptions(Section):
    """How to open a file, be it a log or a table of items."""

    format: Literal["auto", "csv", "json", "parquet", "excel"] = Field(
        default="auto", description="The files' format. 'auto' goes by their content."
    )
    encoding: str | None = Field(
        default=None, description="The encoding of text files, such as cp1251. Unset, detected."
    )
    separator: str | None = Field(
        default=None, min_length=1, description="What separates cells, such as ';' or 'tab'."
    )
    quoted: bool = Field(
        default=True, description="Whether double quotes enclose cells. If not, they are text."
    )
    header: bool | None = Field(
        default=None, description="Whether files have a header row. Unset, it is looked for."
    )
    sheet: str | None = Field(
        default=None, description="The sheet of a workbook. Unset, all that have the columns."
    )
    max_rejected_share: float = Field(
        default=0.01, ge=0, le=1, description="The share of rejected rows that a run tolerates."
    )

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            b"text".decode(encoding or "utf-8", "ignore")
        except (LookupError, ValueError):
            raise ValueError(f"{encoding!r} is not an encoding; use one like cp1252") from None
        return encoding or None


class Reader(FileOptions):
    sql: str | None = Field(
        default=None,
        description="One select of your own over the table `log`, which is each file in turn. "
        "It yields the columns user, item, behavior and timestamp.",
    )
    memory_limit: str = Field(
        default="4GB",
        pattern=r"(?i)^\d+(\.\d+)? ?[kmgt]i?b$",
        description="The memory that DuckDB may use before it spills to disk.",
    )


class Items(FileOptions):
    path: str | None = Field(
        default=None, description="A file, folder or glob with item attributes. Optional."
    )
    item: str | int | None = Field(default=None, description=_column("the item"))
    tags: str | int | None = Field(default=None, description=_column("tags or categories"))
    available: str | int | None = Field(
        default=None, description=_column("whether the item may be offered")
    )
    tag_separator: str = Field(
        default="|", min_length=1, description="What separates the tags in one cell."
    )


class LogOptions(Section):
    logs: list[str] = Field(
        default=[], description="Where the logs are: files, folders, globs or URLs such as s3://."
    )
    columns: Columns = Field(default=Columns(), description="Which column is which.")
    behaviors: Behaviors = Field(default=Behaviors(), description="Names of behaviours.")
    time: Time = Field(default=Time(), description="How to read times.")
    reader: Reader = Field(default=Reader(), description="How to open the log files.")
    items: Items = Field(default=Items(), description="The table of item attributes.")
