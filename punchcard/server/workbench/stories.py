"""Starts the workbench's stories. A change of cast or lore makes a new one, and leaves the old as it was."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fastapi import APIRouter

from ...assets.card import Card
from ...assets.files import parse_document
from ...assets.lorebook import Lorebook
from ...configuration import Configuration
from ...creation import new_story
from ...errors import UsageError
from ...session import Session
from ...store.sessions import ROOT
from ...timeline import Setup
from ..calls import Body, Caller, Reads, SessionId, timeline_of
from ..wire import Json

router = APIRouter()

_EXAMPLE = Path(__file__).with_name("example.yaml")
_BATCH = 500


@dataclass(frozen=True)
class Cast:
    cards: Sequence[Card]
    lorebooks: Sequence[Lorebook]
    user: dict[str, str]


@dataclass
class Story:
    id: str
    cards: list[str]
    lorebooks: list[str]
    user: str


class NewCast(Body):
    """Each name is of an asset in the story, or else in the library."""

    cards: list[str]
    lorebooks: list[str]
    user: str
    keep_chat: bool


@router.get("/library")
def list_library(caller: Reads) -> Json:
    library = caller.services.library
    return Json(
        {
            "cards": list(caller.assets.names("card")),
            "lorebooks": list(caller.assets.names("lorebook")),
            "presets": [library.named("preset", name).name for name in library.names("preset")],
        }
    )


@router.post("/sessions")
def start_example(caller: Reads) -> Json:
    example: Any = parse_document(_EXAMPLE, caller.services.limits).data
    cards = caller.assets.load_each("card", example["cards"])
    books = caller.assets.load_each("lorebook", example["lorebooks"])
    session = start(caller, Cast(cards, books, {"name": example["user"]}))
    for line in example["chat"]:
        if line.pop("swipe", False):
            session.swipe()
        session.append(**line)
    return Json(describe(session), 201)


@router.get("/sessions/{session}")
def get_story(caller: Reads, id: SessionId) -> Json:
    return Json(describe(caller.runtime.session(id)))


@router.post("/sessions/{session}/cast")
def change_cast(caller: Reads, id: SessionId, body: NewCast) -> Json:
    session = caller.runtime.session(id)
    old = cast_of(session)
    cards, books = {card.name: card for card in old.cards}, {book.name: book for book in old.lorebooks}
    cast = Cast(
        [cards.get(name) or caller.assets.load("card", name) for name in body.cards],
        [books.get(name) or caller.assets.load("lorebook", name) for name in body.lorebooks],
        {**old.user, "name": body.user},
    )
    return Json(describe(retell(caller, session, cast) if body.keep_chat else start(caller, cast)), 201)


def new_id() -> str:
    """The page erases no story whose id starts otherwise."""
    return f"workbench-{secrets.token_hex(6)}"


def describe(session: Session) -> Story:
    cast = cast_of(session)
    names = [card.name for card in cast.cards]
    return Story(session.id, names, [book.name for book in cast.lorebooks], cast.user["name"])


def cast_of(session: Session, at: int | None = None) -> Cast:
    setup = _setup(session, at)
    cards = list(setup.cards.values())
    books = setup.lorebooks[sum(card.lorebook is not None for card in cards) :]
    return Cast(cards, books, dict(setup.config["user"]))


def start(caller: Caller, cast: Cast) -> Session:
    return caller.runtime.create_session(
        cast.cards, id=new_id(), lorebooks=cast.lorebooks, user=cast.user, seed=0
    )


def retell(caller: Caller, session: Session, cast: Cast) -> Session:
    """Every turn of every branch, taken again under the same id, so that the cast holds from the start."""
    if not cast.cards:
        raise UsageError("a story needs at least one card")
    timeline, setup, old, id = timeline_of(session), _setup(session, None), cast_of(session), new_id()
    root = timeline.record(ROOT)
    configuration = Configuration.read(
        caller.services.library, **vars(cast), preset=setup.preset, note=setup.note
    )
    state = root.result["tree"] if list(cast.cards) == old.cards else None
    with new_story(
        caller.services,
        caller.tenant,
        configuration,
        id=id,
        state=state,
        variables=root.step.variables,
        seed=0,
    ) as writer:
        while records := timeline.written_after(writer.position.last_turn, _BATCH):
            for record in records:
                step, said = record.step, record.message
                if said is not None and said.speaker == old.user["name"]:
                    step = replace(step, message=replace(said, speaker=cast.user["name"]))
                if step.config:
                    step = replace(step, config={"away": step.config.get("away", {})})
                writer.add(writer.timeline.record(record.parent or ROOT), step, copy=True)
        writer.move(writer.timeline.record(timeline.head().id))
    return caller.runtime.session(id)


def _setup(session: Session, at: int | None) -> Setup:
    timeline = timeline_of(session)
    return timeline.setup(timeline.snapshot(timeline.at(at)))
