"""Each version of an entry is stored whole, but stands only for what it changed in the one beneath it."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import Any

from .._access import narrowest_json
from .._base.json import decode, encode
from .._story import TurnPath, in_force
from .._story.sql.items import ItemRow, versions
from .entry import CONSOLIDATION, MEMORY, Memory, Relation, fingerprint, from_body, to_body

_ABSENT = object()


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
    written = decode(row.body)
    body = _changed(decode(base.body), decode(old.body), written)
    if body.get("access") != written.get("access"):
        # It was written trusting the access that the dropped version gave.
        body["access"] = narrowest_json(each.get("access") for each in (written, body))
    return row._replace(body=encode(body))


def restated(path: TurnPath, old: Memory, new: Memory) -> list[ItemRow]:
    """The versions at turns after the head, each with the change from ``old`` to ``new``.

    The newest version is in force, so without these ``new`` would undo all that those turns changed.
    """
    timeline, head = path.timeline, path.head
    every = versions(timeline.db, timeline.number, MEMORY, old.id)[::-1]
    rows = []
    for place, row in enumerate(every):
        if row.depth > head.depth:
            own = timeline.path(timeline.record(row.turn))
            newer = (each for each in every[place:] if each.since is None and each.depth < row.depth)
            if own.holds(head.id, head.depth) and not any(own.holds(each.turn, each.depth) for each in newer):
                rows.append(_restated(row, _plain(old), _plain(new)))
    return rows


def _restated(later: ItemRow, old: dict[str, Any], new: dict[str, Any]) -> ItemRow:
    if later.body is None:
        return later
    base = decode(later.body)
    body = _changed(base, old, new)
    if _secret(new) != _secret(old) != _secret(base):
        # Neither writer knew of the other's text, or of the other's access.
        body["access"] = narrowest_json(each.get("access") for each in (new, base))
    return later._replace(body=encode(body))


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


def _plain(memory: Memory) -> Any:
    """As it reads back from a row, with lists for its tuples."""
    return decode(encode(to_body(memory)))


def _secret(body: dict[str, Any]) -> tuple[object, object]:
    return body["content"], body.get("access")


def _changed(base: dict[str, Any], old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Of what consolidation found in any of their texts, only what is in the one that stands is kept."""
    text = (base if new.get("content") == old.get("content") else new).get("content", "")

    def cleaned(body: dict[str, Any]) -> Any:
        return (
            body if body.get("content", "") == text else _plain(reworded(from_body(Memory, "", body), text))
        )

    return _merged(*map(cleaned, (base, old, new)))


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
