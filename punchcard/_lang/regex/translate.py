"""Rewrites a JavaScript pattern so that the ``regex`` package gives it the same meaning."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

from ...errors import AssetError

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")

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

MAX_DEPTH = 40
# The `regex` package unrolls the least count of every repeat when it compiles, and has no limit of its own.
MAX_UNROLLED = 50_000
_MAX_COUNT = 2**31 - 1
# A run of literals costs it cubic time, past any deadline. This always-true test ends one.
_LONGEST_RUN, _END_OF_RUN = 64, "(?!(?!))"

_LONGEST_LITERAL = 32

_NOT_A_LINE_END = r"[^\n\r\u2028\u2029]"
_QUANTIFIER = re.compile(r"(?:([*+?])|\{([0-9]+)(,([0-9]*))?\})(\??)")
_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_OPENINGS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]?|(\((?!\?)|\(\?<(?![=!])([^>(]*))", re.DOTALL)
_NAME = re.compile(r"<((?![0-9])[\w$]+)>")
_NUMBER = re.compile(r"[1-9][0-9]{0,8}")
_LOOK = re.compile(r"\?<?[=!]")
_MODIFIERS = re.compile(r"\?([ims]*)(?:-([ims]+))?:")


def split_pairs(text: str) -> str:
    return text if text.isascii() else _ASTRAL.sub(_as_pair, text)


def join_pairs(text: str) -> str:
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def _as_pair(match: re.Match[str]) -> str:
    high, low = divmod(ord(match[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)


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


def fold(text: str) -> str:
    """Makes equal whatever any flag lets match. It ignores context, so a part of a text stays a part."""
    return text.lower() if text.isascii() else text.upper().casefold().replace("\u0307", "")


class Piece(NamedTuple):
    text: str
    size: int = 1
    repeatable: bool = True
    # Every match holds one of these. With none, nothing is known.
    literals: tuple[str, ...] = ()
    is_character: bool = False


def _best_literals(sequence: list[Piece]) -> tuple[str, ...]:
    """Of the runs of characters and the groups, the one whose shortest literal is longest."""
    choices: list[tuple[str, ...]] = []
    for is_run, pieces in groupby(sequence, attrgetter("is_character")):
        if is_run:
            choices.append(("".join([piece.literals[0] for piece in pieces])[:_LONGEST_LITERAL],))
        else:
            choices += [piece.literals for piece in pieces if piece.literals]
    return max(choices, key=lambda literals: min(map(len, literals)), default=())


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

    def translate(self) -> Piece:
        piece = self._alternatives(0)
        if self.at < len(self.source):
            raise self.fail("a ) that closes nothing")
        return piece

    def _alternatives(self, depth: int) -> Piece:
        if depth > MAX_DEPTH:
            raise self.fail(f"more than {MAX_DEPTH} levels of groups")
        texts, size = [], 1
        branches: list[list[Piece]] = [[]]
        while self.at < len(self.source) and self.source[self.at] != ")":
            if self.take("|"):
                piece = Piece("|")
                branches.append([])
            else:
                piece = self._repeated(self._atom(depth))
                branches[-1].append(piece)
            self._pieces += 1
            texts.append(piece.text if self._pieces % _LONGEST_RUN else piece.text + _END_OF_RUN)
            size += piece.size
            if size > MAX_UNROLLED:
                raise self.fail(f"more than {MAX_UNROLLED:,} parts, with its repeats multiplied out,")
        literals = list(map(_best_literals, branches))
        return Piece("".join(texts), size, literals=tuple(chain(*literals)) if all(literals) else ())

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
        text = f"(?:{piece.text}){{{least},{upper}}}{found[5]}"
        return Piece(text, piece.size * (least + 1), literals=piece.literals if least else ())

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
        return self._single(ord(char))

    def _single(self, code: int) -> Piece:
        """A literal has no line break, and no letter that ``regex``'s later Unicode folds otherwise."""
        char = chr(code)
        is_cased = char.lower() != char.upper() and len(fold(char)) == 1
        if " " <= char <= "~" or is_cased or unicodedata.category(char) == "Lo":
            return Piece(self.character(code), literals=(char,), is_character=True)
        return Piece(self.character(code))

    def _group(self, depth: int) -> Piece:
        outer_flags, outer_open, repeatable = self._flags, self._open, True
        if look := self.match(_LOOK):
            opening, repeatable = "(" + look[0], "<" not in look[0] and not self.unicode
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
        return Piece(f"{opening}{body.text})", body.size, repeatable, () if look else body.literals)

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
        return Piece(atom) if isinstance(atom, str) else self._single(atom)

    def _reference(self, numbers: list[int]) -> Piece:
        """In JavaScript a group that took no part in the match, or is still open, stands for no text."""
        closed = "".join(f"(?({number})\\g<{number}>)" for number in numbers if number not in self._open)
        return Piece(f"(?:{closed})", 2 * len(numbers))


def _counts(found: re.Match[str]) -> tuple[int, int | None]:
    least = _count(found[2])
    return least, least if not found[3] else _count(found[4]) if found[4] else None


def _count(digits: str) -> int:
    return min(int(digits.lstrip("0")[:11] or "0"), _MAX_COUNT)
