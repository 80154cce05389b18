"""Each version of an entry is stored whole, but stands only for what it changed in the one beneath it."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any

from .._access import narrowest, narrowest_json
from .._base.json import decode, encode
from .._story import Record, TurnPath, in_force
from .._story.sql.items import ItemRow, versions
from .entry import CONSOLIDATION, MEMORY, Memory, Relation, fingerprint, from_body, to_body

_ABSENT = object()
# The fields that can tell a secret, and the one that keeps it.
_GUARDED = ("content", "tags", "entities", "relations", "meta", "access")


def beneath(row: ItemRow, earlier: Sequence[ItemRow]) -> ItemRow | None:
    """Of the versions on its path that were written before it, the one that was in force at its turn."""
    contenders = []
    for each in (each for each in reversed(earlier) if each.depth <= row.depth):
        contenders.append(each)
        # The host's overrules all that are older.
        if each.since is None:
            break
    return in_force(contenders)


def rebased(row: ItemRow, old: ItemRow, base: ItemRow) -> ItemRow:
    """What ``row`` changed in ``old``, done to ``base`` instead."""
    if row.body is None or old.body is None or base.body is None or old.body == base.body:
        return row
    other, was, written = (decode(each) for each in (base.body, old.body, row.body))
    # What consolidation found in a text goes with that text.
    if written.get("content") != was.get("content"):
        other, was = (_reworded(each, written["content"]) for each in (other, was))
    elif other.get("content") != was.get("content"):
        was, written = _unread(was), _unread(written)
    body = _merged(other, was, written)
    if body.get("access") != written.get("access"):
        # It was written trusting the access that the dropped version gave.
        body["access"] = narrowest_json(each.get("access") for each in (written, body))
    return row._replace(body=encode(body))


def updated(path: TurnPath, old: Memory, changes: Mapping[str, Any], start: Record) -> list[ItemRow]:
    """The rows that make ``changes`` from ``start`` on, to an entry that is ``old`` at the path's head.

    The newest version is in force, so each one after ``start`` is written again, or its turn's own changes
    would be undone.
    """
    timeline = path.timeline
    every = versions(timeline.db, timeline.number, MEMORY, old.id)[::-1]
    mine = [row for row in every if path.holds(row.turn, row.depth)]
    base = in_force(row for row in mine if row.depth <= start.depth)
    if base is None:
        # It reaches new turns as it was first written, but is nowhere less secret than it is now.
        base, changes = next(row for row in mine if row.body), {"access": old.access, **changes}
    rows = [_applied(base, old, changes)._replace(turn=start.id, depth=start.depth, since=None)]
    for place, row in enumerate(every):
        if row.depth > start.depth and row is not base:
            own = timeline.path(timeline.record(row.turn))
            newer = (each for each in every[place:] if each.since is None and each.depth < row.depth)
            if own.holds(start.id, start.depth) and not any(own.holds(e.turn, e.depth) for e in newer):
                rows.append(_applied(row, old, changes))
    return rows


def _applied(row: ItemRow, old: Memory, changes: Mapping[str, Any]) -> ItemRow:
    """``changes`` were given by one who saw ``old``, and not this version."""
    if row.body is None:
        return row
    own = from_body(Memory, row.key, decode(row.body))
    new = replace(reworded(own, changes.get("content", own.content)), **changes)
    if changes.keys() & _GUARDED and any(getattr(own, name) != getattr(old, name) for name in _GUARDED):
        new = replace(new, access=narrowest([own.access, changes.get("access", old.access)]))
    return row._replace(body=encode(to_body(new)))


def reworded(memory: Memory, content: str) -> Memory:
    """Less what was found in its old text and is not in the new, which the sheet would go on printing."""
    if "read" not in memory.meta or content == memory.content:
        return memory
    found, text = memory.meta.get("found"), content.casefold()

    def is_stale(mark: str, *names: str) -> bool:
        is_found = memory.source == CONSOLIDATION if found is None else mark in found
        return is_found and any(name.casefold() not in text for name in names)

    meta = {key: value for key, value in memory.meta.items() if key != "about"}
    if found is not None:
        meta["found"] = [each for each in found if each not in memory.entities or not is_stale(each, each)]
    return replace(
        memory,
        entities=tuple(name for name in memory.entities if not is_stale(name, name)),
        relations=tuple(
            each for each in memory.relations if not is_stale(mark_of(each), each.source, each.target)
        ),
        meta=meta,
    )


def mark_of(relation: Relation) -> str:
    """How ``meta["found"]`` lists it."""
    return fingerprint(astuple(relation))


def _reworded(body: dict[str, Any], text: str) -> Any:
    return decode(encode(to_body(reworded(from_body(Memory, "", body), text))))


def _unread(body: dict[str, Any]) -> Any:
    body = _reworded(body, "")
    return body | {"meta": {k: v for k, v in body.get("meta", {}).items() if k not in ("read", "found")}}


def _merged(base: dict[str, Any], old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    result = {}
    for name in new | base:
        value, was, other = (each.get(name, _ABSENT) for each in (new, old, base))
        if value == was:
            value = other
        elif isinstance(value, list) and isinstance(was, list):
            value = [each for each in value if each not in was or (isinstance(other, list) and each in other)]
        elif name in ("meta", "about") and isinstance(value, dict) and isinstance(was, dict):
            value = _merged(other if isinstance(other, dict) else {}, was, value)
        if value is not _ABSENT:
            result[name] = value
    return result
