"""Chooses the part of the history that a prompt holds."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from ..timeline import Record
from .lines import Line
from .transcript import Transcript

# About a third of the budget: the provider's cache then hits over 90% of a prompt that is over 80% full.
_STEP_BYTES_PER_BUDGET_TOKEN = 1.5
# Where the history has little room, a step is halved until it leaves this share of what fits.
_LEAST_KEPT = 0.45


class Window(NamedTuple):
    # Oldest first. An empty message prints nothing, but it counts towards a depth.
    places: list[Line]
    # Every visible message of this depth or more is in the window; 0 when nothing was left out.
    depth: int

    @property
    def lines(self) -> list[Line]:
        return [line for line in self.places if line.content]

    @property
    def tokens(self) -> int:
        return sum(map(attrgetter("tokens"), self.places))


def choose(transcript: Transcript, *, room: int, budget: int, step: int | None, floor: int) -> Window:
    """The newest messages that fit in ``room`` tokens, none of them above the depth ``floor``."""
    records = transcript.records
    allowed = bisect_left(records, floor, key=attrgetter("depth"))
    start = transcript.start_for(room)
    start = min(_cut(records, start, budget, step) if start > allowed else allowed, transcript.newest)
    is_whole = not start and transcript.reaches_the_start
    return Window(transcript.lines[start:], 0 if is_whole else records[start].depth)


def _cut(records: list[Record], fitting: int, budget: int, step: int | None) -> int:
    """Cuts fall at multiples of a running total, so they depend on the path alone."""

    def start(total: Callable[[Record], int], stride: int) -> int:
        edge = -(-total(records[fitting - 1]) // stride) * stride
        return bisect_right(records, edge, key=total)

    if step is not None:
        return start(attrgetter("totals.shown"), step)
    stride = max(int(budget * _STEP_BYTES_PER_BUDGET_TOKEN), 1)
    latest = len(records) - (len(records) - fitting) * _LEAST_KEPT
    while (index := start(attrgetter("totals.size"), stride)) > latest and stride > 1:
        stride //= 2
    return index
