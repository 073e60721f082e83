"""Running the HTTP server."""

import gc
import socket
import sys
import threading
import time

import torch
import uvicorn

from gub_pipeline.errors import UserError
from gub_pipeline.publishing.ledger import read_ledger
from gub_pipeline.serving.app import create_app
from gub_pipeline.serving.guard import is_loopback
from gub_pipeline.serving.live import Live
from gub_pipeline.serving.ports import listen
from gub_pipeline.settings import Settings


def run_server(settings: Settings) -> None:
    host = settings.serve.host
    if settings.serve.token is None and not is_loopback(host):
        raise UserError(
            f"Others could reach {host!r}, and lists tell what users did. "
            "Set GUB_SERVE_TOKEN, or listen on 127.0.0.1."
        )
    listener = listen(host, settings.serve.port)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    torch.set_num_threads(1)  # batches are small, and threads would only wait on each other
    sys.setswitchinterval(0.0002)  # or loading a model holds up each torch call for 5 ms
    live, stop = Live(settings), threading.Event()
    config = uvicorn.Config(create_app(live, settings.serve), log_level="warning", access_log=False)
    gc.freeze()  # a full collection over torch's modules would stall requests
    watcher = threading.Thread(target=live.watch, args=(stop,))
    watcher.start()
    try:
        # Requests wait in the listener's queue until the champion, if there is one, has loaded.
        while live.loaded is None and live.error is None and read_ledger(live.home).champion:
            time.sleep(0.05)
        state = (
            f"version {live.loaded.version.number}" if live.loaded else "once a model is published,"
        )
        address = f"[{host}]" if ":" in host else host
        print(f"Serving {state} at http://{address}:{listener.getsockname()[1]}/docs", flush=True)
        uvicorn.Server(config).run([listener])
    finally:
        stop.set()
        watcher.join()
