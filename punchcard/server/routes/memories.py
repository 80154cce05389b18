"""Memories and search: a session's, and under the same paths with no session, the tenant's own."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Request
from pydantic import Field

from ... import Entity, Hit, Memories, Memory, Page, Retrieval
from ...errors import UsageError
from ..calls import (
    Actor,
    ActorField,
    Body,
    Caller,
    ExpectHead,
    Reads,
    Waits,
    WriteBody,
    Writes,
    WritingCaller,
    session_id,
    to_actor,
)
from ..wire import PAGE_SIZE, Cursor, Json, Limit, page_of
from .assets import Deleted
from .consolidation import Consolidated, Done, consolidated
from .turns import Audience

of_session = APIRouter(prefix="/v1/sessions/{session}", tags=["memories"], dependencies=[Depends(session_id)])
of_tenant = APIRouter(prefix="/v1", tags=["memories"])

Route = Callable[..., Json]
Share = Annotated[float, Field(ge=0, le=1)]

_CLEARABLE = ("expires_at", "superseded_by")


class NewRelation(Body):
    source: str = ""
    type: str
    target: str
    strength: Share = 1.0


class MemoryFields(WriteBody):
    """What is left out, or null, keeps its default or its value. A null `expires_at` clears it."""

    type: Literal["fact", "belief", "summary", "event"] | None = None
    access: Audience | None = None
    tags: list[str] | None = None
    entities: list[str] | None = None
    relations: list[NewRelation] | None = None
    source: str | None = None
    importance: Share | None = None
    confidence: Share | None = None
    decay_rate: Share | None = None
    expires_at: datetime | None = None
    meta: dict[str, Any] | None = None
    pinned: bool | None = Field(default=None, description="It leads the sheet of facts in a prompt.")
    everywhere: bool | None = Field(default=None, description="On every branch, so that no swipe undoes it.")

    def given(self) -> dict[str, Any]:
        fields = self.model_dump(exclude={"expect_head"}, exclude_unset=True)
        return {name: value for name, value in fields.items() if value is not None or name in _CLEARABLE}


class NewMemory(MemoryFields):
    content: str


class MemoryChanges(MemoryFields):
    content: str | None = None
    superseded_by: str | None = Field(
        default=None, description="A memory's id. A null makes it current again."
    )


class SearchBody(Body):
    query: str
    actor: ActorField = None
    k: int = Field(default=10, ge=1, le=1000)
    mode: Literal["hybrid", "bm25", "vector"] = "hybrid"
    # Never a string, which the library would take for the name of a model.
    rerank: bool = False
    log: bool = Field(default=False, description="Record an access to each hit.")


class NewEntity(WriteBody):
    name: str
    type: str | None = None
    aliases: list[str] = Field(default=[])
    attributes: dict[str, Any] | None = None
    access: Audience | None = None


class Reindex(Body):
    rebuild: bool = Field(default=False, description="Throw the index away first.")


async def _owner(request: Request) -> str | None:
    id = request.path_params.get("session")
    return id and unquote(id)


Owner = Annotated[str | None, Depends(_owner)]


def _route(method: str, path: str, model: Any, status: int = 200) -> Callable[[Route], Route]:
    def add(route: Route) -> Route:
        for router, name in ((of_session, route.__name__), (of_tenant, f"{route.__name__}_of_tenant")):
            router.add_api_route(
                path, route, methods=[method], response_model=model, status_code=status, name=name
            )
        return route

    return add


@_route("GET", "/memories", Page[Memory])
def list_memories(
    caller: Reads,
    id: Owner,
    actor: Actor = None,
    tag: str | None = None,
    entity: str | None = None,
    cursor: Cursor = None,
    limit: Limit = PAGE_SIZE,
) -> Json:
    """Those neither expired nor superseded, oldest first. Give a `tag` or an `entity` to narrow them."""
    memories = _memories(caller, id)
    return Json(memories.page(actor=to_actor(actor), tag=tag, entity=entity, cursor=cursor, limit=limit))


@_route("POST", "/memories", Memory, 201)
def add_memory(caller: Writes, id: Owner, body: NewMemory) -> Json:
    return _change(caller, id, body.expect_head, lambda memories: memories.add(**body.given()), 201)


@_route("GET", "/memories/{memory}", Memory)
def get_memory(caller: Reads, id: Owner, memory: str, actor: Actor = None) -> Json:
    return Json(_memories(caller, id).get(memory, actor=to_actor(actor)))


@_route("PATCH", "/memories/{memory}", Memory)
def update_memory(caller: Writes, id: Owner, memory: str, body: MemoryChanges, actor: Actor = None) -> Json:
    def update(memories: Memories) -> Memory:
        return memories.update(memory, actor=to_actor(actor), **body.given())

    return _change(caller, id, body.expect_head, update)


@_route("DELETE", "/memories/{memory}", Deleted)
def forget_memory(
    caller: Writes,
    id: Owner,
    memory: str,
    actor: Actor = None,
    everywhere: bool = False,
    expect_head: ExpectHead = None,
) -> Json:
    def forget(memories: Memories) -> Deleted:
        memories.forget(memory, actor=to_actor(actor), everywhere=everywhere)
        return Deleted(memory)

    return _change(caller, id, expect_head, forget)


@_route("GET", "/memories/{memory}/related", Page[Memory])
def list_related(
    caller: Reads,
    id: Owner,
    memory: str,
    actor: Actor = None,
    max_hops: int = 2,
    cursor: Cursor = None,
    limit: Limit = PAGE_SIZE,
) -> Json:
    """The memories linked to this one, or to an entity of this name: the nearest and strongest first."""
    return Json(
        page_of(_memories(caller, id).related(memory, max_hops, actor=to_actor(actor)), cursor, limit)
    )


@_route("POST", "/search", Page[Hit])
def search(caller: Waits, id: Owner, body: SearchBody) -> Json:
    """The best `k` messages, events and memories, best first."""
    hits = _memories(caller, id).search(actor=to_actor(body.actor), **body.model_dump(exclude={"actor"}))
    return Json(Page(hits, None))


@_route("GET", "/accesses", Page[Retrieval])
def list_accesses(
    caller: Reads,
    id: Owner,
    actor: Actor = None,
    memory: str | None = None,
    cursor: Cursor = None,
    limit: Limit = PAGE_SIZE,
) -> Json:
    """What the actor's logged searches and answered prompts found, newest first."""
    found = _memories(caller, id).access_log(memory, actor=to_actor(actor), limit=(cursor or 0) + limit + 1)
    return Json(page_of(found, cursor, limit))


@_route("GET", "/entities", Page[Entity])
def list_entities(
    caller: Reads, id: Owner, actor: Actor = None, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Json:
    """All that the current memories name, the most mentioned first."""
    return Json(page_of(_memories(caller, id).entities(actor=to_actor(actor)), cursor, limit))


@_route("POST", "/entities", Memory, 201)
def add_entity(caller: Writes, id: Owner, body: NewEntity) -> Json:
    """Says what an entity is, in a memory that never fades. Forgetting that takes it back."""
    fields = body.model_dump(exclude={"expect_head"})
    return _change(caller, id, body.expect_head, lambda memories: memories.add_entity(**fields), 201)


@_route("GET", "/entities/{entity}", Entity)
def get_entity(caller: Reads, id: Owner, entity: str, actor: Actor = None) -> Json:
    """By its name or an alias, in any case."""
    return Json(_memories(caller, id).entity(unquote(entity), actor=to_actor(actor)))


@_route("POST", "/memories/consolidate", Consolidated)
def consolidate_memories(caller: Waits, id: Owner) -> Json:
    """Merges, checks, decays and ranks the memories now."""
    return consolidated(_memories(caller, id).consolidate())


@_route("POST", "/reindex", Done)
def reindex(caller: Waits, id: Owner, body: Reindex | None = None) -> Json:
    """Embeds what is new, and saves this machine's index."""
    _memories(caller, id).reindex(rebuild=bool(body and body.rebuild))
    return Json(Done())


def _memories(caller: Caller, id: str | None) -> Memories:
    return caller.runtime.memory if id is None else caller.runtime.session(id).memory


def _change(
    caller: WritingCaller,
    id: str | None,
    expect_head: int | None,
    action: Callable[[Memories], object],
    status: int = 200,
) -> Json:
    if id is not None:
        return caller.change(id, expect_head, lambda session: action(session.memory), status)
    if expect_head is not None:
        raise UsageError("expect_head: the tenant's own memories belong to no turn")
    memories = caller.runtime.memory
    return caller.write(lambda: action(memories), status)
