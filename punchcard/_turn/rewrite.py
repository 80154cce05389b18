"""Works out an edit or a delete with no lock held: the later turns taken again, and the items that go too."""

from collections.abc import Callable
from functools import partial

from .._base.meter import WriteAllowance
from .._lang.reply import ParsedReply
from .._memory.notes import NoteTaker, may_replace
from .._memory.provenance import ENTRIES, carried
from .._memory.ranking import Rankings
from .._story import Record, Step, Timeline, TurnPath, Writer, items
from .._story.branch import Branch, stored_id
from .._story.pace import Pace
from .._story.sql import items as item_rows
from .._story.sql.items import ItemRow
from .._story.sql.sessions import Position
from .guarding import guard_in_place_of

# Takes a step from a parent, as a copy of the turn with this id.
Take = Callable[[Writer, Record, Step, int | None], tuple[Record, ParsedReply | None]]
# Stores the notes and events of a turn's reply.
RecordElements = Callable[[Writer, NoteTaker, Record, ParsedReply | None], None]

# Up to this many turns are quicker to take under the lock than to leave it for.
_FEW_TURNS = 8
# The same, for notes that replace an entry.
_FEW_NOTES = 8
_MOST_NEW_ITEMS = 5_000


class Rewrite:
    """``advance`` may be called again after the story has moved, and does only what is left."""

    def __init__(
        self,
        timeline: Timeline,
        position: Position,
        changed: Record,
        replacement: Step | None,
        take: Take,
        record_elements: RecordElements,
    ) -> None:
        assert changed.parent is not None
        self.replacement, self.everywhere = replacement, position.everywhere
        # Of the replacement, if that is a reply.
        self._reply: ParsedReply | None = None
        self._timeline, self._changed, self._take = timeline, changed, take
        self._record_elements = record_elements
        self._fork = timeline.record(changed.parent)
        self._branch = Branch(timeline, self._fork, position)
        self._place: Record | None = None
        # A step that stands before the later turns, to keep an access that the changed one gave.
        self._guard: Step | None = None
        # The turns after the changed one that have been taken again.
        self._later: list[int] = []
        # What ``carried`` gave, at this head and last item.
        self._items: list[ItemRow] | None = None
        self._items_at = (-1, 0)
        # All that ``_write_items`` wrote with those, if it is too slow to run under the lock.
        self._rehearsed: list[ItemRow] | None = None
        # The id that the branch's first turn is stored under.
        self._first = 0

    def is_quick(self, head: Record) -> bool:
        """Whether what is left to do for this head may be done under the lock."""
        timeline, later = self._timeline, head.depth - self._changed.depth
        if self._is_taken(head):
            return later <= _FEW_TURNS or self._has_items(head)
        has_scripts = any(timeline.setup(each).helper_scripts for each in (self._fork, head))
        return later <= _FEW_TURNS and not has_scripts

    def advance(self, head: Record) -> "Rewrite":
        timeline, changed, pace = self._timeline, self._changed, Pace(self._timeline.store)
        path = timeline.path(head)
        if self.replacement is not None and self._place is None:
            self._place, self._reply = self._add(self.replacement, changed.id)
        is_taken = self._is_taken(head)
        while self._later and not path.holds(self._later[-1], changed.depth + len(self._later)):
            self._later.pop()
        if not is_taken:
            self._set_guard(path)
        self._branch.shorten(self._lead + len(self._later))
        for later in path.records(changed.depth + 1 + len(self._later)):
            self._add(later.step, later.id)
            self._later.append(later.id)
            pace()
        if not timeline.db.is_writing and not self._has_items(head):
            last = timeline.position().last_item
            self._items, self._rehearsed, self._items_at = None, None, (head.id, last)
            if not self._needs_the_new_elements(path):
                rows = carried(self._branch.path(head), changed, self._place)
                self._items = [row for row in rows if row.seq <= last]
                if sum(map(may_replace, self._items)) > _FEW_NOTES:
                    # What the runtime has read may be newer than the copy that the rehearsal reads.
                    work = partial(
                        self._write_items, head, self._place or self._fork, self._items, Rankings()
                    )
                    self._rehearsed = self._branch.rehearse(last, work)
        return self

    def store_turns(self, writer: Writer) -> Record:
        """Moves the head to the new branch, and gives what stands in the changed turn's place."""
        timeline, length = self._timeline, len(self._branch)
        self._first = first = self._branch.store_with(writer)
        writer.move(timeline.record(first + length - 1) if length else self._fork)
        return self._fork if self._place is None else timeline.record(first)

    def store_items(self, writer: Writer, head: Record, place: Record, rankings: Rankings) -> None:
        """The replacement's own, the copies, and what the copied notes now replace."""
        kept = self._items if self._has_items(head) else None
        if kept is not None and self._rehearsed is not None:
            writer.add_items([row._replace(turn=stored_id(self._first, row.turn)) for row in self._rehearsed])
        else:
            self._write_items(head, place, kept, rankings, writer, self._first)

    def _write_items(
        self,
        head: Record,
        place: Record,
        kept: list[ItemRow] | None,
        rankings: Rankings,
        writer: Writer,
        first: int,
    ) -> None:
        notes = NoteTaker(writer, rankings)
        with WriteAllowance(self._timeline.store.limits):
            self._record_elements(writer, notes, place, self._reply)
        if kept is None:
            kept = carried(self._timeline.path(head), self._changed, None if self._place is None else place)
        copies = self._copies(kept, place, first)
        writer.add_items(copies)
        notes.correct_again(copies, Pace(self._timeline.store))

    def _copies(self, kept: list[ItemRow], place: Record, first: int) -> list[ItemRow]:
        changed, fork = self._changed, self._fork
        copies = {id: (first + at, changed.depth + at) for at, id in enumerate(self._later, self._lead)}
        copies[fork.id] = (fork.id, fork.depth)
        if self._place is not None:
            copies[changed.id] = (place.id, place.depth)
        copied = []
        for row in kept:
            if row.turn in copies:
                turn, depth = copies[row.turn]
                since = row.since and row.since + (depth - row.depth) * (row.since > changed.depth)
                copied.append(ItemRow(row.seq, row.kind, row.key, turn, depth, since, row.body))
        return copied

    @property
    def _lead(self) -> int:
        """How many turns of the branch come before the later ones."""
        return (self._place is not None) + (self._guard is not None)

    def _set_guard(self, path: TurnPath) -> None:
        """It depends on what the later turns write, so they are all taken again if it changes."""
        now, later = self._branch.snapshot(self._place or self._fork), path.records(self._changed.depth + 1)
        guard = guard_in_place_of(self._timeline, self._changed, now, later)
        if guard != self._guard:
            self._guard, self._later = guard, []
            self._branch.shorten(int(self._place is not None))
            if guard is not None:
                self._add(guard, None)

    def _add(self, step: Step, origin: int | None) -> tuple[Record, ParsedReply | None]:
        with WriteAllowance(self._timeline.store.limits):
            return self._take(self._branch.writer(), self._branch.tip, step, origin)

    def _is_taken(self, head: Record) -> bool:
        has_begun = self.replacement is None or self._place is not None
        return has_begun and head.id == (self._later[-1] if self._later else self._changed.id)

    def _has_items(self, head: Record) -> bool:
        """What was derived since then stays on the old branch, as it would had it come a moment later."""
        at, last = self._items_at
        if at != head.id:
            return False
        new = item_rows.after(self._timeline.db, self._timeline.number, last, _MOST_NEW_ITEMS)
        return len(new) < _MOST_NEW_ITEMS and all(row.since is not None for row in new)

    def _needs_the_new_elements(self, path: TurnPath) -> bool:
        """The host's changes to a reply's notes and events pass to the new reply's, once those are stored."""
        if self._reply is None or not self._reply.spans:
            return False
        timeline, depth = self._timeline, self._changed.depth
        return any(
            version.since is None
            for kind in ENTRIES
            for row in items.rows_on(path, kind, depth, floor=depth)
            for version in item_rows.versions(timeline.db, timeline.number, kind, row.key)
        )
