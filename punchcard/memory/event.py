"""An event, the body that it is stored as, and the tag with which a reply records one."""

import html
import re
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from ..access import GLOBAL, Access, narrowest, to_access
from ..names import replace_names
from ..state import display_text
from ..state.scanner import Scan
from ..timeline import Draft, Message, Record, Writer

EVENT = "event"

_OPENING = re.compile(r"<event(\s[^<>]*)?>", re.IGNORECASE | re.ASCII)
_ATTRIBUTE = re.compile(r"""(?<![\w-])([\w-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|[“”]([^“”]*)[“”]|([^\s"']+))""")
_COMMA = re.compile("[,，、;；]")


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """Something that happened. With a private ``access`` it is a line in that character's own log."""

    id: str
    summary: str
    at: datetime
    type: str | None = None
    participants: tuple[str, ...] = ()
    location: str | None = None
    tags: tuple[str, ...] = ()
    outcome: str | None = None
    access: Access = GLOBAL
    turn_id: int | None = None


def new_id(kind: str) -> str:
    return f"{kind}-{secrets.token_hex(6)}"


def to_body(event: Event) -> dict[str, Any]:
    body = {
        "summary": event.summary,
        "at": event.at.isoformat(),
        "type": event.type,
        "participants": event.participants,
        "location": event.location,
        "tags": event.tags,
        "outcome": event.outcome,
        "access": None if event.access == GLOBAL else event.access.to_json(),
    }
    return {name: value for name, value in body.items() if value}


def from_body(id: str, body: Mapping[str, Any], turn_id: int | None = None) -> Event:
    return Event(
        id=id,
        summary=body["summary"],
        at=datetime.fromisoformat(body["at"]),
        type=body.get("type"),
        participants=tuple(body.get("participants", ())),
        location=body.get("location"),
        tags=tuple(body.get("tags", ())),
        outcome=body.get("outcome"),
        access=to_access(body.get("access")),
        turn_id=turn_id,
    )


def record_tagged_events(writer: Writer, record: Record) -> None:
    """Store the ``<Event>`` elements of a new reply, as items that derive from it."""
    message, timeline = record.message, writer.timeline
    if message is None or message.role != "assistant" or not _OPENING.search(message.text):
        return
    setup = timeline.setup(timeline.snapshot(record))
    for attributes, summary in islice(_elements(message.text), timeline.backend.limits.reply_commands):
        named = {
            name: replace_names(html.unescape(value), setup.char(message.speaker), setup.user).strip()
            for name, value in {**attributes, "summary": summary}.items()
        }
        if named["summary"]:
            event = _tagged(named, message, record.at)
            body = {**to_body(event), "tagged": True}
            writer.anchor([Draft(EVENT, event.id, body, record, since=record.depth)])


def _elements(text: str) -> Iterator[tuple[dict[str, str], str]]:
    """The scanner of replies finds them, so one inside reasoning is passed over, as an update is."""
    reached = 0
    for start, end in sorted(Scan(text).hidden):
        if start >= reached and (opening := _OPENING.match(text, start, end)):
            reached = end
            pairs = _ATTRIBUTE.findall(opening[1] or "")
            summary = display_text(text[opening.end() : text.rindex("<", start, end)])
            yield {name.lower(): "".join(values) for name, *values in pairs}, summary


def _tagged(named: Mapping[str, str], message: Message, at: datetime) -> Event:
    def listed(name: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, map(str.strip, _COMMA.split(named.get(name, ""))))))

    # A scope that is not understood keeps the event with its speaker: it must never fall back to global.
    scope = named.get("scope", "global").lower()
    wanted = {"global": GLOBAL, "shared": Access("shared", (message.speaker, *listed("participants")))}
    return Event(
        id=new_id(EVENT),
        summary=named["summary"],
        at=at,
        type=named.get("type") or None,
        participants=listed("participants"),
        location=named.get("location") or None,
        tags=listed("tags"),
        outcome=named.get("outcome") or None,
        access=narrowest([message.access, wanted.get(scope) or Access("private", owner=message.speaker)]),
    )
