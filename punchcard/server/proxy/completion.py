"""Reads the upstream's answer, keeps its whole text, and leaves in it only what the client may see."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from ...limits import Limits
from .screen import Screen
from .upstream import broken


@dataclass
class _Choice:
    screen: Screen = field(default_factory=Screen)
    pieces: list[str] = field(default_factory=list)
    length: int = 0
    calls_tools: bool = False
    is_finished: bool = False


class Completion:
    def __init__(self, model: str, limits: Limits) -> None:
        self._model = model
        self._limits = limits
        self._choices: defaultdict[int, _Choice] = defaultdict(_Choice)

    @property
    def is_finished(self) -> bool:
        return bool(self._choices) and all(choice.is_finished for choice in self._choices.values())

    @property
    def replies(self) -> list[str]:
        """A call of a tool is no reply yet: the client comes back with its result."""
        if not self._choices:
            raise broken("sent no reply")
        texts = ["".join(each.pieces) for _, each in sorted(self._choices.items()) if not each.calls_tools]
        # Joins the halves of a character that came in two chunks.
        return [text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass") for text in texts]

    def screened(self, answer: dict[str, Any], member: str) -> dict[str, Any]:
        """``member`` is ``"message"`` for a whole answer and ``"delta"`` for a chunk."""
        choices = answer.get("choices") or []
        if answer.get("error") or not isinstance(choices, list):
            raise broken("sent an error")
        for position, choice in enumerate(choices):
            message = (choice.get(member) or {}) if isinstance(choice, dict) else None
            if not isinstance(message, dict) or not isinstance(message.get("content"), str | None):
                raise broken("sent a choice with no text")
            if choice.get("finish_reason") == "error":
                raise broken("sent an error")
            index = choice["index"] if type(choice.get("index")) is int else position
            self._read(
                self._choices[index], message, member == "message" or bool(choice.get("finish_reason"))
            )
            choice[member] = message
        return answer | {"model": self._model}

    def endings(self) -> list[dict[str, Any]]:
        """The choices of a last chunk, for a stream that never said why it stopped."""
        unfinished = [index for index, choice in self._choices.items() if not choice.is_finished]
        return [{"index": index, "delta": {}, "finish_reason": "stop"} for index in unfinished]

    def _read(self, choice: _Choice, message: dict[str, Any], is_last: bool) -> None:
        piece = message.get("content") or ""
        choice.pieces.append(piece)
        choice.length += len(piece)
        if choice.length > self._limits.message_bytes:
            raise broken("sent a reply that is past the limit message_bytes")
        choice.calls_tools |= bool(message.get("tool_calls") or message.get("function_call"))
        choice.is_finished |= is_last
        shown = choice.screen.feed(piece) + (choice.screen.finish() if choice.is_finished else "")
        if piece or shown:
            message["content"] = shown
