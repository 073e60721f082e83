"""The bodies of HTTP requests and answers. Ids are text; a JSON number is taken as its digits."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MAX_EVENTS = 1000
MAX_IDS = 10_000

Id = Annotated[str, BeforeValidator(lambda v: str(v) if type(v) is int else v), Field(min_length=1)]
Ids = Annotated[list[Id], Field(max_length=MAX_IDS)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


class SentEvent(Body):
    item: Id
    behavior: str | None = Field(default=None, description="By default, the target.")
    at: datetime | None = Field(default=None, description="By default, the request's time.")


class Occasion(Body):
    behavior: str | None = Field(
        default=None, description="What to predict; by default the target."
    )
    at: datetime | None = Field(default=None, description="By default, after the last event.")
    reasons: bool = Field(default=False, description="Say what raised each item.")


class Asker(Occasion):
    user: Id | None = Field(default=None, description="A user of the log, or a new one.")
    events: list[SentEvent] = Field(
        default=[], max_length=MAX_EVENTS, description="What they did that the log lacks."
    )


class Wish(Asker):
    k: int = Field(default=10, ge=1)
    allow: Ids | None = Field(default=None, description="Only these items.")
    deny: Ids = Field(default=[], description="Never these items.")
    tags: Ids = Field(default=[], description="Only items with one of these tags.")


class Candidates(Asker):
    items: Ids = Field(min_length=1, description="The items to put in order.")


class Parameters(Body):
    """A query string. Each filter may be repeated."""

    k: int = Field(default=10, ge=1)
    allow: list[str] = Field(default=[], description="Only these items.")
    deny: list[str] = Field(default=[], description="Never these items.")
    tag: list[str] = Field(default=[], description="Only items with one of these tags.")

    def filters(self) -> dict[str, Any]:
        return {"allow": self.allow or None, "deny": self.deny, "tags": self.tag}


class UserWish(Parameters, Occasion):
    user: Id


class SimilarTo(Parameters):
    item: Id


class Item(BaseModel):
    item: str
    rank: int
    score: float
    source: str = Field(description="The model's name, or trending-fallback.")
    reasons: list[dict[str, Any]] | None = None


class Answer(BaseModel):
    items: list[Item]
    model: str
    version: int
    synthetic: bool = Field(description="Whether the model was trained on the generated sample.")


class Ranking(Answer):
    unranked: list[str] = Field(description="Candidates that are unknown, or may not be offered.")


class Health(BaseModel):
    model: str
    version: int
    synthetic: bool
    trained: datetime
    age_seconds: float
    log_listed: datetime = Field(description="When the files of the served log were listed.")
    events: int
    search: str = Field(description="Exact, or approximate with its measured recall.")
    prepared_users: int = Field(description="How many users' plain lists are made ahead.")
    warning: str | None = Field(description="Set while a newer model will not load.")
