"""The search of one store. It loads the engine only when there is something to search."""

import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from platformdirs import user_cache_path

from ..._access import Viewer
from ..._base.cache import INDEXES, Cache
from ..._base.worker import Worker
from ..._story import Store, Timeline, TurnPath
from ..._story.sql import Database, sessions
from ..._story.sql.erasures import UID_PREFIX
from ..._story.sql.sessions import SessionRow
from .. import repository
from ..graph import with_aliases
from ..models import Embedder
from ..request import Hit, Recalled, Request
from .results import choose_hits, choose_recalled, traced, with_bonus

if TYPE_CHECKING:
    from .index import Index

_SWEEP_SECONDS = 600


class Search:
    def __init__(self, store: Store, embedder: Embedder) -> None:
        self._embedder = embedder
        self._db = store.db
        self._folder = _index_folder(store.db)
        self._worker = Worker("index")
        self._recent: Cache[str, Index] = Cache(INDEXES)
        self._open: WeakValueDictionary[str, Index] = WeakValueDictionary()
        self._lock = Lock()
        self._next_sweep = time.monotonic()
        store.on_replaced = self._erase_earlier

    def run(self, path: TurnPath, viewer: Viewer, request: Request) -> list[Hit]:
        """Never call this inside a transaction: the index must see only what was committed."""
        if not request.k or not request.query.strip():
            return []
        from .find import find

        now = path.timeline.store.now()
        with self._sources(path) as sources:
            request = with_aliases(request, [each for _, each in sources], viewer, now)
            candidates = find(sources, viewer, request, now)
        candidates = with_bonus(map(traced, candidates), path.timeline, request.query)
        return choose_hits(candidates, viewer, request, now)

    def recall(self, path: TurnPath, viewer: Viewer, requests: Sequence[Request]) -> Iterable[Recalled]:
        """As ``run``, for a prompt: by several messages at once, and in passages."""
        if not requests:
            return []
        from .find import find_for_prompt

        now = path.timeline.store.now()
        with self._sources(path) as sources:
            requests = [
                with_aliases(request, [each for _, each in sources], viewer, now) for request in requests
            ]
            found, heard = find_for_prompt(sources, viewer, requests, now)
        return choose_recalled(found, heard, viewer, max(requests, key=lambda request: request.weight), now)

    def similar(self, timeline: Timeline, query: str, texts: Sequence[str]) -> list[float] | None:
        """The cosine of each text with the query, or None if there is no model."""
        model = self._embedder.load()
        if model is None:
            return None
        index = self._index(timeline)
        cosines = index.similar(model, query, texts)
        self._keep(index)
        return cosines

    def catch_up(self, timeline: Timeline) -> None:
        index = self._index(timeline)
        index.catch_up()
        self._keep(index)

    def rebuild(self, timeline: Timeline) -> None:
        """Make the session's index files again, if it has any. Its stored vectors stay."""
        if self._folder is not None and (self._folder / timeline.row.uid).exists():
            self.erase(timeline.row.uid)
            self.catch_up(timeline)

    def release(self, row: SessionRow) -> None:
        """Give back the memory that a session's index holds."""
        self._recent.pop(row.uid)

    def erase(self, uid: str) -> None:
        with self._lock:
            index = self._open.pop(uid, None)
        self._recent.pop(uid)
        if index is not None:
            index.retire()
        if self._folder is not None:
            shutil.rmtree(self._folder / uid, ignore_errors=True)

    def close(self) -> None:
        self._worker.close()
        self._recent.drop(lambda uid: True)

    @contextmanager
    def _sources(self, path: TurnPath) -> Iterator[list[tuple["Index", TurnPath]]]:
        sources = [(self._index(each.timeline), each) for each in repository.with_tenants(path)]
        yield sources
        for index, _ in sources:
            self._keep(index)

    def _index(self, timeline: Timeline) -> "Index":
        from .index import Index

        uid = timeline.row.uid
        with self._lock:
            index = self._open.get(uid)
            if index is None:
                index = self._open[uid] = Index(timeline, self._folder and self._folder / uid, self._embedder)
            if time.monotonic() >= self._next_sweep:
                self._next_sweep = time.monotonic() + _SWEEP_SECONDS
                self._worker.submit("sweep", self._sweep)
        return index

    def _keep(self, index: "Index") -> None:
        if not index.is_retired:
            # A long story counts as a quarter of the share, or two of them would keep evicting each other.
            self._recent.put(index.uid, index, min(index.weight, INDEXES.capacity // 4))
            if index.needs_upkeep:
                self._worker.submit(index.uid, partial(self._upkeep, index.uid))

    def _upkeep(self, uid: str) -> None:
        """A waiting job holds no index, so a long queue keeps none in memory."""
        index = self._open.get(uid)
        if index is not None and index.upkeep(self._worker.stopping):
            self._keep(index)

    def _erase_earlier(self, row: SessionRow) -> None:
        """The indexes that this story had before another server erased a part of it."""
        prefix = row.uid[:UID_PREFIX]
        with self._lock:
            uids = {uid for uid in self._open if uid.startswith(prefix)}
        if self._folder is not None:
            uids.update(folder.name for folder in self._folder.glob(f"{prefix}*"))
        for uid in uids - {row.uid}:
            self.erase(uid)

    def _sweep(self) -> None:
        """Remove the indexes of sessions that another server deleted, or that a crash left behind."""
        if self._folder is not None and self._folder.is_dir():
            names = {folder.name for folder in self._folder.iterdir() if len(folder.name) == 32}
            names.difference_update(sessions.uids(self._db))
            for name in names:
                shutil.rmtree(self._folder / name, ignore_errors=True)


def _index_folder(db: Database) -> Path | None:
    """Beside a SQLite file; for PostgreSQL, in this machine's cache; for a store in memory, nowhere."""
    if db.is_sqlite:
        return db.path and db.path.absolute().with_name(db.path.name + ".index")
    return user_cache_path("punchcard") / sha256(db.engine.url.render_as_string().encode()).hexdigest()[:16]
