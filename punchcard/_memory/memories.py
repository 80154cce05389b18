"""``session.memory`` and ``runtime.memory``."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any

from .._access import HOST, Access, Viewer
from .._base.json import encode, refuses_long_integers
from .._base.page import Page, check_page
from .._story import Draft, Follower, Record, Timeline, TurnPath, Viewpoint, Writer, writing
from .._story.sql.sessions import ROOT
from ..errors import NotFoundError, UsageError
from . import checks, repository
from .access_log import Retrieval, log_search, retrievals
from .consolidate import Consolidator, Report
from .corrections import corrected
from .entry import MEMORY, Memory, checked, decayed, to_body
from .events import Eraser, erasable, new_id
from .graph import Entity, Graph, alias_drafts, describe_entity
from .request import Hit, Request
from .search.service import Search
from .versions import updated


@refuses_long_integers
class Memories(Follower):
    """Memory entries, and search over them, the events and the messages.

    A story's entries are anchored to its head, hold on every path through it, and never move it. A story
    also reads ``runtime.memory``. ``actor=None`` is the first card; outside a story it is the host.
    """

    def __init__(self, search: Search, timeline: Timeline, consolidator: Consolidator, erase: Eraser) -> None:
        super().__init__(timeline)
        self._search = search
        self._consolidator = consolidator
        self._erase = erase

    def add(
        self,
        content: str,
        *,
        type: str = "fact",
        access: Access | Mapping[str, Any] | None = None,
        tags: Iterable[str] = (),
        entities: Iterable[str] = (),
        relations: Iterable[Any] = (),
        source: str = "manual",
        importance: float = 0.5,
        confidence: float = 1.0,
        decay_rate: float = 0.95,
        expires_at: datetime | None = None,
        meta: Mapping[str, Any] | None = None,
        pinned: bool = False,
        everywhere: bool = False,
    ) -> Memory:
        """``decay_rate`` is the share of its confidence that it keeps each day; 1 never fades.

        A ``pinned`` entry leads the sheet. With ``everywhere`` it holds on every branch, from the start.
        A relation is ``(source, type, target, strength)``, as a tuple, a mapping or a ``Relation``.
        Consolidation keeps its own notes in ``meta``, under ``read``, ``found``, ``checked`` and ``about``.
        """
        values = checked(
            {
                "content": content,
                "type": type,
                "access": access,
                "tags": tags,
                "entities": entities,
                "relations": relations,
                "source": source,
                "importance": importance,
                "confidence": confidence,
                "decay_rate": decay_rate,
                "expires_at": expires_at,
                "meta": meta,
                "pinned": pinned,
            }
        )
        now = self._timeline.store.now()
        with writing(self._timeline) as writer:
            turn = self._anchor(writer, everywhere)
            memory = Memory(
                id=new_id(MEMORY),
                created_at=now,
                updated_at=now,
                decayed_at=repository.story_time(self._timeline.path(writer.head), now),
                turn_id=None if repository.is_tenants(self._timeline) else turn.id,
                **values,
            )
            self._check_size(encode(body := to_body(memory)))
            writer.anchor([Draft(MEMORY, memory.id, body, turn), *alias_drafts(memory, turn, None)])
            return memory

    def get(self, id: str, *, actor: str | None = None) -> Memory:
        """Also one that has expired or been superseded. One that ``actor`` may not know does not exist."""
        path, viewer = self._reader(actor)
        return _find(repository.with_tenants(path), viewer, id)

    def update(
        self,
        id: str,
        content: str | None = None,
        *,
        actor: str | None = None,
        everywhere: bool = False,
        **changes: Any,
    ) -> Memory:
        """Set some fields from the head on. It takes the keywords of ``add``, and ``superseded_by``.

        Later turns, and with ``everywhere`` all turns, keep their own changes to the other fields.
        ``access=None`` keeps the access, so that no secret is made global by default.
        """
        changes = {name: value for name, value in changes.items() if (name, value) != ("access", None)}
        values = checked(changes if content is None else {**changes, "content": content})
        now = self._timeline.store.now()
        with writing(self._timeline) as writer:
            path, old = self._own(id, actor)
            if values.keys() & {"confidence", "decay_rate"}:
                time = repository.story_time(path, now)
                values = {"confidence": decayed(old, time, now), "decayed_at": time, **values}
            start = self._anchor(writer, everywhere)
            rows = updated(path, old, values | {"updated_at": now}, start)
            for row in rows:
                self._check_size(row.body or b"")
            writer.add_items(rows)
            new = repository.entry(path, id) or old
            writer.anchor(alias_drafts(new, start, None))
            return new

    def forget(
        self, id: str, *, actor: str | None = None, everywhere: bool = False, erase: bool = False
    ) -> None:
        """Remove the entry from the head on. Other turns and branches keep it, unless ``everywhere``.

        ``erase`` takes every version of it out of the store for good, also one that was forgotten before.
        """
        if checks.flag(erase, "erase"):
            with suppress(NotFoundError):
                self._own(id, actor)
            timeline = self._timeline
            return self._erase(timeline, MEMORY, erasable(self._reader(actor)[1], timeline, MEMORY, id))
        with writing(self._timeline) as writer:
            writer.anchor([Draft(MEMORY, self._own(id, actor)[1].id, None, self._anchor(writer, everywhere))])

    def all(self, *, actor: str | None = None) -> list[Memory]:
        """Those neither expired nor superseded: the story's, then the tenant's, each oldest first."""
        path, viewer = self._reader(actor)
        now = self._timeline.store.now()
        entries = (memory for each in repository.with_tenants(path) for memory in repository.entries(each))
        return [memory for memory in entries if memory.is_current(now) and viewer.sees(memory.access)]

    def page(
        self,
        *,
        actor: str | None = None,
        tag: str | None = None,
        entity: str | None = None,
        cursor: int | None = None,
        limit: int = 100,
    ) -> Page[Memory]:
        """Of ``all``, ``by_tag`` or ``by_entity``. No write between two pages shifts the cursor."""
        check_page(cursor, limit)
        if tag is not None and entity is not None:
            raise UsageError("give a tag or an entity, not both")
        if tag is not None:
            found = self.by_tag(tag, actor=actor)
        else:
            found = self.all(actor=actor) if entity is None else self.by_entity(entity, actor=actor)
        place = partial(repository.place, self._timeline.path(self._timeline.head()))
        end = (bisect_left(found, cursor, key=place) if cursor else 0) + limit
        return Page(found[end - limit : end], place(found[end]) if end < len(found) else None)

    def by_tag(self, tag: str, *, actor: str | None = None) -> list[Memory]:
        return self._having(checks.text(tag, "tag"), lambda memory: memory.tags, actor)

    def by_entity(self, entity: str, *, actor: str | None = None) -> list[Memory]:
        """The entries that list this entity, or have it at an end of a relation."""
        return self._having(checks.text(entity, "entity"), _names, actor)

    def search(
        self,
        query: str,
        *,
        actor: str | None = None,
        k: int = 10,
        mode: str = "hybrid",
        rerank: bool | str = False,
        log: bool = False,
    ) -> list[Hit]:
        """The best ``k`` messages, events and memories, best first. Any text is a valid query.

        ``mode`` may also be ``"bm25"`` or ``"vector"``. ``rerank`` is True, or a cross-encoder's name.
        Only ``log=True`` records an access.
        """
        request = Request.of(query, k=k, mode=mode, rerank=rerank)
        path, viewer = self._reader(actor)
        hits = corrected(self._search.run(path, viewer, request), path, viewer, self._timeline.store.now(), k)
        if log:
            log_search(path, viewer.actor, query, hits)
        return hits

    def access_log(
        self, id: str | None = None, *, actor: str | None = None, limit: int = 100
    ) -> list[Retrieval]:
        """What ``actor``'s logged searches and answered prompts found, newest first; or just ``id``."""
        path, viewer = self._reader(actor)
        found = (each for each in retrievals(path, viewer) if id in (None, each.id))
        return list(islice(found, min(checks.count(limit, "limit"), 2**31)))

    def reindex(self, *, rebuild: bool = False) -> None:
        """Do now what the background would: embed, and save the index. ``rebuild`` first throws it away."""
        if rebuild:
            self._search.erase(self._timeline.row.uid)
        self._search.catch_up(self._timeline)

    def related(self, id: str, max_hops: int = 2, *, actor: str | None = None) -> list[Memory]:
        """The entries linked to an entry, or to an entity given by name: the nearest and strongest first.

        One hop reaches those that share an entity with it, or that a relation points to or from.
        """
        hops, graph = checks.count(max_hops, "max_hops"), self._graph(actor)
        return graph.related(graph.find(checks.text(id, "id")) or self.get(id, actor=actor), hops)

    def entities(self, *, actor: str | None = None) -> list[Entity]:
        """All that the current entries name, the most mentioned first."""
        return self._graph(actor).entities()

    def entity(self, name: str, *, actor: str | None = None) -> Entity:
        """By its name or an alias, in any case."""
        if entity := self._graph(actor).find(checks.text(name, "name")):
            return entity
        raise NotFoundError(f"there is no entity named {name!r:.80}")

    def add_entity(
        self,
        name: str,
        *,
        type: str | None = None,
        aliases: Iterable[str] = (),
        attributes: Mapping[str, Any] | None = None,
        access: Access | Mapping[str, Any] | None = None,
    ) -> Memory:
        """Say what an entity is, in an entry that never fades. Forgetting the entry takes it back."""
        return self.add(**describe_entity(name, type, aliases, attributes), access=access, decay_rate=1)

    def consolidate(self) -> Report:
        """Merge, check, decay and rank the entries now. The report has the text of MEMORY.md."""
        return self._consolidator.consolidate(self._timeline)

    def schedule(self, every: timedelta | None) -> None:
        """Consolidate in the background, now and at this interval, until ``None`` or the runtime closes."""
        self._consolidator.schedule(self._timeline, every)

    def _graph(self, actor: str | None) -> Graph:
        setup = self._timeline.setup(self._timeline.head())
        return Graph(self.all(actor=actor), [*setup.cards, setup.user])

    def _reader(self, actor: str | None) -> tuple[TurnPath, Viewer]:
        timeline = self._timeline
        if not repository.is_tenants(timeline):
            view = Viewpoint(timeline, timeline.head(), actor)
            return view.path, view.viewer
        view = Viewpoint(timeline, timeline.head(), HOST)
        return view.path, replace(view.viewer, actor=checks.optional_text(actor, "actor") or HOST)

    def _own(self, id: str, actor: str | None) -> tuple[TurnPath, Memory]:
        path, viewer = self._reader(actor)
        memory = _find(repository.with_tenants(path), viewer, id)
        if memory.turn_id is None and not repository.is_tenants(self._timeline):
            raise UsageError(f"{id} belongs to no story: change it through runtime.memory")
        return path, memory

    def _anchor(self, writer: Writer, everywhere: object) -> Record:
        """Every path runs through the root."""
        return self._timeline.record(ROOT) if checks.flag(everywhere, "everywhere") else writer.head

    def _check_size(self, body: bytes) -> None:
        self._timeline.store.limits.check("message_bytes", len(body), "the memory's size in bytes")

    def _having(self, name: str, names: Callable[[Memory], Iterable[str]], actor: str | None) -> list[Memory]:
        wanted = name.strip().casefold()
        return [memory for memory in self.all(actor=actor) if wanted in checks.folded(names(memory))]


def _names(memory: Memory) -> list[str]:
    return [*memory.entities, *(end for each in memory.relations for end in (each.source, each.target))]


def _find(paths: Iterable[TurnPath], viewer: Viewer, id: str) -> Memory:
    for path in paths if checks.is_key(id) else ():
        memory = repository.entry(path, id)
        if memory is not None and viewer.sees(memory.access):
            return memory
    raise NotFoundError(f"there is no memory with the id {id!r:.80}")
