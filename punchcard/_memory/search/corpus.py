"""One source's passages, kept up to date: their table, its keyword index and its vectors."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..._base.cache import TEXTS, Cache
from ..._story import Timeline
from ..._story.sql import embeddings
from ..._story.sql.sessions import Position
from ...errors import StoreError
from ..models import Embedder
from .disk import Damaged, Folder
from .keywords import Bm25, Keywords
from .passages import PassageSource
from .table import Array, Table, best
from .vectors import Vectors, quantise

# Up to this many rows, reading their terms is as quick as asking tantivy. New rows wait in such a tail.
SCAN_ROWS = 512
_PAGE = 1_000
# A short story is quick to read again, and has no files.
_FEWEST_SAVED = 64
# How many rows may wait to be saved: few, if the table has had to be loaded, as it may have to be again.
_MOST_UNSAVED, _MOST_UNSAVED_ONCE_LOADED = 64, 8
_KEYWORDS_BYTES = 500_000
_VECTOR_BYTES, _QUERIES_BYTES = 4096, 128_000
_LOG_FROM = 5_000
_LOAD_WAIT_SECONDS = 10
_log = logging.getLogger("punchcard")


class Corpus:
    def __init__(self, source: PassageSource, folder: Path | None) -> None:
        self.source = source
        self.folder = None if folder is None else Folder(folder / source.name)
        self.table = Table()
        self.vectors: Vectors | None = None
        self._keywords: Keywords | None = None
        if self.folder is not None and self.folder.path.is_dir():
            self._load(self.folder)
        self._followed = self._last = self.table.last_id
        self._saved = len(self.table)
        self._most_unsaved = _MOST_UNSAVED_ONCE_LOADED if self._saved else _MOST_UNSAVED

    @property
    def weight(self) -> int:
        weight = self.table.weight + (0 if self.vectors is None else self.vectors.weight)
        if self._keywords is None:
            return weight
        return weight + _KEYWORDS_BYTES + (0 if self.folder else self.table.terms.nbytes)

    @property
    def tail(self) -> int:
        """How many rows tantivy does not have yet."""
        return len(self.table) - (0 if self._keywords is None else self._keywords.size)

    @property
    def backlog(self) -> int:
        """At most this many passages are known of, and not in the table yet."""
        return max(self._last - self._followed, 0)

    @property
    def wants_commit(self) -> bool:
        """An open tantivy index costs memory and a thread, so the first commit waits for longer."""
        return self.tail >= SCAN_ROWS * (4 if self._keywords is None else 1)

    @property
    def wants_saving(self) -> bool:
        size = len(self.table)
        return self.folder is not None and size >= _FEWEST_SAVED and size - self._saved >= self._most_unsaved

    def notice(self, position: Position) -> None:
        """Learn of what was written, by any process."""
        known, self._last = self.backlog, max(self._last, self.source.last(position))
        if self.backlog - known >= _LOG_FROM:
            _log.info("Indexing %s: %d to do", self.source.name, self.backlog)

    def follow(self, most: int | None = None) -> None:
        """Take in the backlog, or ``most`` passages of it."""
        while self.backlog:
            passages, more = self.source.after(self._followed, most or _PAGE)
            if passages:
                self.table.add(passages)
            self._followed = max(self._last if more is None else more, self.table.last_id)
            if most:
                break
        if self.vectors is not None:
            self.vectors.follow()

    def adopt(self, vectors: Vectors) -> None:
        vectors.follow()
        if self.folder is not None and vectors.wants_graph():
            vectors.load_graph(self.folder.graph)
        self.vectors = vectors

    def save(self, size: int, strings: int, *, commits: bool) -> None:
        """Write the first ``size`` rows, and if it ``commits`` hand them to tantivy. Searches may go on."""
        if self.folder is not None:
            try:
                with self.folder.lock(0):
                    keywords = self.folder.save(self.table, size, strings, with_keywords=commits)
                self._keywords, self._saved, self._most_unsaved = (
                    keywords or self._keywords,
                    size,
                    _MOST_UNSAVED,
                )
                return
            except TimeoutError:
                return
            except (OSError, ValueError) as error:
                _log.warning(
                    "%s cannot be written, so the index stays in memory: %s", self.folder.path, error
                )
                self.folder = self._keywords = None
        if commits:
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


class Embedding:
    """One session's vectors by one model, which is loaded already."""

    def __init__(self, timeline: Timeline, embedder: Embedder, model: str) -> None:
        self._embedder = embedder
        self._model = model
        self._timeline = timeline
        self._where = (timeline.db, timeline.number, model)
        self._queries: Cache[str, Array] = Cache(TEXTS, _QUERIES_BYTES)

    def of_query(self, text: str) -> Array:
        """The last few are kept: each character of a group asks the same, and so does the next turn."""
        return self._queries.fetch(
            text, lambda: self._embedder.embed([text], "query")[0], len(text) + _VECTOR_BYTES
        )

    def of_texts(self, digests: Sequence[int], text_at: Callable[[int], str]) -> Array:
        found = embeddings.find(*self._where, list(set(digests)))
        places = {digest: place for place, digest in enumerate(digests) if digest not in found}
        if places:
            vectors = quantise(
                self._embedder.embed([text_at(place) for place in places.values()], "document")
            )
            made = {digest: vector.tobytes() for digest, vector in zip(places, vectors, strict=True)}
            # A store that is read-only or full can still be searched.
            with suppress(StoreError):
                embeddings.put(*self._where, made)
            found |= made
        return _matrix([found[digest] for digest in digests])

    def of_rows(self, corpus: Corpus, rows: Array) -> Array:
        columns = corpus.table.rows[rows]

        get = lru_cache(maxsize=1)(corpus.source.get)

        def text_at(place: int) -> str:
            id, begin, end = columns[["id", "begin", "end"]][place].item()
            passage = get(id)
            if passage is None:
                self._timeline.position()
                raise StoreError("the session was deleted while it was being indexed")
            return passage.text[begin:end]

        return self.of_texts(columns["digest"].tolist(), text_at)

    def stored(
        self, corpora: Sequence[Corpus], lock: AbstractContextManager[object], pace: Callable[[], None]
    ) -> list[Vectors]:
        """Each corpus's vectors that the store already has, in one pass, during which the tables may grow."""
        if self._embedder.replaces is not None:
            with suppress(StoreError):
                embeddings.drop(*self._where[:2], self._embedder.replaces)
        fresh = [Vectors(corpus.table, self._model) for corpus in corpora]
        wanted = []
        with lock:
            for corpus, vectors in zip(corpora, fresh, strict=True):
                vectors.follow()
                rows = vectors.missing[np.argsort(corpus.table.rows["digest"][vectors.missing])]
                wanted.append((rows, corpus.table.rows["digest"][rows]))
        for page in embeddings.pages(*self._where):
            digests, matrix = np.array(list(page), dtype=np.int64), _matrix(list(page.values()))
            for vectors, (rows, theirs) in zip(fresh, wanted, strict=True):
                near = slice(
                    np.searchsorted(theirs, digests[0]), np.searchsorted(theirs, digests[-1], "right")
                )
                places = np.searchsorted(digests, theirs[near])
                same = digests[places] == theirs[near]
                vectors.put(rows[near][same], matrix[places[same]])
            pace()
        return fresh


def _matrix(vectors: list[bytes]) -> Array:
    return np.frombuffer(b"".join(vectors), dtype=np.int8).reshape(len(vectors), -1)
