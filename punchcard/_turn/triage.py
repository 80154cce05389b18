"""Sorts a player's input into a routine action, an event or ordinary chat."""

from dataclasses import replace
from typing import Any

from .._access import GLOBAL
from .._assets.preset.model import Preset, TriageRule
from .._base.json import plain_json
from .._base.message import replace_names
from .._base.meter import Meter
from .._memory.consolidate.batch import event_draft
from .._memory.rules.events import describe, event_type
from .._memory.rules.names import Cast
from .._memory.rules.text import Sentence, split_sentences
from .._story import Record, Step, Timeline, Writer
from .commit import Commit
from .engine import Engine

# A model may be wrong, and a routine action leaves no message, so it never decides that for a longer text.
_LONGEST_GUESSED_ROUTINE = 120
_PURPOSES = {
    "chat": "ordinary talk or narration",
    "event": "something that changes the story, such as a fight, a discovery, a promise or an arrival",
}
_EVENT = TriageRule(match=".", route="event")


def choose_rule(engine: Engine, timeline: Timeline, text: str, preset: Preset | None) -> TriageRule | None:
    """``None`` for ordinary chat. It may wait for a model, so call it outside any transaction."""
    rules, meter = (preset or timeline.setup(timeline.head()).preset).triage, Meter(engine.limits)
    for rule in rules:
        if rule.pattern.test(text, meter):
            return rule
    if not text.strip():
        return None
    short = len(text) <= _LONGEST_GUESSED_ROUTINE
    named = {rule.name: rule for rule in rules if rule.name and (short or rule.route != "routine")}
    purposes = _PURPOSES | {name: rule.description or name for name, rule in named.items()}
    return (named | {"event": _EVENT}).get(
        engine.consolidator.guess_route(timeline, text, purposes) or "chat"
    )


def take_route(commit: Commit, step: Step, rule: TriageRule | None) -> Record:
    """Write the input in ``step`` as ``rule`` says. Ops that do not fit are rejected, never raised."""
    message = step.message
    assert message is not None
    if rule is None:
        return commit.append(replace(step, route={"route": "chat"}))
    route: dict[str, Any] = {"route": rule.route, "rule": rule.name, "show": list(rule.show)}
    if rule.route == "routine":
        access = None if step.access == GLOBAL else step.access.to_json()
        route |= {"speaker": message.speaker, "text": message.text, "access": access}
        step = Step(step.at)
    step = replace(
        step,
        ops=plain_json(rule.ops, "ops") or None,
        route={name: value for name, value in route.items() if value or name == "text"},
    )
    record = commit.append(step, forgiving=True)
    if rule.route == "event":
        _record_event(commit.writer, record, rule.name)
    return record


def _record_event(writer: Writer, record: Record, name: str | None) -> None:
    message, setup = record.message, writer.timeline.setup(record)
    assert message is not None
    text = replace_names(message.text, setup.char(message.speaker), setup.user)
    kind = name or next(filter(None, map(event_type, split_sentences(text))), "event")
    whole = Sentence(0, message.speaker, " ".join(text.split()), frozenset())
    happening = describe(whole, kind, Cast([*setup.cards, setup.user]))
    writer.anchor([event_draft(record, happening, record.access, "triage")])
