"""Sorts a player's input into a routine action, an event or ordinary chat."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...access import GLOBAL
from ...assets.triage_rule import TriageRule
from ...meter import Meter
from ...names import replace_names
from ...store.codec import plain_json
from ...timeline import Record, Step, Writer
from .adviser import Adviser
from .batch import event_draft
from .rules.events import describe, event_type
from .rules.names import Cast
from .rules.text import Sentence, split_sentences

# A model may be wrong, and a routine action leaves no message, so it never decides that for a longer text.
_LONGEST_GUESSED_ROUTINE = 120
_PURPOSES = {
    "chat": "ordinary talk or narration",
    "event": "something that changes the story, such as a fight, a discovery, a promise or an arrival",
}
_EVENT = TriageRule(match=".", route="event")


def choose_rule(text: str, rules: Sequence[TriageRule], adviser: Adviser, meter: Meter) -> TriageRule | None:
    """``None`` for ordinary chat."""
    for rule in rules:
        if rule.pattern.test(text, meter):
            return rule
    if not adviser or not text.strip():
        return None
    short = len(text) <= _LONGEST_GUESSED_ROUTINE
    named = {rule.name: rule for rule in rules if rule.name and (short or rule.route != "routine")}
    purposes = _PURPOSES | {name: rule.description or name for name, rule in named.items()}
    return (named | {"event": _EVENT}).get(adviser.route(text, purposes) or "chat")


def take_route(writer: Writer, step: Step, rule: TriageRule | None) -> Record:
    """Write the input in ``step`` as ``rule`` says. Ops that do not fit are rejected, never raised."""
    message = step.message
    assert message is not None
    if rule is None:
        return writer.append(replace(step, route={"route": "chat"}))
    route: dict[str, Any] = {"route": rule.route, "rule": rule.name, "show": list(rule.show)}
    if rule.route == "routine":
        access = None if message.access == GLOBAL else message.access.to_json()
        route |= {"speaker": message.speaker, "text": message.text, "access": access}
    step = replace(
        step,
        message=None if rule.route == "routine" else message,
        ops=plain_json(rule.ops, "ops") or None,
        route={name: value for name, value in route.items() if value or name == "text"},
    )
    record = writer.move(writer.add(writer.head, step, copy=bool(step.ops)))
    if rule.route == "event":
        _record_event(writer, record, rule.name)
    return record


def _record_event(writer: Writer, record: Record, name: str | None) -> None:
    message, setup = record.message, writer.timeline.setup(writer.timeline.snapshot(record))
    assert message is not None
    text = replace_names(message.text, setup.char(message.speaker), setup.user)
    kind = name or next(filter(None, map(event_type, split_sentences(text))), "event")
    whole = Sentence(0, message.speaker, " ".join(text.split()), frozenset())
    happening = describe(whole, kind, Cast([*setup.cards, setup.user]))
    writer.anchor([event_draft(record, happening, message.access, "triage")])
