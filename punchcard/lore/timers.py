"""Sticky and cooldown effects, counted in visible messages.

The stored value is ``{actor: {"sticky" | "cooldown": {"book.uid": [start, end]}}}``. Each actor has its
own, or a whisper that made an entry stick for one would show it to the others.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from .shelves import Item, Shelves

Stored = Mapping[str, Any]


class Timers:
    def __init__(self, stored: Stored, actor: str, length: int, shelves: Shelves) -> None:
        self._stored, self._actor, self._length = stored, actor, length
        self._running: dict[str, dict[str, list[int]]] = {"sticky": {}, "cooldown": {}}
        self.sticky: dict[Item, int] = {}
        self.cooling: dict[Item, int] = {}
        """Each with the length at which its effect ends."""
        own = stored.get(actor, {})
        self._resume("cooldown", own, self.cooling, shelves)
        for item in self._resume("sticky", own, self.sticky, shelves):
            if item.entry.cooldown:
                self.cooling[item] = length + item.entry.cooldown
                self._running["cooldown"][item.timer_key] = [length, self.cooling[item]]

    def after(self, active: Iterable[Item]) -> Stored:
        """The value to store once these entries have fired: the old one itself if nothing changed."""
        for item in active:
            if item.entry.sticky or item.entry.cooldown:
                for effect, running in self._running.items():
                    if duration := getattr(item.entry, effect):
                        running.setdefault(item.timer_key, [self._length, self._length + duration])
        own = {effect: running for effect, running in self._running.items() if running}
        if own == self._stored.get(self._actor, {}):
            return self._stored
        return {actor: effects for actor, effects in {**self._stored, self._actor: own}.items() if effects}

    def _resume(self, effect: str, own: Stored, holding: dict[Item, int], shelves: Shelves) -> list[Item]:
        """Carry on the effects that still hold, and return the entries whose effect has just ended."""
        ended = []
        for key, (start, end) in own.get(effect, {}).items():
            item = shelves.timed(key)
            if self._length < start or (item and not getattr(item.entry, effect)):
                continue
            if self._length < end:
                self._running[effect][key] = [start, end]
                if item:
                    holding[item] = end
            elif item:
                ended.append(item)
        return ended
