"""An agent's memory in a folder of Markdown files."""

import math
import os
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from .._llm import LLM
from .._memory import Hit, Memory
from .._memory.consolidate import Report
from .._memory.consolidate.phases import rank
from .._memory.graph import Entity, Graph
from .._memory.models import Embedder
from .._turn.engine import Engine
from ..errors import NotFoundError, StoreError, UsageError
from .digest import Digest, mark
from .files import (
    DIGEST,
    METADATA,
    STORE,
    locked,
    make_folders,
    memory_path,
    plain,
    read_file,
    replace_file,
    set_aside_if_damaged,
    split_lines,
)
from .mirror import Mirror, append_to_log, describe_graph
from .notes import Note, append, to_item
from .sync import STRUCK

_MOST_RESULTS = 1_000
_TRIES = 5

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class WorkspaceNote:
    """``status`` is ``current``, ``superseded``, ``struck`` or ``expired``."""

    note: Note
    memory: Memory
    status: str

    def to_json(self) -> dict[str, Any]:
        memory = self.memory
        return {
            "id": memory.id,
            **place_of(self.note),
            "text": self.note.text,
            "status": self.status,
            "supersededBy": memory.superseded_by if self.status == "superseded" else None,
            "type": memory.type,
            "tags": memory.tags,
            "entities": memory.entities,
            "importance": memory.importance,
            "confidence": round(memory.confidence, 4),
            "decayRate": memory.decay_rate,
            "accessCount": memory.access_count,
            "createdAt": memory.created_at.isoformat("T", "seconds"),
            "expiresAt": memory.expires_at and memory.expires_at.isoformat("T", "seconds"),
        }


def place_of(note: Note) -> dict[str, Any]:
    return {"path": note.path, "startLine": note.start, "endLine": note.end}


class Workspace:
    """Each method starts from the files as they are now. Safe across threads and processes."""

    # OpenClaw's defaults.
    MAX_RESULTS = 6
    MIN_SCORE = 0.35

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        embedder: Any = None,
        clock: Callable[[], datetime] | None = None,
    ) -> None:
        self._root = Path(root).expanduser().resolve()
        self._embedder, self._model = embedder, Embedder(embedder)
        self._clock = clock or (lambda: datetime.now().astimezone())

    def create(self) -> None:
        make_folders(self._root)

    def add(self, text: str, **settings: Any) -> dict[str, Any]:
        """Write a note in today's file. A setting that is None or empty is left out."""
        now = self._clock()
        given = {name: value for name, value in settings.items() if value not in (None, [])}
        item = to_item(text, given, now)
        with locked(self._root):
            notes = append(self._root, item, now)
        self._run(lambda mirror: None)
        return {**place_of(notes[0]), "endLine": notes[-1].end}

    def search(
        self, query: str, max_results: int | None = None, min_score: float | None = None
    ) -> dict[str, Any]:
        count = self.MAX_RESULTS if max_results is None else min(max_results, _MOST_RESULTS)
        floor = self.MIN_SCORE if min_score is None else min_score
        if count < 1 or math.isnan(floor):
            raise UsageError("ask for 1 result or more, and give a number as the lowest score")
        return self._run(lambda mirror: self._search(mirror, plain(query), count, floor), embeds=True)

    def read(
        self, path: str, start: int | None = None, lines: int | None = None, *, must_exist: bool = False
    ) -> dict[str, Any]:
        """As in OpenClaw, a file that is not there yet is empty, and a number below 1 counts as 1."""
        path = memory_path(path)
        text = plain(read_file(self._root, path).text)
        if must_exist and not os.path.exists(self._root / path):
            raise NotFoundError(f"{path}: there is no such file in {self._root}")
        if start is not None or lines is not None:
            rest = split_lines(text)[max(start or 1, 1) - 1 :]
            text = "".join(rest if lines is None else rest[: max(lines, 1)]).removesuffix("\n")
        return {"text": text, "path": path}

    def entries(self) -> list[WorkspaceNote]:
        """Every note that the store holds, in the order of the files."""
        found = self._run(lambda mirror: _entries(mirror, mirror.entries()))
        return sorted(found, key=lambda entry: (entry.note.path, entry.note.start))

    def entities(self) -> list[Entity]:
        return self._run(lambda mirror: Graph(mirror.current()).entities())

    def around(self, name: str, hops: int) -> tuple[Entity, list[WorkspaceNote]]:
        """An entity, by its name or an alias, and the notes within ``hops`` of it."""
        return self._run(
            lambda mirror: (mirror.memory.entity(name), _entries(mirror, mirror.memory.related(name, hops)))
        )

    def graph(self, name: str | None = None, hops: int = 2) -> dict[str, Any]:
        """``entities``, or ``around`` a name, as JSON."""
        if name is None:
            return describe_graph(self.entities())
        entity, entries = self.around(name, hops)
        return {**describe_graph([entity]), "notes": [each.to_json() for each in entries]}

    def consolidate(self, llm: LLM | None = None) -> Report:
        """Other commands wait meanwhile, also while ``llm`` answers, and give up after ten minutes."""
        return self._run(self._consolidate, embeds=True, llm=llm)

    def _search(self, mirror: Mirror, query: str, count: int, min_score: float) -> dict[str, Any]:
        chosen: dict[str, Hit] = {}
        # Until they are consolidated, repeats of one note would crowd out the others.
        for hit in mirror.memory.search(query, k=3 * count + 10):
            if len(chosen) < count and round(hit.score, 4) >= min_score:
                chosen.setdefault(hit.content, hit)
        results, accesses = [], []
        for hit in chosen.values():
            note, score = mirror.note(mirror.memory.get(hit.id)), round(hit.score, 4)
            results.append({**place_of(note), "score": score, "snippet": note.text, "source": "memory"})
            accesses.append({"id": hit.id, **place_of(note), "score": score})
        mirror.log(query, chosen.values())
        append_to_log(self._root / METADATA, mirror.now, query, accesses)
        return {"results": results}

    def _consolidate(self, mirror: Mirror) -> Report:
        report = mirror.memory.consolidate()
        for _ in range(_TRIES):
            # A model may have taken minutes, and a person may have gone on writing.
            mirror.catch_up(consolidated=True)
            before = mirror.files.get(DIGEST) or read_file(self._root, DIGEST)
            entries = mirror.entries()
            listed = (each for each in mirror.current() if each.meta["file"] != DIGEST)
            ranked = sorted(listed, key=lambda each: (rank(each), each.updated_at), reverse=True)
            after = Digest(before).listing({mark(each): each for each in ranked}, set(map(mark, entries)))
            if after == before or replace_file(self._root, before, after):
                mirror.catch_up()
                mirror.memory.reindex()
                return report
        raise StoreError(f"{DIGEST}: another program keeps changing it, so it was left as it is")

    def _run(self, work: Callable[[Mirror], T], *, embeds: bool = False, llm: LLM | None = None) -> T:
        if not self._root.is_dir():
            raise NotFoundError(f"{self._root}: there is no such folder")
        # Loading a model takes seconds, in which no other command should have to wait.
        embedder = self._embedder if embeds and self._model.load() else None
        with locked(self._root):
            try:
                return self._run_once(work, embedder, llm)
            except StoreError:
                if not set_aside_if_damaged(self._root):
                    raise
            return self._run_once(work, embedder, llm)

    def _run_once(self, work: Callable[[Mirror], T], embedder: Any, llm: LLM | None) -> T:
        engine = Engine(self._root / STORE, embedder=embedder, llm=llm, clock=self._clock)
        with closing(engine):
            mirror = Mirror(self._root, engine)
            mirror.catch_up()
            return work(mirror)


def _entries(mirror: Mirror, memories: Iterable[Memory]) -> list[WorkspaceNote]:
    return [WorkspaceNote(mirror.note(memory), memory, _status(memory, mirror.now)) for memory in memories]


def _status(memory: Memory, now: datetime) -> str:
    if memory.superseded_by:
        return "struck" if memory.superseded_by == STRUCK else "superseded"
    return "current" if memory.is_current(now) else "expired"
