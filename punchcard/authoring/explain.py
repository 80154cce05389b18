"""Where a prompt's tokens went, how it differs from another, and how much of it stays cached."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from difflib import unified_diff
from typing import Any, NamedTuple

from .. import LoreDecision, MemoryDecision, Prompt, ScriptRun, Section, Session
from ..errors import counted
from .lore import Fate, fates

_HISTORY = "history"
_MOST_NAMED = 8


class _Sent(NamedTuple):
    message: dict[str, Any]
    label: str
    tokens: int


@dataclass(frozen=True, slots=True)
class CachedPrefix:
    """``broken_by`` is a section's label, or ``None`` if the later prompt only adds to the earlier.

    It is an upper bound, as providers cache in blocks and only above a minimum size.
    """

    tokens: int
    share: float
    broken_by: str | None
    reason: str
    before_history: bool


def cached_prefix(earlier: Prompt, later: Prompt, count: Callable[[str], int]) -> CachedPrefix:
    old, new = _lines(earlier), _lines(later)
    same = 0
    while same < min(len(old), len(new)) and old[same].message == new[same].message:
        same += 1
    tokens = sum(line.tokens for line in new[:same])
    label, reason = None, ""
    if same < len(old):
        label, reason = _culprit(old, new, same)
        if same < len(new) and old[same].message | {"content": ""} == new[same].message | {"content": ""}:
            shared = shared_start(old[same].message["content"], new[same].message["content"])
            tokens += min(count(shared), new[same].tokens)
    labels = [line.label for line in new]
    is_early = label not in (None, _HISTORY) and _HISTORY in labels and same <= labels.index(_HISTORY)
    is_early = is_early and any(line.label == _HISTORY for line in old)
    return CachedPrefix(tokens, tokens / later.tokens if later.tokens else 1.0, label, reason, is_early)


def _lines(prompt: Prompt) -> list[_Sent]:
    return list(map(_Sent, prompt.messages, prompt.trace.labels, prompt.trace.message_tokens))


def shared_start(first: str, second: str) -> str:
    pairs = enumerate(zip(first, second, strict=False))
    return first[: next((index for index, (one, other) in pairs if one != other), len(second))]


def _culprit(old: list[_Sent], new: list[_Sent], index: int) -> tuple[str, str]:
    was, now = old[index], new[index] if index < len(new) else None
    if now is not None and now.label == was.label:
        if was.label != _HISTORY:
            return was.label, "its text changed"
        is_cut = all(line.label != _HISTORY for line in new[:index])
        return _HISTORY, "its oldest messages were cut" if is_cut else "an earlier message reads differently"
    if now is not None and now.label != _HISTORY and all(line.label != now.label for line in old[index:]):
        return now.label, "it is new"
    if all(line.label != was.label for line in new[index:]):
        return was.label, "it is gone"
    if now is not None and now.label != _HISTORY:
        return now.label, "it moved up"
    return was.label, "it moves down as the chat grows"


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    """``sections`` are in the prompt's order, then the dropped. ``resolved`` has only the deepest paths."""

    tokens: int
    budget: int
    sections: list[Section]
    lore: list[Fate]
    memories: list[MemoryDecision]
    resolved: list[str]
    cache: CachedPrefix | None
    warnings: list[str]
    scripts: list[ScriptRun] = field(default_factory=list)


def explain(session: Session, prompt: Prompt, earlier: Prompt | None = None) -> Explanation:
    trace = prompt.trace
    return Explanation(
        tokens=prompt.tokens,
        budget=trace.budget,
        sections=_in_order([*trace.sections, *lore_over_budget(prompt)], trace.labels),
        lore=fates(prompt),
        memories=list(trace.memories),
        resolved=_deepest(trace.resolved),
        cache=None if earlier is None else cached_prefix(earlier, prompt, session.count_tokens),
        warnings=trace.warnings,
        scripts=list(trace.scripts),
    )


def lore_over_budget(prompt: Prompt) -> Iterator[Section]:
    """A dropped section for the entries that the scan cut. No message held them, so the trace has none."""
    cut: dict[str, list[LoreDecision]] = {}
    for decision in prompt.trace.lore:
        if decision.code in ("budget", "book_budget") and not decision.in_prompt:
            cut.setdefault(decision.reason.removeprefix("it "), []).append(decision)
    for cause, entries in cut.items():
        names = ", ".join(each.name for each in entries[:_MOST_NAMED]) + "…" * (len(entries) > _MOST_NAMED)
        yield Section(
            label="lore",
            role="system",
            tokens=sum(each.tokens for each in entries),
            kept=False,
            messages=0,
            dropped=len(entries),
            reason=f"{counted(len(entries), 'entry')} {cause}: {names}",
            file="",
            line=0,
            text="",
        )


def _in_order(sections: list[Section], labels: list[str]) -> list[Section]:
    places: dict[str, int] = {}
    for place, label in enumerate(labels):
        # Squashed messages join their labels.
        for each in (label, *label.split(" + ")):
            places.setdefault(each, place)
    return sorted(sections, key=lambda section: (not section.kept, places.get(section.label, len(labels))))


def _deepest(paths: list[str]) -> list[str]:
    parents = {path.rpartition(".")[0] for path in paths}
    return [path for path in paths if path not in parents]


@dataclass(frozen=True, slots=True)
class TokenChange:
    label: str
    before: int
    after: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Difference:
    """``lines`` is a unified diff, empty if the two would be sent alike."""

    lines: list[str]
    total: TokenChange
    sections: list[TokenChange]
    lore_added: list[str]
    lore_removed: list[str]
    cache: CachedPrefix


def compare(session: Session, first: Prompt, second: Prompt, names: tuple[str, str]) -> Difference:
    before, after = _tokens(first), _tokens(second)
    old_lore, new_lore = _lore(first), _lore(second)
    return Difference(
        lines=text_diff(transcript(first), transcript(second), names),
        total=TokenChange("total", first.tokens, second.tokens),
        sections=[
            TokenChange(label, before[label], after[label])
            for label in {**before, **after}
            if before[label] != after[label]
        ],
        lore_added=[name for entry, name in new_lore.items() if entry not in old_lore],
        lore_removed=[name for entry, name in old_lore.items() if entry not in new_lore],
        cache=cached_prefix(first, second, session.count_tokens),
    )


def transcript(prompt: Prompt) -> str:
    """Each message under its role and name: all that is sent, and nothing else."""
    return "\n".join(
        f"── {' '.join(filter(None, (message['role'], message.get('name'))))} ──\n{message['content']}\n"
        for message in prompt.messages
    )


def text_diff(old: str, new: str, names: tuple[str, str]) -> list[str]:
    return list(unified_diff(old.split("\n"), new.split("\n"), *names, n=2, lineterm=""))


def _tokens(prompt: Prompt) -> Counter[str]:
    tokens: Counter[str] = Counter()
    for section in prompt.trace.sections:
        tokens[section.label] += section.tokens * section.kept
    return tokens


def _lore(prompt: Prompt) -> dict[tuple[str, int | str], str]:
    return {(fate.book, fate.uid): fate.name for fate in fates(prompt) if fate.in_prompt}
