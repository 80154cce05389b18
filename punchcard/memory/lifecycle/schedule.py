"""Calls jobs at intervals of the runtime's clock."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from threading import Condition, Thread

from ...errors import UsageError

# The clock may be injected, or jump, so it is looked at instead of slept out.
_POLL_SECONDS = 0.25


@dataclass(slots=True)
class _Timer:
    every: timedelta
    job: Callable[[], None]
    last: datetime


class Schedule:
    """Its thread lives only while something is scheduled. Each job must return at once."""

    def __init__(self, now: Callable[[], datetime]) -> None:
        self._now = now
        self._timers: dict[int, _Timer] = {}
        self._changed = Condition()
        self._is_running = False

    def start(self, key: int, every: object, job: Callable[[], None]) -> None:
        if not isinstance(every, timedelta) or every <= timedelta(0):
            raise UsageError("every: give a positive timedelta, or None to stop")
        with self._changed:
            self._timers[key] = _Timer(every, job, self._now())
            if not self._is_running:
                self._is_running = True
                Thread(target=self._run, name="punchcard-schedule", daemon=True).start()
        job()

    def cancel(self, key: int) -> None:
        with self._changed:
            self._timers.pop(key, None)

    def close(self) -> None:
        with self._changed:
            self._timers.clear()
            self._changed.notify_all()

    def _run(self) -> None:
        with self._changed:
            while self._timers:
                now = self._now()
                for timer in self._timers.values():
                    if now - timer.last >= timer.every:
                        timer.last = now
                        timer.job()
                self._changed.wait(_POLL_SECONDS)
            self._is_running = False
