"""Finds any number of plain keys in one pass over a text, and remembers the answer."""

import re
from collections.abc import Iterable, Sequence

from ahocorasick_rs import AhoCorasick

from ..cache import Cache
from ..meter import Meter
from .words import fit

LONGEST_KEY = 256
SURROGATE = re.compile("[\ud800-\udfff]")

# Keys that nest, as `a`, `aa` and `aaa` do, multiply the matches, so a long text is read in parts.
_PART = 2_048
_CACHED_CHARACTERS = 1_000_000
_CHARACTERS_PER_HIT = 64

Hits = tuple[tuple[str, int], ...]


class Matcher:
    """Takes ``(needle, slot)`` pairs; a slot of ``None`` means that the needle alone wakes no entry."""

    def __init__(self, keys: Iterable[tuple[str, int | None]], *, exact: bool) -> None:
        self.exact = exact
        # Most needles have one owner, and a list for each would double the memory.
        self._owners: dict[str, int | list[int] | None] = {}
        for needle, slot in keys:
            known = self._owners.get(needle)
            if known is None:
                self._owners[needle] = slot
            elif slot is not None and isinstance(known, list):
                known.append(slot)
            elif slot is not None and isinstance(known, int):
                self._owners[needle] = [known, slot]
        self._needles = list(self._owners)
        self._automaton = AhoCorasick(self._needles, store_patterns=False)
        self._hits: Cache[str, Hits] = Cache(_CACHED_CHARACTERS)

    def __bool__(self) -> bool:
        return bool(self._needles)

    def owners(self, needle: str) -> Sequence[int]:
        known = self._owners[needle]
        return (known,) if isinstance(known, int) else known or ()

    def hits(self, text: str, meter: Meter) -> Hits:
        """Each needle in the text, with the ways in which it occurs."""
        hits = self._hits.get(text)
        if hits is None:
            hits = self._find(text if self.exact else text.lower(), meter)
            self._hits.put(text, hits, len(text) + _CHARACTERS_PER_HIT * (len(hits) + 4))
        return hits

    def _find(self, text: str, meter: Meter) -> Hits:
        if not text.isascii():
            text = SURROGATE.sub("\0", text)
        found: dict[str, int] = {}
        for offset in range(0, len(text), _PART):
            part = text[offset : offset + _PART + LONGEST_KEY]
            for index, start, end in self._automaton.find_matches_as_indexes(part, overlapping=True):
                meter.tick()
                needle = self._needles[index]
                found[needle] = found.get(needle, 0) | fit(text, offset + start, offset + end)
        return tuple(found.items())
