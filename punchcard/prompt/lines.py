"""The messages of a prompt, counted; and how the history's are printed."""

import re
from typing import NamedTuple

from ..errors import TemplateError
from ..names import replace_names
from ..sandbox import HistoryPart
from ..timeline import Message, Viewpoint
from .tokens import MESSAGE_OVERHEAD, Counter

HISTORY = "history"

_NAME_STYLES = {None: "auto", True: "prefix", False: "none"}
_NOT_IN_A_NAME_FIELD = re.compile(r"[^A-Za-z0-9_]")
_STYLES_KEPT = 12


class Line(NamedTuple):
    role: str
    content: str
    name: str | None
    tokens: int
    label: str

    def to_dict(self) -> dict[str, str]:
        if self.name is None:
            return {"role": self.role, "content": self.content}
        return {"role": self.role, "content": self.content, "name": self.name}


def counted(counter: Counter, role: str, content: str, name: str | None, label: str) -> Line:
    tokens = counter.count(content) + MESSAGE_OVERHEAD + (counter.count(name) + 1 if name else 0)
    return Line(role, content, name, tokens, label)


class Printer:
    """Prints each message of the history once, and keeps the result with the message."""

    def __init__(self, view: Viewpoint, counter: Counter, part: HistoryPart) -> None:
        self._view = view
        self._counter = counter
        names = part.names
        self._names = _NAME_STYLES[names] if names is None or isinstance(names, bool) else names
        if self._names not in ("auto", "prefix", "field", "none"):
            cause = 'history: names must be "auto", "prefix", "field" or "none"'
            raise TemplateError(cause, file=part.file, line=part.line)
        setup = view.setup
        self._style = repr((self._names, view.actor, setup.user, setup.config["cards"]))

    def line(self, message: Message) -> Line:
        line: Line | None = message.memo.get(self._style)
        if line is None:
            if len(message.memo) > _STYLES_KEPT:
                message.memo.clear()
            line = message.memo[self._style] = self._print(message)
        return line

    def _print(self, message: Message) -> Line:
        view, setup, name = self._view, self._view.setup, None
        text = view.text_of(message).replace("\r", "")
        text = replace_names(text, setup.char_in(message.speaker, view.actor), setup.user)
        if not text.strip():
            return Line(message.role, "", None, 0, HISTORY)
        if self._names == "field":
            name = _NOT_IN_A_NAME_FIELD.sub("_", message.speaker)[:64] or None
        elif self._is_prefixed(message):
            text = f"{message.speaker}: {text}"
        return counted(self._counter, message.role, text, name, HISTORY)

    def _is_prefixed(self, message: Message) -> bool:
        if message.role == "system" or self._names == "none":
            return False
        setup = self._view.setup
        expected = setup.user if message.role == "user" else setup.card_of(self._view.actor)
        if message.role == "assistant" and len(setup.cards) > 1:
            expected = self._view.actor
        return self._names == "prefix" or message.speaker != expected
