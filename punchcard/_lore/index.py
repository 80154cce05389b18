"""Everything about a set of entries that can be worked out before any scan."""

import re
from collections.abc import Iterable, Iterator, Sequence
from string import ascii_letters, digits

import regex
from ahocorasick_rs import AhoCorasick

from .._assets.lorebook.model import Entry
from .._base.cache import TEXTS, Cache
from .._base.meter import Meter
from .._lang.macros import SPACE, has_macros
from .._lang.regex import JsRegex, fold, parse

_HAS_SPACE = re.compile(f"[{SPACE}]")
_ASCII_WORD = frozenset(ascii_letters + digits + "_")
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}_]")
# Korean has spaces, but its particles join the word before them.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]")

# The ways in which a key can occur, as bits.
ANYWHERE = 1
ASCII_WORD = 2
UNICODE_WORD = 4

ACTIVATE = "@@activate"
DONT_ACTIVATE = "@@dont_activate"

_LONGEST_KEY = 256
_SURROGATE = re.compile("[\ud800-\udfff]")

# Keys that nest, as `a`, `aa` and `aaa` do, multiply the matches, so a long text is read in parts.
_PART = 2_048
_CHARACTERS_PER_HIT = 64

Hits = tuple[tuple[str, int], ...]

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


def fit(text: str, start: int, end: int) -> int:
    """The ways in which ``text[start:end]`` counts as an occurrence."""
    key, before, after = text[start:end], text[start - 1 : start] if start else "", text[end : end + 1]
    ways = ANYWHERE
    # As in SillyTavern, a key of several words needs no edges.
    if (before not in _ASCII_WORD and after not in _ASCII_WORD) or _HAS_SPACE.search(key):
        ways |= ASCII_WORD
    if not _joins(before, key[:1]) and not _joins(after, key[-1:]):
        ways |= UNICODE_WORD
    return ways


def occurs(needle: str, text: str, way: int, meter: Meter) -> bool:
    start = text.find(needle)
    while start >= 0 and not fit(text, start, start + len(needle)) & way:
        meter.tick()
        start = text.find(needle, start + 1)
    return start >= 0


def _joins(neighbour: str, edge: str) -> bool:
    if neighbour.isascii() and edge.isascii():
        return neighbour in _ASCII_WORD
    return bool(_WORD.match(neighbour)) and not _UNSPACED.search(neighbour + edge)


def split_decorators(content: str) -> tuple[str, str]:
    """The decorator that acts, if any, and the text below the decorators.

    An ``@@@`` line is a stand-in: it is read only after a decorator that is not known.
    """
    if not content.startswith("@@"):
        return "", content
    lines = content.split("\n")
    body_at = next((number for number, line in enumerate(lines) if not line.startswith("@@")), None)
    read, understood = set(), True
    for line in lines[:body_at]:
        if line.startswith("@@@") and understood:
            continue
        decorator = line[1:] if line.startswith("@@@") else line
        understood = decorator.startswith((ACTIVATE, DONT_ACTIVATE))
        read.add(decorator)
    acting = next((decorator for decorator in (ACTIVATE, DONT_ACTIVATE) if decorator in read), "")
    return acting, content if body_at is None else "\n".join(lines[body_at:])


class KeyMatcher:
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
        self._hits: Cache[str, Hits] = Cache(TEXTS)

    def __bool__(self) -> bool:
        return bool(self._needles)

    def owners(self, needle: str) -> Sequence[int]:
        known = self._owners[needle]
        return (known,) if isinstance(known, int) else known or ()

    def hits(self, text: str, meter: Meter) -> Hits:
        """Each needle in the text, with the ways in which it occurs."""
        hits = self._hits.get(text)
        if hits is None:
            hits = self._find(text, meter)
            self._hits.put(text, hits, len(text) + _CHARACTERS_PER_HIT * (len(hits) + 4))
        return hits

    def _find(self, text: str, meter: Meter) -> Hits:
        text = text if self.exact else text.lower()
        found: dict[str, int] = {}
        for offset, part in _parts(text):
            for index, start, end in self._automaton.find_matches_as_indexes(part, overlapping=True):
                meter.tick()
                needle = self._needles[index]
                found[needle] = found.get(needle, 0) | fit(text, offset + start, offset + end)
        return tuple(found.items())


class LiteralMatcher(KeyMatcher):
    """Wakes the entries whose regex keys may match, by the literals of which each needs one."""

    def _find(self, text: str, meter: Meter) -> Hits:
        found: set[str] = set()
        for _, part in _parts(fold(text)):
            meter.seconds_left()
            found.update(self._automaton.find_matches_as_strings(part, overlapping=True))
        return tuple([(needle, ANYWHERE) for needle in sorted(found)])


def _parts(text: str) -> Iterator[tuple[int, str]]:
    if not text.isascii():
        text = _SURROGATE.sub("\0", text)
    for offset in range(0, len(text), _PART):
        yield offset, text[offset : offset + _PART + _LONGEST_KEY]


class LoreIndex:
    """An entry's slot is its place in ``entries``. Only ``matchers`` changes after construction."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self.always: list[int] = []
        """Entries that a scan must look at although no matcher woke them."""
        self.vectorized: list[int] = []
        self.timed: dict[str, int] = {}
        self.levels: dict[int, list[int]] = {}
        self.depths: dict[int, list[int]] = {}
        self.sources: dict[str, list[int]] = {}
        """Recursion levels, scan depths and card fields, each with the entries that ask for it."""
        self.whole_text_keys: dict[str, JsRegex | None] = {}
        """Keys that no matcher holds: regexes, and the others with ``None``."""
        self.has_scripts = any("<%" in entry.content for entry in entries)
        self._matchers: dict[bool, list[KeyMatcher]] = {}
        literals: list[tuple[str, int]] = []
        for slot, entry in enumerate(entries):
            if entry.delay_until_recursion:
                self.levels.setdefault(entry.delay_until_recursion, []).append(slot)
            if entry.sticky or entry.cooldown:
                self.timed[str(entry.uid)] = slot
            if entry.enabled:
                literals += [(literal, slot) for literal in self._add(slot, entry)]
        self.literal_matcher = LiteralMatcher(literals, exact=False) if literals else None

    def matchers(self, case_sensitive: bool, meter: Meter) -> list[KeyMatcher]:
        """One for the keys that ignore case and one for the others, given the preset's setting."""
        if case_sensitive not in self._matchers:
            with meter.paused():
                both = [
                    KeyMatcher(self._needles(exact, case_sensitive), exact=exact) for exact in (False, True)
                ]
            self._matchers[case_sensitive] = [matcher for matcher in both if matcher]
        return self._matchers[case_sensitive]

    def _add(self, slot: int, entry: Entry) -> frozenset[str]:
        """Gives the literals of its regex keys."""
        patterns = [self.whole_text_keys[key] for key in entry.keys if self._classify(key)]
        literals = [pattern.literals if pattern else frozenset() for pattern in patterns]
        for key in entry.secondary_keys:
            self._classify(key)
        if entry.constant or not all(literals) or split_decorators(entry.content)[0] == ACTIVATE:
            self.always.append(slot)
        if entry.vectorized:
            self.vectorized.append(slot)
        if entry.scan_depth:
            self.depths.setdefault(entry.scan_depth, []).append(slot)
        for flag, field in SOURCES.items():
            if getattr(entry, flag):
                self.sources.setdefault(field, []).append(slot)
        return frozenset[str]().union(*literals)

    def _classify(self, key: str) -> bool:
        """Whether the key has to see the whole text."""
        if key.isalnum() and len(key) < _LONGEST_KEY // 2:
            return False
        if key not in self.whole_text_keys:
            trimmed = key.strip(SPACE)
            if has_macros(key):
                self.whole_text_keys[key] = None
            elif (pattern := parse(trimmed)) or len(trimmed.lower()) > _LONGEST_KEY:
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
