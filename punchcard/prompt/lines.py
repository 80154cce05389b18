"""The messages of a prompt, counted; and how the history's are printed."""

import re
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from ..errors import TemplateError
from ..jsregex import split_pairs
from ..names import replace_names
from ..sandbox import HistoryPart
from ..timeline import Message
from .scripts import Chain, Scripts
from .tokens import MESSAGE_OVERHEAD, Counter

if TYPE_CHECKING:
    from .context import Context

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
    squash: bool = False

    def to_dict(self) -> dict[str, str]:
        if self.name is None:
            return {"role": self.role, "content": self.content}
        return {"role": self.role, "content": self.content, "name": self.name}


def counted(
    counter: Counter, role: str, content: str, name: str | None, label: str, squash: bool = False
) -> Line:
    tokens = counter.count(content) + MESSAGE_OVERHEAD + (counter.count(name) + 1 if name else 0)
    return Line(role, content, name, tokens, label, squash)


def squashed(counter: Counter, lines: list[Line]) -> list[Line]:
    """Join each run of system messages that allow it."""
    result: list[Line] = []
    for joins, run in groupby(
        lines, key=lambda line: line.squash and line.role == "system" and not line.name
    ):
        members = list(run)
        if joins and len(members) > 1:
            label = " + ".join(dict.fromkeys(line.label for line in members))
            members = [counted(counter, "system", "\n".join(line.content for line in members), None, label)]
        result += members
    return result


class Printer:
    """Prints each message of the history once, and keeps the result with the message."""

    def __init__(self, context: "Context", part: HistoryPart) -> None:
        self._view = view = context.view
        self._counter = context.renderer.counter
        names = part.names
        self._names = _NAME_STYLES[names] if names is None or isinstance(names, bool) else names
        if self._names not in ("auto", "prefix", "group", "field", "none"):
            cause = 'history: names must be "auto", "prefix", "group", "field" or "none"'
            raise TemplateError(cause, file=part.file, line=part.line)
        self._scripts = part.options.get("scripts")
        if not isinstance(self._scripts, Scripts | None):
            raise TemplateError("history: scripts must be tavern(…).scripts", file=part.file, line=part.line)
        self._squash = bool(part.options.get("squash"))
        self.style = repr(
            (self._names, self._squash, view.actor, view.setup.user, view.setup.config["cards"])
        )

    @property
    def is_steady(self) -> bool:
        """Whether a message prints the same however far back it lies."""
        return self._scripts is None

    def line(self, message: Message, depth: int) -> Line:
        """``depth`` counts back from the newest message, and decides which scripts apply."""
        style, chain = self.style, None
        if self._scripts is not None:
            chain = self._scripts.chain("user" if message.role == "user" else "assistant", depth)
            if chain.key is None:
                return self._print(message, chain)
            style += chain.key
        line: Line | None = message.memo.get(style)
        if line is None:
            if len(message.memo) > _STYLES_KEPT:
                message.memo.clear()
            line = message.memo[style] = self._print(message, chain)
        return line

    def _print(self, message: Message, chain: Chain | None) -> Line:
        view, setup, name = self._view, self._view.setup, None
        text = replace_names(view.text_of(message), setup.char_in(message.speaker, view.actor), setup.user)
        text = (chain.run(text) if chain else text).replace("\r", "")
        if not text.strip():
            return Line(message.role, "", None, 0, HISTORY)
        if self._names == "field":
            name = _NOT_IN_A_NAME_FIELD.sub("_", split_pairs(message.speaker[:64]))[:64] or None
        elif self._is_prefixed(message):
            text = f"{message.speaker}: {text}"
        return counted(self._counter, message.role, text, name, HISTORY, self._squash)

    def _is_prefixed(self, message: Message) -> bool:
        if message.role == "system" or self._names == "none":
            return False
        setup = self._view.setup
        if self._names == "group":
            return len(setup.cards) > 1 and message.speaker != setup.user
        expected = setup.user if message.role == "user" else setup.card_of(self._view.actor)
        if message.role == "assistant" and len(setup.cards) > 1:
            expected = self._view.actor
        return self._names == "prefix" or message.speaker != expected
