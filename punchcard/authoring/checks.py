"""Holds a prompt against what a scenario expects."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from .. import HOST, Prompt, Scenario, Session
from ..errors import NotFoundError, StateError, did_you_mean
from .lore import LoreAnswer, fates, why

_CONTEXT = 60
_LIKENESS = 0.6
_LEAST_SLACK = 4


@dataclass(frozen=True, slots=True)
class Failure:
    """``check`` is the key of ``expect``, ``subject`` the item of it, and ``diff`` the lines to show."""

    check: str
    message: str
    subject: str = ""
    diff: list[str] = field(default_factory=list)


def check(scenario: Scenario, session: Session, prompt: Prompt) -> Iterator[Failure]:
    """Every key of its ``expect`` but ``snapshot``."""
    expect = scenario.expect
    yield from (_missing(text, session, prompt) for text in expect.contains if text not in prompt.text)
    yield from (_unwanted(text, prompt) for text in expect.not_contains if text in prompt.text)
    if expect.max_tokens is not None and prompt.tokens > expect.max_tokens:
        kept = sorted((each for each in prompt.trace.sections if each.kept), key=lambda each: -each.tokens)
        largest = ", ".join(f"{each.label} {each.tokens:,}" for each in kept[:4])
        message = (
            f"the prompt has {prompt.tokens:,} tokens, more than {expect.max_tokens:,} (largest: {largest})"
        )
        yield Failure("max_tokens", message)
    if expect.lore is not None:
        yield from _lore(expect.lore, session, prompt)
    # An empty ``lore`` has reported every entry already.
    if not expect.other_lore and expect.lore != {}:
        yield from _other_lore(expect.lore or {}, prompt)
    if expect.sections is not None:
        yield from _sections(expect.sections, section_sizes(prompt))
    if expect.state:
        yield from _state(expect.state, prompt.punchcards.state.to_display(), "")
    for path in expect.not_resolved:
        yield from _not_resolved(path, session, prompt)


def _missing(text: str, session: Session, prompt: Prompt) -> Failure:
    message = f"{text!r} is not in the prompt"
    if cause := _where_it_went(text, session, prompt):
        return Failure("contains", f"{message}: {cause}", text)
    candidates = [_closest(text, each["content"]) for each in prompt.messages]
    alike = [(near, likeness) for likeness, near in candidates if likeness >= _LIKENESS]
    if not alike:
        labels = ", ".join(dict.fromkeys(prompt.trace.labels)) or "nothing"
        return Failure("contains", f"{message}, which holds: {labels}", text)
    words = set(text.split())
    near, _ = max(alike, key=lambda each: (len(words.intersection(each[0].split())), each[1]))
    diff = [*(f"-{line}" for line in text.split("\n")), *(f"+{line}" for line in near.split("\n"))]
    return Failure("contains", f"{message}; the closest is", text, diff)


def _where_it_went(text: str, session: Session, prompt: Prompt) -> str:
    trace = prompt.trace
    for section in trace.sections:
        if not section.kept and text in section.text:
            return f"it is in the message {section.label!r}, which did not fit the budget"
    for book in session.configuration(at=trace.turn).books(HOST).values():
        for entry in book.entries:
            if text in entry.content:
                for answer in why(session, prompt, entry.title):
                    if not answer.fate.in_prompt:
                        return f"it is in the lore entry {entry.title!r}, which is left out: {_cause(answer)}"
    for message in reversed(prompt.punchcards.history):
        if (trace.window_start is None or message.id < trace.window_start) and text in message.display_text:
            return "it is in a message of the chat that the prompt does not reach back to"
    return ""


def _closest(text: str, content: str) -> tuple[float, str]:
    """The stretch of ``content`` around the longest run that it shares with ``text``, in whole words."""
    wanted, there = text[:2000].lower(), content.lower()
    run = SequenceMatcher(None, wanted, there, autojunk=False).find_longest_match()
    start = max(run.b - run.a, 0)
    end = start + len(text)
    if "\n" not in text:
        start = max(start, content.rfind("\n", 0, run.b + 1) + 1)
        end = min(end, (content + "\n").find("\n", min(run.b + 1, len(content))))
    likeness = SequenceMatcher(None, wanted, there[start:end][:2000], autojunk=False).ratio()
    last = min(end + _CONTEXT, len(content))
    while end < last and not content[end].isspace():
        end += 1
    return likeness, content[start:end]


def _unwanted(text: str, prompt: Prompt) -> Failure:
    for label, message in zip(prompt.trace.labels, prompt.messages, strict=True):
        before, found, after = message["content"].partition(text)
        if found:
            around = before.rpartition("\n")[2][-_CONTEXT:] + text + after.partition("\n")[0][:_CONTEXT]
            diff = [f"+{line}" for line in around.split("\n")]
            return Failure("not_contains", f"{text!r} is in the prompt, in the message {label!r}", text, diff)
    return Failure("not_contains", f"{text!r} is in the prompt, across two messages", text)


def _lore(wanted: Mapping[str, bool], session: Session, prompt: Prompt) -> Iterator[Failure]:
    if not wanted:
        wanted = {fate.name: False for fate in fates(prompt) if fate.in_prompt}
    for name, is_wanted in wanted.items():
        try:
            found = why(session, prompt, name)
        except NotFoundError as error:
            yield Failure("lore", str(error), name)
            continue
        answers = [
            each for each in found if name.casefold() in (each.fate.name.casefold(), str(each.fate.uid))
        ]
        present = [each for each in answers if each.fate.in_prompt]
        if not answers:
            yield Failure(
                "lore", f"no lore entry is named {name!r}. Did you mean {found[0].fate.name!r}?", name
            )
        elif is_wanted and not present:
            yield Failure("lore", f"{name!r} is not in the prompt: {_cause(answers[0])}", name)
        elif present and not is_wanted:
            yield Failure("lore", f"{name!r} is in the prompt: {_cause(present[0])}", name)


def _other_lore(named: Mapping[str, bool], prompt: Prompt) -> Iterator[Failure]:
    known = {name.casefold() for name in named}
    for fate in fates(prompt):
        if fate.in_prompt and known.isdisjoint((fate.name.casefold(), str(fate.uid))):
            yield Failure("other_lore", f"{fate.name!r} is in the prompt too: {fate.reason}")


def section_sizes(prompt: Prompt) -> dict[str, int]:
    """A message with no label counts under its file, as its line moves with every edit."""
    sizes: Counter[str] = Counter()
    for section in prompt.trace.sections:
        if section.kept and section.tokens:
            is_unnamed = section.label == f"{section.file}:{section.line}"
            sizes[section.file if is_unnamed else section.label] += section.tokens
    return dict(sizes)


def _sections(wanted: Mapping[str, int], found: Mapping[str, int]) -> Iterator[Failure]:
    for label in {**wanted, **found}:
        if label not in found:
            yield Failure("sections", f"the prompt has no section {label!r}", label)
        elif label not in wanted:
            yield Failure("sections", f"the prompt has a new section, {label!r}, of {found[label]:,} tokens")
        elif abs(found[label] - wanted[label]) > max(wanted[label] / 10, _LEAST_SLACK):
            message = f"the section {label!r} has {found[label]:,} tokens, not about {wanted[label]:,}"
            yield Failure("sections", message, label)


def _cause(answer: LoreAnswer) -> str:
    keys = f" (its keys: {', '.join(answer.keys)})" if answer.fate.code == "no_match" else ""
    return f"{answer.fate.reason}{keys}. {answer.hint}".rstrip()


def _state(wanted: Mapping[str, Any], actual: Any, above: str) -> Iterator[Failure]:
    """A mapping needs only the keys that it names; anything else must be equal."""
    for key, expected in wanted.items():
        path = f"{above}.{key}" if above else key
        try:
            value = Scenario.value_at(actual, key)
        except StateError as error:
            yield Failure("state", f"{path}: {error.cause}", key)
            continue
        if expected and isinstance(expected, Mapping) and isinstance(value, Mapping):
            yield from _state(expected, value, path)
        elif not _equal(expected, value):
            old, new = (json.dumps(each, ensure_ascii=False) for each in (expected, value))
            yield Failure("state", f"{path} has another value", key, [f"-{path}: {old}", f"+{path}: {new}"])


def _equal(expected: Any, value: Any) -> bool:
    """Python takes ``true`` for 1."""
    if isinstance(expected, list) and isinstance(value, list):
        return len(expected) == len(value) and all(map(_equal, expected, value))
    if isinstance(expected, Mapping) and isinstance(value, Mapping):
        return expected.keys() == value.keys() and all(_equal(expected[key], value[key]) for key in value)
    return isinstance(expected, bool) == isinstance(value, bool) and expected == value


def _not_resolved(path: str, session: Session, prompt: Prompt) -> Iterator[Failure]:
    (root, *keys), resolved = path.split("."), prompt.trace.resolved
    if root not in (names := dir(prompt.punchcards)):
        hint = did_you_mean(root, names) or f"Did you mean 'state.{path}'?"
        yield Failure(
            "not_resolved", f"a template has no name {root!r}, so this could never fail. {hint}", path
        )
    elif found := [each for each in resolved if each == path or each.startswith(f"{path}.")]:
        yield Failure("not_resolved", f"the template resolved {', '.join(found[:8])}", path)
    elif root == "state" and (
        hint := _misspelling(keys, session.punchcards(actor=HOST, at=prompt.trace.turn).state.to_display())
    ):
        yield Failure("not_resolved", f"the state has no {path!r}, so this could never fail. {hint}", path)


def _misspelling(keys: list[str], node: Any) -> str:
    """Against the whole state: what is hidden from the actor is the likeliest thing to name."""
    for key in keys:
        if not isinstance(node, Mapping):
            break
        if key not in node:
            return did_you_mean(key, node)
        node = node[key]
    return ""
