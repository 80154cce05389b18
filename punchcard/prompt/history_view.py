"""The template's ``history`` and ``user``."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import count, islice
from typing import TYPE_CHECKING, ClassVar, Self

from ..names import replace_names
from ..sandbox import Exposed

if TYPE_CHECKING:
    from .context import Context


@dataclass(frozen=True)
class HistoryMessage(Exposed):
    template_names: ClassVar[frozenset[str]] = frozenset(
        {"role", "speaker", "text", "display_text", "id", "time"}
    )

    id: int
    role: str
    speaker: str
    text: str
    display_text: str
    at: datetime

    @property
    def time(self) -> str:
        return self.at.isoformat()

    def __str__(self) -> str:
        return self.text


class HistoryView(Exposed):
    """The visible messages, oldest first. It reads back from the newest only as far as it must."""

    template_names: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, context: "Context") -> None:
        self._context = context
        self._unread = context.view.shown()
        self._newest_first: list[HistoryMessage] = []

    def __len__(self) -> int:
        self._context.resolve("history")
        return self._context.view.count_shown()

    def __bool__(self) -> bool:
        return bool(self._read(1))

    def __iter__(self) -> Iterator[HistoryMessage]:
        return reversed(self._read(None))

    def __reversed__(self) -> Iterator[HistoryMessage]:
        for index in count():
            if index >= len(messages := self._read(index + 1)):
                return
            yield messages[index]

    def __getitem__(self, index: int | slice) -> HistoryMessage | list[HistoryMessage]:
        if not isinstance(index, slice):
            messages = self._read(-index if index < 0 else None)
            return messages[-index - 1]
        from_the_end = (
            (index.start or 0) < 0 and (index.stop is None or index.stop < 0) and (index.step or 1) > 0
        )
        return self._read(-index.start if from_the_end else None)[::-1][index]

    def __str__(self) -> str:
        return "\n".join(f"{message.speaker}: {message.text}" for message in self)

    def _read(self, wanted: int | None) -> list[HistoryMessage]:
        context, view = self._context, self._context.view
        with context.metered():
            context.resolve("history")
            missing = None if wanted is None else min(max(wanted - len(self._newest_first), 0), 2**31)
            for record, message in islice(self._unread, missing):
                names = (view.setup.char_in(message.speaker, view.actor), view.setup.user)
                text = replace_names(view.text_of(message), *names)
                shown = replace_names(message.display_text, *names)
                self._newest_first.append(
                    HistoryMessage(record.id, message.role, message.speaker, text, shown, record.at)
                )
                context.meter.tick()
        return self._newest_first


class UserName(str, Exposed):
    """Prints as the user's name."""

    template_names: ClassVar[frozenset[str]] = frozenset({"name", "description"})
    _persona: Callable[[], str]

    def __new__(cls, name: str, persona: Callable[[], str]) -> Self:
        user = super().__new__(cls, name)
        user._persona = persona
        return user

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (self.name,)

    @property
    def name(self) -> str:
        return str.__str__(self[:])

    @property
    def description(self) -> str:
        return self._persona()
