"""What still holds for one actor, best first: in its story, in those with its key, and in the tenant."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cache
from heapq import merge
from itertools import takewhile
from typing import NamedTuple

from .._access import GLOBAL, HOST, Access, Viewer
from .._base.cache import cached_property
from .._base.message import replace_names
from .._story import Setup, Timeline, TurnPath
from .._story.sql import sessions
from .._story.sql.sessions import Position, SessionRow
from .entry import NOTE, Memory
from .ranking import Ranking, Rankings, Standing
from .repository import TENANT_SESSION

# Of the stories that share a key, those with the weightiest entries are read.
_MOST_STORIES = 50
# A belief that the facts have told against has less confidence than this.
_DOUBTED = 0.3
# In a note's ``meta``: the ids of the entries that it corrects.
REPLACED = "replaced"

# How each condition and each expiry came out. A sheet that was kept holds while they come out the same.
Verdicts = dict[Access | datetime, bool]


def replaced_ids(memory: Memory) -> list[str]:
    ids = memory.meta.get(REPLACED) if memory.source == NOTE else None
    return [id for id in ids if isinstance(id, str)] if isinstance(ids, list) else []


class Fact(NamedTuple):
    entry: Standing
    # With the names of the story that it is from.
    content: str
    # The id of that story: None for the reader's own, and empty for the tenant's memories.
    story: str | None
    path: TurnPath

    @property
    def memory(self) -> Memory:
        return self.entry.memory

    @property
    def replaced(self) -> list[str]:
        return replaced_ids(self.memory)

    def overrules(self, other: "Fact") -> bool:
        """Of one that it ``replaced``: unless the host has pinned that, or written it again since."""
        if other.memory.pinned:
            return False
        if self.story == other.story:
            # A note that the host has written everywhere has no place in the story to compare.
            return other.entry.rank.origin < self.entry.since or not self.entry.since
        return other.memory.updated_at <= self.memory.created_at or not other.entry.is_manual


class Sheet:
    def __init__(
        self,
        rankings: Rankings,
        path: TurnPath,
        position: Position,
        viewer: Viewer,
        setup: Setup,
        now: datetime,
    ) -> None:
        self._rankings, self._viewer, self._setup, self._now = rankings, viewer, setup, now
        self._path = path
        self._timeline = timeline = path.timeline
        self._own = Ranking(rankings, path, position, viewer)
        self._tenant = sessions.with_position(timeline.store.db, timeline.row.tenant, TENANT_SESSION)
        self._others = sessions.sharing(timeline.store.db, timeline.row, _MOST_STORIES)
        self.verdicts: Verdicts = {}
        # Equal for as long as nothing but the verdicts could change what is given.
        self.stamp = (self._own.version, self._tenant, self._others, setup.config["cards"], setup.user)

    def agrees_with(self, verdicts: Mapping[Access | datetime, bool]) -> bool:
        return all(self._judge(each) == verdict for each, verdict in verdicts.items())

    def __iter__(self) -> Iterator[Fact]:
        """Pinned entries, then by importance; of equal ones, the later first."""
        sources = [self._known(iter(self._own), None, self._path)]
        if self._tenant is not None:
            story = _OtherStory(self._timeline, *self._tenant)
            entries = Ranking(self._rankings, story.path, self._tenant[1], self._viewer)
            pinned = takewhile(lambda each: each.memory.pinned, entries)
            sources.append(self._known(pinned, TENANT_SESSION, story.path))
        sources += [self._shared(*other) for other in self._others]
        facts = merge(
            *sources, key=lambda each: (each.entry.rank.weight, each.memory.updated_at), reverse=True
        )
        return filter(self._holds, facts)

    def _known(self, entries: Iterator[Standing], story: str | None, path: TurnPath) -> Iterator[Fact]:
        for entry in entries:
            access = entry.memory.access
            if not access.condition or self._judge(access):
                yield Fact(entry, self._named(entry.memory.content, self._setup), story, path)

    def _shared(self, row: SessionRow, position: Position) -> Iterator[Fact]:
        story, actor = _OtherStory(self._timeline, row, position), self._viewer.actor

        @cache
        def is_same_card() -> bool:
            card = self._setup.cards.get(actor)
            return actor == HOST or (card is not None and card == story.setup.cards.get(actor))

        for entry in Ranking(self._rankings, story.path, position, self._viewer):
            access, content = entry.memory.access, entry.memory.content
            if access is GLOBAL or (is_same_card() and story.viewer(actor).sees(access)):
                named = self._named(content, story.setup) if _has_macro(content) else content
                yield Fact(entry, named, row.id, story.path)

    def _named(self, text: str, setup: Setup) -> str:
        return replace_names(text, setup.char(self._viewer.actor), setup.user)

    def _holds(self, fact: Fact) -> bool:
        memory = fact.memory
        if memory.type == "belief" and memory.confidence < _DOUBTED and not memory.pinned:
            return False
        return memory.expires_at is None or self._judge(memory.expires_at)

    def _judge(self, what: Access | datetime) -> bool:
        self.verdicts[what] = self._viewer.sees(what) if isinstance(what, Access) else self._now < what
        return self.verdicts[what]


def _has_macro(text: str) -> bool:
    return replace_names(text, "", "") != text


class _OtherStory:
    """At its head. Its state and its cards are restored only for a secret or a macro."""

    def __init__(self, reader: Timeline, row: SessionRow, position: Position) -> None:
        self._timeline = timeline = Timeline(reader.store, row)
        self.path = timeline.path(timeline.record(position.head))

    @cached_property
    def setup(self) -> Setup:
        return self._timeline.setup(self.path.head)

    def viewer(self, actor: str) -> Viewer:
        return self._timeline.store.viewer(self._timeline.snapshot(self.path.head), self.setup, actor)
