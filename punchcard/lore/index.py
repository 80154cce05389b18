"""Everything about a set of entries that can be worked out before any scan."""

import re
from collections.abc import Iterator, Sequence

from .. import jsregex
from ..assets.lorebook import Entry
from ..macros import has_macros
from .decorators import ACTIVATE, split_decorators
from .matcher import LONGEST_KEY, Matcher
from .words import SPACE

# An entry's flag, and the field that it adds to the entry's scan text, in the order of that text.
SOURCES = {
    "match_persona_description": "persona",
    "match_character_description": "description",
    "match_character_personality": "personality",
    "match_character_depth_prompt": "depth_prompt",
    "match_scenario": "scenario",
    "match_creator_notes": "creator_notes",
}
# A key with one of these may span two pieces of the scan text, or cannot be put in a matcher.
_UNINDEXABLE = re.compile("[\0\x01\n\ud800-\udfff]")


class Index:
    """An entry's slot is its place in ``entries``. Only ``matchers`` changes after construction."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self.always: list[int] = []
        """Entries that a scan must look at although no plain key woke them."""
        self.vectorized: list[int] = []
        self.timed: dict[str, int] = {}
        self.levels: dict[int, list[int]] = {}
        self.depths: dict[int, list[int]] = {}
        self.sources: dict[str, list[int]] = {}
        """Recursion levels, scan depths and card fields, each with the entries that ask for it."""
        self.whole_text_keys: dict[str, jsregex.JsRegex | None] = {}
        """Keys that no matcher holds: regexes, and the others with ``None``."""
        self._matchers: dict[bool, list[Matcher]] = {}
        for slot, entry in enumerate(entries):
            if entry.delay_until_recursion:
                self.levels.setdefault(entry.delay_until_recursion, []).append(slot)
            if entry.sticky or entry.cooldown:
                self.timed[str(entry.uid)] = slot
            if entry.enabled:
                self._add(slot, entry)

    def matchers(self, case_sensitive: bool) -> list[Matcher]:
        """One for the keys that ignore case and one for the others, given the preset's setting."""
        if case_sensitive not in self._matchers:
            both = (Matcher(self._needles(exact, case_sensitive), exact=exact) for exact in (False, True))
            self._matchers[case_sensitive] = [matcher for matcher in both if matcher]
        return self._matchers[case_sensitive]

    def has_matchers(self, case_sensitive: bool) -> bool:
        return case_sensitive in self._matchers

    def _add(self, slot: int, entry: Entry) -> None:
        primary = [self._classify(key) for key in entry.keys]
        for key in entry.secondary_keys:
            self._classify(key)
        if entry.constant or any(primary) or split_decorators(entry.content)[0] == ACTIVATE:
            self.always.append(slot)
        if entry.vectorized:
            self.vectorized.append(slot)
        if entry.scan_depth:
            self.depths.setdefault(entry.scan_depth, []).append(slot)
        for flag, field in SOURCES.items():
            if getattr(entry, flag):
                self.sources.setdefault(field, []).append(slot)

    def _classify(self, key: str) -> bool:
        """Whether the key has to see the whole text."""
        if key.isalnum() and len(key) < LONGEST_KEY // 2:
            return False
        if key not in self.whole_text_keys:
            trimmed = key.strip(SPACE)
            if has_macros(key):
                self.whole_text_keys[key] = None
            elif (pattern := jsregex.parse(trimmed)) or len(trimmed.lower()) > LONGEST_KEY:
                self.whole_text_keys[key] = pattern
            elif _UNINDEXABLE.search(trimmed):
                self.whole_text_keys[key] = None
        return key in self.whole_text_keys

    def _needles(self, exact: bool, by_default: bool) -> Iterator[tuple[str, int | None]]:
        for slot, entry in enumerate(self.entries):
            if entry.enabled and exact == (
                by_default if entry.case_sensitive is None else entry.case_sensitive
            ):
                for keys, owner in ((entry.keys, slot), (entry.secondary_keys, None)):
                    for key in keys:
                        if key not in self.whole_text_keys and (needle := needle_of(key, exact)):
                            yield needle, owner


def needle_of(key: str, exact: bool) -> str:
    trimmed = key.strip(SPACE)
    # Returning the key itself where nothing changes saves a copy of most keys.
    return trimmed if exact or trimmed.islower() else trimmed.lower()
