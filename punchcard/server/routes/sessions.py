"""Making, listing, moving and erasing sessions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field

from ... import DEFAULT_PRESET, Card, Lorebook, Page, Preset, Session, SessionPage, Turn
from ..calls import (
    Body,
    Caller,
    ExpectHead,
    Reads,
    Reference,
    SessionId,
    WriteBody,
    Writes,
    WritesSlowly,
    WritingCaller,
)
from ..wire import PAGE_SIZE, Cursor, Json, Limit
from .assets import FILE_BODY, Deleted

router = APIRouter(prefix="/v1/sessions", tags=["sessions"])
recent = APIRouter(prefix="/v1", tags=["sessions"])

_MOST_ASSETS = 100
References = Annotated[list[Reference], Field(max_length=_MOST_ASSETS)]
Names = Annotated[list[str], Query(max_length=_MOST_ASSETS)]


class NewSession(Body):
    card: Reference | References = Field(description="A name or a document; a list of them is a group.")
    id: str | None = None
    user: str | dict[str, str] = "User"
    lorebooks: References = Field(default=[])
    preset: Reference = DEFAULT_PRESET
    state: dict[str, Any] | None = None
    patches: dict[str, Any] | None = None
    variables: dict[str, Any] | None = None
    note: str | dict[str, Any] | None = None
    greeting: int | None = 0
    seed: int | str | None = None
    remember: str | None = Field(default=None, description="Stories with one key read each other's sheets.")
    meta: Any = Field(default=None, description="Your own JSON, such as a title.")


class Retelling(Body):
    card: Reference | References
    id: str | None = Field(default=None, description="Of the new session.")
    user: str | dict[str, str] = "User"
    lorebooks: References = Field(default=[])
    seed: int | str | None = None


class NewMeta(WriteBody):
    meta: Any = Field(description="Replaces all of it. It does not roll back.")


class NewSetup(WriteBody):
    cards: References | None = None
    lorebooks: References | None = None
    preset: Reference | None = None
    user: str | dict[str, str | list[str]] | None = None
    note: str | dict[str, Any] | None = None
    everywhere: bool = Field(default=False, description="On every branch. The answer is then the head.")


@dataclass
class SessionName:
    id: str


@dataclass
class SessionInfo:
    """As it stands at the head. `messages` counts those on the path to it.

    `warnings` says what was repaired or ignored in its cards, books and preset.
    """

    id: str
    head: Turn
    messages: int
    cards: list[str]
    present: list[str]
    user: str
    preset: str
    lorebooks: list[str]
    warnings: list[str]
    remember: str | None
    meta: Any


@dataclass
class Setup:
    """The assets as Punchcard read them, without patches. It is the host's view."""

    cards: list[dict[str, Any]]
    lorebooks: list[dict[str, Any]]
    preset: dict[str, Any]
    user: str
    persona: str
    note: dict[str, Any]
    present: list[str]


def describe(caller: Caller, session: Session) -> SessionInfo:
    head = session.head
    setup = session.configuration(at=head.id)
    books = [*(card.lorebook for card in setup.cards if card.lorebook is not None), *setup.lorebooks]
    assets: list[Card | Lorebook | Preset] = [*setup.cards, *books, setup.preset]
    return SessionInfo(
        id=session.id,
        head=head,
        messages=session.tree.count_messages(at=head.id),
        cards=[card.name for card in setup.cards],
        present=list(setup.present),
        user=setup.user,
        preset=setup.preset.name,
        remember=session.remember,
        meta=session.meta,
        lorebooks=[book.name for book in books],
        warnings=[
            f"{asset.name or type(asset).__name__.lower()}: {warning}"
            for asset in assets
            for warning in caller.warnings_of(asset)
        ],
    )


def session_names(caller: Caller, cursor: int | None, limit: int) -> Page[SessionName]:
    page = caller.runtime.page_sessions(cursor=cursor, limit=limit)
    return Page([SessionName(session.id) for session in page.items], page.next)


@router.get("", response_model=Page[SessionName])
def list_sessions(caller: Reads, cursor: Cursor = None, limit: Limit = PAGE_SIZE) -> Json:
    """Oldest first."""
    return Json(session_names(caller, cursor, limit))


@recent.get("/recent-sessions", response_model=SessionPage)
def list_recent_sessions(caller: Reads, cursor: str | None = None, limit: Limit = PAGE_SIZE) -> Json:
    """Last played first."""
    return Json(caller.runtime.list_sessions(cursor=cursor, limit=limit))


@router.post("", response_model=SessionInfo, status_code=201)
def create_session(caller: Writes, body: NewSession) -> Json:
    options = dict(body) | _loaded(caller, body.lorebooks, body.preset, card=body.card)
    return _created(caller, lambda: caller.runtime.create_session(**options))


@router.get("/{session}", response_model=SessionInfo)
def get_session(caller: Reads, id: SessionId) -> Json:
    return Json(describe(caller, caller.runtime.session(id)))


@router.patch("/{session}", response_model=SessionInfo)
def set_meta(caller: Writes, id: SessionId, body: NewMeta) -> Json:
    def assign(session: Session) -> SessionInfo:
        session.meta = body.meta
        return describe(caller, session)

    return caller.change(id, body.expect_head, assign)


@router.delete("/{session}", response_model=Deleted)
def delete_session(caller: Writes, id: SessionId, expect_head: ExpectHead = None) -> Json:
    """Erases the story for good."""

    def erase(session: Session) -> Deleted:
        caller.runtime.delete_session(id)
        caller.concerns = None
        return Deleted(id)

    return caller.change(id, expect_head, erase)


@router.post("/{session}/retell", response_model=SessionInfo, status_code=201)
def retell_session(caller: WritesSlowly, id: SessionId, body: Retelling) -> Json:
    """Makes a new session with every turn of this one, as if these had been given at its start."""
    load = caller.assets.load_each
    options = dict(body) | {"card": load("card", body.card), "lorebooks": load("lorebook", body.lorebooks)}
    return _created(caller, lambda: caller.runtime.retell(id, **options))


@router.get("/{session}/configuration", response_model=Setup)
def get_configuration(caller: Reads, id: SessionId, at: int | None = None) -> Json:
    setup, dump = caller.runtime.session(id).configuration(at=at), caller.assets.dump
    return Json(
        Setup(
            cards=list(map(dump, setup.cards)),
            lorebooks=list(map(dump, setup.lorebooks)),
            preset=dump(setup.preset),
            user=setup.user,
            persona=setup.persona,
            note=dict(setup.note),
            present=list(setup.present),
        )
    )


@router.post("/{session}/configure", response_model=Turn, status_code=201)
def configure(caller: Writes, id: SessionId, body: NewSetup) -> Json:
    """Replaces what is given, from this turn on."""
    assets = _loaded(caller, body.lorebooks, body.preset, cards=body.cards)
    changes = {"user": body.user, "note": body.note, "everywhere": body.everywhere, **assets}
    return caller.change(id, body.expect_head, lambda session: session.configure(**changes), 201)


@router.get(
    "/{session}/chat", response_class=Response, responses={200: {"content": {"application/jsonl": {}}}}
)
def export_chat(caller: Reads, id: SessionId) -> Response:
    """The path to the head, with its swipes, as a chat that SillyTavern opens."""
    return Response(caller.runtime.session(id).export_chat(), media_type="application/jsonl")


@router.put("/{session}/chat", response_model=SessionInfo, status_code=201, openapi_extra=FILE_BODY)
def import_chat(
    caller: Writes,
    id: SessionId,
    card: Names,
    lorebook: Names = [],  # noqa: B006  FastAPI copies it.
    preset: str = DEFAULT_PRESET,
    user: str | None = None,
    remember: str | None = None,
) -> Json:
    """Makes a new session of a SillyTavern `.jsonl` chat."""
    assets = _loaded(caller, lorebook, preset, card=card)
    return _created(
        caller, lambda: caller.runtime.import_chat(caller.body, id=id, user=user, remember=remember, **assets)
    )


@router.get("/{session}/save", response_model=dict[str, Any])
def export_save(caller: Reads, id: SessionId) -> Json:
    """Every turn, branch, asset and memory, secrets too."""
    return Json(caller.runtime.session(id).export_save())


@router.put("/{session}/save", response_model=SessionInfo, status_code=201, openapi_extra=FILE_BODY)
def import_save(caller: Writes, id: SessionId) -> Json:
    """Makes a new session of a save."""
    return _created(caller, lambda: caller.runtime.import_save(caller.body, id=id))


def _created(caller: WritingCaller, make: Callable[[], Session]) -> Json:
    def described() -> SessionInfo:
        session = make()
        caller.concerns = session.id
        return describe(caller, session)

    return caller.write(described, 201)


def _loaded(caller: Caller, books: Any, preset: Any, **cards: Any) -> dict[str, Any]:
    load = caller.assets.load_each
    named = {name: load("card", each) for name, each in cards.items()}
    return named | {"lorebooks": load("lorebook", books), "preset": caller.assets.load("preset", preset)}
