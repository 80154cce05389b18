"""Finds any ancestor of a turn in a few reads, however long or branched the story is.

Every 50th turn of a path is a landmark, and stores a trail: the ids of the last 50 turns, of the
last (up to) 50 landmarks, of the last 50 of every 50th landmark, and so on. A full list is closed
by the landmark that filled it, which is where the next list up points. Trails never change.
"""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from ..store.sessions import ROOT
from .record import Record, Trail

if TYPE_CHECKING:
    from .timeline import Timeline

STRIDE = 50


class TurnPath:
    """The turns from the root to ``head``."""

    def __init__(self, timeline: "Timeline", head: Record) -> None:
        self.timeline = timeline
        self.head = head
        self._landmark_depth = head.depth - head.depth % STRIDE
        self._recent: list[Record] | None = None

    @property
    def recent(self) -> list[Record]:
        """From the last landmark (or the root) to the head."""
        if self._recent is None:
            count = self.head.depth - self._landmark_depth + 1
            self._recent = list(islice(self.timeline.walk(self.head), count))[::-1]
        return self._recent

    def id_at(self, depth: int) -> int:
        if depth == self.head.depth:
            return self.head.id
        if depth == 0:
            return ROOT
        if depth >= self._landmark_depth:
            return self.recent[depth - self._landmark_depth].id
        landmark, reached = self.recent[0].id, self._landmark_depth
        while True:
            for level, ids in enumerate(self.timeline.trail(landmark)):
                span = STRIDE**level
                base = (reached - 1) // (span * STRIDE) * span * STRIDE
                if depth > base:
                    index = (depth - base - 1) // span
                    landmark, reached = ids[index], base + (index + 1) * span
                    break
            if reached == depth:
                return landmark

    def record_at(self, depth: int) -> Record:
        return self.timeline.record(self.id_at(depth))

    def holds(self, id: int, depth: int) -> bool:
        """Whether the turn with this id and depth is the head or one of its ancestors."""
        return id <= self.head.id and depth <= self.head.depth and self.id_at(depth) == id

    def ids(self, start: int = 0) -> list[int]:
        """The id at every depth from ``start`` to the head's."""
        first = start // STRIDE * STRIDE
        depths = range(first + STRIDE, self._landmark_depth + 1, STRIDE)
        if first > self.head.depth:
            return []
        ids = [self.id_at(first)]
        for trail in self.timeline.trails([self.id_at(depth) for depth in depths]):
            ids += trail[0]
        ids += [record.id for record in self.recent[1:]]
        return ids[start - first :]

    def records(self, start: int = 0) -> Iterator[Record]:
        """Oldest first, from depth ``start``, a page at a time."""
        while start <= self.head.depth:
            end = min(start + 2 * STRIDE - 1, self.head.depth)
            yield from self.timeline.page(self.id_at(end), end - start + 1)
            start = end + 1

    def next_trail(self, id: int) -> Trail | None:
        """The trail of a new child of the head, if that child is a landmark."""
        if (self.head.depth + 1) % STRIDE:
            return None
        upper = (self.recent[0].trail or [])[1:]
        trail = [[record.id for record in self.recent[1:]] + [id]]
        trail += [list(ids) if len(ids) < STRIDE else [] for ids in upper]
        level = 0
        while len(trail[level]) == STRIDE:
            level += 1
            if level == len(trail):
                trail.append([])
            trail[level].append(id)
        return trail
