"""A turn as it is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ..access import GLOBAL, Access, to_access
from ..state import display_text
from ..store.codec import decode, encode
from ..store.turns import TurnRow

ROLES = ("system", "user", "assistant")

Trail = list[list[int]]


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    text: str
    speaker: str
    hidden: bool = False
    access: Access = GLOBAL
    # What readers derive from the message, such as its printed form and token count.
    memo: dict[object, Any] = field(default_factory=dict, compare=False, repr=False, init=False)

    @property
    def display_text(self) -> str:
        if self.role != "assistant":
            return self.text
        if "display" not in self.memo:
            self.memo["display"] = display_text(self.text)
        shown: str = self.memo["display"]
        return shown


@dataclass(frozen=True, slots=True)
class Step:
    """What a caller asked for: all that is needed to take the turn again on another branch."""

    at: datetime
    message: Message | None = None
    ops: list[Any] | None = None
    force: bool = False
    patch: Mapping[str, Any] | None = None
    actor: str | None = None
    # The keys of ``Snapshot.config`` that change.
    config: Mapping[str, Any] | None = None
    variables: Mapping[str, Any] | None = None
    unset: list[str] | None = None
    timers: Any = None
    # A greeting as its author wrote it; empty if the message's own text is the one to parse.
    greeting: str | None = None
    route: Mapping[str, Any] | None = None
    # Fields of an imported message that only its export needs.
    extra: Mapping[str, Any] | None = None


_PLAIN_STEP_FIELDS = (
    "ops",
    "patch",
    "actor",
    "config",
    "variables",
    "unset",
    "timers",
    "greeting",
    "route",
    "extra",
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
    previous_scene: int | None
    origin: int | None
    trail: Trail | None
    # What the step did: "oplog", "patchlog", "changes" and "rejected"; the root's "tree" and "patches".
    result: Mapping[str, Any]

    @property
    def message(self) -> Message | None:
        return self.step.message

    @property
    def at(self) -> datetime:
        return self.step.at

    @property
    def last_shown(self) -> int | None:
        """The id of the newest message that is not hidden, at or before this turn."""
        message = self.step.message
        return self.id if message is not None and not message.hidden else self.previous


def to_row(record: Record) -> TurnRow:
    step, totals = record.step, record.totals
    body: dict[str, Any] = {
        "at": step.at.isoformat(),
        "totals": [totals.messages, totals.shown, totals.size, totals.played],
        "back": [record.previous, record.previous_scene],
    }
    if message := step.message:
        body |= {"role": message.role, "speaker": message.speaker, "text": message.text}
        if message.hidden:
            body["hidden"] = True
        if message.access is not GLOBAL:
            body["access"] = message.access.to_json()
    for name in _PLAIN_STEP_FIELDS:
        if (value := getattr(step, name)) is not None:
            body[name] = value
    if step.force:
        body["force"] = True
    if record.origin is not None:
        body["origin"] = record.origin
    if record.result:
        body["result"] = record.result
    trail = None if record.trail is None else encode(record.trail)
    return TurnRow(record.id, record.parent, record.depth, trail, encode(body))


def from_row(row: TurnRow) -> Record:
    body = decode(row.body)
    message = None
    if "role" in body:
        access = to_access(body.get("access"))
        message = Message(body["role"], body["text"], body["speaker"], body.get("hidden", False), access)
    plain = {name: body[name] for name in _PLAIN_STEP_FIELDS if name in body}
    step = Step(datetime.fromisoformat(body["at"]), message, force=body.get("force", False), **plain)
    previous, previous_scene = body["back"]
    return Record(
        row.id,
        row.parent,
        row.depth,
        step,
        Totals(*body["totals"]),
        previous,
        previous_scene,
        body.get("origin"),
        None if row.trail is None else decode(row.trail),
        body.get("result", {}),
    )
