"""Carries SillyTavern's running sticky and cooldown effects over to the story's books."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..assets.card_values import read_depth
from ..assets.chat import Chat
from ..lore.shelves import Volume, volumes_of
from ..timeline import Setup


def timers_by_length(chat: Chat, setup: Setup, warnings: list[str]) -> dict[int, dict[str, Any]]:
    """The timers to store with the message that follows each number of visible messages.

    An effect goes with the reply whose prompt began it, so that swiping that reply undoes it.
    """
    last = sum(not message.hidden for message in chat.messages) - 1
    shelves = {actor: _timed_volumes(setup, actor) for actor in setup.cards}
    stored: dict[int, dict[str, Any]] = {}
    timers: dict[str, Any] = {}
    for start, end, effect, key in sorted(_effects(chat.metadata.get("timedWorldInfo"))):
        found = {actor: own for actor in shelves if (own := _own_key(key, shelves[actor]))}
        if not found:
            warnings.append(f"the {effect} effect of {key} was left out: no one book has such a timed entry")
        for actor, own_key in found.items():
            effects = timers.get(actor, {})
            running = {**effects.get(effect, {}), own_key: [start, end]}
            timers = stored[min(start, last)] = {**timers, actor: {**effects, effect: running}}
    return stored


def _effects(timed: object) -> Iterator[tuple[int, int, str, str]]:
    for effect in ("sticky", "cooldown"):
        running = timed.get(effect) if isinstance(timed, dict) else None
        for key, span in running.items() if isinstance(running, dict) else ():
            if isinstance(span, dict):
                start, end = read_depth(span.get("start")), read_depth(span.get("end"))
                if start is not None and end is not None:
                    yield start, end, effect, key


def _timed_volumes(setup: Setup, actor: str) -> list[tuple[Volume, list[object], Mapping[str, int]]]:
    """Each book with the names that SillyTavern may know it by, and its timed entries by uid."""
    books = setup.books(actor)
    world = setup.cards[actor].extensions.get("world")
    volumes = volumes_of([(compiled.book, is_cards) for compiled, is_cards in books])
    return [
        (volume, [volume.book.name, world if volume.is_cards else None], compiled.index.timed)
        for volume, (compiled, _) in zip(volumes, books, strict=True)
    ]


def _own_key(key: str, volumes: list[tuple[Volume, list[object], Mapping[str, int]]]) -> str | None:
    """SillyTavern calls a book by its file's name, so one that is named otherwise counts if it alone fits."""
    name, _, uid = key.rpartition(".")
    named = [each for each in volumes if name in each[1]]
    fitting = [volume for volume, _, timed in named or volumes if uid in timed]
    return f"{fitting[0].label}.{uid}" if len(fitting) == 1 else None
