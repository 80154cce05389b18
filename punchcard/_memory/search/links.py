"""What a recalled passage would mislead without: its answer, its question, or a later correction."""

from collections.abc import Sequence

import numpy as np

from .rank import PAUSE_SECONDS, RowFilter
from .table import ASKS, COUNT_BITS, DERIVED, HIDDEN, IS_QUESTION, NO_ROWS, Array
from .terms import PARTIAL

# A reply of so few bytes, such as "Behind the third brick.", says little without its question.
_BARE_ANSWER = 40
_MOST_CORRECTIONS = 256
# A word ties a correction to a claim if at most this many passages hold it.
_RARE = 12
# The sum, over such words, of one over the number of other passages that hold each.
_TIED = 0.3


def partners(scope: RowFilter, rows: Array) -> Array:
    """For each row, the answer to its question or the question to its bare answer; else -1."""
    columns, places = scope.corpus.table.rows, np.searchsorted(scope.rows, rows)
    before, after = (scope.rows[(places + step).clip(0, len(scope.rows) - 1)] for step in (-1, 1))
    own = columns[rows]

    def is_beside(others: Array) -> Array:
        theirs = columns[others]
        is_near = np.abs(theirs["time"] - own["time"]) <= PAUSE_SECONDS
        is_reply = (theirs["speaker"] != own["speaker"]) | (theirs["turn"] == own["turn"])
        beside: Array = (others != rows) & is_near & is_reply & (theirs["flags"] & HIDDEN == 0)
        return beside

    asks = (own["flags"] & IS_QUESTION != 0) & is_beside(after)
    answers = (own["bytes"] < _BARE_ANSWER) & (columns["flags"][before] & ASKS != 0) & is_beside(before)
    return np.where(asks, after, np.where(answers, before, -1))


def corrections(scope: RowFilter, rows: Array) -> Array:
    """For each row, the later one that takes something back and shares most of its rare words; else -1."""
    table, view = scope.corpus.table, scope.view
    later = table.corrections[table.corrections < len(scope.mask)][-4 * _MOST_CORRECTIONS :]
    later = later[scope.mask[later]][-_MOST_CORRECTIONS:]
    if not len(later) or not len(rows):
        return np.full(len(rows), -1)

    def holders(some: Array) -> tuple[Array, Array]:
        packed, ends = table.terms_of(some)
        numbers = packed >> COUNT_BITS
        rare = np.flatnonzero(view.holding(numbers) <= _RARE)
        return np.searchsorted(ends, rare, side="right"), numbers[rare]

    sides = [holders(rows), holders(later)]
    shared = np.intersect1d(sides[0][1], sides[1][1])
    shared = shared[[not table.strings[number].startswith(PARTIAL) for number in shared.tolist()]]
    claims, takers = (np.zeros((len(some), len(shared)), dtype=np.float32) for some in (rows, later))
    for matrix, (places, numbers) in zip((claims, takers), sides, strict=True):
        held = np.isin(numbers, shared)
        matrix[places[held], np.searchsorted(shared, numbers[held])] = 1
    ties = claims / np.maximum(view.holding(shared) - 1, 1) @ takers.T
    ties *= table.rows["turn"][later] > table.rows["turn"][rows][:, None]
    return np.where(ties.max(axis=1) >= _TIED, later[ties.argmax(axis=1)], -1)


def withdrawn(items: RowFilter, turns: Sequence[int]) -> dict[int, list[str]]:
    """By turn, the keys of what was drawn from its message or noted in it, and is no longer found."""
    table = items.corpus.table
    has_one_source = (table.rows["flags"] & DERIVED != 0) & (table.rows["since"] == table.rows["depth"])
    drawn = np.flatnonzero(has_one_source & np.isin(table.rows["turn"], turns))
    current = table.rows["key"][items.view.rows] if len(drawn) else NO_ROWS
    keys: dict[int, list[str]] = {}
    for turn, key in table.rows[["turn", "key"]][drawn[~np.isin(table.rows["key"][drawn], current)]].tolist():
        keys.setdefault(turn, []).append(table.strings[key])
    return keys
