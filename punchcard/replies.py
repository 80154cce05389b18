"""Adds a message, with the effects of the prompt that it answers."""

from dataclasses import replace
from datetime import UTC, datetime

from .access import HOST, NARRATOR, to_access
from .configuration import check_name
from .errors import ConflictError, UsageError
from .limits import Limits
from .prompt.effects import Effects
from .store.variables import GlobalVariables
from .timeline import Message, Record, Setup, Step, Viewpoint, Writer, rewrite
from .timeline.record import ROLES

NARRATOR_NAME = "Narrator"


def check_text(text: object, limits: Limits) -> str:
    if not isinstance(text, str):
        raise UsageError(f"a message's text must be a str, not {type(text).__name__}")
    if len(text) * 4 > limits.message_bytes:
        size = len(text) if len(text) > limits.message_bytes else len(text.encode("utf-8", "surrogatepass"))
        limits.check("message_bytes", size, "the message's size in bytes")
    return str(text)


def check_time(at: object) -> datetime:
    """A time with no zone is taken as UTC, so that it means the same on every machine."""
    if not isinstance(at, datetime):
        raise UsageError(f"at: give a datetime, not {type(at).__name__}")
    return at if at.utcoffset() is not None else at.replace(tzinfo=UTC)


def compose(
    setup: Setup, role: str, text: str, speaker: str | None, *, hidden: bool = False, access: object = None
) -> Message:
    if role not in ROLES:
        raise UsageError(f"role: {role!r} is not one of {', '.join(ROLES)}")
    if speaker is None:
        speaker = {"user": setup.user, "system": NARRATOR_NAME}.get(role) or setup.first
    speaker = NARRATOR_NAME if speaker in (NARRATOR, HOST) else check_name(speaker, "speaker")
    audience = setup.scene_access(speaker) if access is None else to_access(access)
    return Message(role, text, speaker, bool(hidden), audience)


def answer(writer: Writer, step: Step, effects: Effects) -> Record:
    """Add ``step`` as the reply to the prompt that had these effects."""
    timeline = writer.timeline
    for record in timeline.walk(writer.head):
        if record.id == effects.turn:
            break
        if record.message is not None or record.id < effects.turn:
            raise ConflictError(
                f"the prompt is from turn {effects.turn}, and the story has moved on: render again"
            )
    store_globals(writer, effects)
    step = replace(
        step, variables=effects.variables or None, unset=effects.unset or None, timers=effects.timers
    )
    if effects.mode != "continue":
        return writer.append(step)
    continued = next((record for record, _ in Viewpoint(timeline, writer.head, effects.actor).shown()), None)
    if continued is None:
        return writer.append(step)
    return rewrite(writer, continued, _joined(continued.step, step, timeline.backend.limits))


def store_globals(writer: Writer, effects: Effects) -> None:
    variables = GlobalVariables(writer.timeline.db, writer.timeline.row.tenant)
    # In one order for every writer, or two could each hold a row that the other waits for.
    for name in sorted([*effects.global_variables, *effects.global_unset]):
        if name in effects.global_variables:
            variables[name] = effects.global_variables[name]
        else:
            variables.pop(name, None)


def with_text(step: Step, text: str) -> Step:
    assert step.message is not None
    greeting = None if step.greeting is None else ""
    return replace(step, message=replace(step.message, text=text), greeting=greeting)


def _joined(first: Step, rest: Step, limits: Limits) -> Step:
    assert first.message is not None and rest.message is not None
    unset = rest.unset or []
    kept = {name: value for name, value in (first.variables or {}).items() if name not in unset}
    return replace(
        with_text(first, check_text(first.message.text + rest.message.text, limits)),
        variables={**kept, **(rest.variables or {})} or None,
        unset=[*(first.unset or ()), *unset] or None,
        timers=first.timers if rest.timers is None else rest.timers,
    )
