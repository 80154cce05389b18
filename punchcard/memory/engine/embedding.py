"""Gets each text's vector from the store, or makes it and stores it."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from ...cache import Cache
from ...errors import StoreError
from ...store import vectors as stored
from ...timeline import Timeline
from ..models import Embedder
from .arrays import Array
from .corpus import Corpus
from .vectors import Vectors, quantise


class Embedding:
    """One session's vectors by one model, which is loaded already."""

    def __init__(self, timeline: Timeline, embedder: Embedder, model: str) -> None:
        self._embedder = embedder
        self._model = model
        self._where = (timeline.db, timeline.number, model)
        self._last_query: Cache[str, Array] = Cache(1)

    def of_query(self, text: str) -> Array:
        """The last is kept: each character of a group asks the same."""
        return self._last_query.fetch(text, lambda: self._embedder.embed([text], "query")[0])

    def of_texts(self, digests: Sequence[int], text_at: Callable[[int], str]) -> Array:
        found = stored.find(*self._where, list(set(digests)))
        places = {digest: place for place, digest in enumerate(digests) if digest not in found}
        if places:
            vectors = quantise(
                self._embedder.embed([text_at(place) for place in places.values()], "document")
            )
            made = {digest: vector.tobytes() for digest, vector in zip(places, vectors, strict=True)}
            # A store that is read-only or full can still be searched.
            with suppress(StoreError):
                stored.put(*self._where, made)
            found |= made
        return _matrix([found[digest] for digest in digests])

    def of_rows(self, corpus: Corpus, rows: Array) -> Array:
        columns = corpus.table.rows[rows]

        def text_at(place: int) -> str:
            passage = corpus.source.get(int(columns["id"][place]))
            if passage is None:
                raise StoreError("the session was deleted while it was being indexed")
            return passage.spoken

        return self.of_texts(columns["digest"].tolist(), text_at)

    def restore(self, corpora: Sequence[Corpus]) -> None:
        """Give each corpus the vectors that the store already has, in one pass over them."""
        fresh = [Vectors(corpus.table, self._model) for corpus in corpora]
        wanted = []
        for corpus, vectors in zip(corpora, fresh, strict=True):
            vectors.follow()
            rows = vectors.missing[np.argsort(corpus.table.rows["digest"][vectors.missing])]
            wanted.append((rows, corpus.table.rows["digest"][rows]))
        for page in stored.pages(*self._where):
            digests, matrix = np.array(list(page), dtype=np.int64), _matrix(list(page.values()))
            for vectors, (rows, theirs) in zip(fresh, wanted, strict=True):
                near = slice(
                    np.searchsorted(theirs, digests[0]), np.searchsorted(theirs, digests[-1], "right")
                )
                places = np.searchsorted(digests, theirs[near])
                same = digests[places] == theirs[near]
                vectors.put(rows[near][same], matrix[places[same]])
        for corpus, vectors in zip(corpora, fresh, strict=True):
            if corpus.folder is not None and vectors.wants_graph():
                vectors.load_graph(corpus.folder.graph)
            corpus.vectors = vectors


def _matrix(vectors: list[bytes]) -> Array:
    return np.frombuffer(b"".join(vectors), dtype=np.int8).reshape(len(vectors), -1)
