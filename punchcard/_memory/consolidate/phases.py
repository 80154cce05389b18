"""Memory consolidation. Each phase is saved before the next, and finds nothing to do a second time."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from ..._story import TurnPath
from .. import repository
from ..checks import folded
from ..entry import CONSOLIDATION, DAY, QUOTE, Memory, Relation, access_boost, decayed, fingerprint
from ..rules.facts import Reading, read_memory, read_quote, sounds_unsure
from ..rules.names import Cast
from ..rules.text import split_sentences
from ..versions import mark_of
from .conflicts import ask_about_the_alike, merge_duplicates, resolve_conflicts, weigh_beliefs
from .learning import BELIEF_CONFIDENCE, annotate
from .llm_tasks import LlmTasks
from .report import Report, render_digest
from .working_set import WorkingEntry, WorkingSet

# A smaller loss is not worth a new version. None is lost: it is counted with the next.
_LEAST_DECAY = 0.001
_FADING = 0.3


def rank(memory: Memory) -> float:
    return memory.importance * memory.confidence * (1 + access_boost(memory))


class Consolidation:
    def __init__(self, path: TurnPath, now: datetime, cast: Cast, tasks: LlmTasks, report: Report) -> None:
        self._working_set = WorkingSet(path, now)
        self._cast = cast
        self._tasks = tasks
        self._report = report
        self._readings: dict[WorkingEntry, Reading] = {}
        self._unread: list[WorkingEntry] = []
        self._beliefs: set[WorkingEntry] = set()

    def run(self, yield_or_cancel: Callable[[], None]) -> None:
        for phases in ((self._collect, self._filter), (self._extract, self._classify), (self._decay,)):
            for phase in phases:
                yield_or_cancel()
                phase()
            self._working_set.save()
        ranked = sorted(
            (each.memory for each in reversed(self._working_set.current())), key=rank, reverse=True
        )
        self._report.digest = render_digest(ranked)

    def _collect(self) -> None:
        working_set = self._working_set
        expired = [
            each for each in working_set.entries if (end := each.memory.expires_at) and end <= working_set.now
        ]
        working_set.remove(expired)
        for memory in (each.memory for each in expired):
            self._report.note(
                "expired", memory.content, f"expired on {memory.expires_at:%Y-%m-%d}", memory.id
            )
        for each in working_set.current():
            if each.memory.source != "entity" and not each.is_summary and not each.memory.pinned:
                memory = each.memory
                unread = memory.meta.get("read") != fingerprint(memory.content)
                is_quote = QUOTE in memory.tags and not unread
                read = read_quote if is_quote else read_memory
                self._readings[each] = read(memory.content, self._cast)
                if unread:
                    self._unread.append(each)
                if memory.type == "belief" or (
                    unread and memory.type == "fact" and sounds_unsure(memory.content)
                ):
                    self._beliefs.add(each)

    def _filter(self) -> None:
        merge_duplicates(self._standing(), self._beliefs, self._report)
        resolve_conflicts(self._facts(), self._report)
        if self._tasks:
            ask_about_the_alike(self._facts(), self._tasks, self._report)

    def _extract(self) -> None:
        """Entities and relations, from each text that is new or was rewritten."""
        for each in (each for each in self._unread if not each.memory.superseded_by):
            memory, claims = each.memory, list(self._readings[each].claims)
            unsure = self._tasks and not claims
            advice = self._tasks.extract(split_sentences(memory.content)) if unsure else None
            names, relations, about = annotate(memory.content, advice[0] if advice else claims, self._cast)
            for named in advice[1] if advice else ():
                names.append(named.name)
                about.setdefault(named.name, {})["type"] = named.type
            if names or advice or "read" in memory.meta or each in self._beliefs:
                _annotate(each, names, relations, about)
                self._report.count("annotated", bool(names))

    def _classify(self) -> None:
        for each in self._standing().keys() & self._beliefs:
            if each.memory.type == "fact":
                each.change(type="belief", confidence=min(each.memory.confidence, BELIEF_CONFIDENCE))
                self._report.count("reclassified")
        weigh_beliefs(self._standing(), self._report)

    def _decay(self) -> None:
        working_set = self._working_set
        time = repository.story_time(working_set.path, working_set.now)
        for each in working_set.current():
            memory = each.memory
            left = decayed(memory, time, working_set.now)
            if memory.confidence - left >= _LEAST_DECAY:
                each.change(confidence=left, decayed_at=time)
                each.depth = working_set.path.head.depth
                self._report.count("decayed")
                if left < _FADING <= memory.confidence:
                    days = (time - memory.decayed_at) / DAY
                    reason = (
                        f"its confidence fell from {memory.confidence:.2f} to {left:.2f} in {days:.0f} days"
                    )
                    self._report.note("faded", memory.content, reason, memory.id)

    def _standing(self) -> dict[WorkingEntry, Reading]:
        return {each: reading for each, reading in self._readings.items() if not each.memory.superseded_by}

    def _facts(self) -> dict[WorkingEntry, Reading]:
        standing = self._standing().items()
        return {
            each: read for each, read in standing if each.memory.type == "fact" and each not in self._beliefs
        }


def _annotate(
    entry: WorkingEntry, names: list[str], relations: list[Relation], about: dict[str, Any]
) -> None:
    """Replace what was found in the earlier text, and keep all that a person gave."""
    memory = entry.memory
    meta = dict(memory.meta)
    earlier = meta.get("found", ())
    all_found = memory.source == CONSOLIDATION and "found" not in meta
    given_names = [] if all_found else [name for name in memory.entities if name not in earlier]
    given = [] if all_found else [each for each in memory.relations if mark_of(each) not in earlier]
    names = [name for name in dict.fromkeys(names) if name.casefold() not in folded(given_names)]
    relations = [each for each in dict.fromkeys(relations) if each not in given]
    meta |= {"read": fingerprint(memory.content), "found": [*names, *map(mark_of, relations)], "about": about}
    if not about:
        del meta["about"]
    entry.change(entities=(*given_names, *names), relations=(*given, *relations), meta=meta)
