"""The rows that one reader may see: on its path, in force, not expired, and let through by the ACL."""

import json
from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..._access import Access, Viewer, to_access
from ..._base.cache import SMALL, memoised
from ..._story import TurnPath, in_force
from .table import COUNT_BITS, DERIVED, HAS_TEXT, HIDDEN, Array, Growing, Table

_ROWS_PER_COUNT = 8_192

_ACTORS_KEPT = 16


class VisibleRows:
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
        self._heard = Growing(np.int64)

    @property
    def mask(self) -> Array:
        return self._mask.values

    @property
    def rows(self) -> Array:
        """In order, so that the neighbours of a message are the nearest ones that the reader saw."""
        return self._rows.values

    @property
    def heard(self) -> Array:
        """The turns of the visible messages that are not hidden, in order."""
        return self._heard.values

    @property
    def weight(self) -> int:
        columns = (self._mask, self._rows, self._frequencies, self._spoken, self._heard)
        return sum([column.weight for column in columns])

    def frequencies(self, terms: Iterable[str]) -> Array:
        """For each term, how many rows hold it: those that are not derived, and those that are."""
        numbers = np.array([self.table.numbers.get(term, -1) for term in terms], dtype=np.int64)
        counts: Array = self._frequencies.values[numbers] * (numbers >= 0)[:, None]
        return counts

    def holding(self, numbers: Array) -> Array:
        """For the number of each term, how many rows hold it that are not derived."""
        counts: Array = self._frequencies.values[numbers, 0]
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
        last = self.table.rows["turn"][self.rows[-1]] if len(self.rows) else -1
        self._heard.resize(int(np.searchsorted(self.heard, last, "right")))
        self._rows.extend(added := start + np.flatnonzero(mask))
        columns = self.table.rows[["turn", "flags", "key"]]
        if len(added) and not self.table.strings[columns["key"][added[0]]]:
            self._heard.extend(np.unique(columns["turn"][added][columns["flags"][added] & HIDDEN == 0]))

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


class _RowVersion(NamedTuple):
    seq: int
    depth: int
    since: int | None


class VisibilityMask:
    """Remembers the last path and each actor's view, and works out only what has changed since."""

    def __init__(self, messages: Table, items: Table) -> None:
        self._messages = messages
        self._items = items
        self._path = Growing(np.int64)
        # The last one that was read comes last. They are weighed with their index.
        self._views: dict[str, tuple[VisibleRows, VisibleRows, dict[int, bool]]] = {}
        self._item_on_path = Growing(np.bool_)
        self._item_in_force = Growing(np.bool_)

    @property
    def weight(self) -> int:
        return self._path.weight + sum(
            [one.weight + other.weight for one, other, _ in [*self._views.values()]]
        )

    def views(self, path: TurnPath, viewer: Viewer, now: float) -> tuple[VisibleRows, VisibleRows]:
        """Of the messages, and of the items."""
        self._move_to(path)
        view = self._views.pop(viewer.actor, None) or (
            VisibleRows(self._messages),
            VisibleRows(self._items),
            {},
        )
        messages, items, verdicts = self._views[viewer.actor] = view
        if len(self._views) > _ACTORS_KEPT:
            del self._views[next(iter(self._views))]
        fresh = _verdicts(self._messages, viewer)
        start = self._unchanged(messages) if verdicts.items() <= fresh.items() else 0
        rows = self._messages.rows[start:]
        messages.show(start, self._on_path(rows) & _allowed(fresh, rows))
        verdicts.update(fresh)
        if len(rows := self._items.rows):
            current = self._in_force(rows) & (rows["expires"] > now) & (rows["flags"] & HAS_TEXT != 0)
            items.show(0, current & _allowed(_verdicts(self._items, viewer), rows))
        return messages, items

    def _move_to(self, path: TurnPath) -> None:
        ids = self._path.values
        # Gallop back to a turn that both paths share; it need not be the last one.
        shared, step = min(len(ids), path.head.depth + 1), 1
        while shared and ids[shared - 1] != path.id_at(shared - 1):
            shared, step = max(shared - step, 0), step * 2
        added = np.array(path.ids(shared), dtype=np.int64)
        self._path.resize(shared)
        self._path.extend(added)

    def _on_path(self, rows: Array) -> Array:
        on_path: Array = self._path.values.take(rows["depth"], mode="clip") == rows["turn"]
        return on_path

    def _unchanged(self, view: VisibleRows) -> int:
        """Up to the last visible message that is still on the path, nothing has changed."""
        table, rows = self._messages.rows, view.rows

        def has_left(place: int) -> bool:
            return not self._on_path(table[rows[place]])

        kept = len(rows)
        if kept and has_left(kept - 1):
            kept = bisect_left(range(kept), True, key=has_left)
        return int(rows[kept - 1]) + 1 if kept else 0

    def _in_force(self, rows: Array) -> Array:
        on_path = self._on_path(rows)
        self._item_on_path.resize(len(rows))
        self._item_in_force.resize(len(rows))
        in_force_now = self._item_in_force.values
        moved = rows["key"][on_path != self._item_on_path.values]
        if len(moved):
            is_moved = np.zeros(len(self._items.strings), dtype=np.bool_)
            is_moved[moved] = True
            affected = np.flatnonzero(is_moved[rows["key"]])
            in_force_now[affected] = False
            in_force_now[_winners(rows, affected[on_path[affected]])] = True
            self._item_on_path.values[:] = on_path
        return in_force_now


def _winners(rows: Array, contenders: Array) -> list[int]:
    versions: dict[int, list[_RowVersion]] = {}
    columns = rows[["key", "depth", "since"]][contenders].tolist()
    for row, (key, depth, since) in zip(contenders.tolist(), columns, strict=True):
        versions.setdefault(key, []).append(_RowVersion(row, depth, None if since < 0 else since))
    return [winner.seq for each in versions.values() if (winner := in_force(each))]


def _verdicts(table: Table, viewer: Viewer) -> dict[int, bool]:
    return {number: viewer.sees(_access(table.strings[number])) for number in table.accesses}


def _allowed(verdicts: dict[int, bool], rows: Array) -> Array:
    if all(verdicts.values()):
        return np.ones(len(rows), dtype=np.bool_)
    allowed = np.zeros(max(verdicts) + 1, dtype=np.bool_)
    allowed[list(verdicts)] = list(verdicts.values())
    return allowed.take(rows["access"])


@memoised(SMALL, 1024, 4)
def _access(text: str) -> Access:
    return to_access(json.loads(text))
