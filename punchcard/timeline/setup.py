"""The cards, books, preset and people of a story at one turn."""

from collections.abc import Callable, Mapping
from typing import Any

from ..access import GLOBAL, HOST, NARRATOR, Access, to_access
from ..assets.card import Card
from ..assets.lorebook import Lorebook
from ..assets.preset import Preset
from ..cache import cached_property
from ..errors import NotFoundError
from ..limits import Limits
from ..lore import CompiledBook, entry_fields
from ..state import Scope
from .shelf import Shelf, Shelved


class Setup:
    """A snapshot's ``config`` with its assets, each read from the shelf when it is first needed."""

    def __init__(self, config: Mapping[str, Any], shelf: Shelf, tenant: str, limits: Limits) -> None:
        self.config = config
        self.user: str = config["user"]["name"]
        self.persona: str = config["user"]["description"]
        self.note: Mapping[str, Any] = config["note"]
        self.absent = [name for name, is_away in config["away"].items() if is_away]
        self._shelf = shelf
        self._tenant = tenant
        self._limits = limits

    @cached_property
    def cards(self) -> dict[str, Card]:
        return {shelved.asset.name: shelved.asset for shelved in self._cards}

    @cached_property
    def preset(self) -> Preset:
        preset: Preset = self._shelf.get(self._tenant, "preset", self.config["preset"]).asset
        return preset

    @property
    def lorebooks(self) -> list[Lorebook]:
        """The cards' own, then the others."""
        books = [shelved.book for shelved in self._cards] + [shelved.book for shelved in self._books]
        return [book for book in books if book is not None]

    @property
    def first(self) -> str:
        return next(iter(self.cards))

    @property
    def present(self) -> list[str]:
        """The cards in the scene."""
        return [name for name in self.cards if name not in self.absent]

    @property
    def has_timed_lore(self) -> bool:
        return any(shelved.has_timed_lore for shelved in self._cards) or any(
            shelved.has_timed_lore for shelved in self._books
        )

    def actor(self, name: str | None) -> str:
        if name is None:
            return self.first
        if name in (self.user, NARRATOR, HOST) or (isinstance(name, str) and name in self.cards):
            return name
        raise NotFoundError(
            f"no actor is named {name!r}; this story has {', '.join([*self.cards, self.user])}"
        )

    def card_of(self, actor: str) -> str:
        """The card that ``character`` and ``{{char}}`` mean: the actor's own, or else the first."""
        return actor if actor in self.cards else self.first

    def char(self, actor: str) -> str:
        card = self.cards[self.card_of(actor)]
        return card.nickname or card.name

    def char_in(self, speaker: str, actor: str) -> str:
        """``{{char}}`` in a message: its speaker if that is a card, or else the one who reads it."""
        return self.char(speaker if speaker in self.cards else actor)

    def scene_access(self, speaker: str) -> Access:
        """Who hears a message that does not say."""
        if not self.absent:
            return GLOBAL
        everyone = [*self.cards, self.user]
        return Access(
            "shared", tuple(name for name in everyone if name not in self.absent or name == speaker)
        )

    def books(self, actor: str) -> list[tuple[CompiledBook, bool]]:
        """Each with whether it is the card's own. No actor reads another card's book."""
        cards = [shelved for shelved in self._cards if actor in (HOST, shelved.asset.name)]
        # The user and the narrator have no card; with one in the story, its book is the world's.
        own = self._cards if len(self._cards) == 1 else cards
        sources = [(shelved, True) for shelved in own] + [(shelved, False) for shelved in self._books]
        books = [(shelved.compiled, is_own) for shelved, is_own in sources if shelved.compiled is not None]
        # Entries that patches add need a book to be kept with.
        return books or [(self._shelf.no_book, False)]

    def scope(self, speaker: str, visible: Callable[[Mapping[str, Any]], bool] | None = None) -> Scope:
        return Scope(
            cards=self._fields,
            speaker=speaker,
            user=self.user,
            note=self.note,
            lore_entry=self._lore_entry,
            visible=visible,
            check_access=_check_access,
            limits=self._limits,
        )

    @cached_property
    def _cards(self) -> list[Shelved[Card]]:
        return [self._shelf.get(self._tenant, "card", digest) for digest in self.config["cards"]]

    @cached_property
    def _books(self) -> list[Shelved[Lorebook]]:
        return [self._shelf.get(self._tenant, "lorebook", digest) for digest in self.config["books"]]

    @cached_property
    def _fields(self) -> dict[str, Mapping[str, Any]]:
        return {shelved.asset.name: shelved.fields for shelved in self._cards}

    def _lore_entry(self, name: str) -> Mapping[str, Any] | None:
        return entry_fields(self.lorebooks, name)


def _check_access(value: object) -> None:
    to_access(value)
