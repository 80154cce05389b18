"""Events: those that a reply tags, the queries over them, and ``session.events``."""

import html
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .._access import GLOBAL, Access, Viewer, narrowest, to_access
from .._base.json import decode, encode
from .._base.message import replace_names
from .._base.page import Page, check_page
from .._story import Draft, Follower, Record, Timeline, Viewpoint, Writer, items, writing
from .._story.sql.items import versions
from ..errors import NotFoundError, UsageError
from . import checks
from .entry import from_body, to_body

EVENT = "event"

_COMMA = re.compile("[,，、;；]")

Names = str | Iterable[str] | None
# Erases the item of this kind and id.
Eraser = Callable[[Timeline, str, str], None]

_EXACT = ("type", "location", "outcome")
_SCOPES = ("global", "shared", "private", "conditional")
_CONDITIONS = (
    *_EXACT,
    "participant",
    "participants",
    "tag",
    "tags",
    "text",
    "scope",
    "since",
    "until",
    "limit",
)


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


class Element:
    """An ``<Event>`` or a ``<Remember>`` of a reply: its attributes, and its text as ``summary``."""

    def __init__(self, timeline: Timeline, record: Record, given: Mapping[str, str]) -> None:
        assert record.message is not None
        self._given, self._record = given, record
        self._speaker, self._setup = record.message.speaker, timeline.setup(record)

    def get(self, name: str, default: str = "") -> str:
        text = html.unescape(self._given.get(name, default))
        return replace_names(text, self._setup.char(self._speaker), self._setup.user).strip()

    def listed(self, name: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, map(str.strip, _COMMA.split(self.get(name))))))

    def person(self, name: str) -> str:
        roles = {"user": self._setup.user, **dict.fromkeys(("me", "myself", "self"), self._speaker)}
        return name if name in self._setup.cards else roles.get(name.lower(), name)

    def access(self, participants: Iterable[str]) -> Access:
        """A scope that is not understood keeps it with its speaker: it must never fall back to global."""
        wanted = {"global": GLOBAL, "shared": Access("shared", (self._speaker, *participants))}
        scope = wanted.get(self.get("scope", "global").lower()) or Access("private", owner=self._speaker)
        return narrowest([self._record.access, scope])


def record_tagged_event(writer: Writer, record: Record, given: Mapping[str, str]) -> None:
    """Store an ``<Event>`` element of a new reply, as an item that derives from it."""
    element = Element(writer.timeline, record, given)
    if not element.get("summary"):
        return
    event = Event(
        id=new_id(EVENT),
        summary=element.get("summary"),
        at=record.at,
        type=element.get("type") or None,
        participants=element.listed("participants"),
        location=element.get("location") or None,
        tags=element.listed("tags"),
        outcome=element.get("outcome") or None,
        access=element.access(element.listed("participants")),
    )
    writer.anchor([Draft(EVENT, event.id, {**to_body(event), "tagged": True}, record, since=record.depth)])


@dataclass(frozen=True, slots=True)
class EventQuery:
    """Every condition that is given must hold. Texts are compared whatever their case."""

    exact: Mapping[str, str]
    participants: set[str]
    tags: set[str]
    text: str
    scope: str | None
    since: int
    until: int | None
    limit: int | None

    @classmethod
    def of(cls, given: Mapping[str, object]) -> "EventQuery":
        if unknown := given.keys() - set(_CONDITIONS):
            raise UsageError(f"events have no condition {min(unknown)!r}; they have {', '.join(_CONDITIONS)}")
        given = {name: value for name, value in given.items() if value is not None}

        def either(*names: str) -> set[str]:
            return checks.folded(each for name in names for each in checks.texts(given.get(name), name))

        def number(name: str) -> int | None:
            return checks.count(given[name], name) if name in given else None

        return cls(
            {name: checks.text(given[name], name).casefold() for name in _EXACT if name in given},
            either("participant", "participants"),
            either("tag", "tags"),
            (checks.optional_text(given.get("text"), "text") or "").casefold(),
            checks.choice(given["scope"], "scope", _SCOPES) if "scope" in given else None,
            number("since") or 0,
            number("until"),
            number("limit"),
        )

    def matches(self, event: Event) -> bool:
        return (
            all((getattr(event, name) or "").casefold() == value for name, value in self.exact.items())
            and self.participants <= checks.folded(event.participants)
            and self.tags <= checks.folded(event.tags)
            and self.text in event.summary.casefold()
            and self.scope in (None, event.access.scope)
        )

    def run(self, events: Iterable[Event]) -> list[Event]:
        """Takes them newest first, and reads only as many as it needs. Gives them oldest first."""
        found: list[Event] = []
        for event in events:
            turn = event.turn_id or 0
            if turn < self.since or len(found) == self.limit:
                break
            if (self.until is None or turn <= self.until) and self.matches(event):
                found.append(event)
        return found[::-1]


def known_events(view: Viewpoint, start: items.Item | None = None) -> Iterator[Event]:
    """The events on the path that the actor may know, newest first; with ``start``, none newer than it."""
    seen = set()
    for row in items.rows_on(view.path, EVENT):
        is_reached = start is None or (row.depth, row.seq) <= (start.depth, start.seq)
        if is_reached and row.key not in seen and row.body is not None:
            event = from_body(Event, row.key, decode(row.body), row.turn)
            if view.viewer.sees(event.access):
                yield event
        seen.add(row.key)


def erasable(viewer: Viewer, timeline: Timeline, kind: str, id: str) -> str:
    """The id, if the viewer may know the item's last text on any branch. It may have been forgotten."""
    rows = versions(timeline.db, timeline.number, kind, id) if checks.is_key(id) else ()
    body = next((decode(row.body) for row in rows if row.body is not None), None)
    if body is None or not viewer.sees(to_access(body.get("access"))):
        raise NotFoundError(f"there is no {kind} with the id {id!r:.80}")
    return id


class Events(Follower):
    """An event is anchored to the head, holds on every path through it, and never moves it."""

    def __init__(self, timeline: Timeline, erase: Eraser) -> None:
        super().__init__(timeline)
        self._erase = erase

    def add(
        self,
        summary: str,
        *,
        type: str | None = None,
        participants: Names = (),
        location: str | None = None,
        tags: Names = (),
        outcome: str | None = None,
        access: Access | Mapping[str, Any] | None = None,
    ) -> Event:
        """With no ``access`` it is known to those in the scene, as a message is."""
        store = self._timeline.store
        with writing(self._timeline) as writer:
            setup = self._timeline.setup(writer.head)
            event = Event(
                id=new_id(EVENT),
                summary=checks.text(summary, "summary"),
                at=store.now(),
                type=checks.optional_text(type, "type"),
                participants=checks.texts(participants, "participants"),
                location=checks.optional_text(location, "location"),
                tags=checks.texts(tags, "tags"),
                outcome=checks.optional_text(outcome, "outcome"),
                access=setup.scene_access("") if access is None else to_access(access),
                turn_id=writer.head.id,
            )
            store.limits.check("message_bytes", len(encode(to_body(event))), "the event's size in bytes")
            writer.anchor([Draft(EVENT, event.id, to_body(event), writer.head)])
        return event

    def where(self, *, actor: str | None = None, **conditions: Any) -> list[Event]:
        """The events that ``actor`` knows of, oldest first: ``where(type="battle", participant="Ann")``.

        ``type``, ``location``, ``outcome`` and ``scope`` must be equal; all ``participants`` and ``tags``
        must be there; ``text`` is part of the summary. ``since`` and ``until`` are turn ids, both
        included. ``limit`` keeps the newest so many.
        """
        return EventQuery.of(conditions).run(known_events(self._view(actor)))

    def get(self, id: str, *, actor: str | None = None) -> Event:
        view = self._view(actor)
        item = items.get(view.path, EVENT, id) if checks.is_key(id) else None
        event = None if item is None else from_body(Event, id, item.body, item.turn)
        if event is None or not view.viewer.sees(event.access):
            raise NotFoundError(f"there is no event with the id {id!r:.80}")
        return event

    def forget(self, id: str, *, actor: str | None = None, erase: bool = False) -> None:
        """Remove the event from the head on. Earlier turns and other branches keep it, unless ``erase``."""
        if checks.flag(erase, "erase"):
            return self._erase(
                self._timeline, EVENT, erasable(self._view(actor).viewer, self._timeline, EVENT, id)
            )
        with writing(self._timeline) as writer:
            writer.anchor([Draft(EVENT, self.get(id, actor=actor).id, None, writer.head)])

    def page(
        self, *, actor: str | None = None, cursor: int | None = None, limit: int = 100, **conditions: Any
    ) -> Page[Event]:
        """Newest first. The cursor is a row's number, so no later write can shift it."""
        check_page(cursor, limit)
        view = self._view(actor)
        start = None if cursor is None else items.written_after(self._timeline, cursor - 1, 1)
        if start == []:
            return Page([], None)
        query = EventQuery.of({**conditions, "limit": limit + 1})
        found = query.run(known_events(view, start[0] if start else None))[::-1]
        following = items.get(view.path, EVENT, found.pop().id) if len(found) > limit else None
        return Page(found, following.seq if following else None)

    def _view(self, actor: str | None) -> Viewpoint:
        return Viewpoint(self._timeline, self._timeline.head(), actor)
