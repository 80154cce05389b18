"""What a scan gives: the active entries, the timers to store, and why each entry fired or did not."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, overload

from .._access import NO_SECRETS, Secrets, access_of, secrets_in
from .._assets.lorebook.model import POSITIONS
from .._base.cache import cached_property
from .._base.message import ROLES
from .._lang.jinja import Exposed
from .books import BookSet, ScanEntry
from .text import Found

_REASONS = {
    "key": "the key {key!r} matched{where}",
    "constant": "it is constant",
    "decorator": "it has the decorator {0}",
    "script": "a script activated it",
    "sticky": "it is sticky until message {0}",
    "meaning": "it is close in meaning to the last messages ({0:.2f})",
    "disabled": "it is disabled",
    "trigger": "it is not for the mode {0!r}",
    "filter": "its character filter leaves out {0}",
    "delay": "it is delayed until message {0}",
    "cooldown": "it is in cooldown until message {0}",
    "condition": "its condition does not hold: {0}",
    "no_keys": "it has no keys and is not constant",
    "no_match": "no key matched",
    "secondary": "the key {key!r} matched{where}, but the secondary keys ({0}) did not allow it",
    "awaits_recursion": "it waits for recursion level {0}",
    "excludes_recursion": "it may not be activated by other entries",
    "group": "it lost in the group {0!r}",
    "evicted": "it was the last candidate when {0!r} lost in a second group, which drops it in SillyTavern",
    "probability": "it failed its {0}% probability roll",
    "budget": "it did not fit the lore budget of {0} tokens",
    "book_budget": "it did not fit its book's budget of {0} tokens",
}

# ``{actor: {"sticky" | "cooldown": {"book.uid": [start, end]}}}``, counted in visible messages. Each actor
# has its own, or a whisper that made an entry stick for one would show it to the others. An effect
# that a secret began has its access as a third item.
Stored = Mapping[str, Any]


class RawDecision(NamedTuple):
    """A reason before it is put into words, which most turns never ask for."""

    code: str
    detail: object = None
    found: Found | None = None


@dataclass(frozen=True, slots=True)
class LoreDecision:
    """``code`` is ``reason`` in one word. ``message`` counts back from the newest, which is 0.

    An active entry can still miss the prompt. Then ``missed`` is ``empty``, ``no_place`` or ``dropped``,
    and ``missed_reason`` says it in words. ``section`` is the label of the message that held it.
    """

    book: str
    uid: int | str
    name: str
    active: bool
    code: str
    reason: str
    key: str | None
    message: int | None
    tokens: int
    position: str
    in_prompt: bool = False
    section: str = ""
    missed: str = ""
    missed_reason: str = ""


def decide(item: ScanEntry, verdict: RawDecision, *, active: bool, tokens: int) -> LoreDecision:
    key, source = verdict.found or (None, None)
    if isinstance(source, int):
        where = f" {source + 1} messages back" if source else " in the last message"
    elif isinstance(source, ScanEntry):
        where = f" in the entry {source.entry.title!r}"
    else:
        where = f" in the {source.replace('_', ' ')}" if source else ""
    return LoreDecision(
        book=item.owner.label,
        uid=item.entry.uid,
        name=item.entry.title,
        active=active,
        code=verdict.code,
        reason=_REASONS[verdict.code].format(verdict.detail, key=key, where=where),
        key=key,
        message=source if isinstance(source, int) else None,
        tokens=tokens,
        position=item.entry.position,
    )


class Decisions(Sequence[LoreDecision]):
    """One for every entry that the actor may see, put into words on first use.

    Most turns never ask, and a book may have 100,000 entries. It reads nothing from the store.
    """

    def __init__(self, explain: Callable[[], Iterator[LoreDecision]]) -> None:
        self._explain = explain

    @cached_property
    def _all(self) -> tuple[LoreDecision, ...]:
        return tuple(self._explain())

    @overload
    def __getitem__(self, index: int) -> LoreDecision: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[LoreDecision]: ...

    def __getitem__(self, index: int | slice) -> LoreDecision | Sequence[LoreDecision]:
        return self._all[index]

    def __len__(self) -> int:
        return len(self._all)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._all == tuple(other)

    def __repr__(self) -> str:
        return repr(list(self._all))

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return tuple, (self._all,)


class Timers:
    def __init__(self, stored: Stored, actor: str, length: int, book_set: BookSet) -> None:
        self._stored, self._actor, self._length = stored, actor, length
        self._running: dict[str, dict[str, list[Any]]] = {"sticky": {}, "cooldown": {}}
        self.sticky: dict[ScanEntry, int] = {}
        self.cooling: dict[ScanEntry, int] = {}
        """Each with the length at which its effect ends."""
        own = stored.get(actor, {})
        self._resume("cooldown", own, self.cooling, book_set)
        for item in self._resume("sticky", own, self.sticky, book_set):
            if item.entry.cooldown:
                self.cooling[item] = length + item.entry.cooldown
                self._running["cooldown"][item.timer_key] = [length, self.cooling[item]]

    def after(self, active: Iterable[ScanEntry]) -> Stored:
        """The value to store once these entries have fired: the old one itself if nothing changed."""
        for item in active:
            if item.entry.sticky or item.entry.cooldown:
                for effect, running in self._running.items():
                    if duration := getattr(item.entry, effect):
                        cause = [access_of(item.secrets).to_json()] if item.secrets else []
                        running.setdefault(item.timer_key, [self._length, self._length + duration, *cause])
        own = {effect: running for effect, running in self._running.items() if running}
        if own == self._stored.get(self._actor, {}):
            return self._stored
        return {actor: effects for actor, effects in {**self._stored, self._actor: own}.items() if effects}

    def secrets_of(self, sticky: ScanEntry) -> Secrets:
        _, _, *cause = self._running["sticky"][sticky.timer_key]
        return secrets_in(cause[0] if cause else None)

    def _resume(
        self, effect: str, own: Stored, holding: dict[ScanEntry, int], book_set: BookSet
    ) -> list[ScanEntry]:
        """Carry on the effects that still hold, and return the entries whose effect has just ended."""
        ended = []
        for key, (start, end, *cause) in own.get(effect, {}).items():
            item = book_set.timed(key)
            if self._length < start or (item and not getattr(item.entry, effect)):
                continue
            if self._length < end:
                self._running[effect][key] = [start, end, *cause]
                if item:
                    holding[item] = end
            elif item:
                ended.append(item)
        return ended


class ActiveEntry(Exposed):
    """An entry with its macros expanded. It prints as its content."""

    __slots__ = ("_content", "_item")
    template_names: ClassVar[frozenset[str]] = frozenset(
        {"book", "uid", "name", "comment", "content", "enabled", "constant", "keys"}
        | {"order", "position", "depth", "role", "outlet_name"}
    )

    def __init__(self, item: ScanEntry, content: str) -> None:
        self._item, self._content = item, content

    book = property(lambda self: self._item.owner.label)
    name = property(lambda self: self._item.entry.title)
    content = property(lambda self: self._content)
    source = property(lambda self: self._item.body)

    def __getattr__(self, name: str) -> Any:
        if name not in self.template_names:
            raise AttributeError(name)
        return getattr(self._item.entry, name)

    def __str__(self) -> str:
        return self._content

    def __repr__(self) -> str:
        return f"<lore entry {self.name!r} of {self.book!r}>"


@dataclass(frozen=True, slots=True)
class DepthText(Exposed):
    """The lore for one role, ``depth`` messages before the end of the chat."""

    template_names: ClassVar[frozenset[str]] = frozenset({"depth", "role", "text"})

    depth: int
    role: str
    text: str


class Scan:
    """``timers`` is the value to store with the reply."""

    def __init__(
        self,
        admitted: Mapping[ScanEntry, tuple[str, Secrets]],
        timers: Stored,
        decisions: Sequence[LoreDecision],
        warnings: Sequence[str],
    ) -> None:
        self.timers, self.decisions, self.warnings = timers, decisions, tuple(warnings)
        items = list(admitted)[::-1]
        items.sort(key=attrgetter("entry.order"))
        self._items, self._contents = items, admitted
        self.positions = {item.entry.position for item in items}
        texts: dict[str, list[str]] = {position: [] for position in POSITIONS}
        depths: dict[tuple[int, str], list[str]] = {}
        outlets: dict[str, list[str]] = {}
        self.outlet_secrets: dict[str, Secrets] = {}
        for item in items:
            entry, (content, secrets) = item.entry, admitted[item]
            if secrets and (name := entry.outlet_name):
                self.outlet_secrets[name] = self.outlet_secrets.get(name, NO_SECRETS) | secrets
            if not content:
                continue
            if entry.position == "at_depth":
                depths.setdefault((entry.depth, entry.role), []).append(content)
            elif entry.position == "outlet" and entry.outlet_name:
                outlets.setdefault(entry.outlet_name, []).append(content)
            else:
                texts[entry.position].append(content)
        self.before, self.after = "\n".join(texts["before"]), "\n".join(texts["after"])
        self.note_top, self.note_bottom = tuple(texts["note_top"]), tuple(texts["note_bottom"])
        self.examples_top = tuple(texts["examples_top"])
        self.examples_bottom = tuple(texts["examples_bottom"])
        self.outlets = {name: "\n".join(reversed(parts)) for name, parts in outlets.items()}
        self.at_depth = tuple(
            DepthText(depth, role, "\n".join(depths[depth, role]))
            for depth, role in sorted(depths, key=lambda place: (-place[0], ROLES.index(place[1])))
        )

    @cached_property
    def active(self) -> tuple[ActiveEntry, ...]:
        """In the order of printing: rising ``order``, and on a tie the later admitted first."""
        return tuple([ActiveEntry(item, self._contents[item][0]) for item in self._items])
