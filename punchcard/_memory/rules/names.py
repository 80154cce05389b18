"""Who and what a text names."""

import re
from collections.abc import Iterable

from .text import CJK, STOP_WORDS, Sentence, fold, word_set, words

_CAPITALISED = r"[A-ZÀ-ÖØ-ÞА-Я][^\W_]*(?:-[^\W_]+)?"
NAME = rf"(?:(?:Mrs?|Ms|Dr|St)\. )?{_CAPITALISED}(?: (?:of (?:the )?)?{_CAPITALISED}){{0,3}}"

_NAME = re.compile(rf"(?<![\w']){NAME}")
_CAPITAL_INSIDE = re.compile(" ([A-Z][A-Za-z]+)")
_TITLE = re.compile(r"[‘《]([^’》]{2,40})[’》]")
_ADDRESSED = re.compile(r"(?:,|\b(?:[Hh]ey|[Hh]i|[Hh]ello|[Tt]hanks)) ([A-Z][a-z]{2,})(?=[,.!?]|$)")
_CALENDAR = word_set(
    """monday tuesday wednesday thursday friday saturday sunday january february march july september october
    november december"""
)
_ENDINGS = {
    "place": """bay bridge canyon castle cave city forest harbor harbour hill inn island keep kingdom lake
    mill mountain mountains park river road sea street tavern temple tower town valley village woods""",
    "organisation": """academy army bank church clan club college company council guild inc order school
    university""",
}
_TYPE_BY_WORD = {word: kind for kind, endings in _ENDINGS.items() for word in endings.split()}


def is_name(phrase: str) -> bool:
    """Whether capitalised words are more than the start of a sentence."""
    lower = phrase.lower()
    return len(lower) > 1 and lower not in STOP_WORDS and lower not in _CALENDAR


def trim_name(phrase: str) -> str:
    """Without the ordinary words that a sentence starts with: ``Then Ann`` gives ``Ann``."""
    parts = phrase.split(" ")
    while len(parts) > 1 and not is_name(parts[0]):
        del parts[0]
    return " ".join(parts)


def type_by_name(name: str) -> str | None:
    parts = name.lower().split()
    return next((_TYPE_BY_WORD[word] for word in (*parts[-1:], *parts[:1]) if word in _TYPE_BY_WORD), None)


def mentions(text: str, name: str) -> bool:
    """As a whole word, in scripts that have word edges."""
    start = text.find(name)
    while name and start >= 0:
        end = start + len(name)
        if not (_joins(text[start - 1 : start], name[0]) or _joins(text[end : end + 1], name[-1])):
            return True
        start = text.find(name, end)
    return False


def _joins(neighbour: str, edge: str) -> bool:
    return neighbour.isalnum() and edge.isalnum() and not CJK.search(neighbour + edge)


class Cast:
    """The names that are known before the text is read."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = tuple(dict.fromkeys(name for name in names if name.strip()))
        self._members = {fold(name): name for name in self.names}
        self._short_forms = {name[:end] for name in self._members for end in range(3, min(len(name), 12))}
        self._capitalised = {name.title() for name in (*self._short_forms, *self._members, *_CALENDAR)}
        self.words = frozenset(word for name in self.names for word in words(name))
        first_names = [fold(name).split()[0] for name in self.names]
        for first, name in zip(first_names, self.names, strict=True):
            if first_names.count(first) == 1 and is_name(first):
                self._members.setdefault(first, name)

    def member(self, name: str) -> str | None:
        return self._members.get(fold(name))

    def named_in(self, text: str) -> list[str]:
        return [name for name in self.names if mentions(text, name)]

    def entities(self, text: str) -> list[str]:
        """The cast, titles in quotes, and capitalised names that do not merely start a sentence."""
        found = self.named_in(text) + _TITLE.findall(text)
        for match in _NAME.finditer(text):
            name = trim_name(match[0]).removesuffix(" I")
            before = text[max(0, match.start() - 3) : match.start()].rstrip()
            starts = name == match[0] and (not before or before[-1] in '.!?:"“*-–—¡¿«„')
            if member := self.member(name):
                found.append(member)
            elif is_name(name) and (" " in name or not starts):
                found.append(name)
        return list(dict.fromkeys(found))

    def strangers(self, sentence: Sentence) -> list[str]:
        """The names in it that are not the cast's, in full or short."""
        if sentence.text.isascii() and self._capitalised.issuperset(_CAPITAL_INSIDE.findall(sentence.text)):
            return []
        found = ((name, fold(name)) for name in self.entities(sentence.text))
        return [name for name, key in found if key not in self._members and key not in self._short_forms]

    def nicknames(self, sentence: Sentence) -> list[tuple[str, str]]:
        """``Thanks, Mel!`` gives ``("Melanie", "Mel")`` if she is the only one whom it can mean."""
        if self._short_forms.isdisjoint(sentence.words):
            return []
        found = []
        for short in _ADDRESSED.findall(sentence.text):
            meant = [name for name in self.names if name.startswith(short)]
            if len(meant) == 1 and meant[0] not in (short, sentence.speaker) and is_name(short):
                found.append((meant[0], short))
        return found
