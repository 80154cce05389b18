"""Counts tokens, and fits a template's messages and the history into the budget. It reads no story."""

import itertools
import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from itertools import groupby
from math import ceil, inf
from numbers import Real
from operator import attrgetter
from typing import NamedTuple

from .._access import Access
from .._base.cache import TEXTS, Cache, cached_property
from .._base.message import Message
from .._formats import MESSAGE_OVERHEAD, Line
from .._lang.jinja import HistoryPart, MessagePart, Part
from .._story import Record
from ..errors import BudgetError, UsageError

Count = Callable[[str], int]
TokenizerSource = str | os.PathLike[str] | Count | None

_ENTRY_OVERHEAD = 200
_SURROGATE = re.compile("[\ud800-\udfff]")
# No o200k token goes on past such a line break, so the counts of the pieces add up to that of the whole.
_LINE_END = re.compile(r"\n(?=[^\s/])")


_NUMBERS = itertools.count()


class TokenCounter:
    def __init__(self, tokenizer: TokenizerSource) -> None:
        if not (tokenizer is None or callable(tokenizer) or isinstance(tokenizer, str | os.PathLike)):
            raise UsageError(
                "tokenizer: give a Hugging Face name, a tokenizer.json or a count(text) function"
            )
        self._source = tokenizer
        # Tells this counter's results from another's in a cache key.
        self.number = next(_NUMBERS)
        self._counts: Cache[str, int] = Cache(TEXTS)

    def count(self, text: str) -> int:
        count = self._counts.get(text)
        if count is None:
            *lines, last = _LINE_END.split(text) if self._source is None else (text,)
            count = (
                sum([self.count(f"{line}\n") for line in lines]) + self.count(last)
                if lines
                else self._afresh(text)
            )
            self._counts.put(text, count, len(text) + _ENTRY_OVERHEAD)
        return count

    def line(self, message: Message, label: str, *, squash: bool = False, moves: bool = False) -> Line:
        tokens = (
            self.count(message.text)
            + MESSAGE_OVERHEAD
            + (self.count(message.name) + 1 if message.name else 0)
        )
        for image in message.images:
            tokens += image.tokens
        for call in message.tool_calls:
            tokens += (
                self.count(call.id) + self.count(call.name) + self.count(call.arguments) + MESSAGE_OVERHEAD
            )
        if message.tool_call_id:
            tokens += self.count(message.tool_call_id)
        return Line(message, tokens, label, squash, moves)

    def _afresh(self, text: str) -> int:
        return self.tokenizer(text if text.isascii() else _SURROGATE.sub("\ufffd", text))

    @cached_property
    def tokenizer(self) -> Count:
        source = self._source
        if source is None:
            return _o200k()
        return partial(_whole_count, source) if callable(source) else _hugging_face(os.fspath(source))


def _whole_count(count: Callable[[str], object], text: str) -> int:
    """An estimate such as ``len(text) / 4`` is rounded up."""
    tokens = count(text)
    if not isinstance(tokens, Real) or not 0 <= float(tokens) < inf:
        raise UsageError(f"tokenizer: the function must return a number of tokens, not {tokens!r:.40}")
    return ceil(float(tokens))


@cache
def _o200k() -> Count:
    """Loads only the package's extension: importing the package takes over a second, for unused tables."""
    package = find_spec("bpe_openai")
    spec = package and PathFinder.find_spec("bpe_openai._bindings", package.submodule_search_locations)
    assert spec and spec.loader, "bpe-openai is not installed"
    bindings = module_from_spec(spec)
    spec.loader.exec_module(bindings)
    count: Count = bindings.tokenizer_for_encoding("o200k_base").count
    return count


def _hugging_face(name: str) -> Count:
    try:
        from tokenizers import Tokenizer
    except ImportError as error:
        raise UsageError.missing_extra("tokenizers", "a named tokenizer") from error
    try:
        is_file = os.path.isfile(name) or name.endswith(".json")
        tokenizer = Tokenizer.from_file(name) if is_file else Tokenizer.from_pretrained(name)
    except Exception as error:  # The library raises plain Exceptions.
        raise UsageError(f"tokenizer: cannot load {name}: {str(error).splitlines()[0]}") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False))


# The order of messages that are placed at one depth.
TOP_TO_BOTTOM = ("assistant", "user", "system", "developer")
# About a third of the budget: the provider's cache then hits over 90% of a prompt that is over 80% full.
_STEP_BYTES_PER_BUDGET_TOKEN = 1.5
# Where the history has little room, a step is halved until it leaves this share of what fits.
_LEAST_KEPT = 0.45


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
        """The index of the last message that prints anything, or of the call that it answers."""
        last = len(self.lines) - 1
        return _before_results(
            self.lines, next((index for index in range(last, -1, -1) if self.lines[index].tokens), last)
        )

    def start_for(self, room: int) -> int:
        """The index from which the rest fit in ``room``."""
        return bisect_left(self.costs, self.costs[-1] - room)

    def index(self, record: Record) -> int | None:
        index = bisect_left(self.records, record.id, key=attrgetter("id"))
        # By identity, because the id of a turn that was rolled back is used again.
        return index if index < len(self.records) and self.records[index] is record else None


EMPTY = Transcript([], [], [0], False, {})


class Window(NamedTuple):
    # Oldest first. An empty message prints nothing, but it counts towards a depth.
    places: list[Line]
    # Every visible message from this depth of the tree on is in the window; 0 when nothing was left out.
    start: int
    first_turn: int | None = None

    @property
    def lines(self) -> list[Line]:
        return [line for line in self.places if line.tokens]

    @property
    def tokens(self) -> int:
        return sum(map(attrgetter("tokens"), self.places))


@dataclass(slots=True)
class Slot:
    part: MessagePart
    line: Line
    kept: bool = False


@dataclass(frozen=True, slots=True)
class Fit:
    # In the template's order, then the injections.
    layout: list[Slot | HistoryPart]
    window: Window

    @property
    def slots(self) -> list[Slot]:
        return [item for item in self.layout if isinstance(item, Slot)]

    def lines(self, counter: TokenCounter) -> list[Line]:
        parts = (item.part if isinstance(item, Slot) else item for item in self.layout)
        lines = self._in_order()
        return _squashed(counter, lines) if any(part.options.get("squash") for part in parts) else lines

    def _in_order(self) -> list[Line]:
        kept = [item for item in self.layout if isinstance(item, HistoryPart) or item.kept]
        slots = [item for item in kept if isinstance(item, Slot)]
        if len(slots) == len(kept):
            return [slot.line for slot in slots]
        placed = [(slot.part, slot.line) for slot in slots if slot.part.depth is not None]
        lines: list[Line] = []
        for item in kept:
            if isinstance(item, HistoryPart):
                for line in _interleave(self.window.places, placed):
                    if line.note:
                        lines += [line.note, line._replace(tokens=line.tokens - line.note.tokens, note=None)]
                    elif line.tokens:
                        lines += (line,)
            elif item.part.depth is None:
                lines.append(item.line)
        return lines


def fit(
    parts: Sequence[Part],
    transcript: Transcript,
    counter: TokenCounter,
    budget: int,
    *,
    depth: int,
    tools: int = 0,
    reserve: int = 0,
    floor: int = 0,
) -> Fit:
    """Required messages and the newest one first, then by priority, with the history at 0.

    ``depth`` is the turn's in the tree, and ``tools`` what their definitions take. The history leaves
    ``reserve`` tokens free, and starts no earlier than the depth ``floor``.
    """
    history = next((part for part in parts if isinstance(part, HistoryPart)), None)
    layout = [part if isinstance(part, HistoryPart) else _slot(part, counter) for part in parts]
    slots = [item for item in layout if isinstance(item, Slot)]
    newest = sum(line.tokens for line in transcript.lines[transcript.newest :])
    room = _keep_required(slots, {"the newest message": newest, "the tools": tools}, budget)
    optional = sorted((slot for slot in slots if not slot.kept), key=lambda slot: -(slot.part.priority or 0))
    room = _keep_optional([slot for slot in optional if (slot.part.priority or 0) > 0], room)
    window = Window([], 0 if history else depth + 1)
    if history is not None and transcript.lines:
        spare = max(room - reserve, 0) + newest
        window = _choose(transcript, room=spare, budget=budget, step=history.step, floor=floor)
        room -= window.tokens - newest
        if window.start and history.options.get("clip"):
            room += _drop_deeper(slots, len(window.places))
    _keep_optional([slot for slot in optional if (slot.part.priority or 0) <= 0], room)
    return Fit(layout, window)


def _slot(part: MessagePart, counter: TokenCounter) -> Slot:
    label = part.label or f"{part.file}:{part.line}"
    squash, moves = bool(part.options.get("squash")), isinstance(part.depth, int)
    return Slot(part, counter.line(part.message, label, squash=squash, moves=moves))


def _keep_required(slots: list[Slot], others: dict[str, int], budget: int) -> int:
    required = [slot for slot in slots if slot.part.priority is None]
    sizes = [*((slot.line.label, slot.line.tokens) for slot in required), *others.items()]
    needed = sum(tokens for _, tokens in sizes)
    if needed > budget:
        sizes.sort(key=lambda size: -size[1])
        largest = ", ".join(f"{label} {tokens:,}" for label, tokens in sizes[:5] if tokens)
        raise BudgetError(
            f"the required messages take {needed:,} tokens, and the budget is {budget:,} "
            f"(largest: {largest}); raise the budget, or give a message a priority so that it may be dropped"
        )
    for slot in required:
        slot.kept = True
    return budget - needed


def _drop_deeper(slots: list[Slot], depth: int) -> int:
    """Drop the optional messages whose place in the chat was cut off, and give the tokens that frees."""
    freed = 0
    for slot in slots:
        part = slot.part
        if slot.kept and part.priority is not None and isinstance(part.depth, int) and part.depth > depth:
            slot.kept = False
            freed += slot.line.tokens
    return freed


def _keep_optional(slots: list[Slot], room: int) -> int:
    """A ``group`` is kept or dropped whole, and the later groups of its priority are dropped with it."""
    closed: set[float | None] = set()
    groups: dict[object, list[Slot]] = {}
    for slot in slots:
        group = slot.part.options.get("group")
        groups.setdefault(id(slot) if group is None else str(group), []).append(slot)
    for key, members in groups.items():
        tokens, priority = sum(slot.line.tokens for slot in members), members[0].part.priority
        if isinstance(key, str) and (tokens > room or priority in closed):
            closed.add(priority)
        elif tokens <= room:
            room -= tokens
            for slot in members:
                slot.kept = True
    return room


def _choose(transcript: Transcript, *, room: int, budget: int, step: int | None, floor: int) -> Window:
    """The newest messages that fit in ``room`` tokens, none of them above the depth ``floor``."""
    records = transcript.records
    allowed = bisect_left(records, floor, key=attrgetter("depth"))
    start = transcript.start_for(room)
    start = min(_cut(records, start, budget, step) if start > allowed else allowed, transcript.newest)
    while start < transcript.newest and transcript.lines[start].message.role == "tool":
        start += 1
    is_whole = not start and transcript.reaches_the_start
    return Window(transcript.lines[start:], 0 if is_whole else records[start].depth, records[start].id)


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


def _interleave(history: list[Line], placed: Sequence[tuple[MessagePart, Line]]) -> list[Line]:
    """Depth 0 is after the newest message. A depth past the oldest one is the top."""

    def position(item: tuple[MessagePart, Line]) -> tuple[float, float, int]:
        part = item[0]
        depth = part.depth if isinstance(part.depth, int) else float("inf")
        return -depth, part.order, TOP_TO_BOTTOM.index(part.message.role)

    lines: list[Line] = []
    done = 0
    for part, line in sorted(placed, key=position):
        index = max(len(history) - part.depth, 0) if isinstance(part.depth, int) else 0
        index = max(_before_results(history, index), done)
        lines += [*history[done:index], line]
        done = index
    return lines + history[done:]


def _before_results(lines: list[Line], index: int) -> int:
    """Nothing may come between a call and its results."""
    while 0 < index < len(lines) and lines[index].message.role == "tool":
        index -= 1
    return index


def _squashed(counter: TokenCounter, lines: list[Line]) -> list[Line]:
    """Join each run of system messages that allow it."""

    def may_join(line: Line) -> bool:
        return line.squash and line.message.role == "system" and not line.message.name

    result: list[Line] = []
    for joins, run in groupby(lines, key=may_join):
        members = list(run)
        if joins and len(members) > 1:
            label = " + ".join(dict.fromkeys(line.label for line in members))
            message = Message("system", "\n".join(line.message.text for line in members))
            members = [counter.line(message, label, moves=any(line.moves for line in members))]
        result += members
    return result
