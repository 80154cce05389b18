"""What the sessions of one open store share."""

from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from ..access import Conditions, Viewer
from ..cache import Cache
from ..errors import UsageError
from ..limits import MB, Limits
from ..meter import Meter
from ..store import Database
from .record import Record, Trail
from .setup import Setup
from .shelf import Shelf
from .snapshot import Snapshot
from .worker import Worker

if TYPE_CHECKING:
    from .writer import Writer

# What a condition may read, for an actor. It is passed in, as the proxies belong to ``prompt``.
ConditionNames = Callable[[Snapshot, Setup, str], Mapping[str, object]]


class Backend:
    """Its caches hold only what never changes, so other processes cannot make them stale."""

    def __init__(
        self, db: Database, limits: Limits, clock: Callable[[], datetime], names: ConditionNames
    ) -> None:
        self.db = db
        self.limits = limits
        self.shelf = Shelf(db)
        # Keyed by session number and turn id, and weighed by stored size.
        self.records: Cache[tuple[int, int], Record] = Cache(24 * MB)
        self.trails: Cache[tuple[int, int], Trail] = Cache(4096)
        # The last few snapshots of each session. They share their structure, so they weigh as one.
        self.snapshots: Cache[int, tuple[dict[int, Snapshot], int]] = Cache(12 * MB)
        # Few, because each keeps its assets alive whatever the shelf drops.
        self.setups: Cache[int, Setup] = Cache(16)
        self.keyframes = Worker("keyframes")
        # Each is called with every new message, inside its transaction; not with an edit's later copies.
        self.on_message: list[Callable[[Writer, Record], None]] = []
        self._clock = clock
        self._condition_names = names

    def now(self) -> datetime:
        now = self._clock()
        if not isinstance(now, datetime) or now.tzinfo is None:
            raise UsageError("clock: it must return a datetime with a time zone")
        return now

    def viewer(
        self, snapshot: Snapshot, setup: Setup, actor: str, meter: Callable[[], Meter] | None = None
    ) -> Viewer:
        names = partial(self._condition_names, snapshot, setup)
        return Viewer(actor, Conditions(names, meter or partial(Meter, self.limits)))

    def forget(self, session: int) -> None:
        self.records.drop(lambda key: key[0] == session)
        self.trails.drop(lambda key: key[0] == session)
        self.snapshots.drop(lambda key: key == session)
        self.setups.drop(lambda key: key == session)
