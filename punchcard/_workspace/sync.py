"""Makes the memory entries agree with the notes that they stand for."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, time
from difflib import SequenceMatcher
from pathlib import PurePosixPath
from typing import Any

from .._memory import Memory
from .._memory.consolidate.learning import annotate
from .._memory.entry import MEMORY, fingerprint
from .._memory.events import new_id
from .._memory.rules.facts import Reading, read_memory
from .._memory.rules.names import Cast
from ..errors import AssetError, UsageError
from .digest import Digest, mark
from .files import DIGEST, File
from .notes import Note, day_of, read_notes, read_settings

# Stands in ``superseded_by`` for a note whose line a person took out of the generated block.
STRUCK = DIGEST

_ALIKE = 0.6
_MOST_COMPARISONS = 10_000

_HASHTAG = re.compile(r"(?<!\S)#([^\W\d][\w/-]*)")
_CLOSING_HASHTAGS = re.compile(rf"(?:\s{_HASHTAG.pattern})+$")
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_EMPHASIS = re.compile(r"\*\*(?=\S)([^*\n]+)\*\*")
_log = logging.getLogger("punchcard")


def _written_at(path: str, now: datetime) -> datetime:
    """A note in a day's file dates from that day, however late it is first read."""
    day = day_of(path)
    return now if day is None or day >= now.date() else datetime.combine(day, time(23, 59), now.tzinfo)


def to_entry(note: Note, now: datetime) -> Memory:
    fields, at, cast = _settings(note, now), _written_at(note.path, now), Cast(())
    content = _prose(note.text)
    reading = read_memory(content, cast)
    names, relations, about = annotate(content, list(reading.claims), cast)
    # "The port is 80" under Staging neither repeats nor contradicts what is said under Production.
    if note.headings and not _names_its_subject(reading):
        content = f"{content} ({' / '.join(note.headings)})"
    tags = (*fields.pop("tags", ()), *_HASHTAG.findall(_CODE.sub("", note.text)), *note.headings)
    # What leads back to the note.
    origin = {"file": note.path, "note": note.key, "text": fingerprint(note.text)}
    return Memory(
        id=new_id(MEMORY),
        content=content,
        source="workspace",
        created_at=at,
        updated_at=at,
        decayed_at=at.timestamp(),
        tags=tuple(dict.fromkeys(tags)),
        entities=tuple(dict.fromkeys((*fields.pop("entities", ()), *names))),
        relations=tuple(relations),
        meta={**origin, **({"about": about} if about else {})},
        **fields,
    )


def _prose(text: str) -> str:
    """Without the markup that would keep the rules from reading it."""
    return _CLOSING_HASHTAGS.sub("", _EMPHASIS.sub(r"\1", text.replace("\xa0", " "))).rstrip()


def _settings(note: Note, now: datetime) -> dict[str, Any]:
    try:
        return read_settings(note.settings, now)
    except UsageError as error:
        _log.warning("%s: %s; the note is read without its settings", note.place, error)
        return {}


def _names_its_subject(reading: Reading) -> bool:
    if not reading.is_one_claim:
        return False
    (claim,) = reading.claims
    return not (claim.attribute or claim.subject[:1].islower() or claim.subject.startswith("The "))


def reconcile(
    entries: Sequence[Memory], files: Mapping[str, File], changed: set[str], now: datetime
) -> dict[str, Memory]:
    """The entries as they should be, by id. ``changed`` holds the paths that are new, edited or gone."""
    paths = sorted(
        changed & files.keys(), key=lambda path: (not day_of(path), PurePosixPath(path).stem, path)
    )
    notes = {(path, note.key): note for path in paths for note in _notes(files[path])}
    kept, lost = {}, []
    for memory in entries:
        if memory.meta["file"] in changed and not notes.pop((memory.meta["file"], memory.meta["note"]), None):
            lost.append(memory)
        else:
            kept[memory.id] = memory
    found = [to_entry(note, now) for note in notes.values()]
    moved, reworded = _follow(lost, found)
    for new in found:
        if old := moved.get(new.id):
            kept[old.id] = _moved(old, new)
        elif old := reworded.get(new.id):
            # A correction is the latest word on its subject.
            kept[old.id] = _succeeding(old, new, now)
        elif new.is_current(now):
            kept[new.id] = new
    return _with_standing(kept, entries, {old.id for old in reworded.values()}, _struck(files))


def _notes(file: File) -> list[Note]:
    try:
        for warning in file.decoded[1]:
            _log.warning("%s: %s", file.path, warning)
    except AssetError as error:
        _log.warning("%s; it is left out", error)
        return []
    return read_notes(file)


def _struck(files: Mapping[str, File]) -> set[str]:
    try:
        return Digest(files[DIGEST]).struck if DIGEST in files else set()
    except AssetError:
        return set()


def _follow(lost: list[Memory], found: list[Memory]) -> tuple[dict[str, Memory], dict[str, Memory]]:
    """The old entry of each new one that has the same text, and of each that has much the same."""
    by_text: dict[str, list[Memory]] = {}
    for old in reversed(lost):
        by_text.setdefault(old.meta["text"], []).append(old)
    moved = {new.id: by_text[new.meta["text"]].pop() for new in found if by_text.get(new.meta["text"])}
    left = [old for same in by_text.values() for old in same]
    unmatched = [new for new in found if new.id not in moved]
    reworded: dict[str, Memory] = {}
    if len(left) * len(unmatched) <= _MOST_COMPARISONS:
        taken = set()
        for _, old, new in sorted(_alike(left, unmatched), key=lambda each: -each[0]):
            if old.id not in taken and new.id not in reworded:
                taken.add(old.id)
                reworded[new.id] = old
    return moved, reworded


def _alike(lost: list[Memory], found: list[Memory]) -> Iterator[tuple[float, Memory, Memory]]:
    for new in found:
        matcher = SequenceMatcher(b=_units(new.content))
        for old in (old for old in lost if old.meta["file"] == new.meta["file"]):
            matcher.set_seq1(_units(old.content))
            if matcher.quick_ratio() >= _ALIKE and (ratio := matcher.ratio()) >= _ALIKE:
                yield ratio, old, new


def _units(text: str) -> list[str]:
    """Words, or the characters of a script that has no spaces."""
    words = text.split()
    return words if len(words) > 2 else list(text)


def _moved(old: Memory, new: Memory) -> Memory:
    """It is no newer for having moved, and no more in force."""
    if old.meta["note"].partition("-")[0] == new.meta["note"].partition("-")[0]:
        return replace(old, meta={**old.meta, "file": new.meta["file"], "note": new.meta["note"]})
    standing = old.superseded_by if old.content == new.content else None
    return replace(_succeeding(old, new, old.updated_at), superseded_by=standing)


def _succeeding(old: Memory, new: Memory, stated: datetime) -> Memory:
    history = {name: getattr(old, name) for name in ("id", "created_at", "access_count", "last_accessed")}
    return replace(new, **history, updated_at=stated, decayed_at=stated.timestamp())


def _with_standing(
    kept: dict[str, Memory], before: Sequence[Memory], reworded: set[str], struck: set[str]
) -> dict[str, Memory]:
    """A note is in force again when what replaced it is gone, or now says something else."""
    successors = {memory.id: memory.superseded_by for memory in before}
    for id, memory in kept.items():
        by, passed = memory.superseded_by, {id}
        while by is not None and (by not in kept or by in reworded or by in passed):
            passed.add(by)
            by = None if successors.get(by) in passed else successors.get(by)
        if struck and mark(memory) in struck:
            by = STRUCK
        if by != memory.superseded_by:
            kept[id] = replace(memory, superseded_by=by)
    return kept
