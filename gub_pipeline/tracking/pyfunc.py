"""The source that MLflow keeps as a model's code. Saved models run it, so its imports are API."""

from typing import Any

import pandas as pd
import polars as pl
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

from gub_pipeline.core.recommender import Recommender
from gub_pipeline.serving.export import at_the_end, list_frames


class Recommendations(PythonModel):
    """Takes a table with the column `user`. Gives user, item, rank, score and source."""

    def load_context(self, context: Any) -> None:
        self.recommender = Recommender.load(context.artifacts["recommender"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        asked = at_the_end(model_input["user"])
        return pl.concat(list_frames(self.recommender, params["k"], asked)).to_pandas()


set_model(Recommendations())
