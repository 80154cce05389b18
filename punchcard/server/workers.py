"""Keeps several processes serving one socket, and replaces any that ends."""

import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from tempfile import TemporaryDirectory

from fastapi import FastAPI

from ..errors import PunchcardError, UsageError
from .running import announce, log_as_json, make_server
from .settings import SHARED_FOLDER

_log = logging.getLogger("punchcard.server")
# A fork would copy the store's connections and the locks of other threads.
_spawn = multiprocessing.get_context("spawn")
_RETRY_SECONDS = 1
_CLOSING_SECONDS = 60


class _Worker:
    """It says on its line whether it could start, and stops when the line closes: so also with its parent."""

    def __init__(self, make_app: Callable[[], FastAPI], listener: socket.socket, grace: int) -> None:
        self.line, theirs = _spawn.Pipe()
        self.process = _spawn.Process(target=_work, args=(make_app, listener, grace, theirs))
        self.started = time.monotonic()
        self.process.start()
        theirs.close()


def run_workers(
    make_app: Callable[[], FastAPI],
    listener: socket.socket,
    *,
    count: int,
    store: str,
    grace: int,
    ready: Callable[[str], object],
) -> None:
    """As ``running.run``. ``make_app`` is pickled, and called in each worker."""
    log_as_json()
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: signals.append(number))
    with TemporaryDirectory(prefix="punchcard-workers-", ignore_cleanup_errors=True) as shared:
        os.environ[SHARED_FOLDER] = shared
        workers = [_Worker(make_app, listener, grace) for _ in range(count)]
        try:
            for worker in workers:
                if (cause := _failure_to_start(worker)) and not signals:
                    raise UsageError(f"a worker could not start: {cause}")
            announce(listener, store, ready)
            while not signals:
                for place, worker in enumerate(workers):
                    # One that fails as it starts, as while the database is down, must not spin.
                    if not worker.process.is_alive() and time.monotonic() > worker.started + _RETRY_SECONDS:
                        facts = {"worker": worker.process.pid, "status": worker.process.exitcode}
                        _log.warning("a worker ended, and is replaced", extra={"facts": facts})
                        worker.line.close()
                        workers[place] = _Worker(make_app, listener, grace)
                time.sleep(0.1)
        finally:
            listener.close()
            _stop(workers, time.monotonic() + grace + _CLOSING_SECONDS)
            del os.environ[SHARED_FOLDER]
    _log.info("stopped")


def _failure_to_start(worker: _Worker) -> str | None:
    try:
        cause: str | None = worker.line.recv()
    except (EOFError, OSError):
        return "it ended; the log has the place"
    return cause


def _stop(workers: list[_Worker], deadline: float) -> None:
    for worker in workers:
        worker.line.close()
    for worker in workers:
        worker.process.join(max(deadline - time.monotonic(), 0))
        worker.process.kill()


def _work(make_app: Callable[[], FastAPI], listener: socket.socket, grace: int, line: Connection) -> None:
    log_as_json()
    try:
        server = make_server(make_app(), grace, is_worker=True)
    except PunchcardError as error:
        _log.error("a worker could not start", extra={"facts": {"cause": str(error)}})
        line.send(str(error))
        raise SystemExit(1) from None

    def stop_with_the_line() -> None:
        with suppress(OSError):
            line.send(None)
            wait([line])
        server.should_exit = True

    threading.Thread(target=stop_with_the_line, daemon=True).start()
    _log.info("a worker started", extra={"facts": {"worker": os.getpid()}})
    server.run([listener])
