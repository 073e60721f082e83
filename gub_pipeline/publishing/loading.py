"""From a home to a Recommender."""

from gub_pipeline.core.recommender import Recommender
from gub_pipeline.core.saving import load_model
from gub_pipeline.errors import UserError
from gub_pipeline.home import Home
from gub_pipeline.publishing.ledger import Ledger, Version, read_ledger
from gub_pipeline.publishing.snapshots import served_graph


def chosen_version(home: Home, ledger: Ledger, model: str | None = None) -> Version:
    """The champion, or with a model named, the last run's version."""
    if ledger.champion is None:
        raise UserError(f"{home.root} has no published model. Make one with `gub run`.")
    if model is None:
        return ledger.champion
    last = ledger.versions[-1]
    if model not in last.models:
        raise UserError(
            f"The last run had no model {model!r}, only {', '.join(last.models)}. "
            f"Train it with `gub run --model {model}`."
        )
    return last


def serving_key(ledger: Ledger) -> str:
    """Changes whenever the champion's lists may."""
    logs = (ledger.trusted_log, ledger.latest_log)
    return ascii([ledger.champions[-1:], *(log and log.name for log in logs)])


def load_recommender(
    home: Home, model: str | None = None, ledger: Ledger | None = None
) -> Recommender:
    ledger = ledger or read_ledger(home)
    version = chosen_version(home, ledger, model)
    log = (version is ledger.champion and ledger.trusted_log) or version.log
    graph = served_graph(home, log, ledger.latest_log or log)
    name, weights = load_model(home.version(version.number) / (model or version.model))
    return Recommender(name, weights, graph).over(graph)
