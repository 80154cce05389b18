"""Adding turns, reading them, and moving among them."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import Field

from ... import HOST, Access, Page, Session, ShownMessage, Turn
from ..calls import (
    Actor,
    ActorField,
    Body,
    ExpectHead,
    Reads,
    SessionId,
    WriteBody,
    Writes,
    WritesSlowly,
    to_actor,
)
from ..wire import PAGE_SIZE, Cursor, Json, Limit

router = APIRouter(prefix="/v1/sessions/{session}", tags=["turns"])

# One page looks at no more turns than this, so a page of a sparse list may be short or empty.
_MOST_READ = 5000


# Text, or OpenAI's list of parts.
Content = str | list[dict[str, Any]]


class Audience(Body):
    scope: Literal["global", "shared", "private", "conditional"] = "global"
    participants: list[str] = Field(default=[])
    owner: str | None = None
    condition: str | None = None


class Edit(WriteBody):
    text: str
    keep_updates: bool = False


class MessageBody(WriteBody):
    speaker: str | None = None
    at: datetime | None = None
    access: Audience | None = None


class Input(MessageBody):
    text: str


class NewMessage(MessageBody):
    text: Content
    role: Literal["system", "user", "assistant", "tool"]
    tool_calls: list[dict[str, Any]] | None = None
    tool_call_id: str | None = None
    meta: Any = None
    hidden: bool = False
    prompt: str | None = Field(default=None, description="The `receipt` of the prompt that this answers.")


class Ops(WriteBody):
    ops: list[dict[str, Any]]
    force: bool = False


class Patches(WriteBody):
    patches: dict[str, Any]
    actor: ActorField = None


class Presence(WriteBody):
    name: str


class Checkout(WriteBody):
    turn: int
    leaf: bool = Field(default=False, description="Go on to where that branch was last played.")


@router.get("/messages", response_model=Page[ShownMessage])
def list_messages(
    caller: Reads,
    id: SessionId,
    actor: Annotated[str | None, Query(description="As elsewhere, but by default the user.")] = None,
    cursor: Cursor = None,
    limit: Limit = PAGE_SIZE,
) -> Json:
    """The chat, newest first, with nothing that the actor may not be shown."""
    return Json(
        caller.runtime.session(id).messages(actor=to_actor(actor or None), cursor=cursor, limit=limit)
    )


@router.get("/history", response_model=Page[Turn])
def list_history(caller: Reads, id: SessionId, cursor: Cursor = None, limit: Limit = PAGE_SIZE) -> Json:
    """The messages from the head back to the root, newest first, hidden ones too."""
    turns = caller.runtime.session(id).tree.ancestors(at=cursor)
    return Json(_page(turns, limit, lambda turn: turn.role is not None))


@router.get("/ancestors", response_model=Page[Turn])
def list_ancestors(caller: Reads, id: SessionId, cursor: Cursor = None, limit: Limit = PAGE_SIZE) -> Json:
    """Every turn from the head back to the root, those with no message too."""
    return Json(_page(caller.runtime.session(id).tree.ancestors(at=cursor), limit))


@router.get("/changes", response_model=Page[Turn])
def list_changes(
    caller: Reads, id: SessionId, cursor: Cursor = None, limit: Limit = PAGE_SIZE, actor: Actor = None
) -> Json:
    """The Change Log: the turns that changed the state or had a command rejected, newest first.

    With `actor`, the same turns hold only what that actor may be shown, and only its own `rejected`.
    """
    session = caller.runtime.session(id)
    page = _page(session.tree.ancestors(at=cursor), limit, lambda turn: bool(turn.changes or turn.rejected))
    if actor is None or (viewer := to_actor(actor)) == HOST:
        return Json(page)
    return Json(Page([_as_known(session, turn, viewer, cursor) for turn in page.items], page.next))


def _as_known(session: Session, turn: Turn, actor: str | None, at: int | None) -> Turn:
    """Made field by field, so that a new one is not passed on by default."""
    is_heard = turn.role is not None and not turn.hidden and session.can_access(actor, turn.access, at=at)
    return Turn(
        id=turn.id,
        parent=turn.parent,
        origin=turn.origin,
        depth=turn.depth,
        at=turn.at,
        role=turn.role if is_heard else None,
        speaker=turn.speaker if is_heard else None,
        # The raw text has its reasoning, its notes, and commands on nodes that the actor may not see.
        text=turn.display_text if is_heard else None,
        display_text=turn.display_text if is_heard else None,
        images=turn.images if is_heard else [],
        access=turn.access if is_heard else Access(),
        is_greeting=is_heard and turn.is_greeting,
        changes=session.changes(turn.id, actor=actor, at=at),
        rejected=turn.rejected if is_heard and turn.speaker == actor and not turn.is_greeting else [],
        hidden=False,
        route=None,
        action=None,
        reasoning=None,
        tool_calls=[],
        tool_call_id=None,
        meta=None,
    )


@router.get("/turns", response_model=Page[Turn])
def list_turns(caller: Reads, id: SessionId, cursor: Cursor = None, limit: Limit = PAGE_SIZE) -> Json:
    """The turns of every branch, in the order written."""
    return Json(caller.runtime.session(id).tree.page(cursor=cursor, limit=limit))


@router.post("/turns", response_model=Turn, status_code=201)
def append_message(caller: Writes, id: SessionId, body: NewMessage) -> Json:
    """An assistant's updates are run; a bad one goes to `rejected`."""
    fields = body.model_dump(exclude={"expect_head"})
    return caller.change(id, body.expect_head, lambda session: session.append(**fields), 201)


@router.get("/turns/{turn}", response_model=Turn)
def get_turn(caller: Reads, id: SessionId, turn: int) -> Json:
    return Json(caller.runtime.session(id).turn(turn))


@router.get("/display")
def get_display(caller: Reads, id: SessionId, turn: int | None = None) -> Json:
    """The `text` of the last message, or of `turn`, as the player reads it. Sanitise it: it may be HTML."""
    return Json({"text": caller.runtime.session(id).display(turn)})


@router.get("/turns/{turn}/children", response_model=Page[Turn])
def list_children(
    caller: Reads, id: SessionId, turn: int, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Json:
    """The swipes of a reply are the children of the turn before it."""
    children = caller.runtime.session(id).children(turn, after=(cursor or 0) - 1, limit=limit + 1)
    return Json(_page(children, limit))


@router.get("/turns/{turn}/tip", response_model=Turn)
def get_tip(caller: Reads, id: SessionId, turn: int) -> Json:
    """The end of the longest branch through it."""
    return Json(caller.runtime.session(id).tree.tip(turn))


@router.get("/turns/{turn}/description")
def describe_turn(caller: Reads, id: SessionId, turn: int) -> Json:
    """As `text`: its message, or a sentence on what it did."""
    return Json({"text": caller.runtime.session(id).tree.describe(turn)})


@router.patch("/turns/{turn}", response_model=Turn)
def edit_message(caller: Writes, id: SessionId, turn: int, body: Edit) -> Json:
    """Changes it on a new branch, and takes the later turns again. Answers with the new head."""
    return caller.change(
        id, body.expect_head, lambda session: session.edit(turn, body.text, keep_updates=body.keep_updates)
    )


@router.delete("/turns/{turn}", response_model=Turn)
def delete_turn(caller: Writes, id: SessionId, turn: int, expect_head: ExpectHead = None) -> Json:
    """Leaves it out on a new branch, and takes the later turns again. Answers with the new head."""
    return caller.change(id, expect_head, lambda session: session.delete(turn))


@router.get("/images/{reference}")
def get_image(caller: Reads, id: SessionId, reference: str) -> Json:
    """The `url` of one of a turn's stored `images`."""
    return Json({"url": caller.runtime.session(id).image(reference)})


@router.get("/next-speaker")
def get_next_speaker(caller: Reads, id: SessionId, at: int | None = None) -> Json:
    """The `name` of the character who should speak next."""
    return Json({"name": caller.runtime.session(id).next_speaker(at=at)})


@router.post("/ingest", response_model=Turn, status_code=201)
def ingest_message(caller: WritesSlowly, id: SessionId, body: Input) -> Json:
    """Adds a user's message through the preset's triage."""
    write = caller.runtime.session(id).prepare_ingest(**body.model_dump(exclude={"expect_head"}))
    return caller.change(id, body.expect_head, lambda session: write(None), 201)


@router.post("/ops", response_model=Turn, status_code=201)
def apply_ops(caller: Writes, id: SessionId, body: Ops) -> Json:
    """Runs JSON Patch ops, and `increment`, on the state: all of them or none."""
    return caller.change(id, body.expect_head, lambda session: session.apply(body.ops, force=body.force), 201)


@router.post("/patches", response_model=Turn, status_code=201)
def apply_patches(caller: Writes, id: SessionId, body: Patches) -> Json:
    """Changes a card, the note or a lore entry for this story."""
    actor = to_actor(body.actor)
    return caller.change(id, body.expect_head, lambda session: session.patch(body.patches, actor=actor), 201)


@router.post("/enter", response_model=Turn, status_code=201)
def enter_scene(caller: Writes, id: SessionId, body: Presence) -> Json:
    return caller.change(id, body.expect_head, lambda session: session.enter(body.name), 201)


@router.post("/leave", response_model=Turn, status_code=201)
def leave_scene(caller: Writes, id: SessionId, body: Presence) -> Json:
    return caller.change(id, body.expect_head, lambda session: session.leave(body.name), 201)


@router.post("/checkout", response_model=Turn)
def checkout_turn(caller: Writes, id: SessionId, body: Checkout) -> Json:
    return caller.change(id, body.expect_head, lambda session: session.checkout(body.turn, leaf=body.leaf))


@router.post("/swipe", response_model=Turn)
def swipe_reply(caller: Writes, id: SessionId, body: WriteBody | None = None) -> Json:
    """Goes back to just before the last reply, which stays in the tree."""
    return caller.change(id, body.expect_head if body else None, lambda session: session.swipe())


def _page(
    turns: Iterable[Turn], limit: int, wanted: Callable[[Turn], bool] = lambda turn: True
) -> Page[Turn]:
    found: list[Turn] = []
    for read, turn in enumerate(turns):
        if read == _MOST_READ or (len(found) == limit and wanted(turn)):
            return Page(found, turn.id)
        if wanted(turn):
            found.append(turn)
    return Page(found, None)
