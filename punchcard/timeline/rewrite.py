"""Edit and delete: a new branch, with the later turns taken again."""

from ..errors import NotFoundError
from ..store import items as item_rows
from ..store.items import ItemRow
from .items import rows_on
from .path import TurnPath
from .record import Record, Step
from .writer import Writer


def rewrite(writer: Writer, changed: Record, replacement: Step | None) -> Record:
    """Put ``replacement`` in the place of a turn, or leave the turn out, and move the head to the end.

    Returns what stands in the turn's place: the replacement, or else its parent.
    """
    timeline = writer.timeline
    if changed.parent is None:
        raise NotFoundError("the root turn holds no message, and cannot be edited or deleted")
    path = timeline.path(writer.head)
    if not path.holds(changed.id, changed.depth):
        if replacement is None:
            # The story is without it already, and tidying an old swipe away must not leave the live branch.
            return timeline.record(changed.parent)
        # On another branch nothing says which later turns are meant.
        path = timeline.path(changed)
    kept = _items_to_copy(path, changed)
    place = tip = timeline.record(changed.parent)
    copies: dict[int, tuple[int, int]] = {}
    if replacement is not None:
        place = tip = writer.add(tip, replacement, origin=changed.id)
        copies[changed.id] = (tip.id, tip.depth)
    for later in path.records(changed.depth + 1):
        tip = writer.add(tip, later.step, origin=later.id, copy=True)
        copies[later.id] = (tip.id, tip.depth)
    for row in kept:
        if row.turn in copies:
            turn, depth = copies[row.turn]
            since = None if row.since is None else row.since + depth - row.depth
            writer.add_item(row._replace(turn=turn, depth=depth, since=since))
    writer.move(tip)
    return place


def _items_to_copy(path: TurnPath, changed: Record) -> list[ItemRow]:
    db, session = path.timeline.db, path.timeline.number
    # A copy is newer than its original, and must not win where the original had lost.
    newest_shared: dict[tuple[str, str], int] = {}

    def overruled(row: ItemRow) -> bool:
        if (row.kind, row.key) not in newest_shared:
            shared = (
                other.seq
                for other in item_rows.versions(db, session, row.kind, row.key)
                if other.since is None and other.depth < changed.depth and path.holds(other.turn, other.depth)
            )
            newest_shared[row.kind, row.key] = next(shared, 0)
        return newest_shared[row.kind, row.key] > row.seq

    rows = [
        row
        for kind in item_rows.kinds(db, session)
        for row in rows_on(path, kind, floor=changed.depth)
        if row.since is None or row.since > changed.depth
    ]
    return sorted((row for row in rows if not overruled(row)), key=lambda row: row.seq)
