"""The template's ``facts``: the standing sheet, within its share of the budget."""

from dataclasses import dataclass, replace
from datetime import date
from math import inf
from typing import ClassVar, NamedTuple

from .._base.cache import cached_property
from .._lang.jinja import Exposed
from .._memory.corrections import is_noted
from .._memory.entry import NOTE, QUOTE, standalone
from .._memory.sheet import Fact, Sheet, Verdicts
from .inputs import Inputs, Log, OnSheet
from .memory import WindowStart, _LazyList

# A heading, and the frame of the message.
_HEADING_TOKENS = 24
# The sheet is full once this many entries have not fitted.
_MOST_MISSES = 8
# What the host adds this early is on the sheet at once, as no prompt has been cached yet.
_OPENING_DEPTH = 1
# The importance of an entry, by default. The rules give their quotes less.
_WRITTEN = 0.5
_MOST_BYTES_PER_TOKEN = 32
_FACT_OVERHEAD = 600


@dataclass(frozen=True, kw_only=True)
class FactView(Exposed):
    """It prints as its ``content``: after whom it is about if it does not say, and its date if asked."""

    template_names: ClassVar[frozenset[str]] = frozenset(
        {"id", "content", "type", "about", "pinned", "importance", "turn_id", "time", "story"}
    )

    id: str
    content: str
    type: str
    about: tuple[str, ...]
    pinned: bool
    importance: float
    turn_id: int | None
    time: str
    story: str | None
    line: str

    def __str__(self) -> str:
        return self.line


class _Fitted(NamedTuple):
    facts: list[FactView]
    recent: list[FactView]
    shown: OnSheet
    # What the sheet takes; all of its room if something had to stay out.
    tokens: int
    pinned_left_out: int


class _Kept(NamedTuple):
    stamp: object
    verdicts: Verdicts
    fitted: _Fitted


class _Column:
    """Takes entries, best first, while they fit. Quotes, which say less to a token, stop at half of it."""

    def __init__(self, room: int) -> None:
        self.room = max(room - _HEADING_TOKENS, 0)
        # The most that it may come to, and the part of that which it has yet to close to quotes.
        self.most, self._closed_to_quotes = room, room - room // 2
        self.taken: dict[str, tuple[Fact, FactView, int]] = {}
        self.missed: list[Fact] = []
        self._days: set[date | None] = set()

    @property
    def tokens(self) -> int:
        return sum(tokens for _, _, tokens in self.taken.values()) + _HEADING_TOKENS * bool(self.taken)

    @property
    def is_full(self) -> bool:
        """A quote ranks above what it corrects, so nothing may slip in after one that did not fit."""
        return len(self.missed) >= _MOST_MISSES or any(map(_day_of_quote, self.missed))

    def offer(self, fact: Fact, view: FactView, inputs: Inputs) -> None:
        if self._closed_to_quotes and not self.missed and _is_guess(fact):
            self.room = max(self.room - self._closed_to_quotes, 0)
            self.most, self._closed_to_quotes = max(self.most - self._closed_to_quotes, self.tokens), 0
        is_huge = len(view.line) > self.room * _MOST_BYTES_PER_TOKEN
        day = None if inputs.preset.memory.facts_dated else _day_of_quote(fact)
        line = view.line if day in self._days else dated(view.line, day)
        tokens = self.room + 1 if is_huge else inputs.counter.count(_as_item(line))
        if tokens > self.room:
            self.missed.append(fact)
        else:
            self.taken[view.id] = fact, view, tokens
            self.room -= tokens
            self._days.add(day)

    def withdraw(self, id: str, correction: Fact) -> None:
        if id in self.taken and correction.overrules(self.taken[id][0]):
            self.room += self.taken.pop(id)[2]

    def views(self) -> list[FactView]:
        """Equally important ones read in the order of the story. So do quotes, last, each day named once."""
        taken = sorted(self.taken.values(), key=lambda each: each[0].entry.rank.weight)[::-1]
        views, days = [view for fact, view, _ in taken if not _day_of_quote(fact)], set(self._days)
        quotes = [(fact, view) for fact, view, _ in taken if _day_of_quote(fact)]
        for fact, view in sorted(quotes, key=lambda each: (each[0].story is None, each[0].entry.rank[1:])):
            day = _day_of_quote(fact)
            views.append(replace(view, line=dated(view.line, day)) if day in days else view)
            days.discard(day)
        return views


def dated(text: str, day: date | None) -> str:
    return f"({day}) {text}" if day else text


def _day_of_quote(fact: Fact) -> date | None:
    memory = fact.memory
    return memory.created_at.date() if QUOTE in memory.tags and not memory.pinned else None


def _is_guess(fact: Fact) -> bool:
    """A quote that neither corrects a written entry nor was given weight by a person."""
    return _day_of_quote(fact) is not None and fact.memory.importance < _WRITTEN


def _as_item(line: str) -> str:
    return "- " + line.replace("\n", "\n  ") + "\n"


class FactsView(_LazyList):
    """Pinned entries, then by importance what was learnt before the window.

    ``recent`` has what the host has added since the window's start. It joins the sheet at a later cut,
    and until then takes up to half of recall's room.
    """

    template_names: ClassVar[frozenset[str]] = frozenset({"recent"})

    def __init__(self, inputs: Inputs, log: Log, window_start: WindowStart) -> None:
        self._inputs, self._log, self._window_start = inputs, log, window_start
        self._room = inputs.preset.memory.facts_tokens(inputs.budget)
        self._is_read = False

    @cached_property
    def recent(self) -> list[FactView]:
        fitted = self._now
        if fitted is None:
            return []
        ids = self._log.sheet.ids.union(each.id for each in fitted.recent)
        self._log.sheet = self._log.sheet._replace(ids=ids, recent_tokens=fitted.shown.recent_tokens)
        return fitted.recent

    def reserve(self, *, is_cut: bool) -> int:
        """What the history leaves free: nothing for a template that has not read the sheet."""
        if not self._is_read:
            return 0
        fitted = self._fitted(inf if is_cut else 0)
        # Before the first cut, recall has no room of its own to lend.
        return fitted.tokens + fitted.shown.recent_tokens

    def _load(self) -> list[FactView]:
        fitted = self._now
        if fitted is None:
            return []
        sheet = self._log.sheet
        self._log.sheet = sheet._replace(
            ids=sheet.ids | fitted.shown.ids,
            turns=fitted.shown.turns,
            may_have_notes=fitted.shown.may_have_notes,
        )
        if fitted.pinned_left_out:
            self._log.warnings.append(
                f"pinned memories do not all fit in the sheet's {self._room:,} tokens: "
                "raise memory.facts_share, or unpin some"
            )
        return fitted.facts

    @cached_property
    def _now(self) -> _Fitted | None:
        if not self._room or not self._fitted(inf).tokens:
            return None
        self._is_read = True
        self._log.resolve("facts")
        return self._fitted(self._window_start())

    @cached_property
    def _sheet(self) -> Sheet:
        inputs, view = self._inputs, self._inputs.view
        position = self._log.position or view.timeline.position()
        return Sheet(inputs.sources.rankings, view.path, position, view.viewer, view.setup, inputs.now)

    def _fitted(self, start: float) -> _Fitted:
        inputs, sheet, settings = self._inputs, self._sheet, self._inputs.preset.memory
        recent_room, timeline = settings.recall_tokens(inputs.budget) // 2, inputs.view.timeline
        style = (inputs.counter.number, self._room, recent_room, settings.facts_dated)
        key = (timeline.number, inputs.view.actor, start, style)
        kept = inputs.sources.sheets.get(key)
        with inputs.allowance.metered() as meter:
            if isinstance(kept, _Kept) and kept.stamp == sheet.stamp and sheet.agrees_with(kept.verdicts):
                return kept.fitted
            # Reading the store is no part of the template's time.
            with meter.paused():
                fitted = self._fit(start, recent_room)
        if not timeline.db.is_writing:
            size = sum(2 * len(each.line) + _FACT_OVERHEAD for each in (*fitted.facts, *fitted.recent))
            inputs.sources.sheets.put(key, _Kept(sheet.stamp, dict(sheet.verdicts), fitted), size + 1024)
        return fitted

    def _fit(self, start: float, recent_room: int) -> _Fitted:
        standing, recent = _Column(self._room), _Column(recent_room)
        corrections: dict[str, Fact] = {}
        stale: set[str] = set()
        said: set[tuple[bool, str]] = set()
        has_notes = False
        for fact in self._sheet:
            id, has_notes = fact.memory.id, has_notes or fact.memory.source == NOTE
            if id in corrections and corrections[id].overrules(fact):
                stale.add(id)
                continue
            is_drawn = has_notes and _is_guess(fact) and not fact.entry.is_manual
            if is_drawn and is_noted(fact.content, fact.entry.since, fact.path, {*standing.taken, *stale}):
                stale.add(id)
                continue
            for old in fact.replaced:
                corrections.setdefault(old, fact)
                standing.withdraw(old, fact)
                recent.withdraw(old, fact)
            is_settled = _is_settled(fact, start)
            column = standing if is_settled else recent
            if (is_settled or fact.entry.is_manual) and not column.is_full and id not in column.taken:
                line = standalone(fact.memory, fact.content.strip())
                if said.isdisjoint([(True, wording := line.casefold()), (is_settled, wording)]):
                    said.add((is_settled, wording))
                    column.offer(fact, self._view(fact, line), self._inputs)
            if standing.is_full:
                break
        own = [fact for fact, _, _ in standing.taken.values() if fact.story is None]
        quoted = (fact.entry.source for fact in own if fact.memory.source != NOTE)
        return _Fitted(
            standing.views(),
            recent.views(),
            OnSheet(
                frozenset({*standing.taken, *stale}),
                frozenset(filter(None, quoted)),
                recent.tokens,
                has_notes,
            ),
            standing.most if standing.missed else standing.tokens,
            sum(fact.memory.pinned for fact in standing.missed),
        )

    def _view(self, fact: Fact, line: str) -> FactView:
        memory = fact.memory
        return FactView(
            id=memory.id,
            content=fact.content,
            type=memory.type,
            about=memory.entities,
            pinned=memory.pinned,
            importance=memory.importance,
            turn_id=memory.turn_id if fact.story is None else None,
            time=memory.created_at.isoformat(),
            story=fact.story or None,
            line=f"({memory.created_at:%Y-%m-%d}) {line}" if self._inputs.preset.memory.facts_dated else line,
        )


def _is_settled(fact: Fact, start: float) -> bool:
    entry = fact.entry
    is_opening = entry.is_manual and entry.since <= _OPENING_DEPTH
    return fact.story is not None or fact.memory.pinned or entry.since < start or is_opening
