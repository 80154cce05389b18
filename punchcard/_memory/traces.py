"""Tells whether a value whose sources were not recorded, such as a variable, was made from an erased text."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .rules.text import STOP_WORDS, words

_RUN = 3
_SHORTEST_WORD = 3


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


class Traces:
    """Of some texts: each whole, and the words and runs of three words that nothing else was seen to hold."""

    def __init__(self, texts: Iterable[str], labels: Iterable[str] = ()) -> None:
        """Of ``labels``, such as tags, only the words count."""
        self._texts = {text.strip() for text in texts} - {""}
        split = list(map(words, self._texts))
        self._long_texts = [
            text for text, found in zip(self._texts, split, strict=True) if len(found) >= _RUN
        ]
        split += map(words, labels)
        self._words = {word for found in split for word in found if len(word) >= _SHORTEST_WORD} - STOP_WORDS
        self._runs = {run for found in split for run in _runs(found) if not STOP_WORDS.issuperset(run)}

    def seen_elsewhere(self, value: object) -> None:
        for text in strings_in(value) if self._words or self._runs else ():
            self._words.difference_update(found := words(text))
            self._runs.difference_update(_runs(found))

    def of(self, texts: Iterable[str]) -> "Traces":
        """For some of its texts."""
        part = Traces(texts)
        part._words &= self._words
        part._runs &= self._runs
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
