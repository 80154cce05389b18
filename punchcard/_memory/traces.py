"""Tells whether a value whose sources were not recorded, such as a variable, was made from an erased text."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .rules.text import CJK, STOP_WORDS, words

_RUN = 3
_SHORTEST_WORD = 3
_LONGEST_SHORT_TEXT = 100


def strings_in(value: object) -> Iterator[str]:
    """Of a JSON value, keys too. A number counts as it is written."""
    if isinstance(value, Mapping):
        yield from map(str, value)
        value = list(value.values())
    if isinstance(value, list | tuple):
        for each in value:
            yield from strings_in(each)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield str(value)


def _runs(found: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(found[start:] for start in range(_RUN)), strict=False)


def _is_telling(word: str) -> bool:
    """Two characters of Chinese, Japanese or Korean are a word, and often a name."""
    return word not in STOP_WORDS and len(word) >= (2 if CJK.match(word) else _SHORTEST_WORD)


def _as_a_whole(text: str) -> re.Pattern[str]:
    """Not as a part of a longer word."""
    before, after = (each.isascii() and each.isalnum() for each in (text[0], text[-1]))
    return re.compile("(?<![A-Za-z0-9])" * before + re.escape(text) + "(?![A-Za-z0-9])" * after)


class Traces:
    """Of some texts: each whole, and the words and runs of three words that nothing else was seen to hold."""

    def __init__(self, texts: Iterable[str], labels: Iterable[str] = ()) -> None:
        """Of ``labels``, such as tags, only the words count."""
        self._texts = {text.strip() for text in texts} - {""}
        split = list(map(words, self._texts))
        self._long_texts = [
            text
            for text, found in zip(self._texts, split, strict=True)
            if len(found) >= _RUN or len(text) > _LONGEST_SHORT_TEXT
        ]
        # A short text turns up by chance, so inside a longer value it counts only if nothing else has it.
        self._short_texts = {text: _as_a_whole(text) for text in self._texts.difference(self._long_texts)}
        split += map(words, labels)
        self._words = {word for found in split for word in found if _is_telling(word)}
        self._runs = {run for found in split for run in _runs(found) if not STOP_WORDS.issuperset(run)}

    def seen_elsewhere(self, value: object) -> None:
        for text in strings_in(value) if self._words or self._runs or self._short_texts else ():
            for short in [short for short, whole in self._short_texts.items() if whole.search(text)]:
                del self._short_texts[short]
            self._words.difference_update(found := words(text))
            self._runs.difference_update(_runs(found))

    def of(self, texts: Iterable[str]) -> "Traces":
        """For some of its texts."""
        part = Traces(texts)
        part._words &= self._words
        part._runs &= self._runs
        part._short_texts = {text: each for text, each in self._short_texts.items() if text in part._texts}
        return part

    def are_in(self, value: object, *, single_words: bool = True) -> bool:
        for text in strings_in(value):
            if any(each in text for each in self._long_texts):
                return True
            found = words(text)
            if not self._runs.isdisjoint(_runs(found)):
                return True
            if single_words and (text.strip() in self._texts or not self._words.isdisjoint(found)):
                return True
            if single_words and any(whole.search(text) for whole in self._short_texts.values()):
                return True
        return False

    def taken_from(self, value: Any) -> Any:
        """A JSON value without the members that hold them."""
        if isinstance(value, Mapping):
            return {key: self.taken_from(each) for key, each in value.items() if self._spares(key, each)}
        if isinstance(value, list):
            return [self.taken_from(each) for each in value if self._spares("", each)]
        return value

    def _spares(self, key: str, member: object) -> bool:
        return not self.are_in(key if isinstance(member, Mapping | list) else [key, member])
