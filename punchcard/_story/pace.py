"""Keeps long work from slowing the process's other calls.

A thread that only computes keeps the interpreter for 5 ms each time that another lets go of it, and a turn
lets go at each of its statements.
"""

import time

from .timeline import Store

_SLICE_SECONDS = 0.001
# While others are calling, the work rests this many times as long as it runs.
_REST = 4
_QUIET_SECONDS = 0.25
_LONGEST_SECONDS = 0.05


class Pace:
    """Call it between the steps of the work, with no lock held. In a transaction it does nothing."""

    def __init__(self, store: Store) -> None:
        self._store, self._calls = store, store.calls
        self._since, self._cpu = time.perf_counter(), time.thread_time()
        self._busy_until = self._owed = 0.0

    def __call__(self) -> None:
        now = time.perf_counter()
        if now - self._since < _SLICE_SECONDS or self._store.db.is_writing:
            return
        if self._store.calls != self._calls:
            self._calls, self._busy_until = self._store.calls, now + _QUIET_SECONDS
        worked = time.thread_time() - self._cpu
        # Waiting for the interpreter is rest too, or a crowd would starve the work.
        owed = self._owed + (_REST + 1) * worked - (now - self._since) if now < self._busy_until else 0
        time.sleep(min(max(owed, 0), _LONGEST_SECONDS))
        self._since, self._cpu = time.perf_counter(), time.thread_time()
        self._owed = min(max(owed - (self._since - now), -_LONGEST_SECONDS), _LONGEST_SECONDS)
