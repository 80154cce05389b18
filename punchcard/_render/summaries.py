"""The template's ``summaries``: what stands for the story before the window, and is not on the sheet."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from typing import ClassVar, NamedTuple

from .._access import Access
from .._lang.jinja import Exposed
from .._memory import repository
from .._memory.consolidate import Line
from .._memory.corrections import is_noted
from .._memory.ranking import Ranking
from .._story.sql.sessions import Position
from .facts import dated
from .inputs import Inputs, Log
from .memory import WindowStart, _LazyList

# What a template puts around each summary, and the heading above them all.
_FRAME_TOKENS = 2
_HEADING_TOKENS = 16
_LINE_OVERHEAD = 200


@dataclass(frozen=True)
class SummaryView(Exposed):
    """``level`` is ``story``, ``chapter`` or ``scene``."""

    template_names: ClassVar[frozenset[str]] = frozenset({"id", "level", "content"})

    id: str
    level: str
    content: str

    def __str__(self) -> str:
        return self.content


class _Layer(NamedTuple):
    """Prose, or else ``lines``."""

    id: str
    level: str
    prose: str
    lines: tuple[Line, ...]
    is_in_window: bool


class _Kept(NamedTuple):
    stamp: object
    summaries: list[SummaryView]


class SummariesView(_LazyList):
    """What consolidation wrote for the story before the window: oldest first, within its share."""

    template_names: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, inputs: Inputs, log: Log, window_start: WindowStart) -> None:
        self._inputs, self._log, self._window_start = inputs, log, window_start
        self._room = inputs.preset.memory.summary_tokens(inputs.budget) - _HEADING_TOKENS
        # Of all that it has read.
        self.accesses: set[Access] = set()

    def _load(self) -> list[SummaryView]:
        inputs, view = self._inputs, self._inputs.view
        self._log.resolve("summaries")
        start = self._window_start()
        if not start or self._room <= 0:
            return []
        # Reading the store is no part of the template's time.
        with inputs.allowance.metered() as meter, meter.paused():
            window = view.path.id_at(start) if start <= view.path.head.depth else view.path.head.id + 1
            position = self._log.position or view.timeline.position()
            layers = list(self._layers(position, start, window))
            entries = Ranking(inputs.sources.rankings, view.path, position, view.viewer)
            key = ("summaries", view.timeline.number, view.actor, window, inputs.counter.number, self._room)
            stamp = (layers, entries.version, self._log.sheet.ids)
            kept = inputs.sources.sheets.get(key)
            if isinstance(kept, _Kept) and kept.stamp == stamp:
                return kept.summaries
            summaries = self._fitted(layers, window)
        if not view.timeline.db.is_writing:
            texts = (text for layer in layers for text in (layer.prose, *(line.text for line in layer.lines)))
            size = sum(2 * len(text) + _LINE_OVERHEAD for text in texts)
            inputs.sources.sheets.put(key, _Kept(stamp, summaries), size + 1024)
        return summaries

    def _layers(self, position: Position, start: int, window: int) -> Iterator[_Layer]:
        inputs, view, settings = self._inputs, self._inputs.view, self._inputs.preset.memory
        summaries = inputs.sources.summaries
        layers, reached = summaries.before(view.path, position, start)
        for level, memory, lines in layers:
            if view.viewer.sees(memory.access) and memory.is_current(inputs.now):
                self.accesses.add(memory.access)
                is_in_window = (memory.turn_id or 0) >= window
                yield _Layer(memory.id, level, "" if lines else memory.content, lines, is_in_window)
        if settings.consolidate:
            waiting = summaries.waiting(view.path, view.setup, reached, start, settings.buffer)
            if known := [line for line in waiting if view.viewer.sees(line.access)]:
                self.accesses.update(line.access for line in known)
                yield _Layer("", "scene", "", tuple(known), False)

    def _fitted(self, layers: list[_Layer], window: int) -> list[SummaryView]:
        """What no scene holds yet may correct the rest, so its lines have a third of the room at least."""
        waiting = sum(self._cost(line.text) for layer in layers if not layer.id for line in layer.lines)
        held_back = min(waiting, self._room // 3)
        texts, room = self._prose([layer for layer in layers if layer.prose], self._room - held_back)
        texts |= self._quotes(layers, window, room + held_back, has_prose=bool(texts))
        return [SummaryView(each.id, each.level, texts[each.id]) for each in layers if each.id in texts]

    def _prose(self, layers: list[_Layer], room: int) -> tuple[dict[str, str], int]:
        """The last scene and the whole story matter most. One that does not fit loses its end."""
        upper = [each for each in layers if each.level != "scene"]
        scenes = [each for each in reversed(layers) if each.level == "scene"]
        kept: dict[str, str] = {}
        for layer in (*scenes[:1], *upper, *scenes[1:]):
            text = layer.prose
            while text and self._cost(text) > room:
                end = min(len(text) - 1, 8 * room)
                text = text[: max(text.rfind(mark, 0, end) for mark in ("\n", ". ", "。")) + 1].rstrip()
            if text:
                kept[layer.id] = text
                room -= self._cost(text)
        return kept, room

    def _quotes(self, layers: list[_Layer], window: int, room: int, *, has_prose: bool) -> dict[str, str]:
        """The weightiest, until one does not fit: a correction outweighs what it corrects."""
        view, may_have_notes = self._inputs.view, self._log.sheet.may_have_notes
        offered = [(layer, line) for layer in layers for line in layer.lines]
        if has_prose or self._log.sheet.ids or any(line.weight for _, line in offered):
            offered = [(layer, line) for layer, line in offered if line.weight]
        ids = [line.id for _, line in offered if line.id and line.id not in self._log.sheet.ids]
        quotes = repository.as_written(view.path, ids)
        chosen: dict[Line, date | None] = {}
        days: set[date | None] = set()
        for layer, line in sorted(offered, key=lambda each: each[1].weight)[::-1]:
            day, depth = line.day, line.depth
            if line.id in self._log.sheet.ids or (layer.is_in_window and not line.id and layers[1:]):
                continue
            if line.id:
                quote = quotes.get(line.id)
                if quote is None or not line.stands(quote) or (quote.turn_id or 0) >= window:
                    continue
                day = quote.created_at.date()
                depth = view.timeline.record(quote.turn_id or 0).depth if may_have_notes else 0
            if depth and may_have_notes and is_noted(line.text, depth, view.path, self._log.sheet.ids):
                continue
            room -= self._inputs.counter.count(f"{line.text if day in days else dated(line.text, day)}\n")
            if room < 0:
                break
            chosen[line] = day
            days.add(day)
        printed = {layer.id: "\n".join(_dated_lines(layer.lines, chosen, days)) for layer in layers}
        return {id: text for id, text in printed.items() if text}

    def _cost(self, text: str) -> int:
        return self._inputs.counter.count(text) + _FRAME_TOKENS


def _dated_lines(
    lines: Iterable[Line], chosen: dict[Line, date | None], days: set[date | None]
) -> Iterator[str]:
    """It takes from ``chosen`` and ``days`` what it prints, so each line and each day stands once."""
    for line in lines:
        if line in chosen:
            day = chosen.pop(line)
            yield dated(line.text, day) if day in days else line.text
            days.discard(day)
