"""A story's turns on every branch, for a host that shows the tree."""

from collections.abc import Iterator

from .._base.page import Page, check_page
from .._story import Follower, Step
from .._story.everywhere import AFTER
from .._story.record import Turn, to_turn
from .._story.sql import turns
from ..errors import NotFoundError

_BATCH = 2000


class Tree(Follower):
    """``session.tree``. Like ``history``, it is the host's view: nothing is filtered by access."""

    def page(self, *, cursor: int | None = None, limit: int = 100) -> Page[Turn]:
        """The turns of every branch, in the order written."""
        check_page(cursor, limit)
        records = self._timeline.written_after((cursor or 0) - 1, limit + 1)
        # Raises if an erasure has taken these rows away.
        self._timeline.position()
        return Page(list(map(to_turn, records[:limit])), records[limit].id if records[limit:] else None)

    def ancestors(self, *, at: int | None = None, depth: int | None = None) -> Iterator[Turn]:
        """Every turn from the head or ``at``, or from its ancestor at ``depth``, back to the root."""
        timeline, last = self._timeline, self._timeline.at(at)
        if depth is not None:
            if depth not in range(last.depth + 1):
                raise NotFoundError(f"turn {last.id} has no ancestor at the depth {depth!r}")
            last = timeline.record(timeline.path(last).id_at(depth))
        return map(to_turn, timeline.walk(last))

    def count_messages(self, *, at: int | None = None) -> int:
        """The length of ``history``, without reading it."""
        return self._timeline.at(at).totals.messages

    def tip(self, id: int) -> Turn:
        """The end of the longest branch through a turn. Of equal ones, the head's, or else the newest."""
        timeline, top, head = self._timeline, self._timeline.at(id), self._timeline.position().head
        family, best, last = {top.id}, (top.depth, False, top.id), top.id
        # A child is always written after its parent.
        while rows := turns.after(timeline.db, timeline.number, last, _BATCH):
            last = rows[-1].id
            for row in rows:
                if row.parent in family:
                    family.add(row.id)
                    best = max(best, (row.depth, row.id == head, row.id))
        return to_turn(timeline.record(best[2]))

    def describe(self, id: int) -> str:
        """A message's display text, or a sentence on what a turn with no message did."""
        record = self._timeline.at(id)
        if record.message is not None:
            return record.display_text
        step = record.step
        if record.parent is None:
            return "The story before its first message, with the initial state."
        if step == Step(step.at):
            return "This turn was erased."
        if step.config and "away" in step.config:
            moves = step.config["away"].items()
            return " ".join(f"{name} {'leaves' if is_away else 'enters'}." for name, is_away in moves)
        if step.config:
            return f"Replaced: {', '.join(key for key in step.config if key != AFTER)}."
        return "A card, the note or lore was patched." if step.patch else "The state was changed directly."
