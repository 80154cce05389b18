"""Turns a prompt that an author has seen into a scenario, and plays that to see it hold."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import jsonpatch
from jsonpointer import JsonPointer

from .. import HOST, NARRATOR, Preset, Prompt, Scenario, Session
from .checks import check, section_sizes
from .lore import fates
from .runner import played

_MOST_VALUES = 100
_QUOTED_CHARACTERS = 60
_CARD_TEXTS = ("description", "personality", "scenario", "system_prompt", "post_history_instructions")


@dataclass(frozen=True, slots=True)
class Recording:
    """``differing`` has the sections that the scenario's own clock, dice or memory gave another text."""

    scenario: Scenario
    failures: list[str]
    differing: list[str]


def record(
    session: Session,
    prompt: Prompt,
    preset: Preset,
    *,
    same: Collection[str],
    contains: Sequence[str] = (),
    not_contains: Sequence[str] = (),
    **fields: Any,
) -> Recording:
    """``same`` may hold ``lore``, ``state`` and ``sections``. ``fields`` has its ``name``, and more keys."""
    trace = prompt.trace
    actor = "narrator" if trace.actor == NARRATOR else trace.actor
    story = Scenario.of(session, at=trace.turn, actor=actor, mode=trace.mode, **fields)
    if not preset.triage:
        story = Scenario.read(story.model_dump(exclude={"chat": {"__all__": {"triage"}}}))
    expect: dict[str, Any] = {"contains": list(contains), "not_contains": list(not_contains)}
    if "lore" in same:
        expect |= {"lore": [fate.name for fate in fates(prompt) if fate.in_prompt], "other_lore": False}
    if "state" in same:
        expect["state"] = dict(islice(_values(prompt.punchcards.state.to_display(), ()), _MOST_VALUES))

    def judged(replayed: Session, own: Prompt) -> Recording:
        if "sections" in same:
            expect["contains"] += _card_quotes(own)
            expect.update(sections=section_sizes(own), max_tokens=math.ceil(own.tokens * 1.1))
        scenario = Scenario.read({**story.model_dump(), "expect": expect})
        failures = [failure.message for failure in check(scenario, replayed, own)]
        differing = dict.fromkeys(label for label, _ in sorted(_texts(prompt) ^ _texts(own)))
        return Recording(scenario, failures, list(differing))

    with played(story, preset) as (replayed, own, _):
        ops = jsonpatch.make_patch(_whole_state(replayed), _whole_state(session, trace.turn)).patch
        if not ops:
            return judged(replayed, own)
    # A card that joined or changed on the way, say, gives the replay other values.
    fields = story.model_dump()
    story = Scenario.read({**fields, "chat": [*fields["chat"], {"apply": ops, "force": True}]})
    with played(story, preset) as (replayed, own, _):
        return judged(replayed, own)


def _whole_state(session: Session, at: int | None = None) -> object:
    return session.punchcards(actor=HOST, at=at).state.to_display()


def _texts(prompt: Prompt) -> set[tuple[str, str]]:
    pairs = zip(prompt.trace.labels, prompt.messages, strict=True)
    return {(label, str(message["content"])) for label, message in pairs}


def _card_quotes(prompt: Prompt) -> list[str]:
    """The opening words of each of the card's texts that the prompt holds."""
    card, text = prompt.punchcards.character, prompt.text
    lines = (str(card.get(name) or "").strip().partition("\n")[0] for name in _CARD_TEXTS)
    quotes = (line[:_QUOTED_CHARACTERS].strip() for line in lines)
    return [quote for quote in quotes if quote and quote in text]


def _values(node: object, keys: tuple[str, ...]) -> Iterator[tuple[str, object]]:
    if isinstance(node, Mapping) and (node or not keys):
        for key, value in node.items():
            yield from _values(value, (*keys, key))
    elif all(map(str.isidentifier, keys)) and keys[0] != "state":
        yield ".".join(keys), node
    else:
        yield JsonPointer.from_parts(keys).path, node
