"""The champion that a server holds, replaced whenever the home publishes something else."""

import logging
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from gub_pipeline.core.recommender import Recommender
from gub_pipeline.home import Home
from gub_pipeline.publishing.ledger import Version, read_ledger
from gub_pipeline.publishing.loading import load_recommender, serving_key
from gub_pipeline.serving.index import use_index
from gub_pipeline.serving.prepared import Prepared
from gub_pipeline.settings import Settings

POLL_SECONDS = 0.5
RETRY_SECONDS = 10
PREPARE_SECONDS = 12

log = logging.getLogger("uvicorn.error")


@dataclass(frozen=True)
class Loaded:
    recommender: Recommender
    version: Version
    key: str
    log_listed: datetime
    search: str
    prepared: Prepared

    @property
    def age_seconds(self) -> float:
        return (datetime.now(UTC) - self.version.trained).total_seconds()


class Live:
    """Requests read `loaded` once; a new model is warmed up before it takes the old one's place."""

    def __init__(self, settings: Settings) -> None:
        self.home, self.settings = Home(settings.home), settings
        self.loaded: Loaded | None = None
        self.error: str | None = None
        self.failures = 0
        self._failed: tuple[str, float] = ("", 0)

    def poll(self) -> None:
        key = "unreadable"
        try:
            ledger = read_ledger(self.home)
            key, champion = serving_key(ledger), ledger.champion
            if champion is None or (self.loaded and self.loaded.key == key):
                self.error = None
            elif key != self._failed[0] or time.monotonic() > self._failed[1]:
                recommender = load_recommender(self.home, ledger=ledger)
                search = use_index(recommender, self.settings.index_items)
                listed = (ledger.trusted_log or champion.log).listed
                prepared = Prepared(recommender, self.settings.k)
                new = Loaded(recommender, champion, key, listed, search, prepared)
                prepared.fill(0)  # one block, to prove that it scores
                self.loaded = self.loaded or new  # with nothing to serve, do not wait for the rest
                prepared.fill(PREPARE_SECONDS)
                self.loaded, self.error = new, None
        except Exception as error:  # whatever is wrong with the new model, the old one still works
            if self.error is None:
                log.warning("The newest model does not load, so the old one stays: %s", error)
            self.error = f"The newest model does not load ({type(error).__name__}); see the log."
            self.failures += 1
            self._failed = key, time.monotonic() + RETRY_SECONDS

    def watch(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.poll()
            stop.wait(POLL_SECONDS)
