"""The render that is running, for the code that Jinja calls with no way to pass it."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .run import Run

ACTIVE: ContextVar["Run"] = ContextVar("render")


def check_clock() -> None:
    """Stop the running render, if there is one and its time is up. Slow work calls this first."""
    run = ACTIVE.get(None)
    if run is not None:
        run.meter.seconds_left()
