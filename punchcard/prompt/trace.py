"""Why a prompt is what it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..lore import LoreDecision
from ..sandbox import HistoryPart
from .budget import Fit, Slot
from .context import Context
from .lines import HISTORY


@dataclass(frozen=True, slots=True, kw_only=True)
class Section:
    """One message of the template, one injection, or the whole history.

    ``tokens`` is what it takes, or would have taken. ``dropped`` counts its messages that were left out.
    """

    label: str
    role: str | None
    tokens: int
    kept: bool
    messages: int
    dropped: int
    reason: str
    file: str
    line: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Trace:
    """``resolved`` lists the dotted paths that were computed; ``labels`` has each message's section."""

    budget: int
    resolved: list[str]
    sections: list[Section]
    labels: list[str]
    lore: Sequence[LoreDecision]
    memories: Sequence[Any]
    warnings: list[str]


def sections(context: Context, fit: Fit) -> list[Section]:
    return [
        _history_section(context, item, fit) if isinstance(item, HistoryPart) else _message_section(item)
        for item in fit.layout
    ]


def warnings(context: Context) -> list[str]:
    found = [*context.warnings, *context.lore.unplaced()]
    if context.lore.scan is not None:
        found += context.lore.scan.warnings
    if unknown := context.texts.unknown_macros:
        found.append(f"unknown macros were left as text: {', '.join(unknown)}")
    return found


def _message_section(slot: Slot) -> Section:
    return Section(
        label=slot.line.label,
        role=slot.line.role,
        tokens=slot.line.tokens,
        kept=slot.kept,
        messages=int(slot.kept),
        dropped=int(not slot.kept),
        reason="" if slot.kept else f"no room was left at priority {slot.part.priority:g}",
        file=slot.part.file,
        line=slot.part.line,
    )


def _history_section(context: Context, part: HistoryPart, fit: Fit) -> Section:
    lines = fit.window.lines
    dropped = context.view.count_shown() - len(lines) if fit.window.depth else 0
    cut = "older than the budget allows" if part.step == 1 else "cut in one step, to keep the prefix cached"
    return Section(
        label=HISTORY,
        role=None,
        tokens=sum(line.tokens for line in lines),
        kept=True,
        messages=len(lines),
        dropped=dropped,
        reason=cut if dropped else "",
        file=part.file,
        line=part.line,
    )
