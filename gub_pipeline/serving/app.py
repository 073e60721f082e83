"""The HTTP routes."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from pydantic_core import to_json

from gub_pipeline.core import recommender as core
from gub_pipeline.errors import UserError
from gub_pipeline.serving.batching import Batcher
from gub_pipeline.serving.guard import Guard
from gub_pipeline.serving.live import Live, Loaded
from gub_pipeline.serving.schemas import (
    Answer,
    Asker,
    Candidates,
    Health,
    Ranking,
    SimilarTo,
    UserWish,
    Wish,
)
from gub_pipeline.settings import Serve


def create_app(live: Live, settings: Serve) -> FastAPI:
    app = FastAPI(title="gub-pipeline", version=version("gub-pipeline"), redoc_url=None)
    meters, batcher = _model_meters(live), Batcher()
    app.add_middleware(Guard, settings=settings, meters=meters)
    app.add_exception_handler(UserError, _user_error)
    app.add_exception_handler(RequestValidationError, _invalid_request)

    def current(k: int = 1) -> Loaded:
        if k > settings.max_k:
            raise UserError(f"{k} items are too many: the limit is {settings.max_k} (serve.max_k).")
        if live.loaded is None:
            raise HTTPException(503, live.error or "No model is published yet. Run `gub run`.")
        return live.loaded

    async def answer(loaded: Loaded, query: core.Query) -> list[core.Recommendation]:
        return loaded.prepared.answer(query) or await batcher.answer(loaded.recommender, query)

    @app.get("/recommend", response_model=Answer)
    async def recommend(wish: Annotated[UserWish, Query()]) -> Response:
        """The best items for a user. One with no events gets what is trending, so labelled."""
        loaded = current(wish.k)
        query = core.Query(
            wish.user, wish.k, (), wish.behavior, wish.at, reasons=wish.reasons, **wish.filters()
        )
        return _answer(loaded, await answer(loaded, query))

    @app.post("/recommend", response_model=Answer)
    async def recommend_from_events(wish: Wish) -> Response:
        """The best items for whoever did the events sent, be they a known user or not."""
        loaded = current(wish.k)
        query = _query(wish, k=wish.k, allow=wish.allow, deny=wish.deny, tags=wish.tags)
        return _answer(loaded, await answer(loaded, query))

    @app.post("/rank", response_model=Ranking)
    async def rank(candidates: Candidates) -> Response:
        """The given items, best first."""
        items = list(dict.fromkeys(candidates.items))
        loaded, query = current(len(items)), _query(candidates, k=len(items), allow=items)
        found = await answer(loaded, query)
        ranked = {each.item for each in found}
        return _answer(loaded, found, unranked=[item for item in items if item not in ranked])

    @app.get("/similar", response_model=Answer)
    async def similar(to: Annotated[SimilarTo, Query()]) -> Response:
        """The items most like one."""
        loaded = current(to.k)
        if loaded.recommender.graph.ids.item.row(to.item) < 0:
            raise HTTPException(404, f"There is no item {to.item!r}.")
        return _answer(loaded, loaded.recommender.similar(to.item, to.k, **to.filters()))

    @app.get("/health")
    async def health() -> Health:
        """200 once a model is loaded, and 503 until then."""
        loaded = current()
        return Health(
            **_origin(loaded),
            trained=loaded.version.trained,
            age_seconds=loaded.age_seconds,
            log_listed=loaded.log_listed,
            events=len(loaded.recommender.graph),
            search=loaded.search,
            prepared_users=len(loaded.prepared.lists),
            warning=live.error,
        )

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Counts and latencies of requests, and the model's version and age, for Prometheus."""
        return Response(generate_latest(meters), media_type=CONTENT_TYPE_LATEST)

    return app


def _query(asker: Asker, **more: Any) -> core.Query:
    events = [core.Event(event.item, event.behavior, event.at) for event in asker.events]
    fields: dict[str, Any] = {"behavior": asker.behavior, "at": asker.at, "reasons": asker.reasons}
    return core.Query(asker.user, events=events, **fields, **more)


def _origin(loaded: Loaded) -> dict[str, Any]:
    own = loaded.version
    return {"model": own.model, "version": own.number, "synthetic": own.log.synthetic}


def _answer(loaded: Loaded, found: list[core.Recommendation], **more: Any) -> Response:
    """Serialized directly: the lists are ours, and need no second validation."""
    items = [{k: v for k, v in vars(each).items() if v is not None} for each in found]
    body = to_json({"items": items, **_origin(loaded), **more})
    return Response(body, media_type="application/json")


async def _user_error(request: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, 422)


async def _invalid_request(request: Request, error: Any) -> Response:
    """One sentence, without the echo of the input that FastAPI would add."""
    first = error.errors()[0]
    words = f"{'.'.join(map(str, first['loc']))}: {first['msg']}."
    return JSONResponse({"detail": words.encode(errors="replace").decode()}, 422)


def _model_meters(live: Live) -> CollectorRegistry:
    meters = CollectorRegistry()

    def gauge(name: str, about: str, read: Callable[[], float]) -> None:
        Gauge(f"gub_model_{name}", about, registry=meters).set_function(read)

    gauge("version", "The one served.", lambda: live.loaded.version.number if live.loaded else 0)
    gauge("age_seconds", "Since training.", lambda: live.loaded.age_seconds if live.loaded else 0)
    gauge("load_failures", "Failed tries to load a newer one.", lambda: live.failures)
    return meters
