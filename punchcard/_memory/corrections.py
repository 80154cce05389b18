"""Keeps what was once true from standing above, or without, what replaced it."""

from collections.abc import Container, Iterator
from dataclasses import replace
from datetime import datetime

from .._access import Viewer
from .._story import Record, TurnPath
from .._story.sql.items import MOST_DEPTHS, drawn_from
from . import repository
from .consolidate.batch import covers
from .entry import MEMORY, NOTE, Memory
from .request import MESSAGE, Hit
from .sheet import replaced_ids

_LONGEST_CHAIN = 64


def corrected(hits: list[Hit], path: TurnPath, viewer: Viewer, now: datetime, k: int) -> list[Hit]:
    """Each correction goes just above the best hit that it outdates, with that hit's score."""
    corrections = dict(_of_messages(hits, path, viewer, now)) | dict(_of_entries(hits, path))
    if not corrections:
        return hits
    by_id = {hit.id: hit for hit in hits}
    ordered: dict[str, Hit] = {}
    for hit in hits:
        if (memory := corrections.get(hit.id)) and memory.id not in ordered:
            # The message that a fact was drawn from says it as well as the fact does.
            told = None if memory.source == NOTE else by_id.get(f"{MESSAGE}-{memory.turn_id}")
            correction = told or by_id.get(memory.id) or _as_hit(memory)
            ordered.setdefault(correction.id, replace(correction, score=hit.score))
        ordered.setdefault(hit.id, hit)
    return list(ordered.values())[:k]


def is_noted(quote: str, depth: int, path: TurnPath, shown: Container[str]) -> bool:
    """Whether a note of the same exchange says it too, and is either ``shown`` or no longer true."""
    message = path.record_at(depth)
    for turn, id in drawn_from(path.timeline.db, path.timeline.number, MEMORY, _exchange(message, path)):
        note = repository.entry(path, id)
        if note is None or note.source != NOTE or note.turn_id != turn:
            continue
        if id in shown or (note.superseded_by and covers(note.access, message.access)):
            from .rules.cues import subjects_in

            said = subjects_in(note.content) - subjects_in(" ".join(note.entities))
            if said and 2 * len(said & subjects_in(quote)) >= len(said):
                return True
    return False


def _exchange(message: Record, path: TurnPath) -> list[int]:
    """The depths of a message and of its reply: the next shown one, or a hidden one right after it."""
    return [message.depth, min(message.depth + 1, path.head.depth), path.depth_of_message(1, message)]


def _of_messages(
    hits: list[Hit], path: TurnPath, viewer: Viewer, now: datetime
) -> Iterator[tuple[str, Memory]]:
    """A superseded entry outdates the message that it came from, or that its reply answered."""
    timeline = path.timeline
    exchanges = [
        (hit, _exchange(timeline.record(hit.turn_id or 0), path)) for hit in hits if hit.kind == MESSAGE
    ]
    depths = sorted({depth for _, exchange in exchanges for depth in exchange})
    for start in range(0, len(depths), MOST_DEPTHS):
        rows = drawn_from(timeline.db, timeline.number, MEMORY, depths[start : start + MOST_DEPTHS])
        for turn, id in dict.fromkeys(rows):
            old = repository.entry(path, id)
            if old is None or old.turn_id != turn or not viewer.sees(old.access):
                continue
            if (new := _successor(old, path)) and new.is_current(now) and viewer.sees(new.access):
                depth = timeline.record(turn).depth
                for hit, exchange in exchanges:
                    is_source = depth in (exchange if old.source == NOTE else exchange[:1])
                    if is_source and _says(hit.content, old, new):
                        yield hit.id, new


def _of_entries(hits: list[Hit], path: TurnPath) -> Iterator[tuple[str, Memory]]:
    """A secret note leaves the entry that it overrules in force, for those who do not know better."""
    ids = [hit.id for hit in hits if hit.kind == MEMORY]
    for id in ids if len(ids) > 1 else ():
        if note := repository.entry(path, id):
            yield from ((old, note) for old in replaced_ids(note))


def _successor(memory: Memory, path: TurnPath) -> Memory | None:
    last: Memory | None = None
    for _ in range(_LONGEST_CHAIN):
        id = (last or memory).superseded_by
        if id is None or (last := repository.entry(path, id)) is None:
            break
    return last


def _says(text: str, old: Memory, new: Memory) -> bool:
    """Whether it has a word of the old entry that the new one lacks, and so is no mere repeat of either."""
    from .search.terms import terms

    return not (set(terms(old.content)) - set(terms(new.content))).isdisjoint(terms(text))


def _as_hit(memory: Memory) -> Hit:
    return Hit(
        id=memory.id,
        kind=MEMORY,
        content=memory.content,
        score=0,
        turn_id=memory.turn_id,
        at=memory.created_at,
        type=memory.type,
    )
