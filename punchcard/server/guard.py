"""Decides who is calling, and whether they may, before any of the body is read."""

from urllib.parse import unquote, urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .. import DEFAULT_TENANT, Runtime
from .keys import Keys, confirming
from .problems import HANDLED, Problem, to_problem
from .rates import Rates
from .settings import DEFAULT_RATE, Settings, is_loopback, shared_folder

_OPEN_PATHS = ("/healthz", "/openapi.json")


class Guard:
    def __init__(self, app: ASGIApp, runtime: Runtime, settings: Settings) -> None:
        self._app = app
        self._keys = Keys(runtime.admin, are_required=settings.require_keys)
        self._rates = Rates(shared_folder())
        self._largest = runtime.limits.request_bytes
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["path"] = _keeping_slashes(scope)
            send = confirming(scope, receive, send)
            try:
                await self._admit(scope, Headers(scope=scope))
            except HANDLED as error:
                return await to_problem(error).response(scope["path"])(scope, receive, send)
            receive = self._counting(receive)
        await self._app(scope, receive, send)

    async def _admit(self, scope: Scope, headers: Headers) -> None:
        if scope["path"] in _OPEN_PATHS:
            return
        tenant = await self._keys.admit(scope, headers.get("authorization", ""))
        if tenant is None:
            self._refuse_other_sites(scope, headers)
        scope["tenant"] = tenant or DEFAULT_TENANT
        rate = self._settings.rate
        self._rates.spend(scope["tenant"], DEFAULT_RATE if rate is None and tenant else rate)
        length = headers.get("content-length", "0")
        if length.isdecimal():
            self._check_size(int(length))
        # A form on any site can POST without asking first, but never as JSON.
        has_body = length != "0" or "transfer-encoding" in headers
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if scope["method"] in ("POST", "PATCH") and has_body and media_type != "application/json":
            raise Problem(415, "request", "send the body with Content-Type: application/json")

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

    def _counting(self, receive: Receive) -> Receive:
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            self._check_size(size)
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
