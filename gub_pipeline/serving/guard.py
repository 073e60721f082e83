"""What every request passes first: the token, the host, the size limit, and the meters."""

import time
from ipaddress import ip_address
from secrets import compare_digest
from urllib.parse import urlsplit

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gub_pipeline.settings import Serve

PUBLIC = {"/health", "/docs", "/openapi.json"}  # they hold no user's data
BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5)


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, settings: Serve, meters: CollectorRegistry) -> None:
        self.app, self.limit = app, settings.max_body_bytes
        self.token = settings.token.get_secret_value().encode() if settings.token else None
        self.requests = Counter("gub_requests", "Requests.", ["route", "status"], registry=meters)
        self.seconds = Histogram(
            "gub_request_seconds", "Time to answer.", ["route"], buckets=BUCKETS, registry=meters
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started, status, size = time.perf_counter(), 500, 0

        async def limited() -> Message:  # a chunked body declares no length
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > self.limit:
                raise self._too_large()
            return message

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            if (refusal := self._refusal(scope)) is None:
                await self.app(scope, limited, watched)
            else:
                answer = JSONResponse(
                    {"detail": refusal.detail}, refusal.status_code, refusal.headers
                )
                await answer(scope, receive, watched)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self.requests.labels(route, status).inc()
            self.seconds.labels(route).observe(time.perf_counter() - started)

    def _refusal(self, scope: Scope) -> HTTPException | None:
        headers = dict(scope["headers"])
        if self.token is None:
            # Otherwise a web page could read lists by pointing its own name at 127.0.0.1.
            if not _names_loopback(headers.get(b"host", b"localhost").decode("latin-1")):
                return HTTPException(403, "Ask for localhost, or set serve.token to use any name.")
        elif scope["path"] not in PUBLIC:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not compare_digest(token, self.token):
                advice = "Send the header 'Authorization: Bearer TOKEN'."
                return HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})
        return self._too_large() if int(headers.get(b"content-length", 0)) > self.limit else None

    def _too_large(self) -> HTTPException:
        return HTTPException(413, f"The body is over {self.limit} bytes (serve.max_body_bytes).")


def _names_loopback(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False
