"""One session's index: its messages and its items, and the upkeep that a background thread does."""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from threading import Event, Lock, RLock
from typing import Any

import numpy as np

from ..._access import Viewer
from ..._base.cache import TEXTS, Cache, cached_property
from ..._story import ReplacedError, Timeline, TurnPath
from ..._story.pace import Pace
from ...errors import NotFoundError
from ..models import Embedder
from .corpus import SCAN_ROWS, Corpus, Embedding
from .passages import ItemSource, MessageSource, digest
from .table import Array
from .vectors import inverse_norms, within
from .visibility import VisibilityMask, VisibleRows

# A search commits a tail only once scanning it would take longer than the commit is worth.
_LONGEST_TAIL = 16 * SCAN_ROWS
_MOST_EMBEDDED_FOR_A_PROMPT = 32
# With more passages, a prompt goes by keyword until the background has read their vectors.
_MOST_RESTORED_FOR_A_PROMPT = 16_384
_LOG_FROM = 200
_BATCH = 256
# The background shares the model and the graph with searches, so it holds them only briefly.
_BACKGROUND_BATCH = 8
_LINKED_AT_ONCE = 32
# A prompt indexes no more passages than this itself. With more, it takes a step and leaves the rest.
_LONGEST_BACKLOG, _STEP = 1_024, 8
# After so many steps the background turns to other stories.
_STEPS_PER_JOB = 256
_OWN_BYTES, _LORE_ENTRY_BYTES = 32_000, 1_600
_HAS_USEARCH = find_spec("usearch") is not None
_log = logging.getLogger("punchcard")


def _batches(items: Any, what: str) -> Iterator[Any]:
    for at in range(0, len(items), _BATCH):
        if len(items) >= _LOG_FROM:
            _log.info("Embedding %s: %d of %d", what, at, len(items))
        yield items[at : at + _BATCH]


class Index:
    """Hold ``lock`` to read or change anything in it."""

    def __init__(self, timeline: Timeline, folder: Path | None, embedder: Embedder) -> None:
        self.uid = timeline.row.uid
        self.lock = RLock()
        self.is_retired = False
        self.embedding: Embedding | None = None
        self._unrestored: Embedding | None = None
        self._timeline = timeline
        self._folder = folder
        self._embedder = embedder
        self._corpora: list[Corpus] = []
        # Taken after ``lock`` when both are held.
        self._writing = Lock()
        self._lore: Cache[tuple[str, ...], Array] = Cache(TEXTS)

    @property
    def weight(self) -> int:
        """Roughly, in bytes."""
        views = self._visibility.weight if self._corpora else 0
        return _OWN_BYTES + views + sum([corpus.weight for corpus in self._corpora])

    @property
    def needs_upkeep(self) -> bool:
        return self._unrestored is not None or any(
            corpus.backlog
            or corpus.wants_commit
            or corpus.wants_saving
            or (corpus.vectors is not None and len(corpus.vectors.missing) >= _BACKGROUND_BATCH)
            or self._wants_graph(corpus, _LINKED_AT_ONCE)
            for corpus in self._corpora
        )

    def views(
        self, path: TurnPath, viewer: Viewer, now: float, *, waits: bool
    ) -> list[tuple[Corpus, VisibleRows]]:
        """Of the messages and of the items. Unless it ``waits``, a long backlog is left to the background."""
        for corpus in self._noticed():
            is_quick = corpus.backlog <= _LONGEST_BACKLOG
            corpus.follow(None if waits or is_quick else _STEP)
            if waits and corpus.tail > _LONGEST_TAIL:
                self._save(corpus, commits=True)
        return list(zip(self._corpora, self._visibility.views(path, viewer, now), strict=True))

    def load_vectors(self, *, waits: bool = True) -> Embedding | None:
        """After ``views``. Loads the model too. None if there is none, or if the background is left to it."""
        if self.embedding is None and (model := self._embedder.load()) is not None:
            embedding = Embedding(self._timeline, self._embedder, model)
            if waits or sum(len(corpus.table) for corpus in self._corpora) <= _MOST_RESTORED_FOR_A_PROMPT:
                self._restore(embedding, lambda: None)
            else:
                self._unrestored = embedding
        return self.embedding

    def embed(self, corpus: Corpus, mask: Array | None, *, waits: bool = True) -> None:
        """Give a vector to each row of ``mask``, or to every row, that lacks one."""
        if self.embedding is None or corpus.vectors is None:
            return
        rows = corpus.vectors.missing if mask is None else within(corpus.vectors.missing, mask)
        if len(rows) and (waits or len(rows) <= _MOST_EMBEDDED_FOR_A_PROMPT):
            for batch in _batches(rows, corpus.source.name):
                corpus.vectors.put(batch, self.embedding.of_rows(corpus, batch))

    def similar(self, model: str, query: str, texts: Sequence[str]) -> list[float]:
        embedding = Embedding(self._timeline, self._embedder, model)

        def units() -> Array:
            batches = [
                embedding.of_texts([digest(text) for text in batch], batch.__getitem__)
                for batch in _batches(texts, "lore")
            ]
            vectors = np.concatenate(batches)
            scaled: Array = vectors * inverse_norms(vectors)[:, None]
            return scaled

        vectors = self._lore.fetch(tuple(texts), units, _LORE_ENTRY_BYTES * len(texts))
        cosines: list[float] = (vectors @ embedding.of_query(query)).tolist()
        return cosines

    def catch_up(self) -> None:
        with self.lock:
            for corpus in self._noticed():
                corpus.follow()
            self.load_vectors()
            for corpus in self._corpora:
                self.embed(corpus, None)
                if corpus.tail >= SCAN_ROWS:
                    self._save(corpus, commits=True)
            self.upkeep(Event(), pace=lambda: None)

    def upkeep(self, stopping: Event, pace: Callable[[], None] | None = None) -> bool:
        """In small steps, between which searches go on. True if it stopped short, with a backlog left."""
        pace = pace or Pace(self._timeline.store)
        with suppress(NotFoundError, ReplacedError):
            for corpus in reversed(self._corpora):
                for _ in range(_STEPS_PER_JOB):
                    if corpus.backlog and not stopping.is_set():
                        with self.lock:
                            corpus.follow(_STEP)
                        pace()
                if corpus.wants_commit or corpus.wants_saving:
                    self._save(corpus, commits=corpus.wants_commit)
            if any(corpus.backlog for corpus in self._corpora):
                return True
            if (embedding := self._unrestored) is not None and not stopping.is_set():
                self._restore(embedding, pace)
            for corpus in self._corpora:
                while not (stopping.is_set() or self.is_retired) and self._step(corpus):
                    pass
                self._save_graph(corpus)
        return False

    def retire(self) -> None:
        """Once this returns, the index writes no more files."""
        with self._writing:
            self.is_retired = True

    @cached_property
    def _visibility(self) -> VisibilityMask:
        messages, items = self._corpora
        return VisibilityMask(messages.table, items.table)

    def _noticed(self) -> list[Corpus]:
        position = self._timeline.position()
        if not self._corpora:
            sources = (MessageSource(self._timeline), ItemSource(self._timeline))
            self._corpora = [Corpus(source, self._folder) for source in sources]
        for corpus in self._corpora:
            corpus.notice(position)
        return self._corpora

    def _restore(self, embedding: Embedding, pace: Callable[[], None]) -> None:
        stored = embedding.stored(self._corpora, self.lock, pace)
        with self.lock:
            # A search that waits may have come first.
            if self.embedding is None:
                for corpus, vectors in zip(self._corpora, stored, strict=True):
                    corpus.adopt(vectors)
            self.embedding, self._unrestored = self.embedding or embedding, None

    def _step(self, corpus: Corpus) -> bool:
        vectors = corpus.vectors
        if vectors is None or self.embedding is None:
            return False
        if len(rows := vectors.missing[:_BACKGROUND_BATCH]):
            made = self.embedding.of_rows(corpus, rows)
            with self.lock:
                vectors.put(rows, made)
            return True
        with self.lock:
            if wanted := self._wants_graph(corpus, 0):
                vectors.link(_LINKED_AT_ONCE)
        return wanted

    def _wants_graph(self, corpus: Corpus, slack: int) -> bool:
        return _HAS_USEARCH and corpus.vectors is not None and corpus.vectors.wants_graph(slack)

    def _save(self, corpus: Corpus, *, commits: bool) -> None:
        with self.lock:
            size, strings = len(corpus.table), len(corpus.table.strings)
        with self._writing_files() as may_write:
            if may_write and size > len(corpus.table) - corpus.tail:
                corpus.save(size, strings, commits=commits)

    def _save_graph(self, corpus: Corpus) -> None:
        folder, vectors = corpus.folder, corpus.vectors
        if folder is not None and vectors is not None and vectors.has_grown:
            with self.lock, self._writing_files() as may_write, suppress(OSError, RuntimeError):
                if may_write:
                    with folder.lock(0):
                        vectors.save_graph(folder.graph)

    @contextmanager
    def _writing_files(self) -> Iterator[bool]:
        """Another process may erase in the session meanwhile, and none of its words may stay behind."""
        with self._writing:
            yield not self.is_retired
            try:
                self._timeline.position()
            except (NotFoundError, ReplacedError):
                if self._folder is not None:
                    shutil.rmtree(self._folder, ignore_errors=True)
                raise
