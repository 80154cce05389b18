"""One branch of a story and its Change Log, a window at a time. Looking never moves the head."""

from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query

from ... import HOST, Access, Change, Page, Rejection, Turn
from ..calls import Actor, Reads, SessionId, to_actor
from ..wire import Json, Limit

router = APIRouter(prefix="/sessions/{session}")

_EXCERPT = 480
_LOG_PAGE = 20
_MOST_READ = 5000


@dataclass
class Row:
    """``siblings`` are the ids of its parent's children; ``seen`` is whether the actor may know it."""

    id: int
    depth: int
    role: str | None
    speaker: str
    excerpt: str
    siblings: list[int]
    route: str | None
    hidden: bool
    secret: bool
    seen: bool


@router.get("/rows")
def list_rows(
    caller: Reads,
    id: SessionId,
    tip: int,
    start: Annotated[int, Query(ge=0)],
    limit: Limit,
    actor: Actor = None,
) -> Json:
    session = caller.runtime.session(id)
    end = min(start + limit - 1, session.turn(tip).depth)
    sees = cache(lambda access: session.can_access(to_actor(actor), access, at=tip))

    def row(turn: Turn) -> Row:
        siblings = [turn] if turn.parent is None else session.children(turn.parent)
        return Row(
            id=turn.id,
            depth=turn.depth,
            role=turn.role,
            speaker=_heading(turn),
            excerpt=_excerpt(turn.action or session.tree.describe(turn.id)),
            siblings=[sibling.id for sibling in siblings],
            route=turn.route,
            hidden=turn.hidden,
            secret=turn.access != Access(),
            seen=sees(turn.access),
        )

    turns = islice(session.tree.ancestors(at=tip, depth=end), max(end - start + 1, 0))
    return Json([row(turn) for turn in turns][::-1])


@dataclass
class LogEntry:
    """``withheld`` counts the changes and rejected commands that the actor may not know."""

    id: int
    speaker: str
    excerpt: str
    changes: list[Change]
    rejected: list[Rejection]
    withheld: int


@router.get("/changes")
def list_changes(
    caller: Reads, id: SessionId, at: int, actor: Actor = None, cursor: int | None = None
) -> Json:
    """The Change Log up to ``at`` as an actor may know it, newest first."""
    session, viewer = caller.runtime.session(id), to_actor(actor)
    entries: list[LogEntry] = []
    for read, turn in enumerate(session.tree.ancestors(at=at if cursor is None else cursor)):
        if not (turn.changes or turn.rejected or read == _MOST_READ):
            continue
        if len(entries) == _LOG_PAGE or read == _MOST_READ:
            return Json(Page(entries, turn.id))
        changes = session.changes(turn.id, actor=viewer, at=at)
        rejected = turn.rejected if viewer in (HOST, turn.speaker) else []
        withheld = (
            sum(each.path not in {known.path for known in changes} for each in turn.changes)
            + len(turn.rejected)
            - len(rejected)
        )
        text = session.tree.describe(turn.id) if session.can_access(viewer, turn.access, at=at) else ""
        entries.append(LogEntry(turn.id, _heading(turn), _excerpt(text), changes, rejected, withheld))
    return Json(Page(entries, None))


def _heading(turn: Turn) -> str:
    return turn.speaker or ("Start" if turn.parent is None else "Action" if turn.action else "No message")


def _excerpt(text: str) -> str:
    return text if len(text) <= _EXCERPT else f"{text[:_EXCERPT]}…"
