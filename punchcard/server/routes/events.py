"""The chain of what happened."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from ... import Event, Page, Session
from ..calls import Actor, ExpectHead, Reads, SessionId, WriteBody, Writes, to_actor
from ..wire import PAGE_SIZE, Cursor, Json, Limit
from .assets import Deleted
from .turns import Audience

router = APIRouter(prefix="/v1/sessions/{session}/events", tags=["events"])

Each = Annotated[list[str] | None, Query(description="May be repeated; all must hold.")]


class NewEvent(WriteBody):
    summary: str
    type: str | None = None
    participants: list[str] = Field(default=[])
    location: str | None = None
    tags: list[str] = Field(default=[])
    outcome: str | None = None
    access: Audience | None = None


@router.get("", response_model=Page[Event])
def list_events(
    caller: Reads,
    id: SessionId,
    actor: Actor = None,
    type: str | None = None,
    location: str | None = None,
    outcome: str | None = None,
    scope: str | None = None,
    participant: Each = None,
    tag: Each = None,
    text: str | None = None,
    since: int | None = None,
    until: int | None = None,
    cursor: Cursor = None,
    limit: Limit = PAGE_SIZE,
) -> Json:
    """Those that the actor knows of, newest first. `since` and `until` are turn ids."""
    page = caller.runtime.session(id).events.page(
        actor=to_actor(actor),
        cursor=cursor,
        limit=limit,
        type=type,
        location=location,
        outcome=outcome,
        scope=scope,
        participants=participant,
        tags=tag,
        text=text,
        since=since,
        until=until,
    )
    return Json(page)


@router.post("", response_model=Event, status_code=201)
def add_event(caller: Writes, id: SessionId, body: NewEvent) -> Json:
    fields = body.model_dump(exclude={"expect_head"})
    return caller.change(id, body.expect_head, lambda session: session.events.add(**fields), 201)


@router.get("/{event}", response_model=Event)
def get_event(caller: Reads, id: SessionId, event: str, actor: Actor = None) -> Json:
    return Json(caller.runtime.session(id).events.get(event, actor=to_actor(actor)))


@router.delete("/{event}", response_model=Deleted)
def forget_event(
    caller: Writes, id: SessionId, event: str, actor: Actor = None, expect_head: ExpectHead = None
) -> Json:
    """From the head on. Earlier turns, and other branches, keep it."""

    def forget(session: Session) -> Deleted:
        session.events.forget(event, actor=to_actor(actor))
        return Deleted(event)

    return caller.change(id, expect_head, forget)
