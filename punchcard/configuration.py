"""Turns a caller's assets and people into a snapshot's ``config``."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from .assets.card import Card
from .assets.library import AssetSource, Library
from .assets.lorebook import Lorebook
from .assets.preset import Preset
from .assets.preset_reader import read_preset
from .errors import AssetError, UsageError
from .timeline import Timeline
from .timeline.record import ROLES

CardSource = AssetSource | Card
Cards = CardSource | Sequence[CardSource]
Lorebooks = AssetSource | Lorebook | Sequence[AssetSource | Lorebook]
User = str | Mapping[str, str]
Note = str | Mapping[str, Any]

_Asset = TypeVar("_Asset", Card, Lorebook, Preset)

_log = logging.getLogger("punchcard")
_NO_NOTE = {"text": "", "depth": 4, "role": "system"}


@dataclass(frozen=True)
class Configuration:
    """Read and checked before any transaction opens. ``None`` means unchanged."""

    cards: list[Card] | None
    lorebooks: list[Lorebook] | None
    preset: Preset | None
    user: dict[str, str] | None
    note: dict[str, Any] | None

    @classmethod
    def read(
        cls,
        library: Library,
        *,
        cards: Cards | None = None,
        lorebooks: Lorebooks | None = None,
        preset: AssetSource | Preset | None = None,
        user: User | None = None,
        note: Note | None = None,
    ) -> "Configuration":
        return cls(
            None if cards is None else _cards(cards, library),
            None if lorebooks is None else [_told(library.lorebook(x), x) for x in _listed(lorebooks)],
            None if preset is None else _told(read_preset(preset, library), preset),
            None if user is None else _user(user),
            None if note is None else _note(note),
        )

    def shelve(self, timeline: Timeline) -> dict[str, Any]:
        """Copy the assets into the store, and give the keys of ``config`` that change."""

        def put(asset: Card | Lorebook | Preset) -> str:
            return timeline.backend.shelf.put(timeline.row, asset)

        config = {
            "cards": None if self.cards is None else [put(card) for card in self.cards],
            "books": None if self.lorebooks is None else list(dict.fromkeys(map(put, self.lorebooks))),
            "preset": None if self.preset is None else put(self.preset),
            "user": self.user,
            "note": self.note,
        }
        return {key: value for key, value in config.items() if value is not None}


def check_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not name.strip() or "\0" in name or len(name) > 1000:
        raise UsageError(f"{what}: give a name of 1 to 1,000 characters")
    return name


def _told(asset: _Asset, source: object) -> _Asset:
    """A caller who did not load the asset has no other way to see its warnings."""
    if asset is not source:
        for warning in asset.warnings:
            _log.warning("%s: %s", asset.name or type(asset).__name__.lower(), warning)
    return asset


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _cards(sources: Cards, library: Library) -> list[Card]:
    cards = [_told(library.card(source), source) for source in _listed(sources)]
    if not cards:
        raise UsageError("a story needs at least one card")
    seen: set[str] = set()
    for card in cards:
        if card.name in seen:
            raise AssetError(f"two cards are named {card.name!r}; rename one", field="name")
        if "\0" in card.name:
            raise AssetError("holds a NUL character", field="name")
        seen.add(card.name)
    return cards


def _user(user: object) -> dict[str, str]:
    fields = user if isinstance(user, Mapping) else {"name": user}
    description = fields.get("description") or ""
    if set(fields) - {"name", "description"} or not isinstance(description, str):
        raise UsageError('user: give a name, or {"name": ..., "description": ...}')
    return {"name": check_name(fields.get("name", "User"), "user"), "description": description}


def _note(note: object) -> dict[str, Any]:
    given = note if isinstance(note, Mapping) else {"text": note}
    fields = {**_NO_NOTE, **{key: value for key, value in given.items() if value is not None}}
    if type(fields["role"]) is int and 0 <= fields["role"] < len(ROLES):
        fields["role"] = ROLES[fields["role"]]
    depth_is_sound = type(fields["depth"]) is int and fields["depth"] >= 0
    if len(fields) > len(_NO_NOTE) or not (
        isinstance(fields["text"], str) and depth_is_sound and fields["role"] in ROLES
    ):
        raise UsageError(
            'note: give text, or {"text": ..., "depth": 0 or more, "role": "system", "user" or "assistant"}'
        )
    return fields
