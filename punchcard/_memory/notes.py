"""The notes that a reply writes in ``<Remember>``, stored as entries that derive from it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice

from .._base.json import decode
from .._story import Draft, Record, Writer, items
from .._story.sql.items import ItemRow, versions
from . import repository
from .consolidate.batch import covers
from .entry import AUTHOR, MEMORY, NOTE, Memory, from_body, to_body
from .events import Element, new_id
from .ranking import Rankings
from .sheet import REPLACED, Fact, Sheet

# In a note's ``meta``: what it replaces, in the model's words.
_REPLACES = "replaces"
_IMPORTANCE = {"low": 0.5, "high": 0.95, "critical": 1.0}
# With no importance given; and if it tells of one of these, so that it outlasts newer trifles on the sheet.
_USUAL, _WEIGHTY = 0.8, 0.85
_WEIGHTY_CUES = frozenset({"confession", "fear", "health", "promise", "secret"})
# What a model writes when it has nothing to note, but feels bound to fill the tag.
_NOTHING = re.compile(
    r"\W*+(?:none|null|n/?a|nothing(?: new)?(?: to (?:note|remember|add))?|no(?: new)? notes?(?: needed)?"
    r"|暂?无|没有|なし)?\W*+",
    re.IGNORECASE,
)
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|[Mm]e|[Ww]e|[Oo]ur)\b|我|[私僕俺][はがのをに]")
# A note is compared with this many entries, the weightiest first.
_COMPARED = 500
_MOST_REPLACED = 32
_MOST_NAMES = 20
_EDITS_READ = 32


class NoteTaker:
    """For one transaction."""

    def __init__(self, writer: Writer, rankings: Rankings) -> None:
        self._writer, self._timeline = writer, writer.timeline
        self._rankings = Rankings(rankings)

    def take(self, record: Record, elements: Iterable[Mapping[str, str]]) -> None:
        """Store the notes of a new reply. One that an edit left as it was keeps its id."""
        notes = [note for each in elements if (note := _note(Element(self._timeline, record, each), record))]
        if not notes:
            return
        path, ids, taken = self._timeline.path(record), self._ids_before_the_edit(record), {}
        for note in notes:
            if (key := (note.content, note.access)) not in taken:
                taken[key] = note = replace(note, id=ids.get(key, note.id))
                rows = (
                    versions(self._timeline.db, self._timeline.number, MEMORY, note.id) if key in ids else []
                )
                # What the host has written of it on every branch stands.
                if not any(path.holds(row.turn, row.depth) for row in rows):
                    self._write(note, record)
        self._correct(record, list(taken.values()))

    def correct_again(self, copies: Iterable[ItemRow], pace: Callable[[], None]) -> None:
        """After an edit, the notes that it copied may replace other entries than before, or none."""
        by_turn: dict[int, dict[str, Memory]] = {}
        for row in copies:
            note = _stored_note(row) if may_replace(row) else None
            if note is not None and _REPLACES in note.meta:
                by_turn.setdefault(row.turn, {}).setdefault(note.id, note)
        for turn, notes in sorted(by_turn.items()):
            self._correct(self._timeline.record(turn), list(notes.values()))
            pace()

    def _correct(self, record: Record, notes: list[Memory]) -> None:
        notes = [note for note in notes if isinstance(note.meta.get(_REPLACES), str)]
        if not notes or record.message is None:
            return
        from .replacing import replaced

        setup, path = self._timeline.setup(record), self._timeline.path(record)
        known = {
            fact.memory.id: fact for fact in islice(self._known(record, record.message.speaker), _COMPARED)
        }
        entries = [replace(fact.memory, content=fact.content) for fact in known.values()]
        for note in notes:
            found = replaced(note.meta[_REPLACES], note, entries, [*setup.cards, setup.user])
            # A pin is the host's word, and no reply takes it back.
            olds = [known[each.id] for each in found if not each.pinned]
            for old in olds:
                # Those who may not know the note must keep the old entry, and so must another story.
                if old.story is None and covers(note.access, old.memory.access):
                    body = to_body(replace(old.memory, superseded_by=note.id))
                    # As it derives from the whole path, an edit never copies it.
                    self._writer.anchor([Draft(MEMORY, old.memory.id, body, record, since=0)])
            standing = repository.entry(path, note.id)
            if standing is not None and (revised := _in_place_of(olds, standing)) != standing:
                self._write(revised, record)

    def _known(self, record: Record, speaker: str) -> Iterator[Fact]:
        """What held for the speaker before this reply."""
        timeline = self._timeline
        snapshot, setup = timeline.snapshot(record), timeline.setup(record)
        viewer = timeline.store.viewer(snapshot, setup, speaker)
        sheet = Sheet(self._rankings, timeline.path(record), self._writer.position, viewer, setup, record.at)
        return (fact for fact in sheet if fact.story is not None or fact.entry.rank.origin < record.depth)

    def _ids_before_the_edit(self, record: Record) -> dict[object, str]:
        ids: dict[object, str] = {}
        # Not only the last version of the reply: one has no row for a note that the host wrote everywhere.
        for _ in range(_EDITS_READ):
            if record.origin is None:
                break
            record = self._timeline.record(record.origin)
            rows = items.rows_on(self._timeline.path(record), MEMORY, floor=record.depth)
            ids = {
                (note.content, note.access): note.id for note in filter(None, map(_stored_note, rows))
            } | ids
        return ids

    def _write(self, note: Memory, record: Record) -> None:
        self._writer.anchor([Draft(MEMORY, note.id, to_body(note), record, since=record.depth)])


def may_replace(row: ItemRow) -> bool:
    """A quick look, for a note that replaces an entry."""
    return _REPLACES.encode() in (row.body or b"")


def _note(element: Element, record: Record) -> Memory | None:
    content, replaces = element.get("summary"), element.get("replaces")
    content, replaces = ("" if _NOTHING.fullmatch(each) else each for each in (content, replaces))
    if not content and not replaces:
        return None
    about = tuple(map(element.person, element.listed("about")[:_MOST_NAMES]))
    author = record.message.speaker if record.message and _FIRST_PERSON.search(content) else ""
    return Memory(
        id=new_id(MEMORY),
        content=content or f"No longer true: {replaces}",
        created_at=record.at,
        updated_at=record.at,
        source=NOTE,
        access=element.access(element.listed("participants") or about),
        entities=tuple(dict.fromkeys(about)),
        importance=_IMPORTANCE.get(element.get("importance").lower()) or _importance(content),
        decay_rate=1.0,
        decayed_at=record.totals.played,
        meta={key: value for key, value in ((_REPLACES, replaces), (AUTHOR, author)) if value},
    )


def _importance(text: str) -> float:
    from .rules.cues import cues_in
    from .rules.text import split_sentences

    return _WEIGHTY if any(_WEIGHTY_CUES & cues_in(each) for each in split_sentences(text)) else _USUAL


def _stored_note(row: ItemRow) -> Memory | None:
    """If the row is a note as its own reply wrote it."""
    if row.kind != MEMORY or row.since != row.depth or row.body is None:
        return None
    body = decode(row.body)
    return from_body(Memory, row.key, body) if body.get("source") == NOTE else None


def _in_place_of(olds: list[Fact], note: Memory) -> Memory:
    """It never ranks below what it replaces, and goes on overruling what that overruled."""
    inherited = [id for old in olds for id in old.replaced]
    # Of a long chain, keep the ends: the first may be in another story, where it still stands.
    ids = list(dict.fromkeys([*inherited, *(old.memory.id for old in olds)]))
    del ids[_MOST_REPLACED // 2 : -_MOST_REPLACED // 2]
    meta = {key: value for key, value in note.meta.items() if key != REPLACED}
    importance = max([note.importance, *(old.memory.importance for old in olds)])
    return replace(note, importance=importance, meta={**meta, REPLACED: ids} if ids else meta)
