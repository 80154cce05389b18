"""What macros may ask about the story, and the variables as one render sees them."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, Final, NamedTuple, Protocol, TypeVar

from ..._base.message import Message
from ..._base.meter import Meter

MISSING: Final = object()

DELETED: Final = object()

T = TypeVar("T")

# What restricts who may know a value. The macros only pass them on.
Secrets = frozenset[Any]
PUBLIC: Final[Secrets] = frozenset()


class Taint:
    """``now`` has the secrets behind what is being computed: what caused it, and what it has read so far."""

    def __init__(self) -> None:
        self.now = PUBLIC
        self.is_tracing = False

    def add(self, secrets: Secrets) -> None:
        """Outside ``trace`` nothing is being computed, so nothing is noted."""
        if secrets and self.is_tracing:
            self.now |= secrets

    def trace(self, work: Callable[[], T], cause: Secrets = PUBLIC) -> tuple[T, Secrets]:
        """The result and its secrets, apart from whatever is being computed around it."""
        outer = self.now, self.is_tracing
        self.now, self.is_tracing = cause, True
        try:
            return work(), self.now
        finally:
            self.now, self.is_tracing = outer

    def within(self, work: Callable[[], T], cause: Secrets = PUBLIC) -> T:
        """As a part of what is being computed."""
        return self.use(self.trace(work, self.now | cause))

    def use(self, traced: tuple[T, Secrets]) -> T:
        self.add(traced[1])
        return traced[0]


class MacroMessage(NamedTuple):
    """``number`` is the place in the chat, from 0."""

    message: Message
    at: datetime
    hidden: bool
    number: int
    secrets: Secrets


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
    @property
    def taint(self) -> Taint: ...

    def group(self) -> list[str]:
        """The names of the cards in the scene."""

    def field(self, name: str, *, raw: bool = False) -> str:
        """A card field, ``persona``, ``note`` or ``alternate_greetings.N``; empty if there is none."""

    def messages(self) -> Iterator[MacroMessage]:
        """Newest first, hidden ones too."""

    def now(self) -> datetime: ...

    @property
    def outlet(self) -> Callable[[str], str]: ...
    @property
    def summary(self) -> Callable[[], str]: ...

    def state(self, dotted: str, *, pairs: bool = False) -> object:
        """The value at a path, or ``MISSING``. With ``pairs``, a described value is its pair."""

    def unknown(self, name: str) -> None:
        """Report a macro that was left as text."""


class Variables(Mapping[str, object]):
    """Reads see ``base`` and then ``writes``, where ``DELETED`` marks a removal. ``base`` is never changed.

    Each write has the secrets that it was made from, and does not replace an earlier one that more may know.
    A write that restores the base's value is forgotten, so scratch variables cost nothing to store.
    """

    def __init__(self, base: Mapping[str, object], taint: Taint) -> None:
        self._base, self._taint = base, taint
        # Oldest first.
        self.writes: dict[str, tuple[tuple[object, Secrets], ...]] = {}

    def __getitem__(self, name: str) -> object:
        value = self._taint.use(self.writes[name][-1]) if name in self.writes else self._base[name]
        if value is DELETED:
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: object) -> None:
        secrets = self._taint.now
        kept = [write for write in self.writes.get(name, ()) if not secrets <= write[1]]
        old, old_secrets = self._taint.trace(lambda: self._base.get(name, DELETED))
        if not kept and old_secrets == secrets and type(old) is type(value) and old == value:
            self.writes.pop(name, None)
        else:
            self.writes[name] = (*kept, (value, secrets))

    def discard(self, name: str) -> None:
        """It reads nothing, so a secret value makes no secret of its removal."""
        self[name] = DELETED

    def __iter__(self) -> Iterator[str]:
        return (name for name in dict.fromkeys([*self._base, *self.writes]) if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
