"""Passages as columns of numbers, with the terms of each. Rows are only ever added."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..rules.cues import CHANGE, CONFESSION, cues_in
from ..rules.salience import salience
from ..rules.text import size, split_sentences
from .dates import tells_when
from .passages import Passage, digest
from .spans import Span, passage_spans, sentence_spans
from .terms import terms

Array = NDArray[Any]
NO_ROWS: Array = np.empty(0, dtype=np.int64)

# ``key``, ``access``, ``speaker`` and ``subject`` are numbers of strings. ``start`` and ``size`` locate the
# row's terms, and ``begin`` and ``end`` its text in the passage's.
ROW = np.dtype(
    [
        *((name, "<i8") for name in ("id", "turn", "digest", "start")),
        *((name, "<f8") for name in ("time", "expires")),
        *((name, "<i4") for name in ("depth", "key", "access", "speaker", "subject", "size", "length")),
        *((name, "<i4") for name in ("since", "begin", "end", "bytes", "flags")),
        *((name, "<f4") for name in ("salience", "second_person")),
    ]
)
# A term is stored as the number of its string, above this many bits that count its repeats.
TERM = np.dtype("<u4")
COUNT_BITS = 4
MOST_REPEATS = 2**COUNT_BITS - 1

HAS_TEXT, DERIVED, RETELLS, HIDDEN = (1 << bit for bit in range(4))
ASKS, ENDS_ASKING, IS_QUESTION, TELLS_WHEN, FIRST_PERSON, DEED, CORRECTS = (1 << bit for bit in range(4, 11))

QUESTION_MARKS = ("?", "？", "؟")
SAYS_I = re.compile(r"\b(?:[Ii]|[Mm][ey]|[Ww]e|[Oo]ur)\b|[我私僕俺]")
SAYS_YOU = re.compile(r"\b[Yy]our?\b|[你您]")
_DEED = re.compile(r"\b(?:I|[Ww]e)(?:['’]ve| \w+ly| just| also)? (?:\w+ed|went|got|had|made|took|was|been)\b")
# "Mira draws her knife" is about Mira, whoever narrates it.
_SUBJECT = re.compile(r"[*_ ]*(\w+)(?::| [a-z])")
# The log odds of idle talk count as 0, and even odds as 1.
_NO_SALIENCE, _MOST_SALIENCE = -4.0, 1.3
# With its number, and its places in a list and a dict.
_STRING_BYTES = 130
_AFTER_A_MARK = ' \n*"”」』'


class Growing:
    """An array with cheap appends. A slice taken earlier keeps its values when more are appended."""

    def __init__(self, dtype: DTypeLike, width: int | None = None) -> None:
        self._buffer: Array = np.zeros((0,) if width is None else (0, width), dtype=dtype)
        self.values: Array = self._buffer

    def __len__(self) -> int:
        return len(self.values)

    @property
    def weight(self) -> int:
        return self._buffer.nbytes

    def resize(self, size: int) -> None:
        """New places are zero, unless the array has been longer before."""
        if size > len(self._buffer):
            buffer = np.zeros((size + size // 4, *self._buffer.shape[1:]), dtype=self._buffer.dtype)
            buffer[: len(self)] = self.values
            self._buffer = buffer
        self.values = self._buffer[:size]

    def extend(self, values: Array) -> None:
        start = len(self)
        self.resize(start + len(values))
        self.values[start:] = values


def best(rows: Array, scores: Array, count: int) -> Array:
    """The rows with the highest scores, best first. Of two equal ones the later row wins."""
    if len(rows) > count:
        keep = scores >= np.partition(scores, -count)[-count]
        rows, scores = rows[keep], scores[keep]
    return rows[np.lexsort((-rows, -scores))[:count]]


class Table:
    """The same passages always give the same table, so processes can share one saved copy."""

    def __init__(self) -> None:
        self._rows = Growing(ROW)
        self._terms = Growing(TERM)
        self._corrections = Growing(np.int64)
        self.strings: list[str] = []
        self.numbers: dict[str, int] = {}
        self.accesses: set[int] = set()
        self.speakers: set[int] = set()

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def rows(self) -> Array:
        return self._rows.values

    @property
    def terms(self) -> Array:
        return self._terms.values

    @property
    def corrections(self) -> Array:
        """The rows that confess a lie or tell of a change, hidden ones aside."""
        return self._corrections.values

    @property
    def last_id(self) -> int:
        return int(self.rows["id"][-1]) if len(self) else -1

    @property
    def weight(self) -> int:
        return self._rows.weight + self._terms.weight + _STRING_BYTES * len(self.strings)

    def add(self, passages: Sequence[Passage]) -> None:
        rows = []
        packed: list[int] = []
        for passage, (begin, end) in ((each, span) for each in passages for span in _spans(each)):
            text = passage.text[begin:end]
            counts = Counter(terms(text))
            if passage.keywords:
                # Listing a name that the text already holds changes nothing.
                counts |= Counter(dict.fromkeys(terms(passage.keywords), 1))
            start = len(self._terms) + len(packed)
            subject = found[1] if (found := _SUBJECT.match(text)) else ""
            names = map(self._number, (passage.key, passage.access, passage.speaker, subject))
            wide = (passage.id, passage.turn, digest(text), start, passage.time, passage.expires)
            sizes = (len(counts), counts.total(), passage.since, begin, end, size(text))
            rows.append((*wide, passage.depth, *names, *sizes, *_signs(passage, text)))
            packed += [self._number(term) << COUNT_BITS | min(n, MOST_REPEATS) for term, n in counts.items()]
        self.extend(np.array(rows, dtype=ROW), np.array(packed, dtype=TERM))

    def extend(self, rows: Array, packed: Array, strings: Sequence[str] = ()) -> None:
        """``strings`` must be new to it."""
        self.numbers.update(zip(strings, count(len(self.strings))))
        self.strings += strings
        self._terms.extend(packed)
        self._corrections.extend(len(self) + np.flatnonzero(rows["flags"] & (CORRECTS | HIDDEN) == CORRECTS))
        self._rows.extend(rows)
        self.accesses.update(np.unique(rows["access"]).tolist())
        self.speakers.update(np.unique(rows["speaker"]).tolist())

    def ends_with(self, passage: Passage) -> bool:
        last = self.rows[["id", "turn", "digest", "time"]][-1].item()
        text = passage.text[slice(*_spans(passage)[-1])]
        return bool(last == (passage.id, passage.turn, digest(text), passage.time))

    def terms_of(self, rows: Array) -> tuple[Array, Array]:
        """The packed terms of ``rows``, one row after another, and where each row's terms end."""
        sizes = self.rows["size"][rows]
        ends = np.cumsum(sizes)
        places = np.repeat(self.rows["start"][rows] - ends + sizes, sizes)
        places += np.arange(len(places))
        return self.terms.take(places), ends

    def _number(self, string: str) -> int:
        number = self.numbers.get(string)
        if number is None:
            number = self.numbers[string] = len(self.strings)
            self.strings.append(string)
        return number


def _spans(passage: Passage) -> list[Span]:
    return [(0, len(passage.text))] if passage.key else passage_spans(passage.text)


def _signs(passage: Passage, text: str) -> tuple[int, float, float]:
    """A row's ``flags``, ``salience`` and ``second_person``."""
    if not text:
        return 0, 0, 0
    flags = HAS_TEXT | DERIVED * passage.is_derived | RETELLS * passage.retells
    if passage.key:
        return flags | TELLS_WHEN * tells_when(text), passage.importance, 0
    said = [(each, cues_in(each)) for each in split_sentences(text) if not each.asks]
    cues = {cue for _, kinds in said for cue in kinds}
    flags |= (
        HIDDEN * passage.is_hidden
        | TELLS_WHEN * tells_when(text)
        | FIRST_PERSON * (SAYS_I.search(text) is not None)
        | DEED * (_DEED.search(text) is not None)
        | CORRECTS * (CONFESSION in cues or CHANGE in cues)
    )
    if any(mark in text for mark in QUESTION_MARKS):
        sentences = [text[first:last].rstrip(_AFTER_A_MARK) for first, last in sentence_spans(text)]
        asked = sum(len(each) for each in sentences if each.endswith(QUESTION_MARKS))
        flags |= ASKS
        if sentences[-1].endswith(QUESTION_MARKS):
            flags |= ENDS_ASKING | IS_QUESTION * (2 * asked > len(text))
    odds = max((salience([each], kinds) for each, kinds in said), default=_NO_SALIENCE)
    return (
        flags,
        min(max(1 - odds / _NO_SALIENCE, 0), _MOST_SALIENCE),
        min(40 * len(SAYS_YOU.findall(text)) / (size(text) + 25), 1.5),
    )
