"""Reads the parts of a pattern that stand for one character: escapes and classes."""

import re
from collections.abc import Iterable

from ..errors import AssetError
from .units import join_pairs

_LAST = 0x10FFFF
_SETS = {
    "d": ((0x30, 0x39),),
    "w": ((0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)),
    "s": (
        *((0x09, 0x0D), (0x20, 0x20), (0xA0, 0xA0), (0x1680, 0x1680), (0x2000, 0x200A)),
        *((0x2028, 0x2029), (0x202F, 0x202F), (0x205F, 0x205F), (0x3000, 0x3000), (0xFEFF, 0xFEFF)),
    ),
}
_CONTROLS = {"f": 0x0C, "n": 0x0A, "r": 0x0D, "t": 0x09, "v": 0x0B}
_SYNTAX = "^$\\.*+?()[]{}|/"
_HEX = re.compile(r"x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})")
_PAIR = re.compile(r"u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})", re.IGNORECASE)
_CODE_POINT = re.compile(r"u\{0*([0-9a-fA-F]{1,6})\}")
_OCTAL = re.compile(r"[0-3][0-7]{0,2}|[4-7][0-7]?")
_NUL = re.compile(r"0(?![0-9])")
_PROPERTY = re.compile(r"[pP]\{(?:(?:gc|General_Category|sc|Script|scx|Script_Extensions)=)?\w+\}", re.ASCII)
_CONTROL = re.compile(r"c([A-Za-z])")
_CLASS_CONTROL = re.compile(r"c(\w)", re.ASCII)

ANYTHING = "(?s:.)"


def literal(code: int) -> str:
    char = chr(code)
    return char if char.isalnum() else f"\\U{code:08x}"


def _ranges(pairs: Iterable[tuple[int, int]]) -> str:
    return "".join(f"{literal(low)}-{literal(high)}" for low, high in pairs)


class CharacterReader:
    """A cursor over the pattern. A character is an ``int``; a set is a ``str`` that matches one member."""

    def __init__(self, source: str, flags: str) -> None:
        self.source = source
        self.at = 0
        self.unicode = "u" in flags or "v" in flags
        self.set_notation = "v" in flags
        self.can_match_half_a_pair = False

    def fail(self, cause: str) -> AssetError:
        return AssetError(f"invalid regular expression: {cause} at character {self.at}")

    def take(self, text: str) -> bool:
        found = self.source.startswith(text, self.at)
        self.at += len(text) * found
        return found

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.source, self.at)
        if found:
            self.at = found.end()
        return found

    def next(self, missing: str) -> str:
        if self.at >= len(self.source):
            raise self.fail(missing)
        self.at += 1
        return self.source[self.at - 1]

    def character(self, code: int) -> str:
        self.can_match_half_a_pair |= 0xD800 <= code <= 0xDFFF
        return literal(code)

    def escape(self, *, in_class: bool) -> int | str:
        """Read what follows a backslash."""
        code = self._numeric_escape(in_class)
        if code is not None:
            return code
        if self.unicode and (found := self.match(_PROPERTY)):
            return "\\" + found[0]
        char = self.next("a backslash at the end")
        if char in "dwsDWS":
            self.can_match_half_a_pair |= char.isupper()
            return f"[{'^' * char.isupper()}{_ranges(_SETS[char.lower()])}]"
        if char in _CONTROLS:
            return _CONTROLS[char]
        if in_class and char in "b-":
            return 0x08 if char == "b" else ord("-")
        if self.unicode and char not in _SYNTAX:
            raise self.fail(f"the unknown escape \\{char}")
        if char == "c":
            self.at -= 1
            return ord("\\")
        return ord(char)

    def _numeric_escape(self, in_class: bool) -> int | None:
        if self.unicode and (found := self.match(_PAIR)):
            return ord(join_pairs(chr(int(found[1], 16)) + chr(int(found[2], 16))))
        if self.unicode and (found := self.match(_CODE_POINT)):
            if int(found[1], 16) > _LAST:
                raise self.fail("a code point past U+10FFFF")
            return int(found[1], 16)
        if found := self.match(_HEX):
            return int(found[1] or found[2], 16)
        if found := self.match(_CLASS_CONTROL if in_class and not self.unicode else _CONTROL):
            return ord(found[1]) % 32
        if found := self.match(_NUL if self.unicode else _OCTAL):
            return int(found[0], 8)
        return None

    def character_class(self) -> str:
        """Read what follows ``[``."""
        negated = self.take("^")
        self.can_match_half_a_pair |= negated
        members: list[str] = []
        while not self.take("]"):
            members += self._class_range()
        # The `regex` package misreads some sets within sets, so negated ones become alternatives.
        options = [member for member in members if member.startswith("[^")]
        plain = "".join(member.strip("[]") for member in members if not member.startswith("[^"))
        if not options:
            return f"[{'^' * negated}{plain}]" if plain else ANYTHING if negated else "(?!)"
        if not negated and any(f"[{option[2:]}" in members for option in options):
            return ANYTHING
        either = "|".join([*options, f"[{plain}]"] if plain else options)
        return f"(?:(?{'!' if negated else '='}{either}){ANYTHING})"

    def _class_range(self) -> list[str]:
        low = self._class_atom()
        if self.source.startswith("-]", self.at) or not self.take("-"):
            return [self._member(low)]
        high = self._class_atom()
        if isinstance(low, str) or isinstance(high, str):
            if self.unicode:
                raise self.fail("a range that ends in a set")
            return [self._member(low), literal(ord("-")), self._member(high)]
        if low > high:
            raise self.fail("a range out of order")
        self.can_match_half_a_pair |= low <= 0xDFFF and high >= 0xD800
        return [_ranges([(low, high)])]

    def _class_atom(self) -> int | str:
        if self.set_notation and self.source.startswith(("[", "--", "&&"), self.at):
            raise self.fail("an operation on sets, which is not supported,")
        char = self.next("an unclosed [")
        return self.escape(in_class=True) if char == "\\" else ord(char)

    def _member(self, atom: int | str) -> str:
        return atom if isinstance(atom, str) else self.character(atom)
