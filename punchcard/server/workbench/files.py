"""Takes in files that were opened together. A bad one is refused by name, and the rest are used."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import PurePosixPath
from typing import Any

from fastapi import APIRouter
from pydantic import Base64Bytes, Field

from ... import AssetFile, Card, Lorebook, PresetDraft, Session
from ...errors import AssetError, PunchcardError, StoreError
from ..calls import Body, Caller, Reads, SessionId
from ..wire import Json
from .cast import Cast, has_name
from .drafts import is_preset
from .stories import StoryInfo, describe, name, new_id, start

router = APIRouter()

_NOT_IN_A_NAME = re.compile(r'[/\\:*?"<>|\x00-\x1f\ud800-\udfff]+')
_MOST_MISSING = 10
# Instruct, context, system prompt and reasoning.
_TEMPLATE_KINDS = 4


class Upload(Body):
    name: str = Field(min_length=1, max_length=255)
    content: Base64Bytes


class Uploads(Body):
    """``opened`` has the page's own files, whose names a preset may not take."""

    tip: int
    files: list[Upload] = Field(max_length=500)
    opened: dict[str, str] = Field(default={})


@dataclass
class Outcome:
    """A preset or a template gives ``files`` for the editor, the preset's own first."""

    name: str
    kind: str | None = None
    error: str = ""
    warnings: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)


@dataclass
class Opened:
    """``story`` is the last of those ``made``, or with ``undo`` the open one, changed."""

    files: list[Outcome] = field(default_factory=list)
    story: StoryInfo | None = None
    undo: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)
    made: list[str] = field(default_factory=list)


@router.post("/sessions/{session}/files")
def open_files(caller: Reads, id: SessionId, body: Uploads) -> Json:
    opening = _Opening(caller, caller.runtime.session(id), body)
    for upload in body.files:
        opening.read(upload)
    opening.combine()
    opening.use()
    return Json(opening.result)


class _Opening:
    def __init__(self, caller: Caller, session: Session, asked: Uploads) -> None:
        self.result = Opened()
        self._caller, self._session, self._tip = caller, session, asked.tip
        self._opened = dict(asked.opened)
        self._cards: dict[str, Card] = {}
        self._books: dict[str, Lorebook] = {}
        self._parts: list[Outcome] = []
        self._chats: list[tuple[Outcome, bytes, list[str]]] = []

    def read(self, upload: Upload) -> None:
        outcome, raw, assets = Outcome(upload.name), upload.content, self._caller.assets
        file = AssetFile(raw, name=upload.name, limits=self._caller.runtime.limits)
        self.result.files.append(outcome)
        with _blaming(outcome):
            outcome.kind, outcome.warnings = file.kind or "card", file.warnings
            match outcome.kind:
                case "save":
                    self._show(self._caller.runtime.import_save(raw, id=new_id()), _stem(upload.name))
                case "chat":
                    self._chats.append((outcome, raw, file.characters()))
                case "preset":
                    outcome.files = self._preset(file, _stem(upload.name))
                    outcome.warnings = list(dict.fromkeys(file.warnings))
                    # Of the files that are converted, only a Chat Completion preset brings a template.
                    if len(outcome.files) == 1 and file.text() not in outcome.files.values():
                        self._parts.append(outcome)
                case "template":
                    suffix = PurePosixPath(upload.name).suffix
                    suffix = suffix if suffix in (".jinja", ".jinja2") else ".j2"
                    outcome.files = {PresetDraft.check_name(_stem(upload.name) + suffix): file.text()}
                case "lorebook":
                    book = assets.load("lorebook", raw)
                    named = book.model_copy(update={"name": book.name or _stem(upload.name)})
                    _keep(self._books, named, outcome)
                case _:
                    _keep(self._cards, card := assets.load("card", raw), outcome)
                    outcome.warnings = self._caller.warnings_of(card)

    def combine(self) -> None:
        """SillyTavern uses one Text Completion template of each kind at once, so one preset joins them."""
        if not 1 < len(self._parts) <= _TEMPLATE_KINDS:
            return
        names, last = [next(iter(each.files)) for each in self._parts], self._parts[-1]
        text = "extends:\n" + "".join(f"  - {json.dumps(each, ensure_ascii=False)}\n" for each in names)
        whole = self._preset(AssetFile(text.encode()), f"{PurePosixPath(names[0]).stem} combined")
        last.files = whole | last.files

    def use(self) -> None:
        """Chats and new cards start stories. Books, and new versions of its cards, join the open one."""
        tip = self._session.tree.tip(self._tip).id
        cast = Cast(self._session.configuration(at=tip))
        for outcome, raw, characters in self._chats:
            with _blaming(outcome):
                self._import(cast, outcome, raw, characters)
        is_used = any(not outcome.error for outcome, _, _ in self._chats)
        if is_used or not (self._cards or self._books):
            return
        assets = [each for each in self.result.files if each.kind in ("card", "lorebook") and not each.error]
        with _blaming(*assets):
            if self._cards.keys() - cast.cards.keys():
                cards = list(self._cards.values())
                is_taken = any(has_name(card, cast.user) for card in cards)
                user = {"name": "User" if is_taken else cast.user, "description": cast.persona}
                self._show(start(self._caller, cards, self._new_books(cast), user))
            else:
                self._join(cast, tip)

    def _join(self, cast: Cast, tip: int) -> None:
        for key, card in self._cards.items():
            cast.swap("card", key, card)
        for key, book in self._books.items():
            cast.swap("lorebook", key, book)
        with self._session.transaction():
            changed = cast.apply(self._session, tip)
        self.result.story, self.result.undo, self.result.warnings = (
            changed.story,
            changed.undo,
            changed.warnings,
        )

    def _import(self, cast: Cast, outcome: Outcome, raw: bytes, characters: list[str]) -> None:
        speaking = {key: card for key, card in cast.cards.items() if {key, card.nickname} & set(characters)}
        cards = list(({**speaking, **self._cards} or cast.cards).values())
        books = self._new_books(cast) if self._cards else list({**cast.books, **self._books}.values())
        story = self._caller.runtime.import_chat(raw, cards, id=new_id(), lorebooks=books, seed=0)
        self._show(story, _stem(outcome.name))
        known = {each for card in cards for each in (card.name, card.nickname)}
        missing = [each for each in characters if each not in known][:_MOST_MISSING]
        outcome.warnings[:0] = [f"{each} speaks in it, but has no card in the story" for each in missing]

    def _new_books(self, cast: Cast) -> list[Lorebook]:
        """The example's lore would only be in the way, but the author's own may be meant for a new card."""
        example = self._caller.assets.load("lorebook", "saltmere")
        own = {key: book for key, book in cast.books.items() if book.entries != example.entries}
        return list({**own, **self._books}.values())

    def _show(self, session: Session, title: str = "") -> None:
        """A save keeps its own ``meta``."""
        if title and session.meta is None:
            name(session, title)
        self.result.story = describe(session)
        self.result.made.append(session.id)
        self._session, self._tip = session, self.result.story.tip

    def _preset(self, file: AssetFile, stem: str) -> dict[str, str]:
        """Under the first name that hides no other file. One that is open already keeps its name."""
        text = file.text()
        is_json = text.lstrip().startswith("{")
        for number in count(1):
            own = stem if number == 1 else f"{stem} ({number})"
            files = (is_json and file.converted(own)) or {f"{own}.{'json' if is_json else 'yaml'}": text}
            if files.items() <= self._opened.items() or not any(map(self._is_taken, files)):
                break
        self._opened |= files
        return {PresetDraft.check_name(each): text for each, text in files.items()}

    def _is_taken(self, file: str) -> bool:
        def key(file: str) -> tuple[str, bool]:
            return PurePosixPath(file).stem.casefold(), is_preset(file)

        return key(file) in map(key, self._opened) or PresetDraft.is_taken(self._caller.runtime, file)


@contextmanager
def _blaming(*outcomes: Outcome) -> Iterator[None]:
    try:
        yield
    except StoreError:
        raise
    except PunchcardError as error:
        cause = AssetError(error.cause, field=error.field) if isinstance(error, AssetError) else error
        for outcome in outcomes:
            # It was only tried as one.
            outcome.error = f"{outcome.name}: {cause}".replace(", not a character card", "")


def _keep(assets: dict[str, Any], asset: Card | Lorebook, outcome: Outcome) -> None:
    if asset.name in assets:
        raise AssetError(f"another of these files is named {asset.name!r} too: open this one by itself")
    assets[asset.name], outcome.warnings = asset, list(asset.warnings)


def _stem(name: str) -> str:
    return _NOT_IN_A_NAME.sub("-", PurePosixPath(name).stem)[:60].strip(" .-") or "untitled"
