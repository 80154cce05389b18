"""Where a word ends."""

import re
from string import ascii_letters, digits

import regex

from ..meter import Meter

# What JavaScript calls white space, which is not quite what Python does.
SPACE = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))

_HAS_SPACE = re.compile(f"[{SPACE}]")
_ASCII_WORD = frozenset(ascii_letters + digits + "_")
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}_]")
# Korean has spaces, but its particles join the word before them.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]")

# The ways in which a key can occur, as bits.
ANYWHERE = 1
ASCII_WORD = 2
UNICODE_WORD = 4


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
