"""A copy of a story that is written beside it, with no lock held, and then takes its place at once.

The copy has a new number and a new uid. Every cache, index folder and receipt goes by one of these, so
none of them can serve what the copy left out, in any process.
"""

from collections.abc import Collection

from .._base.json import compress
from .record import Record, to_row
from .snapshot import Snapshot
from .sql import erasures, items, ranks, turns
from .sql.items import ItemRow
from .sql.sessions import Position
from .sql.turns import TurnRow
from .timeline import ReplacedError, Store, Timeline
from .writer import Writer

_MOST_ROWS, _MOST_BYTES = 200, 2**20


class Replacement(Timeline):
    """Rows wait in memory, and are stored in short transactions. Give them in the order of their ids."""

    def __init__(self, old: Timeline) -> None:
        with old.db.write():
            self._position = old.lock(None)
            row = erasures.reserve(old.db, old.row)
        # Caches of its own, so that a long story does not push the others out.
        store = Store(old.db, old.store.limits, old.store.now)
        store.assets = old.store.assets
        super().__init__(store, row)
        self._old = old
        self._turns: list[TurnRow] = []
        self._keyframes: dict[int, bytes] = {}
        self._items: list[ItemRow] = []
        self._bytes = self._last_item = 0

    def position(self, *, lock: bool = False) -> Position:
        return self._position

    def writer(self, id: int) -> Writer:
        """For the one turn with this id."""
        return _Writer(self, self._position._replace(last_turn=id - 1))

    def add_turn(self, row: TurnRow) -> None:
        self._turns.append(row)
        self._grow(row.body)

    def copy_turn(self, row: TurnRow) -> None:
        """As it is, with its keyframe."""
        if row.trail is not None and (keyframe := turns.keyframe(self.db, self._old.number, row.id)):
            self._keyframes[row.id] = keyframe
            self._bytes += len(keyframe)
        self.add_turn(row)

    def add_item(self, row: ItemRow) -> None:
        self._last_item += 1
        self._items.append(row._replace(seq=self._last_item))
        self._grow(row.body or b"")

    def save_keyframe(self, record: Record, snapshot: Snapshot) -> None:
        if record.ancestors is not None:
            self._keyframes[record.id] = keyframe = compress(snapshot.to_bytes())
            self._bytes += len(keyframe)

    def flush(self) -> None:
        db, number = self.db, self.number
        with db.write() if db.is_writing else erasures.briefly(db):
            if not erasures.renew(db, self.row):
                raise ReplacedError
            for row in self._turns:
                turns.add(db, number, row)
            for id, keyframe in self._keyframes.items():
                turns.add_keyframe(db, number, id, keyframe)
            for item in self._items:
                items.add(db, number, item)
                ranks.add(db, number, item)
        self._turns, self._keyframes, self._items, self._bytes = [], {}, [], 0

    def take_over(self, unused_assets: Collection[str]) -> None:
        """Call it with the old story locked, once all its turns and items have been given."""
        self.flush()
        erasures.replace(self.db, self._old.row, self.row, self._last_item, unused_assets)

    def _grow(self, body: bytes) -> None:
        self._bytes += len(body)
        if len(self._turns) + len(self._items) >= _MOST_ROWS or self._bytes >= _MOST_BYTES:
            self.flush()

    def _ancestry(self, id: int, count: int) -> list[TurnRow]:
        if self._turns and id >= self._turns[0].id:
            self.flush()
        return super()._ancestry(id, count)


class _Writer(Writer):
    timeline: Replacement

    def _insert(self, record: Record) -> None:
        row = to_row(record)
        self.timeline.remember(record, row)
        self.timeline.add_turn(row)
