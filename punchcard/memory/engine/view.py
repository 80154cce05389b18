"""The rows of a table that one reader may see, and the term statistics of those rows alone."""

import numpy as np

from .arrays import Array, Growing
from .table import COUNT_BITS, Table

_ROWS_PER_COUNT = 8_192


class View:
    """Kept between searches, so that a new turn costs only the rows that it changed."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.length = 0
        self._mask = Growing(np.bool_)
        self._rows = Growing(np.int64)
        self._frequencies = Growing(np.int32)
        self._spoken = Growing(np.int32)

    @property
    def mask(self) -> Array:
        return self._mask.values

    @property
    def rows(self) -> Array:
        """In order, so that the neighbours of a message are the nearest ones that the reader saw."""
        return self._rows.values

    def frequency(self, term: str) -> int:
        number = self.table.numbers.get(term)
        return 0 if number is None else int(self._frequencies.values[number])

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
        for at in range(0, len(rows), _ROWS_PER_COUNT):
            some = rows[at : at + _ROWS_PER_COUNT]
            np.add.at(self._frequencies.values, self.table.terms_of(some)[0] >> COUNT_BITS, np.int32(sign))
            np.add.at(self._spoken.values, self.table.rows["speaker"][some], np.int32(sign))
            self.length += sign * int(self.table.rows["length"][some].sum())
