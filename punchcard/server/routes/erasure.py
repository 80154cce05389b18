"""Erasing for good. Each takes several transactions, so none stores an answer for an idempotency key."""

from urllib.parse import unquote

from fastapi import APIRouter, Request

from ... import Turn
from ...errors import NotFoundError
from ..calls import Actor, ExpectHead, Reads, SessionId, to_actor
from ..wire import Json
from .assets import Deleted

router = APIRouter(prefix="/v1", tags=["erasure"])


@router.post("/sessions/{session}/turns/{turn}/erase", response_model=Turn)
def erase_turn(caller: Reads, id: SessionId, turn: int, expect_head: ExpectHead = None) -> Json:
    """From every branch, with all that was derived from it. Answers with the head."""
    return Json(caller.runtime.session(id).erase(turn, expect_head=expect_head))


@router.post("/sessions/{session}/memories/{memory}/erase", response_model=Deleted)
def erase_memory(caller: Reads, id: SessionId, memory: str, actor: Actor = None) -> Json:
    """Every version of it. The message that it was drawn from stays."""
    caller.runtime.session(id).memory.forget(memory, actor=to_actor(actor), erase=True)
    return Json(Deleted(memory))


@router.post("/sessions/{session}/events/{event}/erase", response_model=Deleted)
def erase_event(caller: Reads, id: SessionId, event: str, actor: Actor = None) -> Json:
    """From every branch. The message that it was drawn from stays."""
    caller.runtime.session(id).events.forget(event, actor=to_actor(actor), erase=True)
    return Json(Deleted(event))


@router.post("/memories/{memory}/erase", response_model=Deleted)
def erase_memory_of_tenant(caller: Reads, memory: str, actor: Actor = None) -> Json:
    """Every version of it."""
    caller.runtime.memory.forget(memory, actor=to_actor(actor), erase=True)
    return Json(Deleted(memory))


@router.delete("/tenants/{name}", response_model=Deleted)
def erase_tenant(caller: Reads, request: Request, name: str) -> Json:
    """Every story, memory, variable and upload of the caller's tenant. Its keys stay."""
    if unquote(name) != request.scope["tenant"]:
        raise NotFoundError("give the name of this key's own tenant")
    caller.runtime.erase()
    return Json(Deleted(request.scope["tenant"]))
