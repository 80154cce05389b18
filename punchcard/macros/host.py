"""What macros may ask about the story."""

from collections.abc import Iterator
from datetime import datetime
from typing import Final, Protocol

from ..meter import Meter

MISSING: Final = object()


class MacroMessage(Protocol):
    @property
    def role(self) -> str: ...
    @property
    def speaker(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def at(self) -> datetime: ...
    @property
    def hidden(self) -> bool: ...
    @property
    def number(self) -> int:
        """The place in the chat, from 0."""


class MacroHost(Protocol):
    """Everything it returns is already filtered for the actor."""

    @property
    def char(self) -> str: ...
    @property
    def user(self) -> str: ...
    @property
    def mode(self) -> str: ...
    @property
    def budget(self) -> int: ...
    @property
    def meter(self) -> Meter: ...

    def group(self) -> list[str]:
        """The names of the cards in the scene."""

    def field(self, name: str, *, raw: bool = False) -> str:
        """A card field, ``persona``, ``note`` or ``alternate_greetings.N``; empty if there is none."""

    def messages(self) -> Iterator[MacroMessage]:
        """Newest first, hidden ones too."""

    def now(self) -> datetime: ...

    def outlet(self, name: str) -> str: ...

    def summary(self) -> str: ...

    def state(self, dotted: str) -> object:
        """The display value at a path, or ``MISSING``."""

    def unknown(self, name: str) -> None:
        """Report a macro that was left as text."""
