"""The rows that are worth scoring: the best by keyword, by meaning and by date, and their neighbours."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from .arrays import NO_ROWS, Array
from .bm25 import Bm25
from .corpus import Corpus
from .dates import closeness
from .query import Query
from .table import DERIVED
from .view import View

# How many messages on each side count as a message's context.
REACH = 4
_MOST_DATED = 256
_SAMPLE = 256


@dataclass(frozen=True, slots=True)
class Scope:
    """The rows that a search may return. ``mask`` is true for just those, and may be cut short."""

    corpus: Corpus
    rows: Array
    mask: Array
    has_neighbours: bool

    @classmethod
    def of_messages(cls, corpus: Corpus, view: View, window: int | None) -> "Scope":
        rows, depths = view.rows, corpus.table.rows["depth"]
        if window is not None:
            rows = rows[: bisect_left(range(len(rows)), window, key=lambda place: depths[rows[place]])]
        return cls(corpus, rows, view.mask[: rows[-1] + 1 if len(rows) else 0], True)

    @classmethod
    def of_items(cls, corpus: Corpus, view: View, window: int | None) -> "Scope":
        if window is None:
            return cls(corpus, view.rows, view.mask, False)
        rows = corpus.table.rows
        mask = view.mask & ((rows["since"] < window) | (rows["flags"] & DERIVED == 0))
        return cls(corpus, np.flatnonzero(mask), mask, False)

    def narrowed(self, rows: Array) -> "Scope":
        mask = np.zeros(len(self.mask), dtype=np.bool_)
        mask[rows] = True
        return Scope(self.corpus, rows, mask, self.has_neighbours)


class Pool:
    """``places`` are where the pool's ``rows`` stand among the scope's."""

    def __init__(self, scope: Scope, query: Query, bm25: Bm25, vector: Array | None, count: int) -> None:
        self.scope = scope
        seeds = _best(scope, bm25, vector, count)
        table = scope.corpus.table
        if query.periods:
            dated = scope.rows[closeness(query.periods, table.rows["time"][scope.rows]) > 0]
            seeds += (
                [dated] if len(dated) <= _MOST_DATED else _best(scope.narrowed(dated), bm25, vector, count)
            )
        if query.only_names and scope.has_neighbours:
            theirs = np.isin(table.rows["speaker"][scope.rows], speaker_numbers(scope.corpus, query))
            seeds.append(scope.rows[theirs][-count:])
        places = np.searchsorted(scope.rows, np.concatenate([NO_ROWS, *seeds]))
        if scope.has_neighbours:
            places = (places[:, None] + np.arange(-REACH, REACH + 1)).clip(0, len(scope.rows) - 1)
        self.places: Array = np.unique(places)
        self.rows: Array = scope.rows[self.places]
        self.by_term = bm25.by_term(table, self.rows)
        # Cosines of the pool's rows, whether each has a vector yet, and the cosines of a spread of others.
        self.cosines: Array = np.zeros(len(self.rows))
        self.embedded: Array = np.zeros(len(self.rows), dtype=np.bool_)
        self.background: Array = np.zeros(0)
        if vector is not None and (vectors := scope.corpus.vectors) is not None:
            sample = scope.rows[:: len(scope.rows) // _SAMPLE + 1]
            self.cosines, self.embedded = vectors.cosines(vector, self.rows), vectors.has(self.rows)
            self.background = vectors.cosines(vector, sample[vectors.has(sample)])


def speaker_numbers(corpus: Corpus, query: Query) -> list[int]:
    return [corpus.table.numbers[name] for name in query.speakers if name in corpus.table.numbers]


def _best(scope: Scope, bm25: Bm25, vector: Array | None, count: int) -> list[Array]:
    corpus, found = scope.corpus, []
    if bm25.weights:
        found.append(corpus.matching(bm25, scope.rows, scope.mask, count))
    if vector is not None and corpus.vectors is not None:
        found.append(corpus.vectors.search(vector, scope.rows, scope.mask, count))
    return found
