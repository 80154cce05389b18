"""Rewrites a JavaScript pattern so that the ``regex`` package gives it the same meaning."""

import re
from typing import NamedTuple

from .characters import ANYTHING, CharacterReader

MAX_DEPTH = 40
# The `regex` package unrolls the least count of every repeat when it compiles, and has no limit of its own.
MAX_UNROLLED = 50_000
_MAX_COUNT = 2**31 - 1
# A run of literals costs it cubic time, past any deadline. This always-true test ends one.
_LONGEST_RUN, _END_OF_RUN = 64, "(?!(?!))"

_NOT_A_LINE_END = r"[^\n\r\u2028\u2029]"
_QUANTIFIER = re.compile(r"(?:([*+?])|\{([0-9]+)(,([0-9]*))?\})(\??)")
_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_OPENINGS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]?|(\((?!\?)|\(\?<(?![=!])([^>(]*))", re.DOTALL)
_NAME = re.compile(r"<((?![0-9])[\w$]+)>")
_NUMBER = re.compile(r"[1-9][0-9]{0,8}")
_LOOK = re.compile(r"\?<?[=!]")
_MODIFIERS = re.compile(r"\?([ims]*)(?:-([ims]+))?:")


class Piece(NamedTuple):
    text: str
    size: int = 1
    repeatable: bool = True


class Translator(CharacterReader):
    def __init__(self, source: str, flags: str) -> None:
        super().__init__(source, flags)
        self._flags = set(flags)
        groups = [found[2] for found in _OPENINGS.finditer(source) if found[1]]
        self._group_count = len(groups)
        self.names: dict[str, list[int]] = {}
        for number, name in enumerate(groups, 1):
            if name:
                self.names.setdefault(name, []).append(number)
        self._opened = 0
        self._pieces = 0
        self._open: list[int] = []

    def translate(self) -> str:
        piece = self._alternatives(0)
        if self.at < len(self.source):
            raise self.fail("a ) that closes nothing")
        return piece.text

    def _alternatives(self, depth: int) -> Piece:
        if depth > MAX_DEPTH:
            raise self.fail(f"more than {MAX_DEPTH} levels of groups")
        texts, size = [], 1
        while self.at < len(self.source) and self.source[self.at] != ")":
            piece = Piece("|") if self.take("|") else self._repeated(self._atom(depth))
            self._pieces += 1
            texts.append(piece.text if self._pieces % _LONGEST_RUN else piece.text + _END_OF_RUN)
            size += piece.size
            if size > MAX_UNROLLED:
                raise self.fail(f"more than {MAX_UNROLLED:,} parts, with its repeats multiplied out,")
        return Piece("".join(texts), size)

    def _repeated(self, piece: Piece) -> Piece:
        found = self.match(_QUANTIFIER)
        if not found:
            return piece
        if not piece.repeatable:
            raise self.fail("nothing to repeat")
        least, most = _COUNTS[found[1]] if found[1] else _counts(found)
        if most is not None and least > most:
            raise self.fail("counts out of order")
        upper = "" if most in (None, _MAX_COUNT) else most
        return Piece(f"(?:{piece.text}){{{least},{upper}}}{found[5]}", piece.size * (least + 1))

    def _atom(self, depth: int) -> Piece:
        if _QUANTIFIER.match(self.source, self.at):
            raise self.fail("nothing to repeat")
        char = self.next("nothing")
        if char == "(":
            return self._group(depth + 1)
        if char == "\\":
            return self._escaped()
        if char == "[":
            start = self.at
            return Piece(self.character_class(), 1 + (self.at - start) // 4)
        if char == ".":
            self.can_match_half_a_pair = True
            return Piece(ANYTHING if "s" in self._flags else _NOT_A_LINE_END)
        if char == "^":
            return Piece(f"(?<!{_NOT_A_LINE_END})" if "m" in self._flags else r"\A", repeatable=False)
        if char == "$":
            return Piece(f"(?!{_NOT_A_LINE_END})" if "m" in self._flags else r"\Z", repeatable=False)
        if self.unicode and char in "]{}":
            raise self.fail(f"a lone {char}")
        return Piece(self.character(ord(char)))

    def _group(self, depth: int) -> Piece:
        outer_flags, outer_open, repeatable = self._flags, self._open, True
        if found := self.match(_LOOK):
            opening, repeatable = "(" + found[0], "<" not in found[0] and not self.unicode
        elif found := self.match(_MODIFIERS):
            self._flags = (outer_flags | set(found[1])) - set(found[2] or "")
            changed = "i" in self._flags ^ outer_flags
            opening = "(?:" if not changed else "(?i:" if "i" in self._flags else "(?-i:"
        elif self.take("?") and not self.match(_NAME):
            raise self.fail("an unknown kind of group")
        else:
            self._opened += 1
            opening, self._open = "(", [*outer_open, self._opened]
        body = self._alternatives(depth)
        self.next("an unclosed (")
        self._flags, self._open = outer_flags, outer_open
        return Piece(f"{opening}{body.text})", body.size, repeatable)

    def _escaped(self) -> Piece:
        for edge in "bB":
            if self.take(edge):
                return Piece(f"(?a:\\{edge})", repeatable=False)
        found = _NUMBER.match(self.source, self.at)
        if found and int(found[0]) <= self._group_count:
            self.at = found.end()
            return self._reference([int(found[0])])
        if (self.names or self.unicode) and self.take("k"):
            found = self.match(_NAME)
            if not found or found[1] not in self.names:
                raise self.fail("a reference to no group")
            return self._reference(self.names[found[1]])
        atom = self.escape(in_class=False)
        return Piece(atom if isinstance(atom, str) else self.character(atom))

    def _reference(self, numbers: list[int]) -> Piece:
        """In JavaScript a group that took no part in the match, or is still open, stands for no text."""
        closed = "".join(f"(?({number})\\g<{number}>)" for number in numbers if number not in self._open)
        return Piece(f"(?:{closed})", 2 * len(numbers))


def _counts(found: re.Match[str]) -> tuple[int, int | None]:
    least = _count(found[2])
    return least, least if not found[3] else _count(found[4]) if found[4] else None


def _count(digits: str) -> int:
    return min(int(digits.lstrip("0")[:11] or "0"), _MAX_COUNT)
