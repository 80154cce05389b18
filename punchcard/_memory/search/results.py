"""From the index's candidates to hits: the graph's bonus, decay and importance, then the reranker."""

import math
import re
from bisect import insort
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from heapq import heapify, heappop, heappush
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

from ..._access import Viewer
from ..._story import Timeline, TurnPath, items
from ..._story.sql.items import MOST_DEPTHS, sole_sources, versions
from .. import repository
from ..entry import DAY, MEMORY, MOST_BOOST, NOTE, Memory, access_boost, decayed, from_body, standalone
from ..events import EVENT, Event
from ..models import rerank
from ..repository import is_tenants
from ..request import MESSAGE, Hit, Recalled, Request

if TYPE_CHECKING:
    from .table import Array

RERANKED = 30
_POINTS_PER_LOGIT = 0.3
_LARGEST_LOGIT = 12
# Points are squeezed into 0 to 1; a plain good match has about this many.
_GOOD_MATCH = 10
# A memory that has faded altogether still outranks what does not match.
_FADED = 0.7
_IMPORTANCE = 0.2
# A summary touches many subjects, and says little of each.
_SUMMARY = 0.6
_MOST_WEIGHT = (1 + _IMPORTANCE / 2) * (1 + MOST_BOOST)

# A question with many answers: "What has Ann painted?", "Who are her friends?"
_ASKS_FOR_A_LIST = re.compile(r"\b(?:has|have|are)\b|哪些")
_ASKS_FOR_A_TIME = re.compile(r"\d|^\W*(?:when|how long)\b", re.IGNORECASE)
_BONUS = 1.0
# What was drawn from one message says no more than that message, and lacks its neighbours.
_RETOLD, _RETOLD_IN_CHAT = 0.6, 0.8


class Candidate(NamedTuple):
    points: float
    path: TurnPath
    # "memory <id>" or "event <id>"; empty for a message.
    key: str
    turn: int
    # It is the message of its turn, or was drawn from that message alone.
    retells_turn: bool
    # Where the passage lies in its message.
    span: tuple[int, int]


class Linked(NamedTuple):
    candidate: Candidate
    # Its answer or its question.
    partner: Candidate | None
    corrections: list[Candidate]
    # The keys of what was drawn from its message or the reply to it, and may since have been superseded.
    withdrawn: list[str]


def choose_hits(
    candidates: Iterable[Candidate], viewer: Viewer, request: Request, now: datetime
) -> list[Hit]:
    """``candidates`` come best first, and are read from the store only while one could still get in."""
    wanted = max(request.k, RERANKED) if request.reranker else request.k
    chosen: list[Hit] = []
    repeats: list[Hit] = []
    told: set[int] = set()
    read: set[int] = set()
    for candidate in candidates:
        if not candidate.key:
            # A message is found by its best passage.
            if candidate.turn in read:
                continue
            read.add(candidate.turn)
        bar = chosen[wanted - 1].score if len(chosen) >= wanted else 0
        if candidate.points * _MOST_WEIGHT <= bar:
            break
        if (candidate.key or candidate.points > bar) and (hit := _read(candidate, viewer, now)):
            is_repeat = candidate.retells_turn and candidate.turn in told
            insort(repeats if is_repeat else chosen, hit, key=lambda each: -each.score)
            if candidate.retells_turn:
                told.add(candidate.turn)
    # What only retells a turn that is already there fills the places that are left.
    hits = (chosen + repeats)[:wanted]
    if request.reranker and hits:
        hits = _reranked(hits, request.reranker, request.query)
    hits = sorted(hits, key=lambda hit: -hit.score)[: request.k]
    return list(map(_squeezed, hits))


def choose_recalled(
    found: Sequence[Linked], heard: "Array", viewer: Viewer, request: Request, now: datetime
) -> Iterator[Recalled]:
    """Best first. A message is read from the store only once it is the next, and gives its passage."""

    entries = _entries([each.candidate for each in found])

    def passage(candidate: Candidate, why: str) -> Recalled | None:
        known = entries.get((candidate.path, candidate.key))
        if (hit := _read(candidate, viewer, now, known, for_prompt=True)) is None:
            return None
        since = len(heard) - int(heard.searchsorted(hit.turn_id or 0, "right"))
        if not candidate.key:
            return Recalled(
                replace(hit, content=hit.content[slice(*candidate.span)]), why, since, candidate.span
            )
        return Recalled(hit, why, since, retells=candidate.turn if candidate.retells_turn else None)

    def read(linked: Linked) -> Recalled | None:
        candidate, partner, corrections, withdrawn = linked
        candidate = traced(candidate)
        if candidate.key and candidate.retells_turn:
            candidate = candidate._replace(points=candidate.points * _RETOLD_IN_CHAT)
        if (recalled := passage(candidate, "it fits the last messages")) is None:
            return None
        successors = (_successor(candidate, key, viewer, now) for key in withdrawn)
        beside = [
            partner and passage(partner, "it and a hit are a question and its answer"),
            *(passage(each, "it may correct a hit") for each in (*corrections, *successors) if each),
        ]
        return recalled._replace(beside=tuple(filter(None, beside)))

    chosen = _by_score(found, read)
    if request.reranker and (every := list(chosen)):
        hits = _reranked([each.hit for each in every[:RERANKED]], request.reranker, request.query)
        every[:RERANKED] = [each._replace(hit=hit) for each, hit in zip(every, hits, strict=False)]
        chosen = iter(sorted(every, key=lambda each: -each.hit.score))
    return (
        each._replace(
            hit=_squeezed(each.hit),
            beside=tuple(other._replace(hit=_squeezed(other.hit)) for other in each.beside),
        )
        for each in chosen
    )


def _entries(candidates: Sequence[Candidate]) -> dict[tuple[TurnPath, str], Memory]:
    """Read together, as most are needed, and on PostgreSQL each statement is a round trip."""
    ids: dict[TurnPath, list[str]] = {}
    for each in candidates:
        kind, _, id = each.key.partition(" ")
        if kind == MEMORY:
            ids.setdefault(each.path, []).append(id)
    return {
        (path, f"{MEMORY} {id}"): memory
        for path, own in ids.items()
        for id, memory in repository.many(path, list(dict.fromkeys(own))).items()
    }


def _by_score(found: Sequence[Linked], read: Callable[[Linked], Recalled | None]) -> Iterator[Recalled]:
    """One that is not yet read waits at the best score that it could have."""
    waiting: list[tuple[float, int, Recalled | None]] = [
        (-each.candidate.points * (_MOST_WEIGHT if each.candidate.key else 1), place, None)
        for place, each in enumerate(found)
    ]
    heapify(waiting)
    while waiting:
        _, place, recalled = heappop(waiting)
        if recalled is not None:
            yield recalled
        elif recalled := read(found[place]):
            heappush(waiting, (-recalled.hit.score, place, recalled))


def _successor(claim: Candidate, key: str, viewer: Viewer, now: datetime) -> Candidate | None:
    """The entry that now stands in for the one with this key."""
    kind, _, id = key.partition(" ")
    memory = repository.entry(claim.path, id) if kind == MEMORY else None
    if memory and memory.source != NOTE and memory.turn_id != claim.turn:
        return None
    seen = {id}
    while memory and viewer.sees(memory.access) and memory.superseded_by and memory.superseded_by not in seen:
        seen.add(memory.superseded_by)
        memory = repository.entry(claim.path, memory.superseded_by)
    if memory is None or memory.id == id:
        return None
    return claim._replace(key=f"{MEMORY} {memory.id}", retells_turn=False)


def _squeezed(hit: Hit) -> Hit:
    return replace(hit, score=1 - math.exp(-hit.score / _GOOD_MATCH))


def _read(
    candidate: Candidate,
    viewer: Viewer,
    now: datetime,
    known: Memory | None = None,
    *,
    for_prompt: bool = False,
) -> Hit | None:
    """The store has the last word on text and access: an item may have changed since it was ranked."""
    points, path, key, turn, *_ = candidate
    kind, _, id = key.partition(" ")
    if kind == MEMORY:
        memory = known or repository.entry(path, id)
        if memory is None or not memory.is_current(now) or not viewer.sees(memory.access):
            return None
        score = points * _weight(memory, path, now)
        content, at = standalone(memory, memory.content) if for_prompt else memory.content, memory.created_at
        return Hit(
            id=id, kind=kind, content=content, score=score, turn_id=memory.turn_id, at=at, type=memory.type
        )
    if kind == EVENT:
        item = items.get(path, EVENT, id)
        if item is None or not viewer.sees((event := from_body(Event, id, item.body)).access):
            return None
        return Hit(
            id=id, kind=kind, content=event.summary, score=points, turn_id=turn, at=event.at, type=event.type
        )
    record = path.timeline.record(turn)
    if (message := record.message) is None or not viewer.sees(record.access):
        return None
    return Hit(
        id=f"{MESSAGE}-{turn}",
        kind=MESSAGE,
        content=record.display_text,
        score=points,
        turn_id=turn,
        at=record.at,
        type=message.role,
        speaker=message.speaker,
    )


def _weight(memory: Memory, path: TurnPath, now: datetime) -> float:
    time = repository.story_time(path, now)
    if not repository.is_tenants(path.timeline):
        # The pause since the last turn counts as the next turn will count it.
        time += min(max((now - max(path.head.at, memory.updated_at)).total_seconds(), 0), DAY)
    strength = _FADED + (1 - _FADED) * decayed(memory, time, now)
    importance = 1 + _IMPORTANCE * (memory.importance - 0.5)
    return strength * importance * (1 + access_boost(memory)) * (_SUMMARY if memory.type == "summary" else 1)


def _reranked(hits: list[Hit], model: str, query: str) -> list[Hit]:
    """The cross-encoder sees no neighbours or dates, and does worse alone; so it adds to the points."""
    logits = rerank(
        model, query, [f"{hit.speaker}: {hit.content}" if hit.speaker else hit.content for hit in hits]
    )
    gains = (
        _POINTS_PER_LOGIT * (min(max(logit, -_LARGEST_LOGIT), _LARGEST_LOGIT) + _LARGEST_LOGIT)
        for logit in logits
    )
    return [replace(hit, score=hit.score + gain) for hit, gain in zip(hits, gains, strict=True)]


def traced(candidate: Candidate) -> Candidate:
    """A fact still retells its message once decay has written a version of it at a later turn."""
    kind, _, id = candidate.key.partition(" ")
    if kind != MEMORY or candidate.retells_turn:
        return candidate
    path = candidate.path
    rows = versions(path.timeline.db, path.timeline.number, MEMORY, id)
    rows = [row for row in rows if path.holds(row.turn, row.depth)]
    if rows and all(row.since == rows[-1].depth for row in rows) and not is_tenants(path.timeline):
        return candidate._replace(turn=rows[-1].turn, retells_turn=True)
    return candidate


def with_bonus(candidates: Iterator[Candidate], timeline: Timeline, query: str) -> Iterator[Candidate]:
    """A question with many answers, such as what someone has done, matches much talk as well as the deeds."""
    best = list(islice(candidates, MOST_DEPTHS))
    depths = [timeline.record(each.turn).depth for each in best if not each.key]
    is_list = _ASKS_FOR_A_LIST.search(query) and not _ASKS_FOR_A_TIME.search(query)
    kinds = (MEMORY, EVENT) if depths and is_list else ()
    sources = {turn for kind in kinds for turn in sole_sources(timeline.db, timeline.number, kind, depths)}
    for place, each in enumerate(best):
        if not each.key and each.turn in sources:
            best[place] = each._replace(points=each.points + _BONUS)
        elif each.key and each.retells_turn:
            best[place] = each._replace(points=max(each.points * _RETOLD, best[-1].points))
    return chain(sorted(best, key=lambda each: -each.points), candidates)
