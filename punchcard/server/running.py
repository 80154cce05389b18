"""Runs the app under uvicorn until it is told to stop."""

import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ..errors import UsageError
from .telemetry import JsonLines

_log = logging.getLogger("punchcard.server")
_LARGEST_HEAD = 64 * 1024
_YOUNG_OBJECTS = 20_000


class _Http(HttpToolsProtocol):
    """httptools alone would keep headers, or trailers, that never end, before any key is asked for."""

    _unparsed = 0

    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > _LARGEST_HEAD and not self.transport.is_closing():
            self.send_400_response("The headers are too long.")

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot listen on {host}, port {port}: {error}") from None
    # Connections inherit this. Without it, a body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(app: FastAPI, listener: socket.socket, *, grace: int, ready: Callable[[str], object]) -> None:
    """After SIGTERM or Ctrl-C, open requests get ``grace`` seconds. ``ready`` is given the URL."""
    log_as_json()
    server = make_server(app, grace)
    announce(listener, app.state.admin.store_name, ready)
    server.run([listener])
    _log.info("stopped")


def log_as_json() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    _log.setLevel(logging.INFO)


def make_config(app: FastAPI, grace: int, *, is_worker: bool = False) -> uvicorn.Config:
    """uvicorn takes uvloop if it is installed. On Windows it must know whether the socket is shared."""
    return uvicorn.Config(
        app,
        http=_Http,
        workers=2 if is_worker else 1,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=grace,
        # The default of 5 s would close an idle connection just as httpx may still reuse it.
        timeout_keep_alive=75,
    )


def make_server(app: FastAPI, grace: int, *, is_worker: bool = False) -> uvicorn.Server:
    server = uvicorn.Server(make_config(app, grace, is_worker=is_worker))
    # The caches are millions of objects, which the collector would otherwise walk every few turns.
    gc.set_threshold(_YOUNG_OBJECTS)
    # uvicorn raises the signal again when it is done, which would end the process with the store open.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    return server


def announce(listener: socket.socket, store: str, ready: Callable[[str], object]) -> None:
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    _log.info("listening", extra={"facts": {"url": url, "store": store}})
    ready(url)
