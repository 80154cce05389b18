"""Memories, events, summaries and their kin: anchored to a turn, and true on every path through it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from .._base.json import decode
from .record import Record
from .sql import items
from .sql.items import ItemRow
from .timeline import Timeline, TurnPath

_LAST_SEQ = 2**31 - 1


@dataclass(frozen=True, slots=True)
class Draft:
    """A version to write. A ``body`` of ``None`` removes the item from ``turn`` on.

    A derived item gives ``since``, the depth of its first source; its last source is ``turn``. A body
    holds no turn id or depth, because an edit copies it to another turn as it is.
    """

    kind: str
    key: str
    body: Any
    turn: Record
    since: int | None = None


@dataclass(frozen=True, slots=True)
class Item:
    seq: int
    kind: str
    key: str
    turn: int
    depth: int
    since: int | None
    body: Any

    @classmethod
    def of(cls, row: ItemRow) -> "Item":
        body = None if row.body is None else decode(row.body)
        return cls(row.seq, row.kind, row.key, row.turn, row.depth, row.since, body)


class _Version(Protocol):
    @property
    def seq(self) -> int: ...
    @property
    def depth(self) -> int: ...
    @property
    def since(self) -> int | None: ...


V = TypeVar("V", bound=_Version)


def in_force(versions: Iterable[V]) -> V | None:
    """Of one item's versions on a path, the newest; but late derived work never undoes a later turn's."""
    winner: V | None = None
    for version in sorted(versions, key=lambda each: each.seq):
        if winner is None or version.since is None or version.depth >= winner.depth:
            winner = version
    return winner


def by_key(rows: Iterable[ItemRow]) -> dict[str, list[ItemRow]]:
    """The items, and each one's versions, in the order written."""
    versions: dict[str, list[ItemRow]] = {}
    for row in sorted(rows):
        versions.setdefault(row.key, []).append(row)
    return versions


def get(path: TurnPath, kind: str, key: str) -> Item | None:
    """The version in force, unless it is a removal."""
    rows = items.versions(path.timeline.db, path.timeline.number, kind, key)
    row = in_force(row for row in rows if path.holds(row.turn, row.depth))
    return None if row is None or row.body is None else Item.of(row)


def every(path: TurnPath, kind: str) -> list[Item]:
    """All that are in force, in the order first written. Linear in the kind: not for a turn's path."""
    winners = map(in_force, by_key(rows_on(path, kind)).values())
    return [Item.of(row) for row in winners if row is not None and row.body is not None]


def deepest(path: TurnPath, kind: str, depth: int | None = None) -> Iterator[Item]:
    """Every version on the path, removals too, from ``depth`` back toward the root. Lazy."""
    return map(Item.of, rows_on(path, kind, depth))


def written_after(timeline: Timeline, seq: int, limit: int) -> list[Item]:
    """Versions on every branch, in the order written."""
    return [Item.of(row) for row in items.after(timeline.db, timeline.number, seq, limit)]


def rows_on(path: TurnPath, kind: str, depth: int | None = None, *, floor: int = 0) -> Iterator[ItemRow]:
    before = (path.head.depth if depth is None else min(depth, path.head.depth), _LAST_SEQ)
    size = 4
    while True:
        rows = items.deepest(path.timeline.db, path.timeline.number, kind, before, size)
        yield from (row for row in rows if row.depth >= floor and path.holds(row.turn, row.depth))
        if len(rows) < size or rows[-1].depth < floor:
            return
        before, size = (rows[-1].depth, rows[-1].seq), min(size * 4, 1024)


def rows_from(path: TurnPath, kind: str, depth: int) -> Iterator[ItemRow]:
    """From ``depth`` on toward the head, read only as far as they are wanted."""
    span = 64
    while depth <= path.head.depth:
        yield from reversed(list(rows_on(path, kind, depth + span - 1, floor=depth)))
        depth, span = depth + span, span * 4


def to_copy(path: TurnPath, changed: Record) -> list[ItemRow]:
    """The items from ``changed`` on that do not derive from it, which an edit takes to the new branch."""
    db, session = path.timeline.db, path.timeline.number
    # A copy is newer than its original, and must not win where the original had lost.
    newest_shared: dict[tuple[str, str], int] = {}

    def overruled(row: ItemRow) -> bool:
        if (row.kind, row.key) not in newest_shared:
            shared = (
                other.seq
                for other in items.versions(db, session, row.kind, row.key)
                if other.since is None and other.depth < changed.depth and path.holds(other.turn, other.depth)
            )
            newest_shared[row.kind, row.key] = next(shared, 0)
        return newest_shared[row.kind, row.key] > row.seq

    rows = [
        row
        for kind in items.kinds(db, session)
        for row in rows_on(path, kind, floor=changed.depth)
        if row.since is None or row.since > changed.depth
    ]
    return sorted((row for row in rows if not overruled(row)), key=lambda row: row.seq)
