"""A tenant's stories, last played first."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from .._base.json import decode
from .._base.page import check_page
from .._memory.repository import TENANT_SESSION
from .._story import Store, Timeline
from .._story.sql import sessions
from ..errors import NotFoundError, UsageError

_CURSOR = re.compile(r"([0-9]{1,18})-([0-9]{1,10})")
_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True, slots=True, kw_only=True)
class ListedSession:
    """`cards` are the names at the head. `updated_at` is when a turn was last added or the head moved."""

    id: str
    meta: Any
    cards: list[str]
    updated_at: datetime


@dataclass(frozen=True)
class SessionPage:
    """`next` is the `cursor` of the following page, or null on the last."""

    items: list[ListedSession]
    next: str | None


def list_sessions(store: Store, tenant: str, cursor: object, limit: int) -> SessionPage:
    check_page(None, limit)
    before = None
    if cursor is not None:
        if not (parts := isinstance(cursor, str) and _CURSOR.fullmatch(cursor)):
            raise UsageError("cursor: give the next of the page before")
        before = int(parts[1]), min(int(parts[2]), 2**31 - 1)
    found = sessions.last_played(store.db, tenant, TENANT_SESSION, before, limit + 1)
    items = []
    for row, meta, cards, updated_at in found[:limit]:
        try:
            names = decode(cards) if cards else _cards_at_head(Timeline(store, row))
        except NotFoundError:  # It was deleted meanwhile.
            continue
        time = _EPOCH + timedelta(microseconds=updated_at)
        items.append(ListedSession(id=row.id, meta=meta and decode(meta), cards=names, updated_at=time))
    last = found[limit - 1] if found[limit:] else None
    return SessionPage(items, last and f"{last.updated_at}-{last.row.number}")


def _cards_at_head(timeline: Timeline) -> list[str]:
    return list(timeline.setup(timeline.head()).cards)
