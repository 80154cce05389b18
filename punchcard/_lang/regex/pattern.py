"""Compiled patterns and their matches."""

import re
from collections.abc import Callable, Iterator, Mapping

import regex

from ..._base.cache import PATTERNS, memoised
from ..._base.meter import Meter
from ...errors import AssetError, LimitError
from .translate import Translator, fold, join_pairs, split_pairs

MAX_LENGTH = 20_000
_LONG_TEXT, _LEAD = 1_000, 64
_FLAGS = frozenset("dgimsuvy")
_LITERAL = re.compile(r"/(.+)/([gimsuy]*)", re.DOTALL)
_BARE_SLASH = re.compile(r"(?<!\\)/")


class Match:
    """One match. Groups are read by number or name, and offsets count Python characters."""

    def __init__(self, found: "regex.Match[str]", names: Mapping[str, list[int]], split: bool) -> None:
        self._found, self._names, self._split = found, names, split

    def group(self, key: int | str = 0) -> str | None:
        """``None`` for a group that does not exist or took no part."""
        for number in self._names.get(key, ()) if isinstance(key, str) else (key,):
            if number <= self._found.re.groups and (text := self._found[number]) is not None:
                return join_pairs(text) if self._split else text
        return None

    def start(self) -> int:
        return self._offset(self._found.start())

    def end(self) -> int:
        return self._offset(self._found.end())

    def _offset(self, units: int) -> int:
        return len(join_pairs(self._found.string[:units])) if self._split else units


class JsRegex:
    """Immutable, and safe across threads. Running past the meter's deadline raises a ``LimitError``."""

    def __init__(self, source: str, flags: str) -> None:
        if not _FLAGS.issuperset(flags) or len(set(flags)) < len(flags) or {"u", "v"} <= set(flags):
            raise AssetError(f"invalid regular expression: the flags {flags[:20]!r}")
        if len(source) > MAX_LENGTH:
            raise AssetError(f"invalid regular expression: longer than {MAX_LENGTH:,} characters")
        unicode = "u" in flags or "v" in flags
        translator = Translator(source if unicode else split_pairs(source), flags)
        options = regex.V0 | regex.UNICODE | (regex.IGNORECASE if "i" in flags else 0)
        try:
            whole = translator.translate()
            compiled = regex.compile(whole.text, options, cache_pattern=False)
        except (regex.error, RecursionError) as error:
            raise AssetError(f"invalid regular expression: {getattr(error, 'msg', error)}") from None
        self.source, self.flags = source, flags
        # If there are any, it matches only in a text whose ``fold`` holds one.
        self.literals = frozenset(map(fold, whole.literals))
        self._find = compiled.match if "y" in flags else compiled.search
        self._names = translator.names
        self._counts_units = not unicode and translator.can_match_half_a_pair

    def test(self, text: str, meter: Meter) -> bool:
        subject = self._subject(text)
        if self.literals and len(text) > _LONG_TEXT and "y" not in self.flags:
            places = [at for at in map(fold(text).find, self.literals) if at >= 0]
            if not places:
                return False
            # Most matches start just before their literal, and any match will do.
            if (start := min(places) - _LEAD) > 0 and self._next(subject, start, meter):
                return True
        return self._next(subject, 0, meter) is not None

    def search(self, text: str, meter: Meter) -> Match | None:
        subject = self._subject(text)
        found = self._next(subject, 0, meter)
        return Match(found, self._names, len(subject) != len(text)) if found else None

    def replace(self, text: str, replacement: Callable[[Match], str], meter: Meter) -> str:
        """Replace the first match, or with the ``g`` flag every match."""
        subject = self._subject(text)
        split = len(subject) != len(text)
        pieces, done = [], 0
        for found in self._matches(subject, meter):
            new = replacement(Match(found, self._names, split))
            meter.charge(len(new))
            pieces += [subject[done : found.start()], new]
            done = found.end()
        result = "".join([*pieces, subject[done:]])
        return join_pairs(result) if split else result

    def _subject(self, text: str) -> str:
        return split_pairs(text) if self._counts_units else text

    def _matches(self, subject: str, meter: Meter) -> Iterator["regex.Match[str]"]:
        at = 0
        while at <= len(subject) and (found := self._next(subject, at, meter)):
            yield found
            if "g" not in self.flags:
                return
            at = max(found.end(), found.start() + 1)

    def _next(self, subject: str, at: int, meter: Meter) -> "regex.Match[str] | None":
        try:
            return self._find(subject, at, timeout=meter.seconds_left())
        except TimeoutError:
            raise meter.out_of_time() from None
        except MemoryError:
            cause = f"the regular expression /{self.source[:60]}/ ran out of memory"
            raise LimitError(cause, limit="render_bytes") from None


@memoised(PATTERNS, 8192, 64)
def compile(pattern: str, flags: str = "") -> JsRegex:
    """Raises an ``AssetError`` that says what is wrong with the pattern."""
    return JsRegex(pattern, flags)


def parse(text: str) -> JsRegex | None:
    """Read a lore key of the form ``/pattern/flags``; ``None`` if it is not one, or is invalid."""
    found = _LITERAL.fullmatch(text) if text.startswith("/") and len(text) <= MAX_LENGTH else None
    if not found or _BARE_SLASH.search(found[1]):
        return None
    try:
        return compile(found[1], found[2])
    except AssetError:
        return None
