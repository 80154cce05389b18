"""What a query is about: its terms, the speakers that it names, and its dates."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ..._base.cache import PATTERNS, memoised
from ..request import Request
from .dates import Period, asks_when, find_periods
from .spans import passage_spans, sentence_spans
from .table import QUESTION_MARKS, SAYS_I, SAYS_YOU
from .terms import PARTIAL, STOP_WORDS, terms

_MOST_CHARACTERS = 8_000
_PARTIAL_WEIGHT = 0.4
# People say each other's names all the time, so a name picks out its speaker far better than its mentions.
_NAME_WEIGHT = 0.1
_PAUSES = ',.!?:;…—"“”*，。！？：「」'


@dataclass(frozen=True, slots=True)
class Query:
    terms: dict[str, float]
    # The texts to embed. A model reads only so far, and a long post's point is at its start or its end.
    subjects: list[str]
    # Those that it speaks of, and not just to.
    speakers: list[str]
    name_terms: set[str]
    only_names: bool
    periods: tuple[Period, ...]
    asks_when: bool
    # A line of a story that does not open with a question. Any other query is taken for a question.
    is_remark: bool
    # A remark, or a line's question about "I" or "you".
    is_personal: bool
    # Who says it, if it speaks of "I" or of "you" and not of both; and which of the two.
    speaker: str
    is_about_speaker: bool
    is_chat: bool


def read_query(request: Request, speakers: Iterable[str]) -> Query:
    text = _clipped(request.query, _MOST_CHARACTERS)
    subject, named, names = text, [], []
    for speaker in sorted(speakers, key=lambda name: (-len(name), name)):
        pattern = _name_pattern(speaker, ignore_case=text.islower() or speaker.islower())
        if found := pattern.search(subject):
            if not (request.is_chat and all(map(_is_address, pattern.finditer(subject)))):
                named.append(speaker)
            subject = pattern.sub(" ", subject)
            names += terms(found[1])
    weights: dict[str, float] = dict.fromkeys(names, _NAME_WEIGHT)
    for part, weight in (*request.hints, (subject, 1.0)):
        for term in terms(_clipped(part, _MOST_CHARACTERS)):
            share = weight * _PARTIAL_WEIGHT if term.startswith(PARTIAL) else weight
            weights[term] = max(share, weights.get(term, 0))
    is_bare = not terms(subject)
    subject = text if is_bare else subject
    spans = passage_spans(subject)
    says_i, says_you = (pattern.search(text) is not None for pattern in (SAYS_I, SAYS_YOU))
    is_remark = request.is_chat and not _opens_asking(text)
    return Query(
        terms=weights,
        subjects=[" ".join(subject[begin:end].split()) for begin, end in spans[:1] + spans[1:][-2:]],
        speakers=named,
        name_terms={term for term in names if not term.startswith(PARTIAL)},
        only_names=bool(named) and is_bare,
        periods=find_periods(text),
        asks_when=asks_when(text),
        is_remark=is_remark,
        is_personal=is_remark or (request.is_chat and (says_i or says_you)),
        speaker=request.speaker if says_i != says_you and not named else "",
        is_about_speaker=says_i,
        is_chat=request.is_chat,
    )


def _opens_asking(text: str) -> bool:
    first = text[slice(*next(sentence_spans(text), (0, 0)))]
    return any(mark in first for mark in QUESTION_MARKS)


def _is_address(name: re.Match[str]) -> bool:
    """As in "Mira, wait" and "Thank you, Mira.": set off on both sides."""
    before, after = name.string[: name.start()].rstrip()[-1:], name.string[name.end() :][:1]
    return (
        name[0] == name[1] and before in _PAUSES and after in _PAUSES and bool(before or after.strip("?？"))
    )


@memoised(PATTERNS, 1024, 32)
def _name_pattern(speaker: str, *, ignore_case: bool) -> re.Pattern[str]:
    """The whole name or its first word, as written: "Rose" is a name, but in "the rose garden" it is not."""
    forms = [speaker]
    first = next(iter(speaker.split()), "")
    if first != speaker and len(first) > 2 and first.lower() not in STOP_WORDS and not ignore_case:
        forms.append(first)
    either = "|".join(map(re.escape, forms))
    # A name in Chinese or Japanese has no edges, so only a spaced script's letter may not touch it.
    letter = "[0-9A-Za-z\u00c0-\u052f]"
    return re.compile(f"(?<!{letter})({either})(?:['’]s)?(?!{letter})", re.IGNORECASE if ignore_case else 0)


def _clipped(text: str, most: int) -> str:
    """A long text's subject is most often at its start or its end."""
    return text if len(text) <= most else f"{text[: most // 2]} {text[-(most // 2) :]}"
