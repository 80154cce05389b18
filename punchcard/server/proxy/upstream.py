"""Calls the operator's model."""

import json
import logging
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import httpx

from ..problems import Problem
from ..settings import Upstream
from ..wire import to_json

_log = logging.getLogger("punchcard.server")
# With these, some gateways let a request choose another model, address or account.
_NEVER_PASSED = ("models", "fallbacks", "api_base", "base_url", "api_key", "custom_llm_provider")
# What the client can mend or wait out. Other errors concern the operator, and may quote the key.
_PASSED_STATUSES = (400, 413, 422, 429)
_CONNECT_SECONDS = 10
_LARGEST_ANSWER = 64 * 1024 * 1024


class Connection:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._client = httpx.AsyncClient(
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {upstream.key}"} if upstream.key else {}),
            timeout=httpx.Timeout(upstream.timeout, connect=_CONNECT_SECONDS),
            limits=httpx.Limits(max_connections=None),
        )
        url = httpx.URL(upstream.url)
        self._url = url.copy_with(path=url.path.rstrip("/") + "/chat/completions")

    async def send(self, parameters: Mapping[str, Any]) -> httpx.Response:
        """Gives an open answer that is no error. The caller closes it."""
        body = {name: value for name, value in parameters.items() if name not in _NEVER_PASSED}
        content = to_json(body | {"model": self._upstream.model})
        request = self._client.build_request("POST", self._url, content=content)
        with _as_problem():
            response = await self._client.send(request, stream=True)
        if not response.is_success:
            raise await self._refusal(response)
        return response

    async def close(self) -> None:
        await self._client.aclose()

    async def _refusal(self, response: httpx.Response) -> Problem:
        status = response.status_code
        detail = f"the upstream answered {status}"
        _log.warning("the upstream refused", extra={"facts": {"status": status}})
        if status not in _PASSED_STATUSES:
            await response.aclose()
            return Problem(502, "upstream", detail)
        with suppress(Problem, LookupError, TypeError):
            detail += f": {(await whole(response))['error']['message']}"
        if self._upstream.key:
            detail = detail.replace(self._upstream.key, "…")
        wait = response.headers.get("retry-after", "")
        return Problem(status, "upstream", detail[:2000], {"Retry-After": wait} if wait.isdecimal() else None)


async def whole(response: httpx.Response) -> dict[str, Any]:
    try:
        return _object(b"".join([piece async for piece in _pieces(response)]))
    finally:
        await response.aclose()


async def events(response: httpx.Response) -> AsyncIterator[dict[str, Any] | None]:
    """The chunks of a stream of server-sent events, and None for its ``[DONE]``."""
    rest = b""
    async for piece in _pieces(response):
        # Not httpx's lines, which also end at U+2028 and others that a reply may hold.
        *lines, rest = (rest + piece).split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and (data := line[5:].strip()):
                yield None if data == b"[DONE]" else _object(data)
    if rest.removeprefix(b"data:").strip() == b"[DONE]":
        yield None


def broken(cause: str) -> Problem:
    return Problem(502, "upstream", f"the upstream {cause}; nothing was stored")


async def _pieces(response: httpx.Response) -> AsyncIterator[bytes]:
    size = 0
    with _as_problem():
        async for piece in response.aiter_bytes():
            size += len(piece)
            if size > _LARGEST_ANSWER:
                raise broken("sent too much")
            yield piece


def _object(text: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        # Some servers write the logarithm of zero as -Infinity.
        if isinstance(value := json.loads(text, parse_constant=lambda name: None), dict):
            return value
    raise broken("sent something other than a JSON object")


@contextmanager
def _as_problem() -> Iterator[None]:
    try:
        yield
    except httpx.HTTPError as error:
        _log.warning("the upstream failed", extra={"facts": {"error": type(error).__name__}})
        if isinstance(error, httpx.TimeoutException):
            raise Problem(
                504, "upstream", "the upstream did not answer in time; nothing was stored"
            ) from None
        raise broken("could not be reached, or broke off") from None
