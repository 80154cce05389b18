"""One session's tree of turns: reading them, finding ancestors, and restoring what held at each.

Every 50th turn of a path is a checkpoint, and stores an ancestor index: the ids of the last 50
turns, of the last (up to) 50 checkpoints, of the last 50 of every 50th checkpoint, and so on. A full
list is closed by the checkpoint that filled it, which is where the next list up points. An index never
changes. Its column is named ``trail``.
"""

import threading
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial, wraps
from itertools import islice
from typing import Any, TypeVar, cast

from .._access import GLOBAL, HOST, NARRATOR, Access, Conditions, Viewer
from .._base.cache import RECORDS, SETUPS, SMALL, SNAPSHOTS, Cache
from .._base.json import checked_time, compress, decode, expand
from .._base.meter import ConditionAllowance, Meter
from .._base.worker import Worker
from .._state import Lens, Visible, entity_node, expose, state_node
from ..errors import ConflictError, NotFoundError, StoreError, UsageError
from ..limits import MB, Limits
from .everywhere import Everywhere
from .record import AncestorIndex, Record, from_row
from .snapshot import AssetCache, Setup, Snapshot
from .sql import Database, sessions, turns
from .sql.sessions import ROOT, Position, SessionRow
from .sql.turns import TurnRow
from .sql.variables import GlobalVariables

STRIDE = 50

_READ_AHEAD = 32
# A turn this close to the head is found by walking, without all the others since the checkpoint.
_NEAR = 3
_SNAPSHOTS_KEPT = 6
_RECORD_OVERHEAD = 1200
_RECORDS_APART = 2 * MB
_INDEX_BYTES = 4096
# A setup keeps its assets alive whatever the asset cache drops.
_SETUP_BYTES = MB
# Objects take this many times the room of their JSON.
_UNPACKED = 4
_SNAPSHOT_OVERHEAD = 4096
_LARGEST_ID = 2**31 - 1
_MOST_TRIES = 8

F = TypeVar("F", bound=Callable[..., Any])


class ReplacedError(ConflictError):
    """An erasure has put a copy of the story in the place of this timeline."""

    def __init__(self, message: str = "a part of the story was erased meanwhile: render again") -> None:
        super().__init__(message)


class Store:
    """What a database's sessions share. Its caches hold only what never changes, so none goes stale."""

    def __init__(
        self, db: Database, limits: Limits, clock: Callable[[], datetime] | None, most: int | None = None
    ) -> None:
        self.db = db
        self.limits = limits
        self.assets = AssetCache(db)
        # Keyed by session number and turn id.
        self.records: Cache[tuple[int, int], Record] = Cache(RECORDS, most)
        self.ancestor_indexes: Cache[tuple[int, int], AncestorIndex] = Cache(SMALL)
        # The last few snapshots of each session. They share their structure, so they weigh as one.
        self.snapshots: Cache[int, tuple[dict[int, Snapshot], int]] = Cache(SNAPSHOTS)
        self.setups: Cache[int, tuple[Mapping[str, Any], bytes | None, Setup]] = Cache(SETUPS)
        self.keyframes = Worker("keyframes")
        # Told of each story that an erasure has replaced, so that this process can drop its files.
        self.on_replaced: Callable[[SessionRow], None] = lambda row: None
        self._replacements: Cache[int, bool] = Cache(SMALL)
        self._clock = clock
        # Counts the public calls on stories, by which long work knows that others are there.
        self.calls = 0

    def apart(self) -> "Store":
        """With caches of its own, for turns that may never be stored and must not push the others out."""
        store = Store(self.db, self.limits, self.now, _RECORDS_APART)
        store.assets = self.assets
        return store

    def notice(self, row: SessionRow) -> None:
        if row.number != row.original and not self._replacements.get(row.number):
            self.db.after_commit(partial(self.on_replaced, row))
            self.db.after_commit(lambda: self._replacements.put(row.number, True, 128))

    def now(self) -> datetime:
        now = datetime.now().astimezone() if self._clock is None else self._clock()
        if not isinstance(now, datetime) or now.tzinfo is None:
            raise UsageError("clock: it must return a datetime with a time zone")
        return now if self._clock is None else checked_time(now, "clock")

    def viewer(
        self, snapshot: Snapshot, setup: Setup, actor: str, meter: Callable[[], Meter] | None = None
    ) -> Viewer:
        names = partial(_condition_names, snapshot, setup)
        former_names = setup.former_names if actor == setup.user else ()
        return Viewer(actor, Conditions(names, ConditionAllowance(self.limits, meter)), former_names)

    def forget(self, session: int) -> None:
        self.records.drop(lambda key: key[0] == session)
        self.ancestor_indexes.drop(lambda key: key[0] == session)
        self.snapshots.pop(session)
        self.setups.pop(session)


def _condition_names(
    snapshot: Snapshot, setup: Setup, actor: str, condition: str, passes: Visible
) -> Mapping[str, object]:
    """Unfiltered, and left out of the trace, which must not tell an actor of nodes hidden from it."""
    scope = setup.scope(actor, passes if "character" in condition else None)
    character = entity_node(snapshot.data, scope, setup.card_of(actor))
    return {
        "state": expose(state_node(snapshot.data, passes), "state", Lens(passes)),
        "character": expose(character, "character", Lens(passes)),
        "actor": None if actor in (HOST, NARRATOR) else actor,
    }


class TurnPath:
    """The turns from the root to ``head``."""

    def __init__(self, timeline: "Timeline", head: Record) -> None:
        self.timeline = timeline
        self.head = head
        self._checkpoint_depth = head.depth - head.depth % STRIDE
        self._recent: list[Record] | None = None

    @property
    def recent(self) -> list[Record]:
        """From the last checkpoint (or the root) to the head."""
        if self._recent is None:
            count = self.head.depth - self._checkpoint_depth + 1
            self._recent = list(islice(self.timeline.walk(self.head), count))[::-1]
        return self._recent

    def id_at(self, depth: int) -> int:
        if depth == self.head.depth:
            return self.head.id
        if depth == 0:
            return ROOT
        if self._recent is None and self.head.depth - depth <= _NEAR:
            return next(islice(self.timeline.walk(self.head), self.head.depth - depth, None)).id
        if depth >= self._checkpoint_depth:
            return self.recent[depth - self._checkpoint_depth].id
        checkpoint, reached = self.recent[0].id, self._checkpoint_depth
        while True:
            for level, ids in enumerate(self.timeline.ancestors(checkpoint)):
                span = STRIDE**level
                base = (reached - 1) // (span * STRIDE) * span * STRIDE
                if depth > base:
                    index = (depth - base - 1) // span
                    checkpoint, reached = ids[index], base + (index + 1) * span
                    break
            if reached == depth:
                return checkpoint

    def record_at(self, depth: int) -> Record:
        return self.timeline.record(self.id_at(depth))

    def depth_of_message(self, count: int, after: Record) -> int:
        """Of the ``count``-th shown message after this turn, or of the last one if there are fewer."""
        head, shown = self.head, after.totals.shown
        count = min(count, head.totals.shown - shown)
        # No turn holds two messages, so it lies at least as far ahead as there are messages to go.
        low = high = after.depth + count
        if head.depth - after.depth == head.totals.shown - shown:
            return low

        def passed(depth: int) -> int:
            return self.record_at(depth).totals.shown - shown

        while passed(high) < count:
            low, high = high + 1, min(2 * high - after.depth, head.depth)
        return bisect_left(range(high), count, low, key=passed)

    def holds(self, id: int, depth: int) -> bool:
        """Whether the turn with this id and depth is the head or one of its ancestors."""
        return id <= self.head.id and depth <= self.head.depth and self.id_at(depth) == id

    def ids(self, start: int = 0) -> list[int]:
        """The id at every depth from ``start`` to the head's."""
        first = start // STRIDE * STRIDE
        depths = range(first + STRIDE, self._checkpoint_depth + 1, STRIDE)
        if first > self.head.depth:
            return []
        ids = [self.id_at(first)]
        for ancestors in self.timeline.ancestor_indexes([self.id_at(depth) for depth in depths]):
            ids += ancestors[0]
        ids += [record.id for record in self.recent[1:]]
        return ids[start - first :]

    def records(self, start: int = 0) -> Iterator[Record]:
        """Oldest first, from depth ``start``, a page at a time."""
        while start <= self.head.depth:
            end = min(start + 2 * STRIDE - 1, self.head.depth)
            yield from self.timeline.page(self.id_at(end), end - start + 1)
            start = end + 1

    def next_ancestors(self, id: int) -> AncestorIndex | None:
        """The ancestor index of a new child of the head, if that child is a checkpoint."""
        if (self.head.depth + 1) % STRIDE:
            return None
        upper = (self.recent[0].ancestors or [])[1:]
        ancestors = [[record.id for record in self.recent[1:]] + [id]]
        ancestors += [list(ids) if len(ids) < STRIDE else [] for ids in upper]
        level = 0
        while len(ancestors[level]) == STRIDE:
            level += 1
            if level == len(ancestors):
                ancestors.append([])
            ancestors[level].append(id)
        return ancestors


class Timeline:
    """Every call starts by reading the head from the store, and the caches are the store's."""

    def __init__(self, store: Store, row: SessionRow) -> None:
        self.store = store
        self.db = store.db
        self.row = row
        self.number = row.number
        self.global_variables = GlobalVariables(store.db, row.tenant, store.limits)
        # The position that each thread read last, for the setup that it holds.
        self._last = threading.local()
        store.notice(row)

    def position(self, *, lock: bool = False) -> Position:
        position = sessions.position(self.db, self.number, lock=lock)
        if position is None:
            if self._newer_row() is not None:
                raise ReplacedError
            raise NotFoundError(f"the session {self.row.id!r} was deleted")
        self._last.position = position
        return position

    @property
    def last_position(self) -> Position:
        """As this thread read it last, which is at the start of the call."""
        return getattr(self._last, "position", None) or self.position()

    def successor(self) -> "Timeline | None":
        """The story as it is now, if an erasure has replaced this timeline."""
        if (row := self._newer_row()) is None:
            return None
        self.store.forget(self.number)
        return Timeline(self.store, row)

    def lock(self, expect_head: int | None) -> Position:
        """Become the session's only writer until the open transaction ends."""
        position = self.position(lock=True)
        if expect_head is not None and expect_head != position.head:
            raise ConflictError(f"the head is turn {position.head}, not {expect_head!r}")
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
        record = self.store.records.get((self.number, id))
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

    def children(self, id: int, *, after: int | None = None, limit: int | None = None) -> list[Record]:
        after, limit = -1 if after is None else after, _LARGEST_ID if limit is None else limit
        if type(after) is not int or type(limit) is not int:
            raise UsageError("give whole numbers as after and limit")
        after, limit = (min(max(each, -1), _LARGEST_ID) for each in (after, limit))
        return [self._peek(row) for row in turns.children(self.db, self.number, id, after, limit)]

    def written_after(self, id: int, limit: int) -> list[Record]:
        """Turns of every branch, in the order written."""
        return [self._peek(row) for row in turns.after(self.db, self.number, id, limit)]

    def path(self, head: Record) -> TurnPath:
        return TurnPath(self, head)

    def ancestors(self, checkpoint: int) -> AncestorIndex:
        return self.store.ancestor_indexes.fetch(
            (self.number, checkpoint), lambda: self.record(checkpoint).ancestors or [], _INDEX_BYTES
        )

    def ancestor_indexes(self, checkpoints: Sequence[int]) -> Iterator[AncestorIndex]:
        for start in range(0, len(checkpoints), 500):
            batch = checkpoints[start : start + 500]
            found = turns.ancestor_indexes(self.db, self.number, batch)
            if len(found) < len(batch):
                raise self.missing(min(set(batch) - set(found)))
            yield from (decode(found[id]) for id in batch)

    def setup(self, record: Record) -> Setup:
        return self.setup_of(self.snapshot(record))

    def setup_of(self, snapshot: Snapshot) -> Setup:
        everywhere = self.last_position.everywhere
        kept = self.store.setups.get(self.number)
        if kept is None or kept[0] is not snapshot.config or kept[1] != everywhere:
            kept = (snapshot.config, everywhere, self._setup(snapshot.config, everywhere))
            self.store.setups.put(self.number, kept, _SETUP_BYTES)
        return kept[2]

    def _setup(self, config: Mapping[str, Any], everywhere: bytes | None) -> Setup:
        make = partial(Setup, assets=self.store.assets, tenant=self.row.tenant, limits=self.store.limits)
        changes = Everywhere.of(everywhere).over(config)
        # The state's node ``character`` is the first card's, and only a turn can hand it to another.
        if "cards" in changes and make({**config, **changes}).first != make(config).first:
            del changes["cards"]
        return make({**config, **changes} if changes else config)

    def snapshot(self, record: Record) -> Snapshot:
        """The nearest snapshot in memory or keyframe in the store, and the oplog since."""
        kept, weight = self.store.snapshots.get(self.number) or ({}, 0)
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
        kept, known_weight = self.store.snapshots.get(self.number) or ({}, 0)
        weight = known_weight if weight is None else weight
        # The parent's counts as new again, or a run of swipes would push it out.
        parent = [each for each in kept.items() if each[0] == record.parent]
        others = [each for each in kept.items() if each[0] != record.parent]
        # A new dict each time, because other threads read the old one without a lock.
        newest = dict([*others, *parent, (record.id, snapshot)][-_SNAPSHOTS_KEPT:])
        self.store.snapshots.put(self.number, (newest, weight), _UNPACKED * weight + _SNAPSHOT_OVERHEAD)

    def remember(self, record: Record, row: TurnRow) -> Record:
        return self.store.records.put((self.number, record.id), record, 2 * len(row.body) + _RECORD_OVERHEAD)

    def save_keyframe(self, record: Record, snapshot: Snapshot) -> None:
        """For a checkpoint: write its keyframe in the background, once the turn is committed."""
        if record.ancestors is not None:
            job = partial(self._write_keyframe, record.id, snapshot)
            self.db.after_commit(partial(self.store.keyframes.submit, (self.number, record.id), job))

    def count_secrets(self, record: Record) -> dict[Access, int]:
        """``Snapshot.secrets`` from the turns themselves, in one step for each run of equal access."""
        runs: list[tuple[Access, int]] = []
        last = self.earlier(record.last_shown)
        while last is not None:
            before = None if last.previous_run is None else self.record(last.previous_run)
            runs.append((last.access, last.totals.shown - (before.totals.shown if before else 0)))
            last = before
        counts: dict[Access, int] = {}
        for access, length in reversed(runs):
            if access is not GLOBAL:
                counts[access] = counts.get(access, 0) + length
        return counts

    def _newer_row(self) -> SessionRow | None:
        row = sessions.find(self.db, self.row.tenant, self.row.id)
        return row if row and row.original == self.row.original and row.number != self.number else None

    def _write_keyframe(self, id: int, snapshot: Snapshot) -> None:
        turns.put_keyframe(self.db, self.number, id, compress(snapshot.to_bytes()))

    def _keyframe(self, checkpoint: Record) -> tuple[Snapshot, int] | None:
        if checkpoint.parent is None:
            return Snapshot.of_root(checkpoint), checkpoint.result["size"]
        packed = self._packed_keyframe(checkpoint.id)
        if packed is None:
            return None
        try:
            body = expand(packed)
            return Snapshot.from_bytes(body, partial(self.count_secrets, checkpoint)), len(body)
        except StoreError:
            return None

    def _packed_keyframe(self, id: int) -> bytes | None:
        return turns.keyframe(self.db, self.number, id)

    def _ancestry(self, id: int, count: int) -> list[TurnRow]:
        rows = turns.ancestry(self.db, self.number, id, count)
        if not rows or (len(rows) < count and rows[-1].parent is not None):
            raise self.missing(id if not rows else rows[-1].parent)
        return rows

    def missing(self, id: int | None) -> StoreError:
        self.position()
        return StoreError(f"{self.db.name}: turn {id} of {self.row.id!r} is missing; run 'punchcard check'")

    def _peek(self, row: TurnRow) -> Record:
        return self.store.records.get((self.number, row.id)) or from_row(row)

    def _adopt(self, row: TurnRow) -> Record:
        return self.remember(self._peek(row), row)


def following(method: F) -> F:
    """For a method of an object with a ``_timeline``: begin again if an erasure has replaced that."""

    @wraps(method)
    def follow(self: Any, /, *arguments: Any, **options: Any) -> Any:
        # An iterator could not be read a second time.
        options = {name: list(each) if isinstance(each, Iterator) else each for name, each in options.items()}
        for tries_left in reversed(range(_MOST_TRIES)):
            timeline = self._timeline
            timeline.store.calls += 1
            try:
                return method(self, *arguments, **options)
            except ConflictError as error:
                successor = timeline.successor()
                # It may be another story that was replaced, such as the one with the tenant's memories.
                is_safe = isinstance(error, ReplacedError) and not timeline.db.is_writing
                if not (tries_left and (successor or is_safe)):
                    raise
                self._timeline = successor or timeline
        raise AssertionError("the last try returns or raises")

    return cast(F, follow)


class Follower:
    """A handle on a story that outlives erasures: each of its public methods is ``following``.

    Each thread moves on by itself, so that no call mixes the turns of one timeline with another's caches.
    """

    def __init__(self, timeline: Timeline) -> None:
        self._first, self._of_thread = timeline, threading.local()

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            if isinstance(member, property) and member.fget and not name.startswith("_"):
                setattr(cls, name, member.getter(following(member.fget)))
            elif callable(member) and not name.startswith("_"):
                setattr(cls, name, following(member))

    @property
    def _timeline(self) -> Timeline:
        return getattr(self._of_thread, "timeline", self._first)

    @_timeline.setter
    def _timeline(self, timeline: Timeline) -> None:
        self._of_thread.timeline = timeline
