"""Finds the entries that a note says it replaces, which a model names in its own words.

A wrong match loses a true fact, while a miss only leaves the old one beside its correction. So in doubt
nothing matches.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from .._base.cache import PATTERNS, TEXTS, memoised
from .entry import NOTE, Memory
from .search.terms import PARTIAL, terms

_LONGEST = 600
# How much of what was named an entry must hold.
_ENOUGH = 0.5
_PIECES = re.compile(r"[;；|\n]")
_WORDS = re.compile(r"\w+")
_CAPITALISED = re.compile(r"(?<=[\w,] )[A-Z]\w+|\d+")
_NOTHING = frozenset({"", "none", "nothing", "null", "nil", "no", "false", "na", "无", "没有", "なし"})
# Words about the old note, and not of it.
_VAGUE = """previous previously earlier prior old older former formerly last original outdated note notes fact
entry memory claim claimed story belief believed idea thought statement said used still yes true
information"""
# The same, and grammar, in Chinese. They go before the text is cut into pairs of characters.
_UNSPACED_FILLER = re.compile("之前|以前|原来|先前|现在|记录|说法|[旧的了是在和有个他她我你]")
# The subjects that change most, which a model often names by their topic: "Kai's job".
_TOPICS = (
    "work job occupation profession employed employer workplace career 工作 上班 职业",
    "live home address residence reside moved 住址 居住 地址",
    "fear afraid scared terrified frightened phobia 害怕",
    "like love enjoy fond favourite favorite prefer 喜欢 喜爱",
    "name called 名字",
)


class _Match(NamedTuple):
    # Compared in this order.
    cover: float
    has_same_subject: bool
    closeness: float
    words: frozenset[str]
    memory: Memory


def replaced(said: str, note: Memory, entries: Sequence[Memory], cast: list[str]) -> list[Memory]:
    """``said`` may quote an entry, reword it, name its topic or give its id; or list several."""
    said = said[:_LONGEST]
    if _bare(said) in _NOTHING:
        return []
    pieces = [said] if any(_is_quoted(said, each) for each in entries) else _PIECES.split(said)
    found = (each for piece in pieces if _bare(piece) for each in _named(piece, note, entries, cast))
    return list({each.id: each for each in found}.values())


def _named(said: str, note: Memory, entries: Sequence[Memory], cast: list[str]) -> list[Memory]:
    names = [*cast, *note.entities]
    subjects = _subjects(said, note.entities, names)
    minor = [name for name in note.entities if name not in cast]
    # Another's "Likes tea" is not this one, however well it is quoted.
    entries = [
        each for each in entries if _first_name(each.content, minor) or _may_be_about(each, subjects, names)
    ]
    ignored = _vague().union(*map(_words, subjects))
    # In a script with no spaces, a name would join the word after it.
    bare = _without(said, subjects)
    wanted, fresh = _words(bare) - ignored, _words(_without(note.content, subjects)) - ignored
    if quoted := [each for each in entries if _is_quoted(said, each)]:
        return quoted + [each for each in entries if wanted and _words(each.content) - ignored == wanted]
    if not wanted and _bare(bare) in ("", "s"):
        return []
    proper = _words(" ".join(_CAPITALISED.findall(bare)))
    matches = []
    for each in entries:
        words = _words(each.content) - ignored
        cover = _cover(wanted, fresh, words, proper) if wanted else _likeness(fresh, words)
        if cover >= _ENOUGH and words != fresh:
            is_same = _first_name(each.content, names) == (
                _first_name(said, names) or next(iter(subjects), None)
            )
            closeness = len(words & (wanted | fresh)) / len(words)
            matches.append(_Match(cover, is_same, closeness, words, each))
    if not matches:
        return []
    best = max(matches, key=lambda each: each[:3])
    rivals = (each for each in matches if not wanted or each[:3] == best[:3])
    if any(each.words != best.words for each in rivals):
        return []
    # The same fact may have been noted twice, or also drawn from its message.
    repeats = (each for each in matches if each.cover == best.cover and each.words <= best.words | wanted)
    return [each.memory for each in repeats if each.has_same_subject == best.has_same_subject]


def _cover(
    wanted: frozenset[str], fresh: frozenset[str], words: frozenset[str], proper: frozenset[str]
) -> float:
    """An entry must hold some of the old value, which the note no longer says, and be on the same matter."""
    value, matter = wanted - fresh, wanted & fresh
    if value and value.isdisjoint(words):
        return 0
    if matter and matter.isdisjoint(words) and proper.isdisjoint(value & words):
        return 0

    def weight(some: frozenset[str]) -> float:
        return sum(
            2 if word in proper else 0.5 if len(word) == 2 and word[0] == PARTIAL else 1 for word in some
        )

    return weight(wanted & words) / weight(wanted)


def _likeness(fresh: frozenset[str], words: frozenset[str]) -> float:
    """For a note that replaces only "the earlier note": which must then be the only one like it."""
    return float(2 * len(fresh & words) >= max(min(len(fresh), len(words)), 1))


def _is_quoted(said: str, memory: Memory) -> bool:
    return said.strip() == memory.id or _bare(said) == _bare(memory.content)


def _may_be_about(memory: Memory, subjects: list[str], names: list[str]) -> bool:
    own = _subjects(
        memory.content, memory.entities if memory.source == NOTE else (), [*names, *memory.entities]
    )
    return not (own and subjects and set(own).isdisjoint(subjects))


def _subjects(text: str, about: Iterable[str], names: list[str]) -> list[str]:
    found = [*(name.casefold() for name in about), _first_name(text, names)]
    return list(dict.fromkeys(filter(None, found)))


def _first_name(text: str, names: list[str]) -> str | None:
    found = _any_of(tuple(names)).search(text[:_LONGEST])
    return found[0].casefold() if found else None


def _without(text: str, names: list[str]) -> str:
    return _any_of(tuple(names)).sub(" ", text[:_LONGEST])


@memoised(PATTERNS, 1024, 32)
def _any_of(names: tuple[str, ...]) -> re.Pattern[str]:
    either = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![a-z0-9])(?:{either})(?![a-z0-9])", re.IGNORECASE)


def _bare(text: str) -> str:
    return "".join(_WORDS.findall(text[:_LONGEST].casefold()))


def _words(text: str) -> frozenset[str]:
    return _words_of(text[:_LONGEST])


@memoised(TEXTS, 512, 16)
def _words_of(text: str) -> frozenset[str]:
    topics = _topics()
    return frozenset(topics.get(each, each) for each in _stems(text))


def _stems(text: str) -> set[str]:
    """A long word counts once, by its beginning, so that "allergy" meets "allergic"."""
    found = set(terms(_UNSPACED_FILLER.sub(" ", text)))
    return {each for each in found if PARTIAL + each[:5] not in found}


@cache
def _topics() -> dict[str, str]:
    return {
        stem: group.split()[0]
        for group in _TOPICS
        for word in group.split()
        for stem in (_stems(word) if word.isascii() else [word])
    }


@cache
def _vague() -> frozenset[str]:
    return _words_of(_VAGUE)
