"""The entries in force on a path, weightiest first: read only as far as wanted, and kept between turns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from .._access import Viewer
from .._base.cache import RANKINGS, Cache
from .._base.json import decode
from .._story import TurnPath
from .._story.items import by_key
from .._story.sql import items, ranks
from .._story.sql.items import ItemRow
from .._story.sql.ranks import TOP, Rank, origin_of, weight_of
from .._story.sql.sessions import Position
from .entry import MEMORY, Memory, from_body
from .repository import is_tenants, version_in_force

_FIRST_PAGE, _LARGEST_PAGE = 16, 256
# Past this much change, reading afresh is cheaper than catching up.
_MOST_CHANGED, _FURTHEST_FORK = 256, 50
_ENTRY_OVERHEAD = 1024
_RANK = attrgetter("rank")


class Standing(NamedTuple):
    """An entry that is not superseded. It may have expired."""

    rank: Rank
    memory: Memory
    # The depth of its first source, or of the turn at which it was added.
    since: int
    # The one turn that it was drawn from, if there is one.
    source: int | None
    # Whether the host wrote or changed it, so that no message holds it.
    is_manual: bool


@dataclass(frozen=True, slots=True)
class _Read:
    # Not its record, which would keep a whole message alive.
    head: int
    position: Position
    # All that rank at ``cursor`` or above; with no cursor, all that there are.
    entries: tuple[Standing, ...] = ()
    cursor: Rank | None = TOP
    # How many were held when the index was last read. New entries may not pile up far beyond that.
    reach: int = 0
    version: object = field(default_factory=object)
    # Of the entries, in bytes.
    size: int = 0


def _size(entries: Iterable[Standing]) -> int:
    return sum([len(each.memory.content) + _ENTRY_OVERHEAD for each in entries])


class Rankings:
    """What has been read, by session and actor. One made on a ``base`` is for a single transaction."""

    def __init__(self, base: "Rankings | None" = None) -> None:
        self._base = base
        self._reads: Cache[tuple[object, ...], _Read] = Cache(RANKINGS)

    def get(self, key: tuple[object, ...]) -> _Read | None:
        return self._reads.get(key) or (self._base.get(key) if self._base else None)

    def put(self, key: tuple[object, ...], read: _Read, *, is_committed: bool) -> None:
        if is_committed or self._base:
            self._reads.put(key, read, read.size + _ENTRY_OVERHEAD)


class Ranking:
    """Leaves out what the actor can never know. An access with a condition is for the caller to judge."""

    def __init__(self, rankings: Rankings, path: TurnPath, position: Position, viewer: Viewer) -> None:
        self._rankings, self._path, self._viewer = rankings, path, viewer
        self._db, self._session = path.timeline.db, path.timeline.number
        earlier = rankings.get((self._session, viewer.actor, viewer.former_names))
        self._read = earlier or _Read(path.head.id, position)
        if earlier and (earlier.head, earlier.position) != (path.head.id, position):
            self._keep(self._caught_up(earlier, position))

    @property
    def version(self) -> object:
        """The same object for as long as the entries are the same."""
        return self._read.version

    def __iter__(self) -> Iterator[Standing]:
        done, size = 0, _FIRST_PAGE
        while True:
            read = self._read
            yield from read.entries[done:]
            if read.cursor is None:
                return
            done = len(read.entries)
            page = ranks.below(self._db, self._session, read.cursor, self._path.head.depth, size)
            standing = self._standing([id for _, id in page])
            found = [each for rank, id in page if (each := standing.get(id)) and each.rank == rank]
            entries, cursor = (*read.entries, *found), page[-1][0] if len(page) == size else None
            self._keep(replace(read, entries=entries, cursor=cursor, reach=len(entries), size=_size(entries)))
            size = min(2 * size, _LARGEST_PAGE)

    def _keep(self, read: _Read) -> None:
        self._read = read
        key = (self._session, self._viewer.actor, self._viewer.former_names)
        self._rankings.put(key, read, is_committed=not self._db.is_writing)

    def _caught_up(self, read: _Read, position: Position) -> _Read:
        head, changed = self._path.head.id, self._changed(read, position)
        if changed is None:
            return _Read(head, position)
        if not changed:
            return _Read(head, position, read.entries, read.cursor, read.reach, read.version, read.size)
        entries, cursor = [each for each in read.entries if each.memory.id not in changed], read.cursor
        found = self._standing(changed).values()
        entries += [each for each in found if cursor is None or each.rank >= cursor]
        entries.sort(key=_RANK, reverse=True)
        if len(entries) > read.reach + _MOST_CHANGED:
            entries = entries[: max(read.reach, _FIRST_PAGE)]
            cursor = entries[-1].rank
        return _Read(head, position, tuple(entries), cursor, read.reach, size=_size(entries))

    def _changed(self, read: _Read, position: Position) -> set[str] | None:
        """The entries with a version that is new, or on only one of the two paths. None if they are many."""
        path, limit = self._path, _MOST_CHANGED + 1
        head = path.timeline.record(read.head)
        earlier = islice(path.timeline.walk(head), _FURTHEST_FORK)
        fork = next((each.depth for each in earlier if path.holds(each.id, each.depth)), None)
        if fork is None:
            return None
        ids = []
        if position.last_item > read.position.last_item:
            rows = items.items_after(
                self._db, self._session, (MEMORY, MEMORY), read.position.last_item, limit
            )
            ids += [row.key for row in rows]
        is_only_new = fork == path.head.depth or path.id_at(fork + 1) > read.position.last_turn
        if fork < head.depth or not is_only_new:
            deepest = max(head.depth, path.head.depth)
            ids += items.keys_between(self._db, self._session, MEMORY, fork + 1, deepest, limit)
        return set(ids) if len(ids) < limit else None

    def _standing(self, ids: Iterable[str]) -> dict[str, Standing]:
        versions = by_key(items.versions_of_many(self._db, self._session, MEMORY, list(dict.fromkeys(ids))))
        return {id: found for id, each in versions.items() if (found := self._in_force(id, each))}

    def _in_force(self, id: str, versions: list[ItemRow]) -> Standing | None:
        path = self._path
        rows = [row for row in versions if path.holds(row.turn, row.depth)]
        row = version_in_force(rows)
        if row is None or row.body is None or not (weight := weight_of(body := decode(row.body))):
            return None
        first = rows[0]
        memory = from_body(Memory, id, body, None if is_tenants(path.timeline) else first.turn)
        if not (memory.access.condition or self._viewer.sees(memory.access)):
            return None
        return Standing(
            Rank(weight, origin_of(row), versions[0].seq),
            memory,
            origin_of(first),
            first.turn if first.since == first.depth else None,
            any(each.since is None for each in rows),
        )
