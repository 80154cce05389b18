"""Reads the memory entries that are in force on a path. Nothing here filters by actor."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from .._base.json import decode
from .._story import Draft, Record, Timeline, TurnPath, Writer, in_force, items
from .._story.sql import sessions
from .._story.sql.items import ItemRow, newest_of_many, newest_versions, versions, versions_of_many
from .entry import MEMORY, Memory, from_body
from .events import EVENT

USAGE, ARCHIVE = "usage", "archive"

# No story can have this id. Its session holds the memories of the tenant as a whole.
TENANT_SESSION = ""
_AFTER_THE_STORYS = 2**30
_UNUSED = 0, None


Usage = tuple[int, datetime | None]


def usage(path: TurnPath, id: str) -> Usage:
    """The count of accesses on this path, and the time of the last."""
    rows = newest_versions(path.timeline.db, path.timeline.number, USAGE, id)
    return next(filter(None, (_usage_in(path, row) for row in rows)), _UNUSED)


def _usages(path: TurnPath, ids: Sequence[str]) -> dict[str, Usage]:
    """Of the story's own entries that were ever used. The newest count is seldom on another branch."""
    rows = newest_of_many(path.timeline.db, path.timeline.number, USAGE, ids, of=MEMORY)
    return {row.key: _usage_in(path, row) or usage(path, row.key) for row in rows}


def _usage_in(path: TurnPath, row: ItemRow) -> Usage | None:
    if row.body is None or not path.holds(row.turn, row.depth):
        return None
    count, last = decode(row.body)
    return count, datetime.fromisoformat(last)


def count_accesses(writer: Writer, turn: Record, ids: Sequence[str], now: datetime) -> None:
    used = _usages(writer.timeline.path(turn), ids)
    writer.anchor(Draft(USAGE, id, [used.get(id, _UNUSED)[0] + 1, now.isoformat()], turn) for id in ids)


def is_tenants(timeline: Timeline) -> bool:
    return timeline.row.id == TENANT_SESSION


def tenant_path(timeline: Timeline) -> TurnPath | None:
    """The memories that a story shares with its tenant's others, if any were ever written."""
    row = None if is_tenants(timeline) else sessions.find(timeline.db, timeline.row.tenant, TENANT_SESSION)
    if row is None:
        return None
    shared = Timeline(timeline.store, row)
    position = shared.position()
    return shared.path(shared.record(position.head)) if position.last_item else None


def with_tenants(path: TurnPath) -> list[TurnPath]:
    shared = tenant_path(path.timeline)
    return [path] if shared is None else [path, shared]


def story_time(path: TurnPath, now: datetime) -> float:
    """The clock that memories age by: seconds of play in a story, and plain time outside one."""
    return now.timestamp() if is_tenants(path.timeline) else path.head.totals.played


def entry(path: TurnPath, id: str) -> Memory | None:
    rows = versions(path.timeline.db, path.timeline.number, MEMORY, id)
    return in_force_of(path, [row for row in rows if path.holds(row.turn, row.depth)])


def as_written(path: TurnPath, ids: Sequence[str]) -> dict[str, Memory]:
    """Those of the entries that are in force, read together and without their counts of accesses."""
    by_id = items.by_key(versions_on(path, ids))
    return {id: memory for id, rows in by_id.items() if (memory := _written(path, rows))}


def versions_on(path: TurnPath, ids: Sequence[str]) -> list[ItemRow]:
    rows = versions_of_many(path.timeline.db, path.timeline.number, MEMORY, ids)
    return [row for row in rows if path.holds(row.turn, row.depth)]


def many(path: TurnPath, ids: Sequence[str]) -> dict[str, Memory]:
    """As ``entry`` for each, in a few statements."""
    found = as_written(path, ids)
    used = _usages(path, list(found))
    return {id: _with_usage(memory, used.get(id, _UNUSED)) for id, memory in found.items()}


def entries(path: TurnPath) -> list[Memory]:
    """Oldest first, with the expired and the superseded. Linear in the story's memories."""
    by_id = items.by_key(items.rows_on(path, MEMORY))
    return [memory for rows in by_id.values() if (memory := in_force_of(path, rows))]


def place(path: TurnPath, memory: Memory) -> int:
    """A number that rises along a story's entries and then its tenant's, and that no later write changes."""
    shared = tenant_path(path.timeline) if memory.turn_id is None else None
    path = shared or path
    rows = versions(path.timeline.db, path.timeline.number, MEMORY, memory.id)
    first = min((row.seq for row in rows if path.holds(row.turn, row.depth)), default=0)
    return first + (_AFTER_THE_STORYS if shared else 0)


def version_in_force(rows: list[ItemRow]) -> ItemRow | None:
    """None if it was forgotten everywhere, which no later work on any branch may undo."""
    return None if any(row.body is None and not row.depth for row in rows) else in_force(rows)


def _written(path: TurnPath, rows: list[ItemRow]) -> Memory | None:
    row = version_in_force(rows)
    if row is None or row.body is None:
        return None
    first_turn = None if is_tenants(path.timeline) else min(each.turn for each in rows)
    return from_body(Memory, row.key, decode(row.body), first_turn)


def in_force_of(path: TurnPath, rows: list[ItemRow]) -> Memory | None:
    memory = _written(path, rows)
    return memory and _with_usage(memory, usage(path, memory.id))


def _with_usage(memory: Memory, used: Usage) -> Memory:
    return replace(memory, access_count=used[0], last_accessed=used[1]) if used[0] else memory


def first_unarchived(path: TurnPath) -> int:
    """The depth at which a prompt's history may start."""
    row = next(items.rows_on(path, ARCHIVE), None)
    return int(decode(row.body)) if row and row.body else 0


def has_anything_to_recall(path: TurnPath, window: int) -> bool:
    """Answers without the index, so that a short story never loads it."""
    if window:
        return True
    # With the whole story in the window, only what was not drawn from its messages is news.
    rows = (row for kind in (MEMORY, EVENT) for row in items.rows_on(path, kind))
    return (
        any(row.since is None and row.body is not None for row in rows)
        or tenant_path(path.timeline) is not None
    )
