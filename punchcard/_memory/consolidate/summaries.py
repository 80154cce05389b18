"""How far a story is consolidated, and the summaries that stand for what came before the window."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from datetime import date
from itertools import chain
from typing import NamedTuple

from ..._access import GLOBAL, Access
from ..._base.cache import SHEETS, Cache
from ..._story import Draft, Item, Record, Setup, TurnPath, items
from ..._story.sql.sessions import Position
from .. import repository
from ..entry import Memory, fingerprint
from .batch import covers

PROGRESS = "progress"
# The newest messages are the ones that get swiped and edited, so the background leaves them alone.
UNSETTLED = 2

# In the meta of a summary that is made of quotes: the weight of each line, and the id of its entry.
LINES = "lines"


class Line(NamedTuple):
    """A line of a summary. One with no weight is filler, for a story that has nothing better."""

    text: str
    weight: float
    id: str | None = None
    access: Access = GLOBAL
    # Of one that has no entry yet.
    day: date | None = None
    depth: int = 0

    def stands(self, quote: Memory | None) -> bool:
        """Unless its entry was forgotten, replaced, rewritten or made more secret than the summary."""
        if quote is None or quote.superseded_by:
            return False
        return quote.content == self.text and covers(quote.access, self.access)


def only_quotes(summary: Memory) -> bool:
    """Not prose, nor quotes that a person has rewritten."""
    return LINES in summary.meta and summary.meta.get("read") == fingerprint(summary.content)


def lines_of(summary: Memory) -> list[Line]:
    if not only_quotes(summary):
        return []
    return [
        Line(text, weight, id, summary.access)
        for text, (weight, id) in zip(summary.content.split("\n"), summary.meta[LINES], strict=False)
    ]


Layers = list[tuple[str, Memory, tuple[Line, ...]]]


@dataclass(frozen=True, slots=True)
class Progress:
    """Written with each scene. It derives from the whole path, so an edit never copies it.

    The layers hold ids of summaries, one for each access. Together they cover the path up to ``depth``.
    """

    depth: int = 0
    shown: int = 0
    # A fingerprint of the cards and names at that turn.
    config: str = ""
    story: list[str] = field(default_factory=list)
    chapter: list[str] = field(default_factory=list)
    scenes: list[list[str]] = field(default_factory=list)

    def layers(self) -> Iterator[tuple[str, str]]:
        """Each summary's layer and id, oldest first."""
        yield from (("story", id) for id in self.story)
        yield from (("chapter", id) for id in self.chapter)
        yield from (("scene", id) for scene in self.scenes for id in scene)

    def draft(self, last: Record) -> Draft:
        return Draft(PROGRESS, "", [getattr(self, each.name) for each in fields(self)], last, since=0)


def progress_on(path: TurnPath, depth: int | None = None) -> Progress:
    item = next(items.deepest(path, PROGRESS, depth), None)
    return Progress(*item.body) if item else Progress()


class _Read(NamedTuple):
    head: tuple[int, int]  # Its id and depth.
    position: Position
    layers: Layers
    reached: int

    def holds_on(self, path: TurnPath, position: Position) -> bool:
        """If no item was written since, turns that are newer than this read have none."""
        id, depth = self.head
        return (
            position.last_item == self.position.last_item
            and path.holds(id, depth)
            and (path.head.depth == depth or path.id_at(depth + 1) > self.position.last_turn)
        )


class Summaries:
    """Reads a handful of rows at any length of story, and none while nothing changes."""

    def __init__(self) -> None:
        self._reads: Cache[tuple[int, int], _Read] = Cache(SHEETS)
        self._waiting: Cache[object, list[Line]] = Cache(SHEETS)

    def before(self, path: TurnPath, position: Position, window: int) -> tuple[Layers, int]:
        """Unfiltered, oldest first, and the depth that they reach. The scene that the window cuts counts."""
        key = (path.timeline.number, window)
        read = self._reads.get(key)
        if read is None or not read.holds_on(path, position):
            progress, written = _told_through(path, _last_message_before(path, window))
            found = ((layer, written.get(id)) for layer, id in progress.layers())
            layers = [(layer, each, tuple(lines_of(each))) for layer, each in found if each is not None]
            weight = 4096 + sum([2 * len(each.content) + 1024 for _, each, _ in layers])
            head = (path.head.id, path.head.depth)
            read = self._reads.put(key, _Read(head, position, layers, progress.depth), weight)
        return read.layers, read.reached

    def waiting(self, path: TurnPath, setup: Setup, reached: int, window: int, most: int) -> list[Line]:
        """Quotes from the last ``most`` messages that have left the window, and that no scene holds yet."""
        last = _last_message_before(path, window) if reached < window - 1 else None
        if last is None or last.depth <= reached:
            return []
        key = (path.timeline.number, last.id, reached, most, *setup.cards, setup.user)
        found = self._waiting.get(key)
        if found is None:
            records: list[Record] = []
            while last is not None and last.depth > reached and len(records) < most:
                records.append(last)
                last = path.timeline.earlier(last.previous)
            found = _quote(records[::-1], setup)
            if not path.timeline.db.is_writing:
                self._waiting.put(key, found, 1024 * (len(found) + 1))
        return found


def _quote(records: list[Record], setup: Setup) -> list[Line]:
    """The rules are imported only here, as most stories are consolidated before they leave the window."""
    from ..rules.quotes import WORTH_KEEPING, importance
    from .scene import Scene

    scene, found = Scene(records, setup, lambda: None), []
    for strand in scene.strands:
        for quote, bonus in scene.quotes(strand):
            if quote.score >= WORTH_KEEPING:
                # What it corrects is not looked for, and may be on the sheet.
                weight = importance(quote.score + bonus) + (quote.corrects or bool(quote.claims)) / 2
                record = records[quote.line]
                found.append(Line(quote.text, weight, None, strand.access, record.at.date(), record.depth))
    return sorted(found, key=lambda line: line.depth)


def _last_message_before(path: TurnPath, window: int) -> Record | None:
    return path.timeline.earlier(path.record_at(min(window - 1, path.head.depth)).last_shown)


def _told_through(path: TurnPath, message: Record | None) -> tuple[Progress, dict[str, Memory]]:
    """The first progress that reaches the message, or else the last before it; and its summaries."""
    if message is None:
        return Progress(), {}
    depth = message.depth
    for row in chain(items.rows_from(path, PROGRESS, depth), items.rows_on(path, PROGRESS, depth - 1)):
        progress = Progress(*Item.of(row).body)
        written = repository.as_written(path, [id for _, id in progress.layers()])
        if not _gave_way(path, [id for id in progress.scenes[-1] if id not in written]):
            return progress, written
    return Progress(), {}


def _gave_way(path: TurnPath, ids: list[str]) -> bool:
    """Whether a longer scene removed these summaries, and not the host."""
    return any(row.body is None and row.since is not None for row in repository.versions_on(path, ids))
