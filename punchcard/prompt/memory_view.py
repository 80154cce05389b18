"""The template's ``memories`` and ``events``."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, ClassVar

from ..cache import cached_property
from ..memory import Event, Hit
from ..memory.access_log import logged, withdraw
from ..memory.events import EventQuery, known_events
from ..memory.recall import has_anything_to_recall, recall_request
from ..memory.request import Request
from ..names import replace_names
from ..sandbox import Exposed
from .budget import Fit, Slot

if TYPE_CHECKING:
    from .context import Context

# What a template puts around each memory, such as a dash and a line break.
_FRAME_TOKENS = 3
_MOST_HITS = 200
_FREE_SEARCHES = 4
_NO_ROOM = "no room was left for the message that held it"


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


@dataclass(frozen=True)
class Recalled(Exposed):
    """A hit. It prints as its ``content``, after its speaker's name if it is a message."""

    template_names: ClassVar[frozenset[str]] = frozenset(
        {"id", "kind", "type", "content", "speaker", "score", "turn_id", "time"}
    )

    id: str
    kind: str
    type: str | None
    content: str
    speaker: str | None
    score: float
    turn_id: int | None
    time: str

    def __str__(self) -> str:
        return f"{self.speaker}: {self.content}" if self.speaker else self.content


@dataclass(frozen=True)
class KnownEvent(Exposed):
    template_names: ClassVar[frozenset[str]] = frozenset(
        {"id", "summary", "type", "participants", "location", "tags", "outcome", "scope", "turn_id", "time"}
    )

    id: str
    summary: str
    type: str | None
    participants: tuple[str, ...]
    location: str | None
    tags: tuple[str, ...]
    outcome: str | None
    scope: str
    turn_id: int | None
    time: str

    def __str__(self) -> str:
        return self.summary


class LazyList(Exposed):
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


class MemoryView(LazyList):
    """What fits the last messages and is not in the window, best first, within its share of the budget."""

    template_names: ClassVar[frozenset[str]] = frozenset({"search"})

    def __init__(self, context: "Context") -> None:
        self._context = context

    def search(self, query: object, k: int = 5, mode: str = "hybrid") -> list[Recalled]:
        """Like ``session.memory.search``: it also finds what is in the window."""
        request = Request.of(str(query), k=k, mode=mode, rerank=False)
        self._context.resolve("memories")
        return self._find(replace(request, k=min(request.k, _MOST_HITS), waits=False), None)

    def _load(self) -> list[Recalled]:
        context, settings = self._context, self._context.preset.memory
        room = settings.recall_tokens(context.budget)
        if not room:
            return []
        context.resolve("memories")
        window = context.window(settings.reserve(context.budget))
        request = recall_request(context.view, settings, window)
        return self._find(request, room) if has_anything_to_recall(context.view.path, window) else []

    def _find(self, request: Request, room: int | None) -> list[Recalled]:
        context, view = self._context, self._context.view
        with context.metered() as meter:
            # A render's first searches may load a model. Any more are the template's own work.
            with meter.paused() if len(context.accesses) < _FREE_SEARCHES else nullcontext():
                hits = context.renderer.search.run(view.path, view.viewer, request)
            meter.seconds_left()
            shown = [self._shown(hit) for hit in hits]
            decisions = list(self._decide(shown, room))
            context.recalled += decisions
            kept = [decision.kept for decision in decisions]
            context.accesses.append(logged(request.query, "prompt", view.actor, zip(hits, kept, strict=True)))
        return list(compress(shown, kept))

    def _shown(self, hit: Hit) -> Recalled:
        view = self._context.view
        content = replace_names(
            hit.content, view.setup.char_in(hit.speaker or "", view.actor), view.setup.user
        )
        return Recalled(
            hit.id, hit.kind, hit.type, content, hit.speaker, hit.score, hit.turn_id, hit.at.isoformat()
        )

    def _decide(self, hits: list[Recalled], room: int | None) -> Iterator[MemoryDecision]:
        said: set[str] = set()
        for hit in hits:
            tokens = self._context.renderer.counter.count(str(hit)) + _FRAME_TOKENS
            kept, reason = True, "it was found by memories.search"
            if room is not None:
                kept, reason = _verdict(hit.content in said, tokens > room)
                room -= tokens * kept
                said.add(hit.content)
            yield MemoryDecision(
                id=hit.id,
                kind=hit.kind,
                content=hit.content,
                score=hit.score,
                turn_id=hit.turn_id,
                tokens=tokens,
                kept=kept,
                reason=reason,
            )


def _verdict(is_repeat: bool, is_too_long: bool) -> tuple[bool, str]:
    if is_repeat:
        return False, "a better hit has the same text"
    if is_too_long:
        return False, "it does not fit in what is left of recall's share of the budget"
    return True, "it fits the last messages"


def settle_recall(context: "Context", fit: Fit) -> None:
    """A hit that went only into a message that the budget dropped was not used after all."""
    slots = [slot for slot in fit.layout if isinstance(slot, Slot)] if context.recalled else []
    for place, decision in enumerate(context.recalled):
        holders = [slot.kept for slot in slots if decision.content.strip() in slot.part.text]
        if decision.kept and holders and not any(holders):
            context.recalled[place] = replace(decision, kept=False, reason=_NO_ROOM)
            withdraw(context.accesses, decision.id)


class EventView(LazyList):
    """The events that the actor knows of, oldest first. ``where(limit=3)`` reads no more than it needs."""

    template_names: ClassVar[frozenset[str]] = frozenset({"where"})

    def __init__(self, context: "Context") -> None:
        self._context = context

    def __bool__(self) -> bool:
        return bool(self.where(limit=1))

    def where(self, **conditions: object) -> list[KnownEvent]:
        query = EventQuery.of(conditions)
        with self._context.metered():
            self._context.resolve("events")
            return [self._shown(event) for event in query.run(self._metered_events())]

    def _load(self) -> list[KnownEvent]:
        return self.where()

    def _metered_events(self) -> Iterator[Event]:
        for event in known_events(self._context.view):
            self._context.meter.tick()
            yield event

    def _shown(self, event: Event) -> KnownEvent:
        texts = self._context.texts
        return KnownEvent(
            event.id,
            replace_names(event.summary, texts.char, texts.user),
            event.type,
            event.participants,
            event.location,
            event.tags,
            event.outcome,
            event.access.scope,
            event.turn_id,
            event.at.isoformat(),
        )
