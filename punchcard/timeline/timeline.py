"""Reads one session's turns, and restores what held at each."""

from collections.abc import Iterator, Sequence
from functools import partial

from ..errors import NotFoundError, StoreError
from ..store import sessions, turns
from ..store.codec import compress, decode, expand
from ..store.sessions import ROOT, Position, SessionRow
from ..store.turns import TurnRow
from .backend import Backend
from .path import STRIDE, TurnPath
from .record import Record, Trail, from_row
from .setup import Setup
from .snapshot import Snapshot

_READ_AHEAD = 32
_SNAPSHOTS_KEPT = 6
_RECORD_OVERHEAD = 600
_SNAPSHOT_OVERHEAD = 4096
_LARGEST_ID = 2**31 - 1


class Timeline:
    """Holds no state of its own: the head is read from the store, and the caches are the backend's."""

    def __init__(self, backend: Backend, row: SessionRow) -> None:
        self.backend = backend
        self.db = backend.db
        self.row = row
        self.number = row.number

    def position(self, *, lock: bool = False) -> Position:
        position = sessions.position(self.db, self.number, lock=lock)
        if position is None:
            raise NotFoundError(f"the session {self.row.id!r} was deleted")
        return position

    def head(self) -> Record:
        return self.record(self.position().head)

    def at(self, id: object) -> Record:
        """The turn that a caller named, or the head for ``None``."""
        position = self.position()
        if id is None:
            return self.record(position.head)
        if type(id) is not int or not ROOT <= id <= position.last_turn:
            raise NotFoundError(f"the session {self.row.id!r} has no turn {id!r}")
        return self.record(id)

    def record(self, id: int, *, read_ahead: int = 1) -> Record:
        record = self.backend.records.get((self.number, id))
        if record is None:
            record, *_ = [self._adopt(row) for row in self._ancestry(id, read_ahead)]
        return record

    def walk(self, record: Record) -> Iterator[Record]:
        """The turn and its ancestors, newest first."""
        yield record
        while record.parent is not None:
            record = self.record(record.parent, read_ahead=_READ_AHEAD)
            yield record

    def earlier(self, id: int | None) -> Record | None:
        """One step of a walk backwards."""
        return None if id is None else self.record(id, read_ahead=_READ_AHEAD)

    def page(self, id: int, count: int) -> list[Record]:
        """The ``count`` turns that end at ``id``, oldest first. Long reads use this, to spare the cache."""
        return [self._peek(row) for row in reversed(self._ancestry(id, count))]

    def children(self, id: int, *, after: int = -1, limit: int = _LARGEST_ID) -> list[Record]:
        return [self._peek(row) for row in turns.children(self.db, self.number, id, after, limit)]

    def written_after(self, id: int, limit: int) -> list[Record]:
        """Turns of every branch, in the order written."""
        return [self._peek(row) for row in turns.after(self.db, self.number, id, limit)]

    def path(self, head: Record) -> TurnPath:
        return TurnPath(self, head)

    def trail(self, landmark: int) -> Trail:
        return self.backend.trails.fetch((self.number, landmark), lambda: self.record(landmark).trail or [])

    def trails(self, landmarks: Sequence[int]) -> Iterator[Trail]:
        for start in range(0, len(landmarks), 500):
            batch = landmarks[start : start + 500]
            found = turns.trails(self.db, self.number, batch)
            if len(found) < len(batch):
                raise self._missing(min(set(batch) - set(found)))
            yield from (decode(found[id]) for id in batch)

    def setup(self, snapshot: Snapshot) -> Setup:
        backend, setup = self.backend, self.backend.setups.get(self.number)
        if setup is None or setup.config is not snapshot.config:
            setup = Setup(snapshot.config, backend.shelf, self.row.tenant, backend.limits)
            backend.setups.put(self.number, setup)
        return setup

    def snapshot(self, record: Record) -> Snapshot:
        """The nearest snapshot in memory or keyframe in the store, and the oplog since."""
        kept, weight = self.backend.snapshots.get(self.number) or ({}, 0)
        if record.id in kept:
            return kept[record.id]
        since: list[Record] = []
        for ancestor in self.walk(record):
            snapshot = kept.get(ancestor.id)
            if snapshot is None and ancestor.depth % STRIDE == 0:
                snapshot, weight = self._keyframe(ancestor) or (None, weight)
            if snapshot is not None:
                break
            since.append(ancestor)
        assert snapshot is not None, "the root is its own keyframe"
        while since:
            stretch = [since.pop()]
            while since and stretch[-1].depth % STRIDE:
                stretch.append(since.pop())
            snapshot = snapshot.replay(stretch)
            self.save_keyframe(stretch[-1], snapshot)
        self.keep(record, snapshot, weight)
        return snapshot

    def keep(self, record: Record, snapshot: Snapshot, weight: int | None = None) -> None:
        kept, known_weight = self.backend.snapshots.get(self.number) or ({}, 0)
        weight = known_weight if weight is None else weight
        # The parent's counts as new again, or a run of swipes would push it out.
        parent = [each for each in kept.items() if each[0] == record.parent]
        others = [each for each in kept.items() if each[0] != record.parent]
        # A new dict each time, because other threads read the old one without a lock.
        newest = dict([*others, *parent, (record.id, snapshot)][-_SNAPSHOTS_KEPT:])
        self.backend.snapshots.put(self.number, (newest, weight), weight + _SNAPSHOT_OVERHEAD)

    def remember(self, record: Record, row: TurnRow) -> Record:
        return self.backend.records.put((self.number, record.id), record, len(row.body) + _RECORD_OVERHEAD)

    def save_keyframe(self, record: Record, snapshot: Snapshot) -> None:
        """For a landmark: write its keyframe in the background, once the turn is committed."""
        if record.trail is not None:
            job = partial(self._write_keyframe, record.id, snapshot)
            self.db.after_commit(partial(self.backend.keyframes.submit, (self.number, record.id), job))

    def _write_keyframe(self, id: int, snapshot: Snapshot) -> None:
        turns.put_keyframe(self.db, self.number, id, compress(snapshot.to_bytes()))

    def _keyframe(self, landmark: Record) -> tuple[Snapshot, int] | None:
        if landmark.parent is None:
            return Snapshot.of_root(landmark), landmark.result["size"]
        packed = turns.keyframe(self.db, self.number, landmark.id)
        if packed is None:
            return None
        try:
            body = expand(packed)
            return Snapshot.from_bytes(body), len(body)
        except StoreError:
            return None

    def _ancestry(self, id: int, count: int) -> list[TurnRow]:
        rows = turns.ancestry(self.db, self.number, id, count)
        if not rows or (len(rows) < count and rows[-1].parent is not None):
            raise self._missing(id if not rows else rows[-1].parent)
        return rows

    def _missing(self, id: int | None) -> StoreError:
        self.position()
        return StoreError(f"{self.db.name}: turn {id} of {self.row.id!r} is missing; run 'punchcard check'")

    def _peek(self, row: TurnRow) -> Record:
        return self.backend.records.get((self.number, row.id)) or from_row(row)

    def _adopt(self, row: TurnRow) -> Record:
        return self.remember(self._peek(row), row)
