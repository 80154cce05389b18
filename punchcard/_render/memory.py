"""The template's ``memories``, ``summaries`` and ``events``."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple

from .._access import GLOBAL, Access, narrowest
from .._base.cache import cached_property
from .._lang.jinja import Exposed
from .._memory import Event, Hit
from .._memory.access_log import logged
from .._memory.corrections import corrected
from .._memory.entry import MEMORY
from .._memory.events import EventQuery, known_events
from .._memory.repository import has_anything_to_recall
from .._memory.request import Request, recall_requests, skips_hidden
from .budget import Slot
from .inputs import Inputs, Log
from .recall import FRAME_TOKENS, Block, SoFar

_MOST_HITS = 200
_MOST_LOGGED = 10
_FREE_SEARCHES = 4
_NO_ROOM = "no room was left for the message that held it"

# Gives the depth of the tree from which the prompt holds every visible message; 0 if it holds them all.
WindowStart = Callable[[], int]


@dataclass(frozen=True, slots=True, kw_only=True)
class MemoryDecision:
    """Why a hit is in a prompt, or is not."""

    id: str
    kind: str
    content: str
    score: float
    turn_id: int | None
    tokens: int
    kept: bool
    reason: str


class HitView(Hit, Exposed):
    """It prints as its ``content``, after its speaker's name if it is a message."""

    template_names: ClassVar[frozenset[str]] = frozenset(
        {"id", "kind", "type", "content", "speaker", "score", "turn_id", "time"}
    )
    time = property(lambda self: self.at.isoformat())

    def __str__(self) -> str:
        return f"{self.speaker}: {self.content}" if self.speaker else self.content


class EventView(Event, Exposed):
    template_names: ClassVar[frozenset[str]] = frozenset(
        {"id", "summary", "type", "participants", "location", "tags", "outcome", "scope", "turn_id", "time"}
    )
    time = property(lambda self: self.at.isoformat())
    scope = property(lambda self: self.access.scope)

    def __str__(self) -> str:
        return self.summary


def _fields(value: Hit | Event, **changes: str) -> dict[str, Any]:
    return {each.name: getattr(value, each.name) for each in fields(value)} | changes


class _LazyList(Exposed):
    def _load(self) -> list[Any]:
        raise NotImplementedError

    @cached_property
    def _items(self) -> list[Any]:
        return self._load()

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int | slice) -> Any:
        return self._items[index]

    def __str__(self) -> str:
        return "\n".join(map(str, self._items))


class _Found(NamedTuple):
    query: str
    hits: Sequence[Hit]
    decisions: list[MemoryDecision]
    access: Access
    # The depth of the message that the query quotes, if that is known.
    since: int | None = None


@dataclass(frozen=True)
class Moment(Exposed):
    """The hits of one age, in the story's order. What belongs to no story has no ``age``."""

    template_names: ClassVar[frozenset[str]] = frozenset({"age", "hits"})

    age: str
    hits: list[HitView]


class MemoriesView(_LazyList):
    """What fits the last messages and is not in the window, best first, within its share of the budget."""

    template_names: ClassVar[frozenset[str]] = frozenset({"search", "by_age"})

    def __init__(
        self, inputs: Inputs, log: Log, window_start: WindowStart, so_far: Callable[[], SoFar]
    ) -> None:
        self._inputs, self._log, self._window_start, self._so_far = inputs, log, window_start, so_far
        self._searches: list[_Found] = []

    def search(self, query: object, k: int = 5, mode: str = "hybrid") -> list[HitView]:
        """Like ``session.memory.search``: it also finds what is in the window."""
        request = Request.of(str(query), k=k, mode=mode, rerank=False)
        skips = skips_hidden(self._inputs.view, self._inputs.preset.memory)
        request = replace(request, k=min(request.k, _MOST_HITS), waits=False, skips_hidden=skips)
        self._log.resolve("memories")
        view, count = self._inputs.view, self._inputs.counter.count
        with self._searching():
            found = self._inputs.sources.search.run(view.path, view.viewer, request)
            found = corrected(found, view.path, view.viewer, self._inputs.now, request.k)
        with self._inputs.allowance.metered():
            hits = [
                HitView(**_fields(hit, content=view.named(hit.content, hit.speaker or ""))) for hit in found
            ]
            reason = "it was found by memories.search"
            decisions = [_decision(hit, count(str(hit)) + FRAME_TOKENS, True, reason) for hit in hits]
        # A template may have made its query from any message.
        heard = narrowest(each for each in view.snapshot.secrets if view.viewer.sees(each))
        self._searches.append(_Found(request.query, hits, decisions, heard))
        return hits

    def by_age(self, clock: object = True) -> list[Moment]:
        """Oldest first, with the passages of a message joined. Without ``clock``, ages are in messages."""
        with self._inputs.allowance.metered():
            return [
                Moment(age, [HitView(**_fields(hit)) for hit in hits])
                for age, hits in (self._block.by_age(bool(clock)) if self._block else ())
            ]

    def outcome(self, slots: list[Slot]) -> tuple[list[MemoryDecision], list[dict[str, Any]]]:
        """Each hit's decision for the trace, and each search for the access log."""
        decisions, accesses = [], []
        for query, hits, undecided, access, since in self._searches:
            decided = _after_fitting(undecided, slots)
            decisions += decided
            shown = self._log.sheet.ids
            used = [(hit, each.kept or hit.id in shown) for hit, each in zip(hits, decided, strict=True)]
            search = logged(query, "prompt", self._inputs.view.actor, _worth_logging(used), access)
            accesses.append(search if since is None else {**search, "since": since})
        return decisions, accesses

    def _load(self) -> list[HitView]:
        return [HitView(**_fields(each.hit)) for each in self._block.kept] if self._block else []

    @cached_property
    def _block(self) -> Block | None:
        inputs, view, settings = self._inputs, self._inputs.view, self._inputs.preset.memory
        sheet = self._log.sheet
        most = settings.recall_tokens(inputs.budget) - sheet.recent_tokens
        if most <= 0:
            return None
        self._log.resolve("memories")
        start = self._window_start()
        if not has_anything_to_recall(view.path, start):
            return None
        requests = recall_requests(view, settings, start)
        with self._searching():
            found = inputs.sources.search.recall(view.path, view.viewer, requests)
        with inputs.allowance.metered():
            text, unused = self._so_far()
            reserved = settings.reserved_recall_tokens(inputs.budget) - sheet.recent_tokens
            block = Block(inputs, min(most, max(reserved, unused)), text, sheet.ids)
            verdicts = block.fill(found)
            # The log may quote only one message, as an edit of that one undoes it.
            quoted = ((each.display_text, each.access, each.depth) for each, _ in view.said())
            query, access, since = next(quoted, ("", GLOBAL, None))
            hits, decisions = [each.hit for each in verdicts], [_decision(*each) for each in verdicts]
            self._searches.append(_Found(query, hits, decisions, access, since))
        return block

    @contextmanager
    def _searching(self) -> Iterator[None]:
        with self._inputs.allowance.metered() as meter:
            # A render's first searches may load a model. Any more are the template's own work.
            with meter.paused() if len(self._searches) < _FREE_SEARCHES else nullcontext():
                yield
            meter.seconds_left()


def _decision(hit: Hit, tokens: int, kept: bool, reason: str) -> MemoryDecision:
    return MemoryDecision(
        id=hit.id,
        kind=hit.kind,
        content=hit.content,
        score=hit.score,
        turn_id=hit.turn_id,
        tokens=tokens,
        kept=kept,
        reason=reason,
    )


def _worth_logging(hits: list[tuple[Hit, bool]]) -> Iterator[tuple[Hit, bool]]:
    """The log is stored with every reply, so past the best few it takes only the entries that were used."""
    seen: set[str] = set()
    for hit, used in hits:
        if hit.id not in seen and (len(seen) < _MOST_LOGGED or (used and hit.kind == MEMORY)):
            seen.add(hit.id)
            yield hit, used


def _after_fitting(decisions: list[MemoryDecision], slots: list[Slot]) -> list[MemoryDecision]:
    """A hit that went only into a message that the budget dropped was not used after all."""
    if all(slot.kept for slot in slots):
        return decisions
    kept, dropped = (
        "\0".join(slot.line.message.text for slot in slots if slot.kept is side) for side in (True, False)
    )

    def is_lost(text: str) -> bool:
        return text in dropped and text not in kept

    return [
        replace(each, kept=False, reason=_NO_ROOM) if each.kept and is_lost(each.content.strip()) else each
        for each in decisions
    ]


class EventsView(_LazyList):
    """The events that the actor knows of, oldest first. ``where(limit=3)`` reads no more than it needs."""

    template_names: ClassVar[frozenset[str]] = frozenset({"where"})

    def __init__(self, inputs: Inputs, log: Log) -> None:
        self._inputs, self._log = inputs, log

    def __bool__(self) -> bool:
        return bool(self.where(limit=1))

    def where(self, **conditions: object) -> list[EventView]:
        query, view = EventQuery.of(conditions), self._inputs.view
        with self._inputs.allowance.metered():
            self._log.resolve("events")
            found = query.run(self._metered_events())
        return [EventView(**_fields(event, summary=view.named(event.summary))) for event in found]

    def _load(self) -> list[EventView]:
        return self.where()

    def _metered_events(self) -> Iterator[Event]:
        meter = self._inputs.allowance.meter()
        for event in known_events(self._inputs.view):
            meter.tick()
            yield event
