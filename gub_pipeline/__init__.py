"""From raw behaviour logs to evaluated, versioned and retrained recommendations."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gub_pipeline.core.recommender import Recommender


def load(home: str | Path = ".gub", model: str | None = None) -> "Recommender":
    """The champion of a home, or the named model of its last run."""
    # Imported here, so that importing the package costs nothing.
    from gub_pipeline.home import Home
    from gub_pipeline.publishing.loading import load_recommender

    return load_recommender(Home(Path(home)), model)
