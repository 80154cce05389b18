"""What a route is given: its tenant's runtime and assets, and the way to write once."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import unquote
from weakref import WeakValueDictionary

from fastapi import Depends, Header, Path, Query, Request
from pydantic import AfterValidator, ConfigDict, Field
from starlette.concurrency import run_in_threadpool

from .. import HOST, NARRATOR, Card, Catalogue, Lorebook, Preset, Runtime, Session, card_warnings
from ..errors import ConflictError
from .problems import Problem
from .telemetry import Metrics
from .wire import BoundedBody, Json, to_json

T = TypeVar("T")

_ACTORS = {"@narrator": NARRATOR, "@host": HOST}
_ACTOR = "A card's name, the user's, `@narrator` or `@host`; else the first card."
_EXPECT_HEAD = "The write is a 409 unless this turn is the head."

Kind = Literal["card", "lorebook", "preset"]
# A name, or the document itself.
Reference = str | dict[str, Any]
Actor = Annotated[str | None, Query(description=_ACTOR)]
ActorField = Annotated[str | None, Field(description=_ACTOR)]
ExpectHead = Annotated[int | None, Query(description=_EXPECT_HEAD)]
_IdempotencyKey = Annotated[
    str | None, Header(max_length=255, description="A repeat within a day gets the first answer.")
]


class Body(BoundedBody):
    model_config = ConfigDict(extra="forbid")


class WriteBody(Body):
    expect_head: int | None = Field(default=None, strict=True, description=_EXPECT_HEAD)


class Queues:
    """Requests that would wait for the same story wait here, where they hold no thread or connection."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[tuple[str, ...], asyncio.Lock] = WeakValueDictionary()

    def of(self, *key: str) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())


class Caller:
    def __init__(self, request: Request) -> None:
        state = request.app.state
        self.metrics: Metrics = state.metrics
        self.confirm: Callable[[], None] = request.scope["admission"].confirm
        self._tenant: str = request.scope["tenant"]
        self._runtime: Runtime = state.admin.tenant(self._tenant)
        self._queues: Queues = state.queues

    @property
    def runtime(self) -> Runtime:
        """Only in a thread, as it asks the store whether the key still holds."""
        self.confirm()
        return self._runtime

    @property
    def assets(self) -> Catalogue:
        return self.runtime.assets

    def warnings_of(self, asset: Card | Lorebook | Preset) -> list[str]:
        if isinstance(asset, Card):
            return card_warnings(asset, scripts=self._runtime.runs_scripts)
        return list(asset.warnings)

    def queue(self, id: str, lane: str = "") -> asyncio.Lock:
        """A story's writes have one lane. Slow work has its own, so that no write waits for it."""
        return self._queues.of(self._tenant, id, lane)

    async def run_queued(self, id: str, work: Callable[[], T], lane: str = "") -> T:
        async with self.queue(id, lane):
            return await run_in_threadpool(work)


class WritingCaller(Caller):
    def __init__(self, request: Request, key: str | None, body: bytes) -> None:
        super().__init__(request)
        self.body = body
        self._key = key
        self._target = ascii((request.method, request.scope["path"], request.scope["query_string"]))
        # The id of the session whose deletion erases the stored answer.
        self.concerns: str | None = None

    def write(self, action: Callable[[], object], status: int = 200) -> Json:
        """One transaction holds the action and its answer, so a repeat of the request cannot repeat it."""
        is_new = False

        def write() -> tuple[bytes, str | None]:
            nonlocal is_new
            is_new = True
            return to_json(action()), self.concerns

        try:
            answer = self.runtime.write_once(self._key, self._target.encode() + self.body, write)
        except ConflictError:
            if is_new:
                raise
            raise Problem(422, "idempotency", "this Idempotency-Key was used for another request") from None
        return Json(answer, status, None if is_new else {"Idempotent-Replayed": "true"})

    def change(
        self, id: str, expect_head: int | None, action: Callable[[Session], object], status: int = 200
    ) -> Json:
        """Write to a session, as its only writer."""

        def checked() -> object:
            session, self.concerns = self.runtime.session(id), id
            with session.transaction(expect_head=expect_head):
                return action(session)

        return self.write(checked, status)


def to_actor(name: str | None) -> str | None:
    return name and _ACTORS.get(name, name)


# These are async only to spare a thread each: none of them waits for the store. None depends on another,
# as FastAPI solves each dependency anew for every request, which was a third of the event loop's work.
async def _any_caller(request: Request) -> Caller:
    return Caller(request)


async def _reader(request: Request) -> Caller:
    _check_query(request)
    return Caller(request)


def _writer(*, is_slow: bool) -> Callable[..., AsyncIterator[WritingCaller]]:
    async def queued(
        request: Request, idempotency_key: _IdempotencyKey = None
    ) -> AsyncIterator[WritingCaller]:
        _check_query(request)
        caller = WritingCaller(request, idempotency_key, await request.body())
        async with caller.queue(_contended(request), request.scope["route"].name if is_slow else ""):
            yield caller

    return queued


async def _waiting_caller(request: Request) -> AsyncIterator[Caller]:
    caller = await _reader(request)
    async with caller.queue(_contended(request), request.scope["route"].name):
        yield caller


def _contended(request: Request) -> str:
    """The session's id. With none, the path: new stories, for one, share a lock on the tenant's assets."""
    id = request.path_params.get("session")
    return unquote(id) if id else f"\0{request.scope['path']}"


def _check_query(request: Request) -> None:
    """A misspelt ``actor`` or ``expect_head`` must not pass for one that was left out."""
    if request.scope["query_string"] and request.scope["path"].startswith("/v1/"):
        known = [field.alias for field in request.scope["route"].dependant.query_params]
        if unknown := request.query_params.keys() - known:
            name = min(unknown)[:200]
            detail = f"{name}: is not a parameter of this route, which takes {', '.join(known) or 'none'}"
            raise Problem(422, "usage", detail, field=name)


SessionId = Annotated[str, Path(alias="session", description="The session's id."), AfterValidator(unquote)]
Reads = Annotated[Caller, Depends(_reader)]
# For the proxy, whose clients add parameters of their own.
AnyCaller = Annotated[Caller, Depends(_any_caller)]
# Each leaves its queue before the answer is sent, so that a slow client holds up no other.
Writes = Annotated[WritingCaller, Depends(_writer(is_slow=False), scope="function")]
# For routes that write, but may first wait for a model, or read a whole story.
WritesSlowly = Annotated[WritingCaller, Depends(_writer(is_slow=True), scope="function")]
Waits = Annotated[Caller, Depends(_waiting_caller, scope="function")]


async def session_id(id: SessionId) -> str:
    return id
