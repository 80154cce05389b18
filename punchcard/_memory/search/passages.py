"""What the search engine is given: a message, or one version of an event or a memory entry."""

import json
import math
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from typing import Protocol

from ..._base.json import decode
from ..._story import Record, Timeline
from ..._story.record import from_row
from ..._story.sql import turns
from ..._story.sql.items import ItemRow, item_at, items_after
from ..._story.sql.sessions import Position
from ..entry import CONSOLIDATION, MEMORY, NOTE
from ..events import EVENT
from ..repository import is_tenants

_KEYWORD_FIELDS = {
    MEMORY: ("tags", "entities"),
    EVENT: ("type", "participants", "location", "tags", "outcome"),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Passage:
    """``id`` rises with each passage of a source. Passages that share a ``key`` are versions of one item.

    The table cuts a long message into several rows. A passage with no text is never found; as a version,
    it hides the ones before it. ``access`` is JSON.
    """

    id: int
    turn: int
    depth: int
    text: str = ""
    time: float = 0.0
    access: str = "null"
    speaker: str = ""
    key: str = ""
    keywords: str = ""
    since: int = -1
    # Its text was drawn from the messages of depth ``since`` and on, as a hand-written entry's never is.
    is_derived: bool = False
    # It says again what one message says. An ``<Event>`` does not: its reply is searched without it.
    retells: bool = False
    # Of a fact that was drawn from the story.
    importance: float = 0.0
    expires: float = math.inf
    is_hidden: bool = False


def digest(text: str) -> int:
    """Names a text in the table of vectors."""
    return int.from_bytes(blake2b(text.encode("utf-8", "replace"), digest_size=8).digest(), signed=True)


class PassageSource(Protocol):
    """The passages of a session, on every branch."""

    name: str

    def last(self, position: Position) -> int:
        """No passage has a higher id."""

    def after(self, id: int, limit: int) -> tuple[list[Passage], int | None]:
        """The next page, and the id to go on from if there may be more."""

    def get(self, id: int) -> Passage | None: ...


class MessageSource:
    name = "messages"

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline

    def last(self, position: Position) -> int:
        return position.last_turn

    def after(self, id: int, limit: int) -> tuple[list[Passage], int | None]:
        records = self._timeline.written_after(id, limit)
        passages = [passage for record in records if (passage := _of_turn(record))]
        return passages, records[-1].id if len(records) == limit else None

    def get(self, id: int) -> Passage | None:
        row = turns.find(self._timeline.db, self._timeline.number, id)
        return None if row is None else _of_turn(from_row(row))


class ItemSource:
    name = "items"

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline

    def last(self, position: Position) -> int:
        return position.last_item

    def after(self, id: int, limit: int) -> tuple[list[Passage], int | None]:
        rows = items_after(self._timeline.db, self._timeline.number, (MEMORY, EVENT), id, limit)
        return [_of_item(row, self._timeline) for row in rows], rows[-1].seq if len(rows) == limit else None

    def get(self, id: int) -> Passage | None:
        row = item_at(self._timeline.db, self._timeline.number, id)
        return _of_item(row, self._timeline) if row is not None and row.kind in (MEMORY, EVENT) else None


def _of_turn(record: Record) -> Passage | None:
    message = record.message
    if message is None or not record.display_text.strip():
        return None
    return Passage(
        id=record.id,
        turn=record.id,
        depth=record.depth,
        text=record.display_text,
        # A date in a query means the day on the writer's own calendar.
        time=_local_seconds(record.at),
        access=json.dumps(record.access.to_json()),
        speaker=message.speaker,
        is_hidden=record.hidden,
    )


def _of_item(row: ItemRow, timeline: Timeline) -> Passage:
    key, since = f"{row.kind} {row.key}", -1 if row.since is None else row.since
    body = None if row.body is None else decode(row.body)
    if body is None or body.get("superseded_by"):
        return Passage(id=row.seq, turn=row.turn, depth=row.depth, key=key, since=since)
    values = [body.get(name, ()) for name in _KEYWORD_FIELDS[row.kind]]
    is_drawn = row.kind == EVENT or (body.get("source") in (CONSOLIDATION, NOTE) and not is_tenants(timeline))
    expiry = body.get("expires_at")
    return Passage(
        id=row.seq,
        turn=row.turn,
        depth=row.depth,
        key=key,
        since=since,
        is_derived=is_drawn and since >= 0,
        retells=is_drawn and since == row.depth and not body.get("tagged") and body.get("source") != NOTE,
        importance=body.get("importance", 0.5)
        if is_drawn and body.get("type", "fact") == "fact" and row.kind == MEMORY
        else 0,
        text=body["content" if row.kind == MEMORY else "summary"],
        time=_local_seconds(datetime.fromisoformat(body["created_at" if row.kind == MEMORY else "at"])),
        access=json.dumps(body.get("access")),
        keywords="\n".join(value if isinstance(value, str) else "\n".join(value) for value in values),
        expires=math.inf if expiry is None else datetime.fromisoformat(expiry).timestamp(),
    )


def _local_seconds(time: datetime) -> float:
    return (time.replace(tzinfo=None) - datetime(1970, 1, 1)).total_seconds()
