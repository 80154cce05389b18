"""A new branch of a story that is worked out in memory, with no lock held, and then stored in one go."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice

from .._base.json import compress
from .pace import Pace
from .record import Record, renumbered, to_row
from .snapshot import Snapshot
from .sql import items, open_database, ranks, turns
from .sql.items import ItemRow
from .sql.sessions import Position
from .sql.turns import TurnRow
from .timeline import Timeline
from .writer import Attempt, Writer

# Its turns have ids from here on until they are stored, so the story may gain others meanwhile.
_FIRST = 2**31
_ROWS_PER_STATEMENT, _ROWS_PER_PAGE = 1000, 100


def stored_id(first: int, id: int) -> int:
    """Of any turn, once the branch's first has the id ``first``."""
    return id if id < _FIRST else id - _FIRST + first


class Branch(Timeline):
    """The story with one more line of turns, which starts at ``fork``."""

    def __init__(self, story: Timeline, fork: Record, position: Position) -> None:
        super().__init__(story.store.apart(), story.row)
        self._story, self._fork = story, fork
        self._last.position = self._position = position
        self._rows: list[TurnRow] = []
        self._keyframes: dict[int, bytes] = {}
        self._attempt = Attempt()

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def tip(self) -> Record:
        return self.record(self._rows[-1].id) if self._rows else self._fork

    def writer(self) -> Writer:
        """For the next turn."""
        return _Writer(self, self._position._replace(last_turn=_FIRST + len(self) - 1), self._attempt)

    def shorten(self, length: int) -> None:
        if length < len(self):
            del self._rows[length:]
            self._keyframes = {id: body for id, body in self._keyframes.items() if id < _FIRST + length}
            self.store.forget(self.number)

    def rehearse(self, last_item: int, work: Callable[[Writer, int], object]) -> list[ItemRow]:
        """The items that ``work`` would write after ``last_item``, were the branch stored.

        It is given a writer and the first turn's id, and works on a copy of the story's items in memory.
        """
        story, pace = self._story, Pace(self._story.store)
        with closing(open_database(None)) as copy:
            for done in range(0, last_item, _ROWS_PER_PAGE):
                rows = items.after(story.db, self.number, done, min(_ROWS_PER_PAGE, last_item - done))
                items.add_many(copy, self.number, rows)
                ranks.add(copy, self.number, rows)
                pace()
            writer = self.writer()
            writer.position = writer.position._replace(last_item=last_item)
            self.db = copy
            try:
                work(writer, _FIRST)
            finally:
                self.db = story.db
            return items.after(copy, self.number, last_item, writer.position.last_item - last_item)

    def store_with(self, writer: Writer) -> int:
        """Gives the id of the first turn. The others follow it."""
        db, first = self.db, writer.position.last_turn + 1
        real = partial(stored_id, first)
        writer.take_ids(len(self))
        rows: Iterator[TurnRow] = (renumbered(row, real) for row in self._rows)
        while batch := list(islice(rows, _ROWS_PER_STATEMENT)):
            turns.add_many(db, self.number, batch)
        turns.add_keyframes(db, self.number, {real(id): body for id, body in self._keyframes.items()})
        if self._rows:
            snapshot = self.snapshot(self.tip)
            self._story.keep(self._story.record(real(self.tip.id)), snapshot)
        return first

    def position(self, *, lock: bool = False) -> Position:
        self._story.position()
        return self._position

    def record(self, id: int, *, read_ahead: int = 1) -> Record:
        find = super().record if id >= _FIRST else self._story.record
        return find(id, read_ahead=read_ahead)

    def snapshot(self, record: Record) -> Snapshot:
        return super().snapshot(record) if record.id >= _FIRST else self._story.snapshot(record)

    def save_keyframe(self, record: Record, snapshot: Snapshot) -> None:
        if record.ancestors is not None and record.id >= _FIRST:
            self._keyframes[record.id] = compress(snapshot.to_bytes())

    def _packed_keyframe(self, id: int) -> bytes | None:
        return self._keyframes.get(id) if id >= _FIRST else self._story._packed_keyframe(id)

    def _ancestry(self, id: int, count: int) -> list[TurnRow]:
        if id < _FIRST:
            return self._story._ancestry(id, count)
        end = id - _FIRST + 1
        own = self._rows[max(end - count, 0) : end][::-1]
        return own if len(own) == count else own + self._story._ancestry(self._fork.id, count - len(own))


class _Writer(Writer):
    timeline: Branch

    def _insert(self, record: Record) -> None:
        row = to_row(record)
        self.timeline.remember(record, row)
        self.timeline._rows.append(row)
