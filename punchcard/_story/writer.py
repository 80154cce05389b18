"""Adds turns and items to a session, inside one transaction."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from .._base.json import encode
from .._lang.reply import Reading
from .._state import StoryData
from .everywhere import Everywhere
from .items import Draft
from .record import Record, Step, Totals, to_row
from .sql import Database, items, ranks, sessions, turns
from .sql.items import ItemRow
from .sql.sessions import ROOT, Position
from .timeline import ReplacedError, Timeline

T = TypeVar("T")

_MESSAGE_FRAME_BYTES = 16
_BYTES_PER_TOKEN = 4
_MOST_DEFERRALS = 5
_LONGEST_PAUSE = 24 * 60 * 60


@contextmanager
def writing(timeline: Timeline, expect_head: int | None = None) -> Iterator["Writer"]:
    """All or nothing, and the session's only writer meanwhile. Do not nest two on one session."""
    with timeline.db.write(timeline.number):
        before = timeline.lock(expect_head)
        writer = Writer(timeline, before)
        yield writer
        if writer.position != before:
            sessions.move(timeline.db, timeline.number, writer.position)


class _Deferred(BaseException):
    """Leaves a transaction that has written nothing yet, so that slow work can be done outside it."""

    def __init__(self, key: Hashable, job: Callable[[], object]) -> None:
        self.key, self.job = key, job


@dataclass(slots=True)
class Attempt:
    """One write, which may be begun several times. ``kept`` lasts from one try to the next."""

    may_defer: bool = False
    kept: dict[Hashable, Any] = field(default_factory=dict)
    # Run after the last try, however that ended.
    cleanups: list[Callable[[], None]] = field(default_factory=list)

    def run(self, key: Hashable, job: Callable[[], T]) -> T:
        """Now; or else before the next try, which finds the result in ``kept``."""
        if self.may_defer:
            raise _Deferred(key, job)
        return job()


_attempt: ContextVar[Attempt | None] = ContextVar("attempt", default=None)


def current_attempt() -> Attempt:
    return _attempt.get() or Attempt()


def outside_the_lock(db: Database, write: Callable[[], T]) -> T:
    """Call ``write``; if it needs a script or long work, do that with no transaction open, and call it again.

    SQLite has one writer at a time, so slow work inside a transaction would hold up every story. The last
    try does under the lock what is still left, so a story that never rests cannot put a write off for ever.
    """
    if db.is_writing:
        return write()
    token = _attempt.set(attempt := Attempt())
    try:
        for _ in range(_MOST_DEFERRALS):
            attempt.may_defer = True
            try:
                return write()
            except _Deferred as deferred:
                key, job = deferred.key, deferred.job
            attempt.may_defer = False
            # The next try meets the erasure too, where a handle can follow it.
            with suppress(ReplacedError):
                attempt.kept[key] = job()
        return write()
    finally:
        _attempt.reset(token)
        for cleanup in attempt.cleanups:
            cleanup()


class Writer:
    # Whether others can see the story.
    is_public = True

    def __init__(self, timeline: Timeline, position: Position, attempt: Attempt | None = None) -> None:
        self.timeline = timeline
        self.position = position
        self.attempt = attempt or _attempt.get() or Attempt()
        self._cached = False

    def storing(self) -> AbstractContextManager[object]:
        """Hold it to store anything but a turn, or to read items that were just added."""
        return nullcontext()

    @property
    def head(self) -> Record:
        return self.timeline.record(self.position.head)

    def move(self, head: Record) -> Record:
        self.position = self.position._replace(head=head.id)
        return head

    def begin(self, step: Step, data: StoryData) -> Record:
        """Write the root, which stores the state whole."""
        size = len(encode(data.tree))
        result = {"tree": data.tree, "patches": data.patches, "size": size}
        root = Record(ROOT, None, 0, step, Totals(), None, None, None, None, result, Reading())
        self._insert(root)
        return self.move(root)

    def add(
        self,
        parent: Record,
        step: Step,
        data: StoryData,
        result: Mapping[str, Any],
        reading: Reading,
        origin: int | None = None,
    ) -> Record:
        """Store a step that was taken from ``parent`` and left ``data``. The head stays where it is."""
        timeline, id = self.timeline, self.position.last_turn + 1
        after = timeline.snapshot(parent).after(data, [step])
        record = Record(
            id,
            parent.id,
            parent.depth + 1,
            step,
            _totals(parent, step, reading),
            parent.last_shown,
            self._previous_run(parent, step),
            origin,
            timeline.path(parent).next_ancestors(id),
            result,
            reading,
        )
        self._insert(record)
        timeline.keep(record, after)
        timeline.save_keyframe(record, after)
        return record

    def anchor(self, drafts: Iterable[Draft]) -> None:
        for draft in drafts:
            body = None if draft.body is None else encode(draft.body)
            self.add_item(
                ItemRow(0, draft.kind, draft.key, draft.turn.id, draft.turn.depth, draft.since, body)
            )

    def add_item(self, row: ItemRow) -> None:
        self.add_items([row])

    def add_items(self, rows: Sequence[ItemRow]) -> None:
        """Store the rows under the next sequence numbers."""
        last = self.position.last_item
        self.position = self.position._replace(last_item=last + len(rows))
        self._insert_items([ItemRow(seq, *row[1:]) for seq, row in enumerate(rows, last + 1)])

    def take_ids(self, count: int) -> None:
        """For the next turns, which the caller stores."""
        if not self._cached:
            # After a rollback these ids go to other turns.
            self.timeline.db.before_rollback(partial(self.timeline.store.forget, self.timeline.number))
            self._cached = True
        self.attempt.may_defer = False
        self.position = self.position._replace(last_turn=self.position.last_turn + count)

    def set_everywhere(self, everywhere: Everywhere) -> None:
        sessions.set_everywhere(self.timeline.db, self.timeline.number, everywhere.to_bytes())
        self.position = self.position._replace(everywhere=self.timeline.position().everywhere)

    def _insert(self, record: Record) -> None:
        timeline, row = self.timeline, to_row(record)
        self.take_ids(1)
        turns.add(timeline.db, timeline.number, row)
        timeline.remember(record, row)

    def _insert_items(self, rows: list[ItemRow]) -> None:
        items.add_many(self.timeline.db, self.timeline.number, rows)
        ranks.add(self.timeline.db, self.timeline.number, rows)

    def _previous_run(self, parent: Record, step: Step) -> int | None:
        if step.message is None or parent.last_shown is None:
            return None
        previous = self.timeline.record(parent.last_shown)
        return previous.previous_run if previous.access == step.access else previous.id


def _totals(parent: Record, step: Step, reading: Reading) -> Totals:
    totals, message = parent.totals, step.message
    pause = round((step.at - parent.at).total_seconds())
    played = totals.played + min(max(pause, 0), _LONGEST_PAUSE)
    if message is None or step.hidden:
        return Totals(totals.messages + (message is not None), totals.shown, totals.size, played)
    sent = "".join([reading.own_text, *(call.arguments for call in message.tool_calls)])
    size = len(sent.encode("utf-8", "surrogatepass")) + _MESSAGE_FRAME_BYTES
    size += _BYTES_PER_TOKEN * sum(image.tokens for image in message.images)
    return Totals(totals.messages + 1, totals.shown + 1, totals.size + size, played)
