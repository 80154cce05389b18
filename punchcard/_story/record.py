"""A turn: as it is stored, and as the host sees it."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from .._access import GLOBAL, Access, to_access
from .._base.json import decode, encode
from .._base.message import Image, Message, ToolCall
from .._lang.reply import Pair, ParsedReply, Reading
from .._state import Change, Rejection
from .sql.turns import TurnRow

AncestorIndex = list[list[int]]


@dataclass(frozen=True, slots=True)
class Step:
    """What a caller asked for: all that is needed to take the turn again on another branch."""

    at: datetime
    message: Message | None = None
    # Of the message: whether it is kept out of the history, and who may know it.
    hidden: bool = False
    access: Access = GLOBAL
    ops: list[Any] | None = None
    force: bool = False
    patch: Mapping[str, Any] | None = None
    actor: str | None = None
    # The keys of ``Snapshot.config`` that change.
    config: Mapping[str, Any] | None = None
    variables: Mapping[str, Any] | None = None
    unset: list[str] | None = None
    # Writes that not everyone may know, after those two: a ``name``, an ``access`` and perhaps a ``value``.
    secret_variables: list[Any] | None = None
    timers: Any = None
    # What the prompt's scripts wrote to the state: each a ``path`` and, unless it deletes, a ``value``.
    writes: list[Any] | None = None
    # A greeting as its author wrote it; empty if the message's own text is the one to parse.
    greeting: str | None = None
    # Which of the card's greetings this is, until it is edited.
    greeting_number: int | None = None
    route: Mapping[str, Any] | None = None
    # Fields of an imported message that only its export needs.
    extra: Mapping[str, Any] | None = None
    # The preset's own marks around reasoning that the reply uses; and reasoning that came beside it.
    marks: Sequence[Sequence[str]] | None = None
    reasoning: str | None = None
    meta: Any = None

    @property
    def pairs(self) -> tuple[Pair, ...]:
        return tuple([(opener, closer) for opener, closer in self.marks or ()])


_PLAIN_STEP_FIELDS = (
    "ops",
    "patch",
    "actor",
    "config",
    "variables",
    "unset",
    "secret_variables",
    "timers",
    "writes",
    "greeting",
    "greeting_number",
    "route",
    "extra",
    "marks",
    "reasoning",
    "meta",
)


@dataclass(frozen=True, slots=True)
class Totals:
    """Running sums along the path, this turn included, so that nothing has to walk back for them."""

    messages: int = 0
    # Messages that are not hidden, and their weight in bytes.
    shown: int = 0
    size: int = 0
    # Seconds of play: a pause counts for at most a day.
    played: int = 0


@dataclass(frozen=True, slots=True)
class Record:
    id: int
    parent: int | None
    depth: int
    step: Step
    totals: Totals
    # The nearest earlier message that is not hidden, and the nearest one with another access.
    previous: int | None
    previous_run: int | None
    origin: int | None
    ancestors: AncestorIndex | None
    # What the step did: "oplog", "patchlog", "changes" and "rejected"; the root's "tree" and "patches".
    result: Mapping[str, Any]
    # Most turns that come from the store are wanted for something else, so theirs is made on first use.
    _reading: Reading | None = field(default=None, compare=False)

    @property
    def reading(self) -> Reading:
        reading = self._reading
        if reading is None:
            object.__setattr__(self, "_reading", reading := read(self.step))
        return reading

    @property
    def display_text(self) -> str:
        return self.reading.display_text

    @property
    def message(self) -> Message | None:
        return self.step.message

    @property
    def hidden(self) -> bool:
        return self.step.hidden

    @property
    def access(self) -> Access:
        return self.step.access

    @property
    def at(self) -> datetime:
        return self.step.at

    @property
    def last_shown(self) -> int | None:
        """The id of the newest message that is not hidden, at or before this turn."""
        return self.id if self.step.message is not None and not self.step.hidden else self.previous


def read(step: Step, parsed: ParsedReply | None = None) -> Reading:
    """``parsed`` spares a second reading of a reply. A tool's result is never displayed."""
    message = step.message
    if message is None:
        return Reading()
    if message.role != "assistant":
        return Reading("" if message.role == "tool" else message.text, message.text)
    # A greeting is its author's, name and all.
    return (parsed or ParsedReply(message.text, marks=step.pairs)).reading(
        message.speaker if step.greeting is None else ""
    )


def dump_message(message: Message) -> dict[str, Any]:
    body: dict[str, Any] = {"role": message.role, "speaker": message.speaker, "text": message.text}
    if message.images:
        body["images"] = list(map(asdict, message.images))
    if message.tool_calls:
        body["tool_calls"] = list(map(asdict, message.tool_calls))
    if message.tool_call_id is not None:
        body["tool_call_id"] = message.tool_call_id
    return body


def restore_message(body: Mapping[str, Any]) -> Message:
    return Message(
        body["role"],
        body["text"],
        body["speaker"],
        images=tuple([Image(**each) for each in body.get("images", ())]),
        tool_calls=tuple([ToolCall(**each) for each in body.get("tool_calls", ())]),
        tool_call_id=body.get("tool_call_id"),
    )


def to_row(record: Record) -> TurnRow:
    step, totals = record.step, record.totals
    body: dict[str, Any] = {
        "at": step.at.isoformat(),
        "totals": [totals.messages, totals.shown, totals.size, totals.played],
        "back": [record.previous, record.previous_run],
    }
    if message := step.message:
        body |= dump_message(message)
        if step.hidden:
            body["hidden"] = True
        if step.access is not GLOBAL:
            body["access"] = step.access.to_json()
    for name in _PLAIN_STEP_FIELDS:
        if (value := getattr(step, name)) is not None:
            body[name] = value
    if step.force:
        body["force"] = True
    if record.origin is not None:
        body["origin"] = record.origin
    if record.result:
        body["result"] = record.result
    ancestors = None if record.ancestors is None else encode(record.ancestors)
    return TurnRow(record.id, record.parent, record.depth, ancestors, encode(body))


def renumbered(row: TurnRow, new: Callable[[int], int]) -> TurnRow:
    """With other ids for itself and its ancestors. No text of a user's stands before ``back`` in a body."""
    start, _, rest = row.body.partition(b'"back":[')
    back, _, rest = rest.partition(b"]")
    ids = b",".join([id if id == b"null" else b"%d" % new(int(id)) for id in back.split(b",")])
    trail = row.trail and encode([list(map(new, level)) for level in decode(row.trail)])
    parent = None if row.parent is None else new(row.parent)
    return TurnRow(new(row.id), parent, row.depth, trail, b'%b"back":[%b]%b' % (start, ids, rest))


def from_row(row: TurnRow) -> Record:
    body = decode(row.body)
    message = restore_message(body) if "role" in body else None
    plain = {name: body[name] for name in _PLAIN_STEP_FIELDS if name in body}
    at, access = datetime.fromisoformat(body["at"]), to_access(body.get("access"))
    step = Step(at, message, body.get("hidden", False), access, force=body.get("force", False), **plain)
    previous, previous_run = body["back"]
    return Record(
        row.id,
        row.parent,
        row.depth,
        step,
        Totals(*body["totals"]),
        previous,
        previous_run,
        body.get("origin"),
        None if row.trail is None else decode(row.trail),
        body.get("result", {}),
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    """One write to a story. A turn with no message has ``None`` for its role, texts and speaker.

    ``changes`` is the Change Log and ``rejected`` lists the commands that were dropped. ``origin`` is
    the turn that an edit or a delete copied this one from. Ids rise along every path.
    """

    id: int
    parent: int | None
    role: str | None
    text: str | None
    display_text: str | None
    speaker: str | None
    at: datetime
    hidden: bool
    access: Access
    changes: list[Change]
    rejected: list[Rejection]
    origin: int | None
    route: str | None
    # The input of a routine action, which leaves no message.
    action: str | None
    reasoning: str | None
    # Give each to ``session.image``.
    images: list[str]
    # As OpenAI's API has them.
    tool_calls: list[dict[str, Any]]
    tool_call_id: str | None
    meta: Any
    # How many turns lie between it and the root, itself included.
    depth: int
    is_greeting: bool


def to_turn(record: Record) -> Turn:
    message, route = record.message, record.step.route
    return Turn(
        id=record.id,
        parent=record.parent,
        role=message.role if message else None,
        text=message.text if message else None,
        display_text=record.reading.display_text if message else None,
        speaker=message.speaker if message else None,
        at=record.at,
        hidden=record.hidden,
        access=record.access,
        changes=[
            Change(op, path, deepcopy(old), deepcopy(new), reason)
            for op, path, old, new, reason in record.result.get("changes", ())
        ],
        rejected=[Rejection(*rejection) for rejection in record.result.get("rejected", ())],
        origin=record.origin,
        route=route.get("route") if route else None,
        reasoning="\n\n".join(filter(None, (record.step.reasoning, record.reading.reasoning))) or None,
        images=[image.url for image in message.images] if message else [],
        tool_calls=[call.to_openai() for call in message.tool_calls] if message else [],
        tool_call_id=message.tool_call_id if message else None,
        meta=deepcopy(record.step.meta),
        action=route.get("text") if route and not message else None,
        depth=record.depth,
        is_greeting=record.step.greeting is not None,
    )
