"""Changes a story's cards, lorebooks and player in place. Each change gives the one that undoes it alone."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from fastapi import APIRouter

from ... import Card, Configuration, Lorebook, Session, export_card, export_lorebook
from ...errors import ConflictError, UsageError
from ..calls import Body, Caller, Reference, SessionId, Writes
from ..wire import Json
from .stories import Name, StoryInfo, books_of, describe, name, new_id, start

router = APIRouter(prefix="/sessions/{session}")

Asset = Card | Lorebook


class Swap(Body):
    """Puts ``source`` in the place of the asset with this name, or of none; or with no source takes it out.

    An Undo gives ``expect``: the fingerprint of what its act left there.
    """

    kind: Literal["card", "lorebook"]
    name: str | None = None
    source: Reference | None = None
    place: int | None = None
    expect: str | None = None


class Setting(Body):
    """An Undo gives ``expect``: the value that its act left."""

    value: str
    expect: str | None = None


class CastChange(Body):
    """What is left out stays. ``first`` is the card that comes first."""

    tip: int
    swaps: list[Swap] = []  # noqa: RUF012  pydantic copies it.
    first: Setting | None = None
    user: Setting | None = None
    persona: Setting | None = None


class CastCopy(CastChange):
    chat: bool
    title: Name


@dataclass
class Changed:
    story: StoryInfo
    undo: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)


class Cast:
    """A story's cast while it is being changed."""

    def __init__(self, setup: Configuration) -> None:
        self.setup = setup
        self.cards: dict[str, Any] = {card.name: card for card in setup.cards}
        self.books: dict[str, Any] = books_of(setup)
        self.user, self.persona = setup.user, setup.persona
        self.undo: dict[str, Any] = {"swaps": []}
        self.warnings: list[str] = []

    def swap(self, kind: str, key: str, new: Asset | None, place: int | None = None) -> None:
        assets = self.cards if kind == "card" else self.books
        old, items = assets.get(key), list(assets.items())
        place = list(assets).index(key) if old else len(items) if place is None else place
        items[place : place + bool(old)] = [] if new is None else [(key, new)]
        assets.clear()
        assets.update(items)
        source = old and json.loads(export_card(old) if isinstance(old, Card) else export_lorebook(old))
        back = {"kind": kind, "name": key, "source": source, "place": place, "expect": _fingerprint(new)}
        self.undo["swaps"].insert(0, back)
        if new and _initial_state(new) not in ([], _initial_state(old)):
            self.warnings.append(
                f"The [InitVar] of {key} is read only when a story starts. "
                "To use it, choose “A copy” or “A new chat” under Cast."
            )

    def change(self, caller: Caller, asked: CastChange) -> None:
        for swap in asked.swaps:
            new = caller.assets.load(swap.kind, swap.source)
            key = swap.name or (new and new.name) or str(swap.source)
            old = (self.cards if swap.kind == "card" else self.books).get(key)
            _check_unchanged(key, swap.expect, _fingerprint(old))
            if isinstance(new, Lorebook) and not new.name:
                new = new.model_copy(update={"name": key})
            self.swap(swap.kind, key, new, swap.place)
        if not self.cards:
            raise UsageError("a story needs at least one card")
        if asked.first is not None:
            first = self._set("first", "the first card", self.setup.cards[0].name, asked.first)
            if first not in self.cards:
                raise UsageError(f"{first} is not in the story, so cannot come first")
            self.cards = {first: self.cards[first], **self.cards}
        if asked.user is not None:
            self.user = self._set("user", "the player's name", self.user, asked.user).strip()
        if asked.persona is not None:
            self.persona = self._set("persona", "the persona", self.persona, asked.persona)

    def check_names(self, former_names: Iterable[str]) -> None:
        """Access and speakers go by name, so a shared one would hand over secrets and lines."""
        for card in self.cards.values():
            is_news = self.user != self.setup.user or all(card.name != each.name for each in self.setup.cards)
            if is_news and has_name(card, self.user):
                raise UsageError(f"the player and a card cannot both be named {self.user}")
            if is_news and card.name in former_names:
                raise UsageError(f"the player was once named {card.name}, so no card can be")
        if self.user != self.setup.user and self.user.casefold() == "narrator":
            raise UsageError("the player cannot be named Narrator")

    def apply(self, session: Session, tip: int) -> Changed:
        """On every branch. Only a new first card takes a turn, as the state has to change hands."""
        setup, cards, first = self.setup, list(self.cards.values()), self.setup.cards[0]
        former_names = [
            each for each in dict.fromkeys([*setup.former_names, setup.user]) if each != self.user
        ]
        self.check_names(former_names)
        if self.user not in (setup.user, *setup.former_names) and _has_spoken(session, tip, self.user):
            raise UsageError(
                f"another {self.user} has spoken in this story, so the player cannot take that name"
            )
        head = session.head.id
        session.checkout(tip)
        if list(self.books.values()) != list(setup.lorebooks):
            session.configure(lorebooks=list(self.books.values()), everywhere=True)
        if (self.user, self.persona) != (setup.user, setup.persona):
            user = {"name": self.user, "description": self.persona, "formerly": former_names}
            session.configure(user=user, everywhere=True)
        # A newcomer joins before it comes first, or it would be taken for the first card's next version.
        if (others := list({first.name: first, **self.cards}.values())) != list(setup.cards):
            session.configure(cards=others, everywhere=True)
        if cards[0].name != first.name:
            session.configure(cards=cards)
            self.warnings.append(f"{cards[0].name} comes first from the last turn of this branch on.")
        end = session.head.id
        if end == tip:
            session.checkout(head)
        return Changed(describe(session, end), self.undo, self.warnings)

    def _set(self, key: str, what: str, old: str, setting: Setting) -> str:
        _check_unchanged(what, setting.expect, old)
        self.undo[key] = {"value": old, "expect": setting.value.strip() if key == "user" else setting.value}
        return setting.value


@router.post("/cast")
def change_cast(caller: Writes, id: SessionId, body: CastChange) -> Json:
    def change(session: Session) -> Changed:
        # Another tab may have played on.
        tip = session.tree.tip(body.tip).id
        cast = Cast(session.configuration(at=tip))
        cast.change(caller, body)
        return cast.apply(session, tip)

    return caller.change(id, None, change)


@router.post("/copy")
def copy_story(caller: Writes, id: SessionId, body: CastCopy) -> Json:
    """A new story that has the changed cast from its start, with every turn played again or with none."""
    session = caller.runtime.session(id)
    cast = Cast(session.configuration(at=body.tip))
    cast.change(caller, body)
    cards, books = list(cast.cards.values()), list(cast.books.values())
    user = {"name": cast.user, "description": cast.persona}
    cast.check_names(())
    if not body.chat:
        return Json(Changed(describe(start(caller, cards, books, user, body.title))), 201)

    def retell() -> Changed:
        # The updates were written for the first name, which the state has in its keys.
        former_names = list(dict.fromkeys([*cast.setup.former_names, cast.setup.user]))
        first = {**user, "name": former_names[0]}
        copy = caller.runtime.retell(id, cards, id=new_id(), user=first, lorebooks=books, seed=0)
        if former_names != [cast.user]:
            formerly = [each for each in former_names if each != cast.user]
            copy.configure(user={**user, "formerly": formerly}, everywhere=True)
        caller.concerns = copy.id
        return Changed(describe(name(copy, body.title)))

    return caller.write(retell, 201)


def has_name(card: Card, name: str) -> bool:
    return name.casefold() in (card.name.casefold(), card.nickname.casefold() or None)


def _has_spoken(session: Session, tip: int, speaker: str) -> bool:
    return any(turn.speaker == speaker and turn.role != "user" for turn in session.history(at=tip))


def _fingerprint(asset: Asset | None) -> str:
    """Of its exported form, which is what an Undo puts back."""
    if asset is None:
        return "none"
    exported = export_card(asset) if isinstance(asset, Card) else export_lorebook(asset)
    return hashlib.sha256(exported).hexdigest()


def _check_unchanged(what: str, expected: str | None, found: str) -> None:
    if expected not in (None, found):
        raise ConflictError(f"{what} was changed again since, so it stays as it is")


def _initial_state(asset: Asset | None) -> Sequence[str]:
    book = asset.lorebook if isinstance(asset, Card) else asset
    return [each.content for each in book.entries if "[initvar]" in each.title.lower()] if book else []
