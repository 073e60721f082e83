"""Every setting, as one typed model. configuration.py fills it."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, SecretStr, create_model

from gub_pipeline.core.models import MODELS, model_class
from gub_pipeline.errors import did_you_mean
from gub_pipeline.logs.options import LogOptions, Section, Zone, normalize_behavior

DEFAULT_LOGS = "logs"
BASELINE = "popular"  # in every run, whatever else is chosen

Behavior = Annotated[str, AfterValidator(normalize_behavior)]


def section_of(model: str) -> str:
    """A "+" variant shares the settings of its plain form."""
    return model.rstrip("+")


class Retrain(Section):
    poll_seconds: int = Field(default=5, ge=1, description="How often the sensor lists the logs.")
    settle_seconds: float = Field(
        default=10, ge=0, description="How long the files must stay unchanged before a run."
    )
    min_interval_minutes: float = Field(
        default=60, ge=0, description="The least time between the starts of automatic retrains."
    )
    attempts: int = Field(
        default=3, ge=1, description="How many times the sensor tries one set of files."
    )
    cron: str = Field(default="0 3 * * *", description="When the schedule looks for changes.")
    zone: Zone = Field(default="UTC", description="The schedule's time zone.")
    cold_every: int = Field(
        default=10,
        ge=1,
        description="One retrain in this many starts from new weights; 1 never continues.",
    )


class Gate(Section):
    min_log_share: float = Field(
        default=0.8,
        ge=0,
        le=1,
        description="A log is suspect if it has less than this share of the last one's triples.",
    )
    min_score_share: float = Field(
        default=0.5,
        ge=0,
        le=1,
        description="A score has collapsed if it is below this share of the champion's.",
    )
    min_paired_users: int = Field(
        default=30,
        ge=2,
        description="Users with new held-out events needed to compare with the champion.",
    )


class Keep(Section):
    champions: int = Field(
        default=3, ge=1, description="How many earlier champions are kept for rollback."
    )
    runs: int = Field(
        default=5, ge=1, description="How many recent runs keep their models and MLflow artifacts."
    )
    history_days: float = Field(
        default=90, gt=0, description="How long Dagster keeps the records of automatic runs."
    )


def _known_models(names: list[str]) -> list[str]:
    for name in names:
        if name not in MODELS:
            raise ValueError(f"there is no model {name!r}.{did_you_mean(name, MODELS)}")
    return list(dict.fromkeys([*names, BASELINE]))


Models = Annotated[list[str], AfterValidator(_known_models)]


class Study(Section):
    models: Models = Field(default=list(MODELS), description="The models that a study compares.")
    seeds: int = Field(default=5, ge=1, le=100, description="How often each model is trained.")
    budget: float = Field(
        default=0,
        ge=0,
        le=1e6,
        description="Seconds of tuning for each model. At 0 a study tunes none.",
    )
    dims: list[Annotated[int, Field(ge=1, le=4096)]] = Field(
        default=[25, 50, 100, 200], description="The values of gub.dim to sweep."
    )
    margins: list[Annotated[float, Field(gt=0, allow_inf_nan=False)]] = Field(
        default=[0.1, 0.3, 1.0], description="The values of gub.margin to sweep."
    )


class Cluster(Section):
    workers: int = Field(
        default=1,
        ge=1,
        le=256,
        description="Processes on each host that train and export together: one for each GPU.",
    )
    hosts: int = Field(
        default=1, ge=1, le=256, description="Hosts that take part. The others run `gub worker`."
    )
    timeout_seconds: float = Field(
        default=300, ge=1, le=1e6, description="How long a silent worker is waited for."
    )

    @property
    def size(self) -> int:
        return self.workers * self.hosts


class Serve(Section):
    host: str = Field(
        default="127.0.0.1", description="The address to listen on. Off loopback, set a token."
    )
    port: int = Field(default=8000, ge=0, le=65535, description="The port to listen on.")
    token: SecretStr | None = Field(
        default=None, min_length=1, description="The bearer token that requests must carry."
    )
    max_k: int = Field(default=1000, ge=1, description="The longest list that may be asked for.")
    max_body_bytes: int = Field(default=1_000_000, ge=1, description="The largest request body.")


class Settings(LogOptions):
    """All settings but the models' own, which `with_models` adds."""

    home: Path = Field(default=Path(".gub"), description="The folder that holds all state.")
    target: Behavior | None = Field(
        default=None,
        description="The behaviour to recommend for. Unset, the one that the home remembers, "
        "or at first the most frequent.",
    )
    creates: Behavior | None = Field(
        default=None,
        description="The behaviour that creates an item. Users are never offered their own.",
    )
    repeats: bool = Field(
        default=False, description="Offer again what a user already has, as a grocer would."
    )
    window_days: float | None = Field(
        default=None, gt=0, description="Train only on this many days before the log's end."
    )
    min_target_events: int = Field(
        default=0, ge=0, description="The paper's filter: drop users with fewer target events."
    )
    models: Models = Field(
        default=["gub", "gub-next", "popular", "trending", "revisit"],
        description=f"The models to train and compare. `{BASELINE}` is always among them.",
    )
    protocol: Literal["last", "time"] = Field(
        default="last",
        description="The test: each user's `last` target, or all after one cut in `time`.",
    )
    evaluation_users: int = Field(
        default=20_000, ge=1, description="Above this many users, a seeded sample is scored."
    )
    seed: int = Field(default=0, ge=0, lt=2**32, description="Seeds the negatives and training.")
    device: str = Field(
        default="auto",
        pattern=r"^(auto|cpu|cuda(:\d+)?)$",
        description="Where to train: auto, cpu, cuda or cuda:N.",
    )
    k: int = Field(default=10, ge=1, le=1000, description="Items for each user in the export.")
    index_items: int = Field(
        default=100_000,
        ge=10_000,
        description="Above this many items, a CPU finds lists with a nearest-neighbour index.",
    )
    checkpoint_seconds: float = Field(
        default=60, ge=0, description="How often training is saved, for a failed run to resume."
    )
    cluster: Cluster = Field(default=Cluster(), description="Several GPUs or machines.")
    retrain: Retrain = Field(default=Retrain(), description="The sensor and the schedule.")
    gate: Gate = Field(default=Gate(), description="When a new model is refused.")
    keep: Keep = Field(default=Keep(), description="What is spared when old outputs are pruned.")
    serve: Serve = Field(default=Serve(), description="The HTTP server.")
    study: Study = Field(default=Study(), description="`gub study` and `gub tune`.")

    def config_of(self, model: str) -> Any:
        return getattr(self, section_of(model))

    def pick(self, *keys: str) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(keys))


@cache
def with_models() -> type[Settings]:
    """Settings with a section for each model. This imports the models, and so torch."""
    sections: dict[str, Any] = {}
    for name in MODELS:
        config, about = model_class(name).Config, f"The model `{section_of(name)}`."
        sections.setdefault(section_of(name), (config, Field(default=config(), description=about)))
    return create_model("Settings", __base__=Settings, **sections)
