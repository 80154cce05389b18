"""The rows of a table that one reader may see, and the term statistics of those rows alone."""

from collections.abc import Iterable

import numpy as np

from .arrays import Array, Growing
from .table import COUNT_BITS, DERIVED, Table

_ROWS_PER_COUNT = 8_192


class View:
    """Kept between searches, so that a new turn costs only the rows that it changed.

    Derived items repeat their sources' words, so ``documents`` and ``length`` leave them out.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        self.documents = 0
        self.length = 0
        self._mask = Growing(np.bool_)
        self._rows = Growing(np.int64)
        self._frequencies = Growing(np.int32, 2)
        self._spoken = Growing(np.int32)

    @property
    def mask(self) -> Array:
        return self._mask.values

    @property
    def rows(self) -> Array:
        """In order, so that the neighbours of a message are the nearest ones that the reader saw."""
        return self._rows.values

    def frequencies(self, terms: Iterable[str]) -> Array:
        """For each term, how many rows hold it: those that are not derived, and those that are."""
        numbers = np.array([self.table.numbers.get(term, -1) for term in terms], dtype=np.int64)
        counts: Array = self._frequencies.values[numbers] * (numbers >= 0)[:, None]
        return counts

    def speakers(self) -> list[str]:
        table, spoken = self.table, self._spoken.values
        return [table.strings[number] for number in table.speakers if spoken[number]]

    def show(self, start: int, mask: Array) -> None:
        """Say which of the rows from ``start`` to the table's end are visible."""
        self._mask.resize(len(self.table))
        self._frequencies.resize(len(self.table.strings))
        self._spoken.resize(len(self.table.strings))
        before = self.mask[start:]
        self._count(start + np.flatnonzero(mask & ~before), 1)
        self._count(start + np.flatnonzero(before & ~mask), -1)
        before[:] = mask
        self._rows.resize(int(np.searchsorted(self.rows, start)))
        self._rows.extend(start + np.flatnonzero(mask))

    def _count(self, rows: Array, sign: int) -> None:
        table, step = self.table, np.int32(sign)
        for at in range(0, len(rows), _ROWS_PER_COUNT):
            some = rows[at : at + _ROWS_PER_COUNT]
            columns = table.rows[some]
            is_derived = columns["flags"] & DERIVED != 0
            cells = (table.terms_of(some)[0] >> COUNT_BITS) * 2 + np.repeat(is_derived, columns["size"])
            np.add.at(self._frequencies.values.reshape(-1), cells, step)
            np.add.at(self._spoken.values, columns["speaker"], step)
            self.documents += sign * int(np.count_nonzero(~is_derived))
            self.length += sign * int(columns["length"][~is_derived].sum())
