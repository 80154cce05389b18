"""Why each entry fired or did not."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, overload

from ..cache import cached_property
from .shelves import Item
from .text import Found

_REASONS = {
    "key": "the key {key!r} matched{where}",
    "constant": "it is constant",
    "decorator": "it has the decorator {0}",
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


class Verdict(NamedTuple):
    """A reason before it is put into words, which most turns never ask for."""

    code: str
    detail: object = None
    found: Found | None = None


@dataclass(frozen=True, slots=True)
class LoreDecision:
    """``code`` is ``reason`` in one word. ``message`` counts back from the newest, which is 0."""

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


def decide(item: Item, verdict: Verdict, *, active: bool, tokens: int) -> LoreDecision:
    key, source = verdict.found or (None, None)
    if isinstance(source, int):
        where = f" {source + 1} messages back" if source else " in the last message"
    elif isinstance(source, Item):
        where = f" in the entry {source.entry.title!r}"
    else:
        where = f" in the {source.replace('_', ' ')}" if source else ""
    return LoreDecision(
        book=item.volume.label,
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
    """One for every entry that the actor may see, worked out on first use."""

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
