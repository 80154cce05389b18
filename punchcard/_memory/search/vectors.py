"""The vectors of a table's rows: scanned while they are few, and in a usearch graph once they are many."""

import json
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from .disk import file_stamp
from .table import HAS_TEXT, NO_ROWS, Array, Growing, Table, best

# Up to this many rows, an exact scan is as quick as the graph.
SCAN_ROWS = 8_192
_ROWS_PER_PRODUCT = 512
_CONNECTIVITY = 24
_NODE_BYTES = 8 * _CONNECTIVITY + 64
_EXPANSION_ADD = 128
_EXPANSION_SEARCH = 160


def quantise(vectors: Array) -> Array:
    """A byte for each number takes a quarter of the room, and moves a cosine by about 0.001."""
    scale = 127 / np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-12)
    quantised: Array = np.rint(vectors * scale).astype(np.int8)
    return quantised


def inverse_norms(vectors: Array) -> Array:
    norms: Array = 1 / np.maximum(np.linalg.norm(vectors.astype(np.float32), axis=1), 1)
    return norms


class Vectors:
    """``missing`` are the rows that still need a vector; ``loose`` have one but are not in the graph."""

    def __init__(self, table: Table, model: str) -> None:
        self.model = model
        self.missing = NO_ROWS
        self.loose = NO_ROWS
        self._table = table
        self._matrix: Growing | None = None
        self._scales = Growing(np.float32)
        self._graph: Any = None
        self._saved = 0

    @property
    def weight(self) -> int:
        own = self._scales.weight + self.missing.nbytes + self.loose.nbytes
        # usearch's own figure walks the whole graph.
        graph = 0 if self._graph is None else len(self._graph) * (self._graph.ndim + _NODE_BYTES)
        return own + graph + (0 if self._matrix is None else self._matrix.weight)

    def follow(self) -> None:
        """Note the rows that the table has gained."""
        start = len(self._scales)
        if start < len(self._table):
            fresh = start + np.flatnonzero(self._table.rows["flags"][start:] & HAS_TEXT)
            self.missing = np.concatenate((self.missing, fresh))
            self._scales.resize(len(self._table))
            if self._matrix is not None:
                self._matrix.resize(len(self._table))

    def put(self, rows: Array, vectors: Array) -> None:
        if self._matrix is None:
            self._matrix = Growing(np.int8, vectors.shape[1])
            self._matrix.resize(len(self._scales))
        fresh = ~self.has(rows)
        rows, vectors = rows[fresh], vectors[fresh]
        self._matrix.values[rows] = vectors
        self._scales.values[rows] = inverse_norms(vectors)
        self.missing = np.delete(self.missing, np.searchsorted(self.missing, rows))
        self.loose = np.concatenate((self.loose, rows))

    def has(self, rows: Array) -> Array:
        return self._scales.values[rows] > 0

    def cosines(self, query: Array, rows: Array) -> Array:
        """Zero for a row with no vector yet. ``query`` may have a column for each of several."""
        products = np.zeros((len(rows), *query.shape[1:]), dtype=np.float32)
        for at in range(0, len(rows) if self._matrix is not None else 0, _ROWS_PER_PRODUCT):
            assert self._matrix is not None
            some = slice(at, at + _ROWS_PER_PRODUCT)
            products[some] = self._matrix.values.take(rows[some], axis=0).astype(np.float32) @ query
        products.T[...] *= self._scales.values[rows]
        return products

    def units(self, rows: Array) -> Array:
        """Each of ``rows`` must have a vector."""
        assert self._matrix is not None
        units: Array = self._matrix.values[rows] * self._scales.values[rows][:, None]
        return units

    def search(self, query: Array, rows: Array, mask: Array, count: int) -> Array:
        """The ``count`` nearest of ``rows``; ``mask`` is true for just those rows, and may be cut short."""
        if self._graph is not None and len(rows) > SCAN_ROWS:
            near = self._near(query, mask, len(rows) / len(self._graph), count)
            if near is not None:
                rows = np.union1d(near, within(self.loose, mask))
        rows = rows[self.has(rows)]
        return best(rows, self.cosines(query, rows), count)

    def _near(self, query: Array, mask: Array, share: float, count: int) -> Array | None:
        """Asks for more until enough are visible. ``None`` when a scan would be quicker than going on."""
        limit = int(count * 1.25 / min(share, 1)) + 1
        while limit <= SCAN_ROWS:
            near = within(self._graph.search(quantise(query[None])[0], limit).keys.astype(np.int64), mask)
            if len(near) >= count:
                return near
            limit *= 4
        return None

    def wants_graph(self, slack: int = 0) -> bool:
        return len(self.loose) > slack and (self._graph is not None or len(self.loose) > SCAN_ROWS)

    def link(self, count: int) -> None:
        """Move up to ``count`` loose rows into the graph."""
        assert self._matrix is not None
        if self._graph is None:
            self._graph = self._new_graph()
        rows, self.loose = self.loose[:count], self.loose[count:]
        self._graph.add(rows.astype(np.uint64), self._matrix.values[rows], threads=1)

    @property
    def has_grown(self) -> bool:
        """By a tenth, since the graph was saved. Less than that is quick to link again."""
        return self._graph is not None and len(self._graph) > self._saved * 1.1

    def save_graph(self, file: Path) -> None:
        self._saved, size = len(self._graph), len(self._scales)
        self._graph.save(str(file))
        file.with_suffix(".json").write_text(json.dumps([size, self._stamp(file, size)]))

    def load_graph(self, file: Path) -> None:
        """Use the saved graph, if it is whole and was made from these rows by this model."""
        with suppress(OSError, ValueError, TypeError, RuntimeError):
            size, stamp = json.loads(file.with_suffix(".json").read_text())
            if self._graph is None and stamp == self._stamp(file, size):
                graph = self._new_graph()
                graph.load(str(file))
                graph.expansion_add, graph.expansion_search = _EXPANSION_ADD, _EXPANSION_SEARCH
                linked = np.asarray(graph.keys).astype(np.int64)
                if self.has(linked).all():
                    self.loose = np.setdiff1d(self.loose, linked)
                    self._graph, self._saved = graph, len(graph)

    def _stamp(self, file: Path, size: int) -> list[object]:
        return [self.model, zlib.crc32(self._table.rows["digest"][:size].tobytes()), *file_stamp(file)]

    def _new_graph(self) -> Any:
        # usearch makes some symbols global, and onnxruntime crashes if it is first loaded after that.
        with suppress(ImportError):
            import onnxruntime  # noqa: F401
        from usearch.index import Index

        assert self._matrix is not None
        return Index(
            ndim=self._matrix.values.shape[1],
            metric="cos",
            dtype="i8",
            connectivity=_CONNECTIVITY,
            expansion_add=_EXPANSION_ADD,
            expansion_search=_EXPANSION_SEARCH,
        )


def within(rows: Array, mask: Array) -> Array:
    rows = rows[rows < len(mask)]
    return rows[mask[rows]]
