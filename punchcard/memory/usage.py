"""How often each memory was accessed. It is kept beside the entry, so an access reindexes nothing."""

from collections.abc import Iterable
from datetime import datetime

from ..store import lookups
from ..store.codec import decode
from ..timeline import Draft, Record, TurnPath, Writer

USAGE = "usage"


def usage(path: TurnPath, id: str) -> tuple[int, datetime | None]:
    """The count of accesses on this path, and the time of the last."""
    for row in lookups.newest_versions(path.timeline.db, path.timeline.number, USAGE, id):
        if row.body is not None and path.holds(row.turn, row.depth):
            count, last = decode(row.body)
            return count, datetime.fromisoformat(last)
    return 0, None


def count_accesses(writer: Writer, turn: Record, ids: Iterable[str], now: datetime) -> None:
    path = writer.timeline.path(turn)
    writer.anchor(Draft(USAGE, id, [usage(path, id)[0] + 1, now.isoformat()], turn) for id in ids)
