"""One command's view of a workspace: its files, a store that agrees with them, and views for people."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import Any

from .._access import HOST
from .._api.runtime import DEFAULT_TENANT
from .._assets.files import write_atomically
from .._memory import Hit, Memories, Memory, repository
from .._memory.access_log import log_search
from .._memory.entry import MEMORY, to_body
from .._memory.graph import Entity, Graph, alias_drafts
from .._story import Draft, writing
from .._story.sql.variables import GlobalVariables
from .._turn.creation import tenant_timeline
from .._turn.engine import Engine
from .._turn.erase import erase_entry
from .files import METADATA, File, read_files
from .notes import Note, read_notes
from .sync import reconcile

_VIEWS = ("entities.json", "relations.json", "tags.json")
_ACCESS_LOG = "access-log.jsonl"
_SEARCHES_KEPT = 1_000
_QUERY_CHARACTERS = 200
# Change this when notes come to be read in another way, so that every file is read again.
_READER = b"1"


def describe_graph(entities: Sequence[Entity]) -> dict[str, list[dict[str, Any]]]:
    relations = dict.fromkeys(relation for entity in entities for relation in entity.relations)
    fields = ("name", "type", "aliases", "attributes", "memories")
    return {
        "entities": [{name: getattr(entity, name) for name in fields} for entity in entities],
        "relations": [asdict(relation) for relation in relations],
    }


def write_views(folder: Path, memories: Sequence[Memory]) -> None:
    graph = describe_graph(Graph(memories).entities())
    tags: dict[str, list[dict[str, str]]] = {}
    for each in memories:
        for tag in each.tags:
            tags.setdefault(tag, []).append({"id": each.id, "path": each.meta["file"]})
    for name, view in zip(_VIEWS, (graph["entities"], graph["relations"], tags), strict=True):
        write_atomically(folder / name, _line(view, indent=1))


def _checksum_of_views(folder: Path) -> str:
    return _checksum(b"\0".join(_read(folder / name) for name in _VIEWS))


def append_to_log(folder: Path, at: datetime, query: str, results: Iterable[Mapping[str, Any]]) -> None:
    """Keeps the latest searches, oldest first. A damaged line is dropped."""
    earlier = _read(folder / _ACCESS_LOG).splitlines(keepends=True)[1 - _SEARCHES_KEPT :]
    search = {
        "at": at.isoformat("T", "seconds"),
        "query": query[:_QUERY_CHARACTERS],
        "results": list(results),
    }
    whole = (line for line in earlier if line.startswith(b'{"at"') and line.endswith(b"}\n"))
    write_atomically(folder / _ACCESS_LOG, b"".join(whole) + _line(search))


def _line(value: object, indent: int | None = None) -> bytes:
    return json.dumps(value, ensure_ascii=False, indent=indent).encode("utf-8", "replace") + b"\n"


def _read(place: Path) -> bytes:
    return place.read_bytes() if place.is_file() else b""


class Mirror:
    def __init__(self, root: Path, engine: Engine) -> None:
        self._root = root
        self._timeline = tenant_timeline(engine, DEFAULT_TENANT)
        self._checksums = GlobalVariables(engine.db, DEFAULT_TENANT)
        self._notes: dict[str, dict[str, Note]] = {}
        self._entries: list[Memory] | None = None
        self.memory = Memories(
            engine.search, self._timeline, engine.consolidator, partial(erase_entry, engine)
        )
        self.now = engine.store.now()
        self.files: dict[str, File] = {}

    def catch_up(self, *, consolidated: bool = False) -> None:
        """Take in what changed in the files, and write out what then changed in the graph."""
        self.files, self._notes = read_files(self._root), {}
        if consolidated:
            self._entries = self._checksums["views"] = None
        known = self._checksums.get("files", {})
        current = {path: _checksum(file.raw) for path, file in self.files.items()}
        changed = {path for path in known.keys() | current.keys() if known.get(path) != current.get(path)}
        if changed or consolidated:
            self._apply(changed, current)
        folder = self._root / METADATA
        if self._checksums.get("views") != _checksum_of_views(folder):
            write_views(folder, self.current())
            self._checksums["views"] = _checksum_of_views(folder)

    def entries(self) -> list[Memory]:
        """With the superseded, and the expired that are not yet cleared."""
        if self._entries is None:
            self._entries = repository.entries(self._timeline.path(self._timeline.head()))
        return self._entries

    def current(self) -> list[Memory]:
        return [memory for memory in self.entries() if memory.is_current(self.now)]

    def note(self, memory: Memory) -> Note:
        path = memory.meta["file"]
        if path not in self._notes:
            self._notes[path] = {note.key: note for note in read_notes(self.files[path])}
        return self._notes[path][memory.meta["note"]]

    def log(self, query: str, hits: Iterable[Hit]) -> None:
        log_search(self._timeline.path(self._timeline.head()), HOST, query, hits)

    def _apply(self, changed: set[str], checksums: dict[str, str]) -> None:
        before = {memory.id: memory for memory in self.entries()}
        after = reconcile(list(before.values()), self.files, changed, self.now)
        # Not through ``Memories``, which would date each note today, and count a move as a restatement.
        with writing(self._timeline) as writer:
            head = writer.head
            drafts = [Draft(MEMORY, id, None, head) for id in before if id not in after]
            for memory in (memory for id, memory in after.items() if memory != before.get(id)):
                drafts += [Draft(MEMORY, memory.id, to_body(memory), head), *alias_drafts(memory, head, None)]
            writer.anchor(drafts)
            self._checksums["files"] = checksums
            if drafts:
                self._checksums["views"] = None
        self._entries = list(after.values())


def _checksum(content: bytes) -> str:
    return blake2b(content, digest_size=8, person=_READER).hexdigest()
