"""What a route is given: its tenant's runtime and assets, and the way to write once."""

from collections.abc import Callable
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from fastapi import Depends, Header, Path, Query, Request
from pydantic import ConfigDict, Field

from .. import HOST, NARRATOR, Runtime, Session
from ..errors import ConflictError
from .problems import Problem
from .telemetry import Metrics
from .wire import BoundedBody, Json, to_json

_ACTORS = {"@narrator": NARRATOR, "@host": HOST}
_ACTOR = "A card's name, the user's, `@narrator` or `@host`; else the first card."
_EXPECT_HEAD = "The write is a 409 unless this turn is the head."

Kind = Literal["card", "lorebook", "preset"]
# A name, or the document itself.
Reference = str | dict[str, Any]
Actor = Annotated[str | None, Query(description=_ACTOR)]
ActorField = Annotated[str | None, Field(description=_ACTOR)]
ExpectHead = Annotated[int | None, Query(description=_EXPECT_HEAD)]


class Body(BoundedBody):
    model_config = ConfigDict(extra="forbid")


class WriteBody(Body):
    expect_head: int | None = Field(default=None, strict=True, description=_EXPECT_HEAD)


class Caller:
    def __init__(self, request: Request) -> None:
        state = request.app.state
        self.metrics: Metrics = state.metrics
        self.runtime: Runtime = state.admin.tenant(request.scope["tenant"])
        self.assets = self.runtime.assets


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


# These are async only to spare a thread each: none of them waits for the store.
async def _caller(request: Request) -> Caller:
    return Caller(request)


async def _writing_caller(
    request: Request,
    idempotency_key: Annotated[
        str | None, Header(max_length=255, description="A repeat within a day gets the first answer.")
    ] = None,
) -> WritingCaller:
    return WritingCaller(request, idempotency_key, await request.body())


async def known_query(request: Request) -> None:
    """A misspelt ``actor`` or ``expect_head`` must not pass for one that was left out."""
    if request.scope["query_string"] and request.scope["path"].startswith("/v1/"):
        known = [field.alias for field in request.scope["route"].dependant.query_params]
        if unknown := request.query_params.keys() - known:
            name = min(unknown)[:200]
            detail = f"{name}: is not a parameter of this route, which takes {', '.join(known) or 'none'}"
            raise Problem(422, "usage", detail, field=name)


async def session_id(session: Annotated[str, Path(description="The session's id.")]) -> str:
    return unquote(session)


Reads = Annotated[Caller, Depends(_caller)]
Writes = Annotated[WritingCaller, Depends(_writing_caller)]
SessionId = Annotated[str, Depends(session_id)]
