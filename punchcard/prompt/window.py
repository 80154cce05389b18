"""Chooses the part of the history that a prompt holds."""

from collections.abc import Callable, Iterator
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from ..timeline import Record, Viewpoint
from .lines import Line, Printer

# About a third of the budget: the provider's cache then hits over 90% of a prompt that is over 80% full.
_STEP_BYTES_PER_BUDGET_TOKEN = 1.5


class Window(NamedTuple):
    # Oldest first. An empty message prints nothing, but it counts towards a depth.
    places: list[Line]
    # Every visible message of this depth or more is in the window; 0 when nothing was left out.
    depth: int

    @property
    def lines(self) -> list[Line]:
        return [line for line in self.places if line.content]


def printed(view: Viewpoint, printer: Printer, skip_last: bool) -> Iterator[tuple[Record, Line]]:
    """Newest first."""
    for depth, (record, message) in enumerate(islice(view.shown(), int(skip_last), None)):
        yield record, printer.line(message, depth)


def choose(
    messages: Iterator[tuple[Record, Line]], *, room: int, budget: int, step: int | None, floor: int
) -> Window:
    """The newest messages that fit in ``room`` tokens, none of them above the depth ``floor``."""
    fitting: list[tuple[Record, Line]] = []
    for item in messages:
        record, line = item
        if fitting and record.depth < floor:
            break
        # An empty message costs one, or a script that blanks the old ones would have them all read.
        room -= line.tokens or 1
        if room < 0 and fitting:
            fitting = fitting[: _cut([each for each, _ in fitting], record, budget, step)]
            break
        fitting.append(item)
    else:
        return Window([line for _, line in reversed(fitting)], 0)
    return Window([line for _, line in reversed(fitting)], fitting[-1][0].depth)


def _cut(fitting: list[Record], left_out: Record, budget: int, step: int | None) -> int:
    """How many to keep. Cuts fall at multiples of a running total, so they depend on the path alone."""

    def kept(total: Callable[[Record], int], stride: int) -> int:
        edge = -(-total(left_out) // stride) * stride
        return sum(total(record) > edge for record in fitting)

    if step is not None:
        return max(kept(attrgetter("totals.shown"), step), 1)
    stride = max(int(budget * _STEP_BYTES_PER_BUDGET_TOKEN), 1)
    # Where the history has little room, a whole step would take most of it.
    while (count := kept(attrgetter("totals.size"), stride)) < len(fitting) * 0.45 and stride > 1:
        stride //= 2
    return max(count, 1)
