"""Fits a template's messages and the history into the budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..errors import BudgetError
from ..sandbox import HistoryPart, MessagePart, Part
from .injections import interleave
from .lines import Line, counted, squashed
from .tokens import Counter
from .transcript import EMPTY
from .window import Window, choose

if TYPE_CHECKING:
    from .context import Context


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

    def lines(self, counter: Counter) -> list[Line]:
        parts = (item.part if isinstance(item, Slot) else item for item in self.layout)
        lines = self._in_order()
        return squashed(counter, lines) if any(part.options.get("squash") for part in parts) else lines

    def _in_order(self) -> list[Line]:
        kept = [item for item in self.layout if isinstance(item, HistoryPart) or item.kept]
        slots = [item for item in kept if isinstance(item, Slot)]
        if len(slots) == len(kept):
            return [slot.line for slot in slots]
        placed = [(slot.part, slot.line) for slot in slots if slot.part.depth is not None]
        lines: list[Line] = []
        for item in kept:
            if isinstance(item, HistoryPart):
                lines += [line for line in interleave(self.window.places, placed) if line.content]
            elif item.part.depth is None:
                lines.append(item.line)
        return lines


def fit(context: "Context", parts: Sequence[Part], *, reserve: int = 0, floor: int = 0) -> Fit:
    """Required messages and the newest one first, then by priority, with the history at 0.

    The history leaves ``reserve`` tokens free, and starts no earlier than the depth ``floor``.
    """
    history = next((part for part in parts if isinstance(part, HistoryPart)), None)
    if history is not None and history.inject:
        parts = [*parts, *context.injected(history)]
    counter = context.renderer.counter
    layout = [
        part if isinstance(part, HistoryPart) else Slot(part, counted(counter, *_fields(part)))
        for part in parts
    ]
    slots = [item for item in layout if isinstance(item, Slot)]
    transcript = EMPTY if history is None else context.transcript(history)
    newest = transcript.lines[transcript.newest] if transcript.lines else None
    room = _keep_required(slots, newest, context.budget)
    optional = sorted((slot for slot in slots if not slot.kept), key=lambda slot: -(slot.part.priority or 0))
    room = _keep_optional([slot for slot in optional if (slot.part.priority or 0) > 0], room)
    window = Window([], 0 if history else context.view.record.depth + 1)
    if history is not None and newest is not None:
        context.resolve("history")
        spare = max(room - reserve, 0) + newest.tokens
        window = choose(transcript, room=spare, budget=context.budget, step=history.step, floor=floor)
        room -= window.tokens - newest.tokens
        if window.depth and history.options.get("clip"):
            room += _drop_deeper(slots, len(window.places))
    _keep_optional([slot for slot in optional if (slot.part.priority or 0) <= 0], room)
    return Fit(layout, window)


def _fields(part: MessagePart) -> tuple[str, str, str | None, str, bool]:
    label = part.label or f"{part.file}:{part.line}"
    return part.role, part.text, part.name, label, bool(part.options.get("squash"))


def _keep_required(slots: list[Slot], newest: Line | None, budget: int) -> int:
    required = [slot for slot in slots if slot.part.priority is None]
    lines = [slot.line for slot in required] + (
        [newest._replace(label="the newest message")] if newest else []
    )
    needed = sum(line.tokens for line in lines)
    if needed > budget:
        largest = ", ".join(
            f"{line.label} {line.tokens:,}" for line in sorted(lines, key=lambda x: -x.tokens)[:5]
        )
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
