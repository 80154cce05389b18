"""Logs and metrics. Neither holds a story's text, a session's id or a key."""

import json
import logging
import os
import re
import secrets
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from http import HTTPMethod
from pathlib import Path

from filelock import FileLock, Timeout
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from prometheus_client.registry import Collector
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .problems import to_problem
from .settings import shared_folder

_log = logging.getLogger("punchcard.server")
_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120)
_TOKENS = tuple(2**power for power in range(9, 19))
_CLIENT_LEFT = 499
_PLACEHOLDER = re.compile(r"%[\d.]*[sdrf]")


class Metrics:
    def __init__(self) -> None:
        self.registry, shared = CollectorRegistry(), shared_folder()
        self.registry.register(_Workers(shared) if shared else ProcessCollector(registry=None))
        # Workers write their values to files, which are read for all of them at once.
        registry = None if shared else self.registry
        self.requests = Counter(
            "punchcard_requests", "Requests answered.", ["method", "route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "punchcard_request_seconds",
            "Time to the last byte.",
            ["method", "route"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.open = Gauge(
            "punchcard_requests_open",
            "Requests being answered.",
            registry=registry,
            multiprocess_mode="livesum",
        )
        self.tokens = Histogram(
            "punchcard_prompt_tokens", "The size of each prompt.", buckets=_TOKENS, registry=registry
        )
        self.completions = Counter(
            "punchcard_completions", "Calls of the upstream.", ["outcome"], registry=registry
        )


class _Workers(Collector):
    """The sums of all the workers that have been, and the ``process_*`` of each that lives."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # A worker holds its lock for as long as it lives.
        self._alive = FileLock(folder / f"{os.getpid()}.worker", thread_local=False, is_singleton=True)
        self._alive.acquire()

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        for pid in self._living():
            for each in ProcessCollector(pid=partial(str, pid), registry=None).collect():
                family = families.setdefault(each.name, Metric(each.name, each.documentation, each.type))
                family.samples += [sample._replace(labels={"worker": pid}) for sample in each.samples]
        yield from families.values()
        yield from MultiProcessCollector(None, str(self._folder)).collect()

    def _living(self) -> Iterator[str]:
        for file in self._folder.glob("*.worker"):
            try:
                with FileLock(file, timeout=0), suppress(FileNotFoundError):
                    mark_process_dead(file.stem, str(self._folder))
            except Timeout:
                yield file.stem
            else:
                file.unlink(missing_ok=True)


class Observer:
    """Counts and logs each request, and answers for any error that nothing else did."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        id, started, status = secrets.token_hex(8), time.perf_counter(), _CLIENT_LEFT

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                added = [(b"x-request-id", id.encode()), (b"x-content-type-options", b"nosniff")]
                message["headers"] = [*message.get("headers", ()), *added]
            await send(message)

        try:
            with self._metrics.open.track_inprogress():
                await self._app(scope, receive, sending)
        except ClientDisconnect:
            pass
        except Exception as error:
            problem = to_problem(error)
            if status == _CLIENT_LEFT:
                await problem.response(scope["path"])(scope, receive, sending)
        finally:
            self._record(scope, id, status, time.perf_counter() - started)

    def _record(self, scope: Scope, id: str, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        route = getattr(scope.get("route"), "path", "none")
        self._metrics.requests.labels(method, route, status).inc()
        self._metrics.seconds.labels(method, route).observe(seconds)
        facts = {"id": id, "method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
        _log.info("request", extra={"facts": {**facts, "tenant": scope.get("tenant")}})


class JsonLines(logging.Formatter):
    """Leaves out a message's arguments and an exception's text, as either may quote a story."""

    def format(self, record: logging.LogRecord) -> str:
        event = str(record.msg).strip()
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "event": _PLACEHOLDER.sub("...", event) if record.args else event,
            **getattr(record, "facts", {}),
        }
        if record.args:
            line["at"] = f"{record.filename}:{record.lineno}"
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            line["error"] = type(error).__name__
            line["stack"] = [f"{Path(each.filename).name}:{each.lineno} {each.name}" for each in frames]
        return json.dumps(line)
