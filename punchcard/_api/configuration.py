"""What a story is played with, as the host sees it."""

from collections.abc import Mapping
from typing import Any

from .._assets.card.model import Card
from .._assets.lorebook.model import Lorebook
from .._assets.preset.model import Preset
from .._base.json import check_type, freeze, refuses_long_integers
from .._base.message import replace_names
from .._lang.reply import ParsedReply
from .._lore.books import label_books
from .._story import Setup


@refuses_long_integers
class Configuration:
    """The assets and people at one turn, as they were given: patches and the state are not laid over them."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    @property
    def cards(self) -> tuple[Card, ...]:
        return tuple(self._setup.cards.values())

    @property
    def lorebooks(self) -> tuple[Lorebook, ...]:
        """Those that were attached. A card's own is its ``lorebook``."""
        return tuple(self._setup.attached_books)

    @property
    def preset(self) -> Preset:
        return self._setup.preset

    @property
    def user(self) -> str:
        return self._setup.user

    @property
    def former_names(self) -> tuple[str, ...]:
        """The user's."""
        return self._setup.former_names

    @property
    def persona(self) -> str:
        return self._setup.persona

    @property
    def note(self) -> Mapping[str, Any]:
        note: Mapping[str, Any] = freeze(self._setup.note)
        return note

    @property
    def present(self) -> tuple[str, ...]:
        """The names of the cards in the scene."""
        return tuple(self._setup.present)

    def books(self, actor: str | None = None) -> dict[str, Lorebook]:
        """The books that an actor's prompt draws on, by the names that its trace gives them."""
        read = [(each.book, is_own) for each, is_own in self._setup.books(self._setup.actor(actor))]
        return {each.label: each.book for each in label_books(read)}

    def with_names(self, text: str, speaker: str | None = None) -> str:
        """A message's text with ``{{user}}`` and ``{{char}}`` replaced, as a prompt has it."""
        check_type(text, str, "text", "a str")
        return replace_names(text, self._setup.char(speaker or self._setup.first), self._setup.user)

    def display_text(self, text: str) -> str:
        """What a reply with this text would show, had it no speaker."""
        check_type(text, str, "text", "a str")
        return ParsedReply(text, marks=self._setup.preset.reasoning).reading().display_text
