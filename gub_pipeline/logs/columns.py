"""Which column of a file plays which role."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

from gub_pipeline.errors import UserError
from gub_pipeline.logs.options import Columns, Items

# For each role, tiers of names without case or punctuation. A later tier counts only if no
# earlier one fits, so that `session_id` does not compete with `user_id`.
USUAL_NAMES = {
    "user": (
        "user userid usersid uid visitor visitorid person personid customer customerid custid "
        "member memberid reviewerid",
        "username account accountid client clientid actor actorid distinctid userpseudoid "
        "anonymousid profileid playerid studentid",
        "session sessionid",
    ),
    "item": (
        "item itemid itemsid iid contentid product productid productsid article articleid movie "
        "movieid aid sku skuid asin postid videoid trackid songid bookid",
        "items products content post video track song book isbn stockcode objectid businessid "
        "newsid courseid recipeid gameid itemname productname",
    ),
    "behavior": (
        "behavior behaviour behaviortype behaviourtype event eventtype eventname action "
        "actiontype interaction interactiontype",
        "type activity activitytype verb relation",
    ),
    "timestamp": (
        "timestamp ts datetime eventtime eventtimestamp eventts occurredat unixtime unixtimestamp "
        "timestampms timestamputc epoch",
        "time date eventdate createdat visitdatetime unixreviewtime invoicedate orderdate tdat",
        "dt day created when",
    ),
    "at": ("at", "timestamp ts time datetime date"),
    "tags": ("tags tag categories category genres genre", "categoryid topics topic labels"),
    "available": ("available isavailable availability", "instock active isactive"),
}


@dataclass(frozen=True)
class Role:
    name: str
    setting: str
    given: str | int | None
    required: bool = False
    also: tuple[str, ...] = ()

    @property
    def position(self) -> int | None:
        return int(str(self.given)) if re.fullmatch(r"-?[0-9]{1,9}", str(self.given)) else None

    @property
    def is_off(self) -> bool:
        return not self.required and str(self.given).lower() == "none" and self.given is not None

    def candidates(self, names: Sequence[str], within: str = "") -> list[int]:
        """The columns whose names fit. `within` is the path of the nested list of events."""
        if self.is_off:
            return []
        if self.given in names:
            return [index for index, name in enumerate(names) if name == self.given]
        given = [fold(str(self.given))] if self.given else []
        spellings = [_spellings(name, within) for name in names]
        for rank, tier in enumerate(given or (*USUAL_NAMES[self.name], *self.also)):
            wanted = set(tier.split())
            found = [n for n, spelled in enumerate(spellings) if wanted & spelled]
            if not found and rank == 0:  # `context.user_id` is telling, `device.type` is not
                found = [n for n, name in enumerate(names) if wanted & _endings(name)]
            if found:
                return found
        return []


@dataclass(frozen=True)
class Roles:
    """The columns wanted of a file. `section` is where the settings for opening it are."""

    roles: tuple[Role, ...]
    section: str

    @property
    def by_position(self) -> bool:
        return any(role.required and role.position is not None for role in self.roles)

    @property
    def take_lists(self) -> bool:
        """Whether a cell may hold a list: for tags, and for the user's own SQL."""
        return not self.roles or any(role.name == "tags" for role in self.roles)

    def fit(self, names: Sequence[str], within: str = "") -> int:
        """How many roles these names fill, or 0 if they lack a required one."""
        count = 0
        for role in self.roles:
            if role.candidates(names, within):
                count += 1
            elif role.required:
                return 0
        return count

    def assign(self, names: Sequence[str], within: str, own: int) -> dict[str, int]:
        """Each role's column. Those after the first `own` come from folders and rank last."""
        chosen: dict[str, int] = {}
        for role in sorted(self.roles, key=lambda role: not role.given):
            if role.position is not None and role.given not in names:
                found = [role.position - 1] if 0 < role.position <= len(names) else []
            else:
                free = [
                    "" if index in chosen.values() and not role.given else name
                    for index, name in enumerate(names)
                ]
                found = role.candidates(free[:own], within) or role.candidates(free, within)
            if len(found) == 1 and found[0] not in chosen.values():
                chosen[role.name] = found[0]
            elif found or role.required or (role.given not in (None, "") and not role.is_off):
                remedy = f"Set {role.setting} to a name, or a position from 1"
                raise UserError(
                    f"{_complaint(role, [names[index] for index in found])}. Its columns are "
                    f"{listing(names)}. {remedy if role.setting else f'Name one {role.name}'}."
                )
        return chosen


def event_roles(columns: Columns) -> Roles:
    roles = [Role(name, f"columns.{name}", at, name in ("user", "item")) for name, at in columns]
    return Roles(tuple(roles), "reader")


def item_roles(items: Items) -> Roles:
    item = Role("item", "items.item", items.item, required=True, also=("id",))
    tags = Role("tags", "items.tags", items.tags)
    return Roles((item, tags, Role("available", "items.available", items.available)), "items")


def is_usual(name: str) -> bool:
    return any(fold(name) in tier.split() for tiers in USUAL_NAMES.values() for tier in tiers)


@lru_cache(maxsize=4_096)
def fold(name: str) -> str:
    """A name without case, punctuation or RecBole's type suffix."""
    bare = re.sub(r":(token|float)(_seq)?$", "", name[:200].strip())
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", bare).casefold())


def listing(names: Sequence[str], most: int = 40) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _spellings(name: str, within: str) -> set[str]:
    unitless = re.sub(r"\s*[(\[\uff08].*", "", name[:200])
    steps, around = name.split("."), within.split(".")
    shared = sum(
        1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(steps, around, strict=False))
    )
    return {fold(name), fold(unitless), fold(".".join(steps[shared:]))}


def _endings(name: str) -> set[str]:
    steps = name[:200].split(".")
    return {fold("".join(steps[start:])) for start in range(1, len(steps))}


def _complaint(role: Role, found: list[str]) -> str:
    if len(found) > 1:
        return f"the {role.name} could be any of {listing(found)}"
    if found:
        return f"column {found[0]!r} is set for the {role.name} and for something else too"
    if role.given in (None, ""):
        return f"no column looks like the {role.name}"
    return f"there is no column {role.given!r}"
