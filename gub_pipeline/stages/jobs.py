"""The heavy work of the stages, as plain data. One process runs a job, or each of several does."""

from pathlib import Path
from typing import Any, ClassVar, Literal

import polars as pl
from pydantic import BaseModel

from gub_pipeline.core import team
from gub_pipeline.core.devices import pick_device
from gub_pipeline.core.fitting import Plan, fit, refit
from gub_pipeline.core.journal import Journal
from gub_pipeline.core.models import model_class
from gub_pipeline.core.saving import load_split, save_model
from gub_pipeline.home import Home
from gub_pipeline.publishing.ledger import Ledger
from gub_pipeline.publishing.loading import load_recommender
from gub_pipeline.serving.export import USERS_AT_ONCE, everyone, list_frames, search_for
from gub_pipeline.stages.progress import Tell, epoch_bar, user_bar
from gub_pipeline.stages.trained import Trained


class Training(BaseModel):
    """Fit a model through a split, or with `tested`, train that one on until it knows the log."""

    kind: Literal["training"] = "training"
    name: str
    config: dict[str, Any]
    seed: int
    window_days: float | None
    device: str
    split: Path
    out: Path
    journal: Path
    checkpoint_seconds: float
    parent: Path | None = None
    tested: Path | None = None

    @property
    def divisible(self) -> bool:
        return model_class(self.name).TEAMWORK

    def run(self, tell: Tell) -> None:
        split = load_split(self.split).to(pick_device(self.device))
        config = model_class(self.name).Config(**self.config)
        journal = Journal(self.journal, self.checkpoint_seconds)
        with epoch_bar(self.name, tell) as watch:
            plan = Plan(self.name, config, self.seed, self.window_days, watch, journal)
            if self.tested is None:
                result = fit(
                    plan, split, Trained(self.parent).checkpoints() if self.parent else None
                )
                if team.leads():
                    Trained(self.out).save(self.name, result)
            else:
                tested = Trained(self.tested)
                model = refit(plan, tested.model(), tested.facts["epochs"], split)
                if team.leads():
                    save_model(self.name, model, self.out)


class Listing(BaseModel):
    """Write every user's list as numbered parts, which the workers take in turn."""

    kind: Literal["listing"] = "listing"
    home: Path
    ledger: Ledger
    k: int
    index_items: int
    device: str
    out: Path

    divisible: ClassVar = True

    def run(self, tell: Tell = lambda line: None) -> None:
        recommender = load_recommender(Home(self.home), ledger=self.ledger).to(self.device)
        asked = everyone(recommender)
        search = search_for(recommender, asked, self.index_items)
        step = team.size() * USERS_AT_ONCE
        with user_bar(len(asked), tell) as advance:
            for start in range(0, max(len(asked), 1), step):
                turn = asked[start : start + step]
                size = -(-len(turn) // team.size())
                own = turn[team.rank() * size :][:size]
                path = self.out / f"{start:012}-{team.rank():05}.parquet"
                pl.concat(list_frames(recommender, self.k, own)).write_parquet(
                    path, metadata={"gub.search": search}
                )
                team.meet()
                advance(start + len(turn))


Job = Training | Listing
