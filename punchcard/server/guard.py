"""Decides who is calling, and whether they may, before any of the body is read."""

import math
import time
from urllib.parse import unquote, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .. import DEFAULT_TENANT, Runtime
from ..limits import DEFAULT_LIMITS
from .problems import HANDLED, Problem, to_problem
from .settings import DEFAULT_RATE, Settings, is_loopback

_OPEN_PATHS = ("/healthz", "/openapi.json")
_BURST_SECONDS = 5
_BYTES_PER_VALUE = 32


class Guard:
    def __init__(self, app: ASGIApp, runtime: Runtime, settings: Settings) -> None:
        self._app = app
        self._admin = runtime.admin
        self._largest = runtime.limits.request_bytes
        self._most_values = max(self._largest, DEFAULT_LIMITS.request_bytes) // _BYTES_PER_VALUE
        self._settings = settings
        # For each tenant (so one for a key at most): how many requests it may still make, and as of when.
        self._allowances: dict[str, tuple[float, float]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["path"] = _keeping_slashes(scope)
            try:
                await self._admit(scope, Headers(scope=scope))
            except HANDLED as error:
                return await to_problem(error).response(scope["path"])(scope, receive, send)
            receive = self._counting(scope, receive)
        await self._app(scope, receive, send)

    async def _admit(self, scope: Scope, headers: Headers) -> None:
        if scope["path"] in _OPEN_PATHS:
            return
        tenant = await run_in_threadpool(self._tenant_of_key, headers)
        if tenant is None:
            self._refuse_other_sites(scope, headers)
        scope["tenant"] = tenant or DEFAULT_TENANT
        rate = self._settings.rate
        self._spend(scope["tenant"], DEFAULT_RATE if rate is None and tenant else rate)
        length = headers.get("content-length", "0")
        if length.isdecimal():
            self._check_size(int(length))
        # A form on any site can POST without asking first, but never as JSON.
        has_body = length != "0" or "transfer-encoding" in headers
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if scope["method"] in ("POST", "PATCH") and has_body and media_type != "application/json":
            raise Problem(415, "request", "send the body with Content-Type: application/json")

    def _tenant_of_key(self, headers: Headers) -> str | None:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (tenant := self._admin.tenant_of_key(key.strip())):
            return tenant
        if self._settings.require_keys or self._admin.has_keys():
            detail = "send a valid API key, as Authorization: Bearer KEY"
            raise Problem(401, "key", detail, {"WWW-Authenticate": "Bearer"})
        return None

    def _refuse_other_sites(self, scope: Scope, headers: Headers) -> None:
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        # A site can point its own name at 127.0.0.1, and is then of the same origin.
        if not is_loopback(_host_name(host)):
            raise Problem(403, "origin", "without API keys, only localhost or 127.0.0.1 may be the Host")
        if origin is None:
            follows_link = scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"
            is_allowed = follows_link or headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        else:
            is_allowed = origin in (f"http://{host}", *self._settings.origins)
        if not is_allowed:
            raise Problem(403, "origin", "a page of another site may call only with --allow-origin")

    def _spend(self, tenant: str, rate: float | None) -> None:
        if not rate:
            return
        burst, now = max(rate * _BURST_SECONDS, 1), time.monotonic()
        left, then = self._allowances.get(tenant) or (burst, now)
        left = min(burst, left + (now - then) * rate)
        if left < 1:
            wait = {"Retry-After": str(math.ceil((1 - left) / rate))}
            raise Problem(429, "rate", f"the limit is {rate:g} requests a second", wait)
        self._allowances[tenant] = left - 1, now

    def _counting(self, scope: Scope, receive: Receive) -> Receive:
        size = values = 0

        async def counted() -> Message:
            nonlocal size, values
            message = await receive()
            body = message.get("body", b"")
            size += len(body)
            self._check_size(size)
            # FastAPI parses such a body on the event loop, and a value costs far more than a byte.
            if getattr(scope.get("route"), "body_field", None):
                values += len(body) - len(body.translate(None, b",[{"))
                if values > self._most_values:
                    detail = f"the body has more than {self._most_values:,} commas and opening brackets"
                    raise Problem(413, "limit", detail, limit="request_bytes")
            return message

        return counted

    def _check_size(self, size: int) -> None:
        if size > self._largest:
            detail = f"the body is past the limit of {self._largest:,} bytes"
            raise Problem(413, "limit", detail, limit="request_bytes")


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _keeping_slashes(scope: Scope) -> str:
    """The path with ``%2F`` and ``%25`` left as they are, as a session's id may hold a slash."""
    raw = scope.get("raw_path") or b""
    if b"%" not in raw:
        return str(scope["path"])
    segments = raw.decode("latin-1").partition("?")[0].split("/")
    return "/".join(unquote(each).replace("%", "%25").replace("/", "%2F") for each in segments)
