"""One source's passages, kept up to date: their table, its keyword index and its vectors."""

import logging
from pathlib import Path

import numpy as np

from ...store.sessions import Position
from ..passages import Source
from ..progress import progress
from .arrays import Array, best
from .bm25 import Bm25
from .disk import Damaged, Folder
from .keywords import Keywords
from .table import Table
from .vectors import Vectors

# Up to this many rows, reading their terms is as quick as asking tantivy. New rows wait in such a tail.
SCAN_ROWS = 512
_SHOW_PROGRESS_FROM = 5_000
_LOAD_WAIT_SECONDS = 10
_log = logging.getLogger("punchcard")


class Corpus:
    def __init__(self, source: Source, folder: Path | None) -> None:
        self.source = source
        self.folder = None if folder is None else Folder(folder / source.name)
        self.table = Table()
        self.vectors: Vectors | None = None
        self._keywords: Keywords | None = None
        if self.folder is not None and self.folder.path.is_dir():
            self._load(self.folder)
        self._followed = self.table.last_id

    @property
    def tail(self) -> int:
        """How many rows tantivy does not have yet."""
        return len(self.table) - (0 if self._keywords is None else self._keywords.size)

    def follow(self, position: Position) -> None:
        """Take in what was written, by any process, since the last call."""
        start, last = self._followed, self.source.last(position)
        if last > start:
            is_long = last - start >= _SHOW_PROGRESS_FROM
            with progress(f"Indexing {self.source.name}", last - start, shown=is_long) as done:
                more: int | None = start
                while more is not None:
                    passages, more = self.source.after(more)
                    if passages:
                        self.table.add(passages)
                    self._followed = max(last if more is None else more, self.table.last_id)
                    done(self._followed - start)
        if self.vectors is not None:
            self.vectors.follow()

    def commit(self, size: int, strings: int) -> None:
        """Hand the first ``size`` rows to tantivy. Searches may go on meanwhile."""
        if self.folder is not None:
            try:
                with self.folder.lock(0):
                    self._keywords = self.folder.save(self.table, size, strings)
                return
            except TimeoutError:
                return
            except (OSError, ValueError) as error:
                _log.warning(
                    "%s cannot be written, so the index stays in memory: %s", self.folder.path, error
                )
                self.folder = self._keywords = None
        keywords = self._keywords or Keywords(None)
        keywords.add(self.table, size)
        self._keywords = keywords

    def matching(self, bm25: Bm25, rows: Array, mask: Array, count: int) -> Array:
        """The ``count`` best of ``rows`` by keyword; ``mask`` is true for just those rows."""
        keywords = self._keywords
        if keywords is not None and len(rows) > SCAN_ROWS:
            size, numbers = keywords.size, self.table.numbers
            indexed = int(np.searchsorted(rows, size))
            weights = {numbers[term]: weight for term, weight in bm25.weights.items() if term in numbers}
            found = keywords.search(weights, mask[:size], max(indexed, 1) / size, count)
            rows = np.concatenate((found, rows[indexed:]))
        scores = bm25.totals(self.table, rows)
        return best(rows[scores > 0], scores[scores > 0], count)

    def _load(self, folder: Folder) -> None:
        try:
            with folder.lock(_LOAD_WAIT_SECONDS):
                try:
                    table, keywords = folder.load()
                    # After a restore from a backup, the index may tell of turns that never were.
                    last = self.source.get(table.last_id)
                    if last is None or not table.ends_with(last):
                        raise Damaged
                    self.table, self._keywords = table, keywords
                except Damaged:
                    _log.info("%s is stale or damaged, and will be rebuilt", folder.path)
                    folder.clear()
        except OSError as error:
            _log.info("%s cannot be read, and will be rebuilt: %s", folder.path, error)
