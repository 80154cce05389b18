"""The allowance of time and output that the parts of one render, or of one write, share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, Token
from time import thread_time

from ..errors import LimitError
from ..limits import DEFAULT_LIMITS, Limits

_TICKS_PER_CLOCK_READ = 64
_BYTES_PER_CLOCK_READ = 64 * 1024
_REFUNDABLE_ALLOWANCES = 3


class Meter:
    """Counts this thread's CPU time, so a busy machine does not make a render fail."""

    __slots__ = ("_deadline", "_pauses", "_refundable", "_ticks", "_work", "bytes_left", "limits")

    def __init__(self, limits: Limits = DEFAULT_LIMITS, work: str = "render") -> None:
        self.limits, self._work = limits, work
        self.bytes_left = limits.render_bytes
        self._deadline = thread_time() + limits.render_seconds
        self._ticks = 0
        self._pauses = 0
        self._refundable = _REFUNDABLE_ALLOWANCES * limits.render_seconds

    def tick(self) -> None:
        """Charge one small step."""
        self._ticks += 1
        if not self._ticks % _TICKS_PER_CLOCK_READ:
            self.seconds_left()

    def charge(self, size: int) -> None:
        """Charge ``size`` bytes that are about to be made."""
        self.bytes_left -= size
        if self.bytes_left < 0:
            raise LimitError(
                f"the {self._work} made more than {self.limits.render_bytes:,} bytes", limit="render_bytes"
            )
        self._ticks += 1
        if size > _BYTES_PER_CLOCK_READ or not self._ticks % _TICKS_PER_CLOCK_READ:
            self.seconds_left()

    def seconds_left(self) -> float:
        """The time that remains; raises when there is none."""
        if self._pauses:
            return self.limits.render_seconds
        left = self._deadline - thread_time()
        if left <= 0:
            raise self.out_of_time()
        return left

    def out_of_time(self) -> LimitError:
        return LimitError(
            f"the {self._work} took more than {self.limits.render_seconds:g} s", limit="render_seconds"
        )

    def spend(self, seconds: float) -> None:
        """Charge time that another process took."""
        self._deadline -= seconds

    def refund(self, seconds: float) -> None:
        """Give back the time of one-off work. Input can ask for it without end, so only up to a point."""
        seconds = min(seconds, self._refundable)
        self._refundable -= seconds
        self._deadline += seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock for the engine's one-off work, such as compiling a book or loading a model."""
        start = thread_time()
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self._deadline += thread_time() - start


_write: ContextVar["WriteAllowance | None"] = ContextVar("write", default=None)


class WriteAllowance:
    """Inside the block, a turn's commands, scripts and access conditions all charge one meter.

    It starts when it is first charged, so restoring the state and loading the assets do not count.
    """

    __slots__ = ("_limits", "_meter", "_token")
    _token: Token["WriteAllowance | None"]

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._meter: Meter | None = None

    @classmethod
    def continued(cls, limits: Limits) -> "WriteAllowance":
        """On the running write's meter, for a part of it that is done after its block."""
        allowance, running = cls(limits), _write.get()
        allowance._meter = running.meter if running else None
        return allowance

    @property
    def meter(self) -> Meter:
        if self._meter is None:
            self._meter = Meter(self._limits, "write")
        return self._meter

    def __enter__(self) -> None:
        self._token = _write.set(self)

    def __exit__(self, *failure: object) -> None:
        _write.reset(self._token)


def write_meter() -> Meter | None:
    running = _write.get()
    return running.meter if running else None


def check_write_time() -> None:
    if running := _write.get():
        running.meter.seconds_left()


class ConditionAllowance:
    """All of one reader's access conditions share it. In a write, they charge the write's meter.

    Its clock runs only while a condition does. That of a ``render`` stops meanwhile, so that slow
    conditions cost the prompt only what they guard.
    """

    __slots__ = ("_limits", "_meter", "_render", "_seconds_left")

    def __init__(self, limits: Limits, render: Callable[[], Meter] | None = None) -> None:
        self._limits, self._render, self._seconds_left = limits, render, limits.render_seconds
        self._meter: Meter | None = None

    @contextmanager
    def running(self) -> Iterator[Meter]:
        if meter := write_meter():
            meter.seconds_left()
            yield meter
            return
        meter = self._meter = self._meter or Meter(self._limits, "conditions")
        with self._render().paused() if self._render else nullcontext():
            meter._deadline = thread_time() + self._seconds_left
            try:
                meter.seconds_left()
                yield meter
            finally:
                self._seconds_left = meter._deadline - thread_time()
