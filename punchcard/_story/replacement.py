"""A story that is written unseen, with no lock held, and then appears at once: a new one, or a copy.

A copy has a new number and a new uid. Every cache, index folder and receipt goes by one of these, so
none of them can serve what the copy left out, in any process.
"""

import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager

from .._base.json import compress
from ..errors import ConflictError, StoreError
from .everywhere import Everywhere
from .pace import Pace
from .record import Record, to_row
from .snapshot import Snapshot
from .sql import erasures, items, ranks, turns
from .sql.items import ItemRow
from .sql.sessions import ROOT, Position, SessionRow
from .sql.turns import TurnRow
from .timeline import ReplacedError, Store, Timeline
from .writer import Attempt, Writer

_MOST_ROWS, _MOST_BYTES = 200, 2**20
# Each transaction renews the lease, which must not run out while slow scripts fill a batch.
_MOST_SECONDS = 10


class _Unseen(Timeline):
    """Rows wait in memory, and are stored in short transactions. Give them in the order of their ids."""

    def __init__(self, store: Store, row: SessionRow, position: Position) -> None:
        super().__init__(store.apart(), row)
        self._position = position
        self._pace = Pace(store)
        self._turns: list[TurnRow] = []
        self._keyframes: dict[int, bytes] = {}
        self._items: list[ItemRow] = []
        self._bytes, self._due = 0, time.monotonic() + _MOST_SECONDS

    def position(self, *, lock: bool = False) -> Position:
        return self._position

    def add_turn(self, row: TurnRow) -> None:
        self._turns.append(row)
        self._grow(row.body)

    def add_item(self, row: ItemRow) -> None:
        self._items.append(row)
        self._grow(row.body or b"")

    def save_keyframe(self, record: Record, snapshot: Snapshot) -> None:
        if record.ancestors is not None:
            self._keyframes[record.id] = keyframe = compress(snapshot.to_bytes())
            self._bytes += len(keyframe)

    @contextmanager
    def storing(self) -> Iterator[None]:
        """A transaction that begins by storing the rows that wait."""
        db, number = self.db, self.number
        with db.write() if db.is_writing else erasures.briefly(db):
            if not erasures.renew(db, self.row):
                raise self._given_up()
            turns.add_many(db, number, self._turns)
            turns.add_keyframes(db, number, self._keyframes)
            items.add_many(db, number, self._items)
            ranks.add(db, number, self._items)
            self._turns, self._keyframes, self._items = [], {}, []
            self._bytes, self._due = 0, time.monotonic() + _MOST_SECONDS
            yield

    def flush(self) -> None:
        with self.storing():
            pass

    def _given_up(self) -> ConflictError:
        return ReplacedError()

    def _grow(self, body: bytes) -> None:
        self._bytes += len(body)
        is_full = len(self._turns) + len(self._items) >= _MOST_ROWS or self._bytes >= _MOST_BYTES
        if is_full or time.monotonic() > self._due:
            self.flush()
        self._pace()

    def _ancestry(self, id: int, count: int) -> list[TurnRow]:
        if self._turns and id >= self._turns[0].id:
            self.flush()
        return super()._ancestry(id, count)

    def missing(self, id: int | None) -> StoreError:
        self.flush()
        return super().missing(id)


class Replacement(_Unseen):
    """A copy that takes the place of a story."""

    def __init__(self, old: Timeline) -> None:
        with old.db.write():
            position = old.lock(None)
            row = erasures.reserve(old.db, old.row)
        super().__init__(old.store, row, position)
        self._old = old
        self._last_item = 0

    def writer(self, id: int) -> Writer:
        """For the one turn with this id."""
        return _Writer(self, self._position._replace(last_turn=id - 1))

    def copy_turn(self, row: TurnRow) -> None:
        """As it is, with its keyframe."""
        if row.trail is not None and (keyframe := turns.keyframe(self.db, self._old.number, row.id)):
            self._keyframes[row.id] = keyframe
            self._bytes += len(keyframe)
        self.add_turn(row)

    def add_item(self, row: ItemRow) -> None:
        self._last_item += 1
        super().add_item(row._replace(seq=self._last_item))

    def take_over(self, unused_assets: Collection[str]) -> None:
        """Call it with the old story locked, once all its turns and items have been given."""
        self.flush()
        erasures.replace(self.db, self._old.row, self.row, self._last_item, unused_assets)


class NewStory(_Unseen):
    """One that has no id yet. Everything is given to its one ``writer``."""

    def __init__(self, store: Store, tenant: str, seed: str, remember: str | None, of: int | None) -> None:
        """``of`` is the ``original`` of a story whose erasure must stop this one."""
        row = erasures.reserve_new(store.db, tenant, seed, remember, of)
        super().__init__(store, row, Position(ROOT, ROOT - 1, 0, None))
        self.writer = _Writer(self, self._position, Attempt())

    def publish(self, id: str) -> SessionRow:
        with self.storing():
            return erasures.publish(self.db, self.row._replace(id=id), self.writer.position)

    def _given_up(self) -> ConflictError:
        return ConflictError("the new story was given up, after an erasure or a long stall: try again")


class _Writer(Writer):
    timeline: _Unseen
    is_public = False

    def storing(self) -> AbstractContextManager[object]:
        return self.timeline.storing()

    def set_everywhere(self, everywhere: Everywhere) -> None:
        self.timeline._position = self.position = self.position._replace(everywhere=everywhere.to_bytes())

    def _insert(self, record: Record) -> None:
        row = to_row(record)
        self.timeline.remember(record, row)
        self.timeline.add_turn(row)
        self.position = self.position._replace(last_turn=record.id)

    def _insert_items(self, rows: list[ItemRow]) -> None:
        for row in rows:
            self.timeline.add_item(row)
        if self.timeline.db.is_writing:
            self.timeline.flush()
