"""What goes into the state layer, and what comes out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Final

from ..limits import Limits

Visible = Callable[[Mapping[str, Any]], bool]

NO_PATCHES: Final[dict[str, Any]] = {}


@dataclass(frozen=True, slots=True)
class StoryData:
    """The state tree in stored form, and the patches. Both are plain JSON, and neither is ever mutated."""

    tree: dict[str, Any]
    patches: dict[str, Any]
    # The number of nodes, where a write has had to count them: later writes only add their difference.
    size: int | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Scope:
    """Who is acting, and on what. The first card owns ``character``, the others ``cast.<name>``."""

    cards: Mapping[str, Mapping[str, Any]]
    speaker: str
    user: str
    note: Mapping[str, Any]
    lore_entry: Callable[[str], Mapping[str, Any] | None]
    visible: Visible | None
    check_access: Callable[[object], None]
    limits: Limits

    @property
    def first(self) -> str:
        return next(iter(self.cards))

    @property
    def char(self) -> str:
        """The card that ``character`` and ``{{char}}`` stand for."""
        return self.speaker if self.speaker in self.cards else self.first

    def home(self, card: str) -> tuple[str, ...]:
        """The path of a card's node."""
        return ("character",) if card == self.first else ("cast", card)


@dataclass(frozen=True, slots=True)
class Change:
    """One entry of the Change Log. ``old`` and ``new`` are display values, or ``None`` where absent."""

    op: str
    path: str
    old: Any
    new: Any
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Rejection:
    """A command that was dropped: the ``StateError`` code, the pointer, the command and the cause."""

    code: str
    path: str
    text: str
    message: str = ""


@dataclass(frozen=True, slots=True)
class Outcome:
    data: StoryData
    oplog: list[dict[str, Any]]
    patch_oplog: list[dict[str, Any]]
    changes: list[Change]
    rejected: list[Rejection]
