"""Small numpy helpers."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
NO_ROWS: Array = np.empty(0, dtype=np.int64)


class Growing:
    """An array with cheap appends. A slice taken earlier keeps its values when more are appended."""

    def __init__(self, dtype: DTypeLike, width: int | None = None) -> None:
        self._buffer: Array = np.zeros((0,) if width is None else (0, width), dtype=dtype)
        self.values: Array = self._buffer

    def __len__(self) -> int:
        return len(self.values)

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
