"""The newest messages, printed and counted. Each render adds to the last one's, and does not start again."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, islice
from operator import attrgetter
from typing import TYPE_CHECKING

from ..access import Access
from ..sandbox import HistoryPart
from ..timeline import Message, Record
from .lines import Line, Printer

if TYPE_CHECKING:
    from .context import Context

# A token's text is held twice, as stored and as printed, beside each message's own objects.
_BYTES_PER_TOKEN = 24


@dataclass(frozen=True, slots=True)
class Transcript:
    """An unbroken run of what one actor heard, oldest first."""

    records: list[Record]
    lines: list[Line]
    # One longer than the lines: ``costs[j] - costs[i]`` is what ``lines[i:j]`` take.
    costs: list[int]
    reaches_the_start: bool
    # It holds only for as long as these conditions come out the same.
    verdicts: dict[Access, bool]

    @property
    def cost(self) -> int:
        return self.costs[-1] - self.costs[0]

    @property
    def newest(self) -> int:
        """The index of the last message that prints anything, or else of the last one."""
        last = len(self.lines) - 1
        return next((index for index in range(last, -1, -1) if self.lines[index].content), last)

    def start_for(self, room: int) -> int:
        """The index from which the rest fit in ``room``."""
        return bisect_left(self.costs, self.costs[-1] - room)

    def index(self, record: Record) -> int | None:
        index = bisect_left(self.records, record.id, key=attrgetter("id"))
        # By identity, because the id of a turn that was rolled back is used again.
        return index if index < len(self.records) and self.records[index] is record else None


EMPTY = Transcript([], [], [0], False, {})


def transcribe(context: "Context", part: HistoryPart) -> Transcript:
    """More than the budget can hold, or else the whole history."""
    view, printer, cache = context.view, Printer(context, part), context.renderer.transcripts
    key = (view.timeline.number, printer.style)
    earlier = (cache.get(key) if printer.is_steady else None) or EMPTY
    if any(view.viewer.sees(access) != verdict for access, verdict in earlier.verdicts.items()):
        earlier = EMPTY
    verdicts: dict[Access, bool] = {}
    newest = islice(view.shown(verdicts=verdicts), int(bool(part.options.get("skip_last"))), None)
    transcript = _continued(earlier, newest, printer, context.budget, verdicts)
    if not transcript.reaches_the_start and transcript.cost <= context.budget:
        older = islice(view.shown(transcript.records[0], verdicts), 1, None)
        before = _continued(EMPTY, older, printer, context.budget, verdicts)
        transcript = _extended(before, transcript.records, transcript.lines)
    if printer.is_steady:
        cache.put(key, transcript, transcript.cost * _BYTES_PER_TOKEN + 1024)
    return transcript


def _continued(
    earlier: Transcript,
    newest_first: Iterator[tuple[Record, Message]],
    printer: Printer,
    budget: int,
    verdicts: dict[Access, bool],
) -> Transcript:
    """Print back to a message that ``earlier`` has, or until the budget is passed."""
    records: list[Record] = []
    lines: list[Line] = []
    base, spent = Transcript([], [], [0], True, verdicts), 0
    for record, message in newest_first:
        if (index := earlier.index(record)) is not None:
            # Twice the budget is kept, so that a swipe finds enough.
            start = max(bisect_left(earlier.costs, earlier.costs[index] - 2 * budget) - 1, 0)
            verdicts.update(earlier.verdicts)
            kept = slice(start, index + 1)
            whole = earlier.reaches_the_start and not start
            base = Transcript(
                earlier.records[kept], earlier.lines[kept], earlier.costs[start : index + 2], whole, verdicts
            )
            break
        records.append(record)
        lines.append(printer.line(message, len(lines)))
        spent += _cost(lines[-1])
        if spent > budget:
            base = Transcript([], [], [0], False, verdicts)
            break
    return _extended(base, records[::-1], lines[::-1])


def _extended(base: Transcript, records: list[Record], lines: list[Line]) -> Transcript:
    costs = base.costs[:-1] + list(accumulate(map(_cost, lines), initial=base.costs[-1]))
    return Transcript(
        base.records + records, base.lines + lines, costs, base.reaches_the_start, base.verdicts
    )


def _cost(line: Line) -> int:
    """An empty message costs one, or a script that blanks the old ones would have them all read."""
    return line.tokens or 1
