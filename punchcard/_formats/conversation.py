"""What every format starts from, and the chat request in its three shapes."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import groupby, takewhile
from operator import attrgetter
from typing import Any, NamedTuple

from .._assets.preset.text_completion import ContextTemplate, InstructTemplate
from .._base.message import Message
from ..errors import UsageError
from ..limits import Limits

HISTORY, PREFILL = "history", "prefill"
SHAPES = ("portable", "no_system", "as_written")
# What a chat API spends on the role and the marks around one message.
MESSAGE_OVERHEAD = 4
# Said for a user who has not spoken where a model needs one to.
BEGIN, GO_ON = "(Begin.)", "(Go on.)"
BETWEEN = "\n\n"


class Line(NamedTuple):
    """A message of a prompt, counted. ``label`` is its section's."""

    message: Message
    tokens: int
    label: str
    squash: bool = False
    # Whether it is placed by its depth, and so moves down as the chat grows.
    moves: bool = False
    # In the history: a note that goes before it, and whose tokens are among its own until then.
    note: "Line | None" = None


class Authored(NamedTuple):
    """A text of a preset's, expanded, and the spans of it that no macro gave."""

    text: str
    spans: tuple[tuple[int, int], ...]


@dataclass(frozen=True, slots=True)
class Context:
    """What a context template leaves for the layout to do."""

    template: ContextTemplate
    separator: str
    chat_start: str
    # By the label of the message that holds each.
    authored: Mapping[str, Authored]

    def authored_in(self, label: str, text: str) -> list[tuple[int, int]]:
        """A story string in the chat may share its message, and its label, with other texts."""
        for own, spans in filter(None, map(self.authored.get, label.split(" + "))):
            if (offset := text.find(own)) >= 0:
                return [(start + offset, end + offset) for start, end in spans]
        return []


@dataclass(frozen=True, slots=True, kw_only=True)
class Conversation:
    lines: tuple[Line, ...]
    tools: tuple[dict[str, Any], ...]
    tool_tokens: int
    budget: int
    mode: str
    user: str
    char: str
    # Who writes next, by the name that the history has; and the cards in the scene, if the story has several.
    speaker: str
    group: tuple[str, ...]
    # Whether the history starts at the story's first message.
    is_whole: bool
    layout: InstructTemplate | None
    context: Context | None
    # The tokens of each of ``additions``, as a prompt keeps no tokenizer.
    costs: Mapping[str, int]
    # For a model's own chat template, which is run in the sandbox and may print the date.
    now: datetime = field(compare=False)
    limits: Limits = field(compare=False)

    @property
    def tokens(self) -> int:
        return sum(map(attrgetter("tokens"), self.lines)) + self.tool_tokens

    @property
    def has_prefill(self) -> bool:
        """Whether the model is to go on with the last message, not to answer it."""
        if not self.lines or self.lines[-1].message.role != "assistant" or self.lines[-1].message.tool_calls:
            return False
        return self.mode == "continue" or self.lines[-1].label != HISTORY

    def name_of(self, message: Message) -> str | None:
        """Who the ``name`` field stands for."""
        return {"example_user": self.user, "example_assistant": self.char}.get(
            message.name or "", message.name
        )

    def cost(self, addition: str) -> int:
        """No token is shorter than a byte."""
        return self.costs.get(addition) or len(addition.encode("utf-8", "replace"))


def additions(speakers: Iterable[str]) -> list[str]:
    """The texts that the portable shape may add."""
    return [BEGIN, GO_ON, BETWEEN, *(f"{name}: " for name in speakers)]


def to_openai(conversation: Conversation, shape: str) -> dict[str, Any]:
    if shape not in SHAPES:
        raise UsageError(f"shape: {shape!r:.40} is not one of {', '.join(SHAPES)}")
    if shape == "as_written":
        messages = [line.message for line in conversation.lines]
    else:
        messages = list(map(joined, portable(conversation, system=shape == "portable")))
    request: dict[str, Any] = {"messages": list(map(openai_message, messages))}
    if conversation.tools:
        request["tools"] = deepcopy(list(conversation.tools))
    return request


def openai_message(message: Message) -> dict[str, Any]:
    written: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.name is not None:
        written["name"] = message.name
    if message.images:
        urls = (
            {"url": each.url} | ({"detail": each.detail} if each.detail else {}) for each in message.images
        )
        written["content"] = [{"type": "image_url", "image_url": url} for url in urls]
        written["content"] += [{"type": "text", "text": message.text}] if message.text else []
    if message.tool_calls:
        written["tool_calls"] = [call.to_openai() for call in message.tool_calls]
    if message.tool_call_id:
        written["tool_call_id"] = message.tool_call_id
    return written


def portable(conversation: Conversation, *, system: bool = True, cache: bool = False) -> list[list[Message]]:
    """The messages of each turn: the system's, first or not at all; then the user's and the assistant's.

    Those two take strict turns, from the user to the user, a tool's result or a prefill. Later system text
    joins the user's turn beside it, in place, so that the next prompt starts alike. Joining frees more
    tokens than it takes, as a rule. Where it does not, no word is added, and a neighbour speaks for the
    missing user.
    """
    turns, added = _alternate(conversation, system, cache, may_add=True)
    if conversation.tokens + added > conversation.budget:
        turns, _ = _alternate(conversation, system, cache, may_add=False)
    return turns


def _alternate(
    conversation: Conversation, system: bool, cache: bool, *, may_add: bool
) -> tuple[list[list[Message]], int]:
    """The turns, and how many more tokens they take than the messages did."""
    lines = _before_open_calls(list(conversation.lines))
    messages, added = _named(conversation, lines, may_add)
    messages = with_two_roles(messages, system=system)
    if cache:
        _mark_cached(messages, lines, conversation.mode)
    prefill: list[Message] = []
    while conversation.has_prefill and messages and (not prefill or _is_continued(conversation, prefill)):
        prefill.insert(0, messages.pop())
    top = _count_system(messages)
    gaps = {}
    if top == len(messages) or messages[top].role != "user":
        gaps[top] = BEGIN
    if top < len(messages) and messages[-1].role == "assistant":
        gaps[len(messages)] = GO_ON
    for place, text in reversed(gaps.items()):
        neighbour = max(place - 1, 0)
        if may_add or not messages or messages[neighbour].tool_calls:
            messages.insert(place, Message("user", text))
            added += conversation.cost(text) + MESSAGE_OVERHEAD
        else:
            messages[neighbour] = replace(messages[neighbour], role="user")
    turns = by_turn(messages)
    added += (len(messages) - len(turns)) * (conversation.cost(BETWEEN) - MESSAGE_OVERHEAD)
    if prefill:
        turns.append([Message("assistant", "".join(message.text for message in prefill).rstrip())])
    return turns, added


def _count_system(messages: list[Message]) -> int:
    """After ``with_two_roles``, which leaves them only at the top."""
    return next((index for index, message in enumerate(messages) if message.role != "system"), len(messages))


def _is_continued(conversation: Conversation, prefill: list[Message]) -> bool:
    """Whether a caller's prefill follows on from the message that is being continued."""
    *_, before, last = None, *conversation.lines
    is_after_a_reply = (
        before is not None and before.message.role == "assistant" and not before.message.tool_calls
    )
    return (
        len(prefill) == 1
        and conversation.mode == "continue"
        and bool(last and last.label == PREFILL)
        and is_after_a_reply
    )


def _before_open_calls(lines: list[Line]) -> list[Line]:
    """A model goes on from its tools' results, so instructions after them move up to the user's last turn."""
    for index in range(len(lines) - 1):
        if lines[index].message.role != "tool" or lines[index + 1].message.role in ("tool", "assistant"):
            continue
        end = index + 1
        while end < len(lines) and lines[end].message.role != "assistant":
            end += 1
        if not any(line.label == HISTORY and line.message.role == "user" for line in lines[index:end]):
            start = index
            while start and lines[start - 1].message.role in ("tool", "assistant"):
                start -= 1
            lines[start:end] = [*lines[index + 1 : end], *lines[start : index + 1]]
    return lines


def _named(conversation: Conversation, lines: list[Line], may_add: bool) -> tuple[list[Message], int]:
    """Few models read a ``name`` field, and in a joined turn it must stay clear who says what."""
    messages, added, before = [line.message for line in lines], 0, None
    for index, message in enumerate(messages):
        name = conversation.name_of(message) if may_add and message.name else message.name
        if (
            may_add
            and not name
            and before
            and before.role == message.role
            and message.role in ("user", "assistant")
        ):
            name = message.speaker if before.speaker not in ("", message.speaker) else None
        if name and message.text and not message.text.startswith(f"{name}: "):
            messages[index] = replace(message, text=f"{name}: {message.text}")
            added += conversation.cost(f"{name}: ")
        before = message
    return messages, added


def _mark_cached(messages: list[Message], lines: list[Line], mode: str) -> None:
    """At the ends of the system text and of the history, but not past any text that moves with the chat."""
    labels = [line.label for line in takewhile(lambda line: not line.moves, lines)]
    top = min(_count_system(messages), len(labels))
    end = labels.index(HISTORY) if HISTORY in labels else 0
    while end < len(labels) and labels[end] == HISTORY:
        end += 1
    if mode == "continue" and all(line.label != HISTORY for line in lines[end:]):
        end -= 1
    for index in {top - 1, end - 1}:
        if index >= 0:
            messages[index] = replace(messages[index], cache=True)


def with_two_roles(messages: Sequence[Message], *, system: bool) -> list[Message]:
    """Instructions become the user's, but with ``system`` not those at the top."""
    recast = list(messages)
    for index, message in enumerate(messages):
        if message.role not in ("system", "developer"):
            system = False
        elif not system or message.role != "system":
            recast[index] = replace(message, role="system" if system else "user")
    return recast


def by_turn(messages: Iterable[Message]) -> list[list[Message]]:
    """Each run of one role. A tool's result is a turn by itself."""
    return [list(run) for _, run in groupby(messages, key=attrgetter("role", "tool_call_id"))]


def joined(turn: list[Message]) -> Message:
    if len(turn) == 1 and turn[0].name is None:
        return turn[0]
    text = BETWEEN.join([message.text for message in turn if message.text])
    images = tuple([image for message in turn for image in message.images])
    return Message(turn[0].role, text, images=images, tool_calls=turn[-1].tool_calls)
