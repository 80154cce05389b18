"""Duplicates and contradictions among facts, and beliefs held up to the facts."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from ..entry import CONSOLIDATION, fingerprint
from ..rules.claim import contradicts
from ..rules.facts import Reading
from ..rules.text import STOP_WORDS, words
from .batch import covers
from .llm_tasks import LlmTasks
from .report import Report
from .working_set import WorkingEntry

_DOUBT = 0.3
_CONFIRMED = 0.9
_RIVALS = 16
_ALIKE = 0.5


def merge_duplicates(
    readings: Mapping[WorkingEntry, Reading], beliefs: set[WorkingEntry], report: Report
) -> None:
    latest: dict[object, WorkingEntry] = {}
    for new, reading in readings.items():
        memory = new.memory
        kind = "belief" if new in beliefs else memory.type
        # Two people may hold one belief, and an event may happen twice.
        gist = (reading.slot, reading.value) if reading.is_one_claim and kind == "fact" else reading.wording
        key = (kind, memory.access, gist, memory.created_at.date() if kind == "event" else None)
        if key in latest:
            _merge(latest[key], new, report)
        latest[key] = new


def resolve_conflicts(facts: Mapping[WorkingEntry, Reading], report: Report) -> None:
    slots: dict[str, list[tuple[WorkingEntry, str]]] = {}
    for new, reading in facts.items():
        for slot, value in reading.stances:
            rivals = [pair for pair in slots.get(slot, [])[-_RIVALS:] if not pair[0].memory.superseded_by]
            for old, held in rivals:
                if old is not new and contradicts(held, value):
                    _settle(old, new, report, says_more=facts[old].says_more_than(slot))
            slots[slot] = [*rivals, (new, value)]


def ask_about_the_alike(facts: Mapping[WorkingEntry, Reading], tasks: LlmTasks, report: Report) -> None:
    """Two facts that share most of their words, where the rules saw nothing, go to the model once."""
    for old, new in _alike(facts):
        # What a scene gave was compared with the known facts then.
        if old.memory.source == new.memory.source == CONSOLIDATION:
            continue
        if old.memory.superseded_by or not tasks or _pair(old) in new.memory.meta.get("checked", ()):
            continue
        verdict = tasks.compare(old.memory.content, new.memory.content)
        if verdict == "same":
            _merge(old, new, report)
        elif verdict == "contradicts":
            _settle(old, new, report, says_more=False)
        elif verdict:
            _check(new, old)


def weigh_beliefs(readings: Mapping[WorkingEntry, Reading], report: Report) -> None:
    """A belief moves once for each fact that bears on it, and only for one that its holders may know."""
    evidence: dict[str, list[tuple[WorkingEntry, str]]] = {}
    for fact, reading in readings.items():
        for slot, value in reading.stances if fact.memory.type == "fact" else ():
            evidence.setdefault(slot, []).append((fact, value))
    for belief, reading in readings.items():
        for fact, value in evidence.get(reading.slot, ()) if belief.memory.type == "belief" else ():
            memory, agrees = belief.memory, value == reading.value
            bears = agrees or contradicts(value, reading.value)
            if bears and covers(fact.memory.access, memory.access) and _check(belief, fact):
                belief.change(
                    confidence=max(memory.confidence, _CONFIRMED) if agrees else memory.confidence * _DOUBT
                )
                kind, verb = ("confirmed", "borne out") if agrees else ("doubted", "contradicted")
                report.note(
                    kind, memory.content, f"{verb} by: {fact.memory.content}", memory.id, fact.memory.id
                )


def _merge(old: WorkingEntry, new: WorkingEntry, report: Report) -> None:
    before, after = old.memory, new.memory
    # Merged into one that expires sooner, it would be lost too soon.
    if after.expires_at and (before.expires_at is None or after.expires_at < before.expires_at):
        return
    gained: dict[str, Any] = {
        name: tuple(dict.fromkeys(getattr(after, name) + getattr(before, name)))
        for name in ("tags", "entities", "relations")
    }
    gained |= {
        name: max(getattr(after, name), getattr(before, name))
        for name in ("importance", "confidence", "decay_rate")
    }
    if "about" in before.meta:
        gained["meta"] = {**after.meta, "about": {**before.meta["about"], **after.meta.get("about", {})}}
    if any(getattr(after, name) != value for name, value in gained.items()):
        new.change(old, **gained)
    old.change(new, superseded_by=after.id)
    report.note("merged", before.content, f"repeated by: {after.content}", before.id, after.id)


def _settle(old: WorkingEntry, new: WorkingEntry, report: Report, *, says_more: bool) -> None:
    before, after = old.memory, new.memory
    known_to_all = covers(after.access, before.access)
    if known_to_all and not says_more:
        old.change(new, superseded_by=after.id)
        report.note("conflict", before.content, f"superseded by: {after.content}", before.id, after.id)
    # The mark goes on the less visible of the two, where it gives nothing away.
    elif _check(old, new) if known_to_all else covers(before.access, after.access) and _check(new, old):
        why = "it says more than that" if known_to_all else "not everyone who knows it may know that"
        reason = f"contradicted by: {after.content} Both stand, as {why}"
        report.note("conflict", before.content, reason, before.id, after.id)


def _check(entry: WorkingEntry, against: WorkingEntry) -> bool:
    """Mark the pair as seen. False if it was already."""
    checked = entry.memory.meta.get("checked", [])
    if _pair(against) in checked:
        return False
    entry.change(against, meta={**entry.memory.meta, "checked": [*checked, _pair(against)]})
    return True


def _pair(entry: WorkingEntry) -> str:
    return fingerprint(entry.memory.id, entry.memory.content)


def _alike(facts: Mapping[WorkingEntry, Reading]) -> Iterator[tuple[WorkingEntry, WorkingEntry]]:
    topics = {entry: set(words(entry.memory.content)) - STOP_WORDS for entry in facts}
    holders: dict[object, list[WorkingEntry]] = {}
    for new, own in topics.items():
        lists = [holders.setdefault((new.memory.access, word), []) for word in sorted(own)]
        for old, shared in Counter(old for each in lists for old in each[-_RIVALS:]).most_common(1):
            understood = facts[old].is_one_claim and facts[new].is_one_claim
            if not understood and shared > 1 and shared >= _ALIKE * len(own | topics[old]):
                yield old, new
        for each in lists:
            each.append(new)
