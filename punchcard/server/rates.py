"""Each tenant's rate of requests, counted once for all the workers of a server."""

import math
import sqlite3
import time
import weakref
from contextlib import nullcontext
from pathlib import Path

from filelock import FileLock

from .problems import Problem

_BURST_SECONDS = 5
# A tenant's requests are paid off at the rate, and ``paid`` is when the last will be.
_SPEND = """
INSERT INTO debts VALUES (:tenant, :now + :cost, :now)
ON CONFLICT (tenant) DO UPDATE SET paid = max(paid, :now) + :cost, seen = :now WHERE paid - :now <= :credit
"""


class Rates:
    """In SQLite, as a worker that is killed leaves none of its locks held."""

    def __init__(self, shared: Path | None) -> None:
        path = shared / "rates.sqlite" if shared else ":memory:"
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        # A change of the journal's mode does not wait for another worker's.
        with FileLock(f"{path}.lock") if shared else nullcontext():
            self._db.executescript(
                "PRAGMA synchronous=OFF; PRAGMA journal_mode=WAL;"
                "CREATE TABLE IF NOT EXISTS debts (tenant PRIMARY KEY, paid, seen) WITHOUT ROWID"
            )
        # The folder may have outlived a restart of the machine, and so of its clock.
        self._db.execute("DELETE FROM debts WHERE seen > ?", [time.monotonic() + 1])
        weakref.finalize(self, self._db.close)

    def spend(self, tenant: str, rate: float | None) -> None:
        if not rate:
            return
        now, credit = time.monotonic(), max(_BURST_SECONDS - 1 / rate, 0)
        if self._db.execute(
            _SPEND, {"tenant": tenant, "now": now, "cost": 1 / rate, "credit": credit}
        ).rowcount:
            return
        [(paid,)] = self._db.execute("SELECT paid FROM debts WHERE tenant = ?", [tenant])
        wait = {"Retry-After": str(math.ceil(paid - now - credit))}
        raise Problem(429, "rate", f"the limit is {rate:g} requests a second", wait)
