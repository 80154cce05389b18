"""The list of stories, and each one's name, cast and branch. Nothing here deletes one."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import StringConstraints

from ... import AssetFile, Card, Configuration, Lorebook, PresetDraft, Session
from ...errors import UsageError
from ..calls import Body, Caller, Reads, SessionId, Writes
from ..wire import Json

router = APIRouter()

_EXAMPLE = Path(__file__).with_name("example.yaml")
_PAGE = 50
_LONGEST_TITLE = 120

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


@dataclass
class StoryInfo:
    """One branch, from the root at depth 0 to ``tip``, with the cast as it stands there."""

    id: str
    title: str
    cards: list[str]
    lorebooks: list[str]
    user: str
    persona: str
    head: int
    head_depth: int
    tip: int
    length: int


class NewTitle(Body):
    title: Name


@router.get("/library")
def list_library(request: Request, caller: Reads) -> Json:
    """``run`` is another after a restart."""
    state = request.app.state
    return Json(
        {
            "cards": list(caller.assets.names("card")),
            "lorebooks": list(caller.assets.names("lorebook")),
            "presets": PresetDraft.choices(caller.runtime),
            "run": state.workbench_run,
            "has_store": state.admin.store_name != "the store in memory",
            "model": state.settings.upstream and state.settings.upstream.model,
            "request_bytes": caller.runtime.limits.request_bytes,
        }
    )


@router.get("/sessions")
def list_stories(caller: Reads, cursor: str | None = None) -> Json:
    page = caller.runtime.list_sessions(limit=_PAGE, cursor=cursor)
    items = [
        {"id": each.id, "title": _title(each.id, each.meta), "cards": each.cards, "played": each.updated_at}
        for each in page.items
    ]
    return Json({"items": items, "next": page.next})


@router.post("/sessions")
def start_example(caller: Reads) -> Json:
    example = AssetFile(_EXAMPLE).data()
    cards = caller.assets.load_each("card", example["cards"])
    books = caller.assets.load_each("lorebook", example["lorebooks"])
    session = start(caller, cards, books, {"name": example["user"]}, example["title"])
    for line in example["chat"]:
        if line.pop("swipe", False):
            session.swipe()
        prompt = session.render(actor=line["speaker"]) if line["role"] == "assistant" else None
        session.append(**line, prompt=prompt)
    return Json(describe(session), 201)


@router.get("/sessions/{session}")
def get_story(caller: Reads, id: SessionId, through: int | None = None) -> Json:
    return Json(describe(caller.runtime.session(id), through))


@router.patch("/sessions/{session}")
def rename_story(caller: Writes, id: SessionId, body: NewTitle) -> Json:
    return caller.change(id, None, lambda session: name(session, body.title).meta)


def describe(session: Session, through: int | None = None) -> StoryInfo:
    """The longest branch through a turn, or else through the head."""
    head = session.head
    tip = session.tree.tip(head.id if through is None else through)
    setup = session.configuration(at=tip.id)
    return StoryInfo(
        id=session.id,
        title=_title(session.id, session.meta),
        cards=[card.name for card in setup.cards],
        lorebooks=list(books_of(setup)),
        user=setup.user,
        persona=setup.persona,
        head=head.id,
        head_depth=head.depth,
        tip=tip.id,
        length=tip.depth + 1,
    )


def books_of(setup: Configuration) -> dict[str, Lorebook]:
    """The attached books, each under a name of its own."""
    books: dict[str, Lorebook] = {}
    for book in setup.lorebooks:
        label, number = book.name or "lorebook", 1
        while label in books:
            label = f"{book.name or 'lorebook'} ({(number := number + 1)})"
        books[label] = book
    return books


def new_id() -> str:
    return f"workbench-{secrets.token_hex(6)}"


def start(
    caller: Caller, cards: Sequence[Card], books: Sequence[Lorebook], user: dict[str, str], title: str = ""
) -> Session:
    meta = {"title": (title or " and ".join(card.name for card in cards))[:_LONGEST_TITLE]}
    return caller.runtime.create_session(cards, id=new_id(), lorebooks=books, user=user, seed=0, meta=meta)


def name(session: Session, title: str) -> Session:
    """The rest of a program's ``meta`` stays."""
    meta = {} if session.meta is None else session.meta
    if not isinstance(meta, dict):
        raise UsageError("this story's meta is not an object, so it has no place for a title")
    session.meta = {**meta, "title": title}
    return session


def _title(id: str, meta: Any) -> str:
    title = meta.get("title") if isinstance(meta, dict) else None
    return title if isinstance(title, str) and title.strip() else id
