"""Where a scene begins and ends, among those that an edit copied or that another branch has finished.

Going back into a finished scene and consolidating there makes a shorter one of the same messages. Where the
longer one is on the path too, the shorter gives way.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from ..._story import Draft, Item, Record, Timeline, TurnPath, items
from ..._story.sql.items import ItemRow, spanning
from .. import repository
from ..entry import CONSOLIDATION, MEMORY
from .batch import SKIP
from .summaries import Progress, progress_on

# Holds the ids of a scene's summaries. Unlike the progress, it survives an edit of an earlier turn.
SCENE = "scene"
# In turns. It keeps the search for a longer scene short, far behind a long branch's end.
_LONGEST_SCENE = 10_000


class Bounds(NamedTuple):
    before: Progress
    last: Record
    # Its marker, if an edit copied it here whole.
    copied: Item | None = None


def next_bounds(path: TurnPath, progress: Progress, buffer: int) -> Bounds:
    """The scene starts where ``progress`` ends, unless that is inside a longer one."""
    end = path.depth_of_message(buffer, path.record_at(progress.depth))
    for row in finished_ahead(path, progress, buffer):
        before = progress_on(path, _last_before(row)) if _last_before(row) < progress.depth else progress
        if path.record_at(_last_before(row)).totals.shown == before.shown:
            return Bounds(before, path.record_at(row.depth), Item.of(row) if row.kind == SCENE else None)
        if _last_before(row) > progress.depth:
            end = min(end, _last_before(row))
            break
    # It may lie inside another branch's scene, but never across the start of one.
    others = map(_last_before, _around(path.timeline, path.record_at(end)))
    cuts = [depth for depth in others if path.record_at(depth).totals.shown > progress.shown]
    return Bounds(progress, path.record_at(min(cuts, default=end)))


def finished_ahead(path: TurnPath, progress: Progress, buffer: int) -> list[ItemRow]:
    """The next scenes on the path that the progress has yet to take up again, the shortest first."""
    end = path.depth_of_message(buffer, path.record_at(progress.depth))
    reach = path.depth_of_message(buffer, path.record_at(end))
    ahead = partial(items.rows_on, path, depth=max(reach, end + 2 * buffer), floor=progress.depth + 1)
    skips = [
        row for row in _of_scenes(ahead(SKIP)) if path.record_at(row.depth).totals.shown > progress.shown
    ]
    return sorted([*ahead(SCENE), *skips], key=lambda row: (row.depth, row.kind != SCENE, row.seq))


def removals_inside(path: TurnPath, since: int) -> Iterator[Draft]:
    """Of the summaries that end inside the scene from ``since`` to the path's head, and from there on."""
    rows = items.rows_on(path, MEMORY, path.head.depth - 1, floor=since)
    for id, memory in repository.as_written(path, list(dict.fromkeys(row.key for row in rows))).items():
        is_inside = path.id_at(since) <= (memory.turn_id or 0) < path.head.id
        if is_inside and (memory.source, memory.type) == (CONSOLIDATION, "summary"):
            yield Draft(MEMORY, id, None, path.head, since)


def removals_around(timeline: Timeline, turns: Iterable[Record]) -> Iterator[Draft]:
    """For summaries that have just been written at these turns, on each branch with a longer scene."""
    longer = dict.fromkeys((row.turn, row.since or 1) for turn in turns for row in _around(timeline, turn))
    for end, since in longer:
        yield from removals_inside(timeline.path(timeline.record(end)), since)


def _last_before(scene: ItemRow) -> int:
    return (scene.since or 1) - 1


def _around(timeline: Timeline, turn: Record) -> list[ItemRow]:
    """The scenes, on any branch, that have this turn inside them and go on."""
    found = partial(spanning, timeline.db, timeline.number, depth=turn.depth, within=_LONGEST_SCENE)
    rows = (*found(SCENE), *_of_scenes(found(SKIP)))
    return [row for row in rows if timeline.path(timeline.record(row.turn)).holds(turn.id, turn.depth)]


def _of_scenes(skips: Iterable[ItemRow]) -> Iterator[ItemRow]:
    """A scene whose summary the host has changed is read again within the same bounds."""
    return (row for row in skips if Item.of(row).body[0] in ("scene", "reflection"))
