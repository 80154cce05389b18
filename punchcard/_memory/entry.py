"""A memory entry, the checks on its fields, and the body that a memory or an event is stored as."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, astuple, dataclass, field, fields
from datetime import datetime, timedelta
from functools import cache, partial
from hashlib import blake2b
from typing import Any, TypeVar

from .._access import GLOBAL, Access, to_access
from .._base.json import plain_json
from ..errors import UsageError
from . import checks

MEMORY = "memory"
TYPES = ("fact", "belief", "summary", "event")
DAY = 86_400
# The source of the entries that consolidation draws from messages.
CONSOLIDATION = "consolidation"
# The tag of those that are a message's own words.
QUOTE = "quote"
# The source of those that a reply writes in ``<Remember>``.
NOTE = "reply"
# In the ``meta`` of a note that says "I": who wrote it.
AUTHOR = "author"

_RATE_WHILE_USED = 0.99
_RECENTLY = timedelta(days=7)
_BOOST_PER_ACCESS = 0.005
# More than this lets what was recalled before crowd out what fits now.
MOST_BOOST = 0.02

_RELATION_FIELDS = ("source", "type", "target", "strength")
_TIMES = ("at", "created_at", "updated_at", "expires_at")

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Relation:
    """Each end is an entity's name or a memory's id. An empty ``source`` means the memory that holds it."""

    source: str
    type: str
    target: str
    strength: float = 1.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Memory:
    """One version of a memory entry. ``turn_id`` is where it was first written; None outside a story.

    ``confidence`` is as it stood at ``decayed_at``, a time in seconds of play. An entry that is
    ``superseded_by`` another is kept, but no longer recalled. A ``pinned`` one leads the sheet.
    """

    id: str
    content: str
    created_at: datetime
    updated_at: datetime
    type: str = "fact"
    source: str = "manual"
    access: Access = GLOBAL
    tags: tuple[str, ...] = ()
    entities: tuple[str, ...] = ()
    relations: tuple[Relation, ...] = ()
    importance: float = 0.5
    pinned: bool = False
    confidence: float = 1.0
    decay_rate: float = 0.95
    decayed_at: float = 0.0
    expires_at: datetime | None = None
    superseded_by: str | None = None
    meta: Mapping[str, Any] = field(default_factory=dict, hash=False)
    turn_id: int | None = None
    access_count: int = 0
    last_accessed: datetime | None = None

    def is_current(self, now: datetime) -> bool:
        """Neither expired nor superseded."""
        return self.superseded_by is None and (self.expires_at is None or now < self.expires_at)


def fingerprint(*parts: object) -> str:
    return blake2b(ascii(parts).encode(), digest_size=6).hexdigest()


def standalone(memory: Memory, text: str) -> str:
    """Its ``text`` for a prompt, where a note must show whom it is about, or else who "I" is."""
    if memory.source != NOTE:
        return text
    if memory.entities and not any(name.casefold() in text.casefold() for name in memory.entities):
        return f"About {', '.join(memory.entities)}: {text}"
    return f"{memory.meta[AUTHOR]}: {text}" if AUTHOR in memory.meta else text


def decayed(memory: Memory, story_time: float, now: datetime) -> float:
    """The confidence that is left at ``story_time``. A memory in use fades slowly, whatever its own rate."""
    in_use = memory.last_accessed is not None and now - memory.last_accessed <= _RECENTLY
    rate = max(memory.decay_rate, _RATE_WHILE_USED) if in_use else memory.decay_rate
    return float(memory.confidence * rate ** (max(story_time - memory.decayed_at, 0) / DAY))


def access_boost(memory: Memory) -> float:
    return min(_BOOST_PER_ACCESS * memory.access_count, MOST_BOOST)


def checked(given: Mapping[str, object]) -> dict[str, Any]:
    """A caller's values for a memory's fields, in the form that ``Memory`` holds."""
    if unknown := given.keys() - _CHECKS.keys():
        raise UsageError(f"a memory has no field {min(unknown)!r} to set; it has {', '.join(_CHECKS)}")
    return {name: _CHECKS[name](value, name) for name, value in given.items()}


def to_body(entry: Any) -> dict[str, Any]:
    return {
        name: _WRITERS[name](value) if name in _WRITERS else value
        for name, default in _stored(entry.__class__).items()
        if (value := getattr(entry, name)) != default
    }


def from_body(kind: Callable[..., T], id: str, body: Mapping[str, Any], turn_id: int | None = None) -> T:
    stored = _stored(kind)
    values = {
        name: _READERS[name](value) if name in _READERS else value
        for name, value in body.items()
        if name in stored
    }
    return kind(id=id, turn_id=turn_id, **values)


@cache
def _stored(kind: Any) -> dict[str, object]:
    """The fields of a body, each with its default, which is left out."""
    return {
        each.name: each.default if each.default_factory is MISSING else each.default_factory()
        for each in fields(kind)
        if each.name not in ("id", "turn_id", "access_count", "last_accessed")
    }


def _relation(value: object) -> Relation:
    if isinstance(value, Relation):
        value = astuple(value)
    if isinstance(value, list | tuple) and 2 <= len(value) <= 4:
        value = dict(zip(_RELATION_FIELDS[len(value) == 2 :], value, strict=False))
    if not isinstance(value, Mapping) or not {"type", "target"} <= value.keys() <= set(_RELATION_FIELDS):
        raise UsageError(
            'relations: give each as {"source", "type", "target", "strength"}, or as such a tuple'
        )
    return Relation(
        checks.text(value["source"], "a relation's source") if value.get("source") else "",
        checks.text(value["type"], "a relation's type"),
        checks.text(value["target"], "a relation's target"),
        checks.share(value.get("strength", 1.0), "a relation's strength"),
    )


def _meta(value: object, name: str) -> Any:
    if value is not None and not isinstance(value, Mapping):
        raise UsageError(f"{name}: give a mapping")
    return plain_json(value or {}, name)


_WRITERS: Mapping[str, Callable[[Any], object]] = {
    **dict.fromkeys(_TIMES, datetime.isoformat),
    "access": Access.to_json,
    "relations": lambda relations: list(map(astuple, relations)),
}
_READERS: Mapping[str, Callable[[Any], object]] = {
    **dict.fromkeys(_TIMES, datetime.fromisoformat),
    **dict.fromkeys(("tags", "entities", "participants"), tuple),
    "access": to_access,
    "relations": lambda rows: tuple(Relation(*row) for row in rows),
}
_CHECKS: Mapping[str, Callable[[object, str], object]] = {
    "content": checks.text,
    "type": partial(checks.choice, choices=TYPES),
    "source": checks.text,
    "access": lambda value, name: to_access(value),
    "tags": checks.texts,
    "entities": checks.texts,
    "relations": lambda value, name: tuple(map(_relation, checks.several(value, name))),
    "importance": checks.share,
    "pinned": checks.flag,
    "confidence": checks.share,
    "decay_rate": checks.share,
    "expires_at": checks.time,
    "superseded_by": checks.optional_text,
    "meta": _meta,
}
