"""BM25 over what the reader may see. tantivy's own scores would be shaped by hidden text too."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from .arrays import Array
from .table import COUNT_BITS, MOST_REPEATS, Table
from .view import View

_K1 = 1.2
_B = 0.6
_MOST_TERMS = 48


def rarity(frequency: int, documents: int) -> float:
    return math.log(1 + (documents - frequency + 0.5) / (frequency + 0.5))


class Bm25:
    """One query's weights. ``weights`` has the terms that some visible row holds, the heaviest first."""

    def __init__(self, terms: Mapping[str, float], views: Sequence[View]) -> None:
        documents = sum(view.documents for view in views)
        counts = np.sum([view.frequencies(terms) for view in views], axis=0).tolist()
        weights = {
            term: weight * rarity(own or 1, max(documents, 1))
            for (term, weight), (own, derived) in zip(terms.items(), counts, strict=True)
            if own or derived
        }
        self.weights = dict(sorted(weights.items(), key=lambda pair: -pair[1])[:_MOST_TERMS])
        self._mean_length = max(sum(view.length for view in views) / max(documents, 1), 1)

    def by_term(self, table: Table, rows: Array) -> Array:
        """A matrix with a line for each row, and in it what each term adds to the row's score."""
        matrix = np.zeros((len(rows), len(self.weights)), dtype=np.float32)
        places, columns, scores = self._matches(table, rows)
        matrix[places, columns] = scores
        return matrix

    def totals(self, table: Table, rows: Array) -> Array:
        places, _, scores = self._matches(table, rows)
        return np.bincount(places, scores, len(rows))

    def _matches(self, table: Table, rows: Array) -> tuple[Array, Array, Array]:
        column_of = np.zeros(len(table.strings), dtype=np.uint8)
        for column, term in enumerate(self.weights, 1):
            if (number := table.numbers.get(term)) is not None:
                column_of[number] = column
        packed, ends = table.terms_of(rows)
        columns = column_of.take(packed >> COUNT_BITS)
        found = np.flatnonzero(columns != 0)
        places, columns = np.searchsorted(ends, found, side="right"), columns[found] - 1
        repeats = packed[found] & MOST_REPEATS
        damping = _K1 * (1 - _B + _B * table.rows["length"][rows[places]] / self._mean_length)
        weights = np.array(list(self.weights.values()))[columns]
        return places, columns, weights * repeats * (_K1 + 1) / (repeats + damping)
