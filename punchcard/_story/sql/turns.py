"""Turns and their keyframes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Integer, LargeBinary, bindparam, delete, func, insert, literal, select

from .database import Database, Statement, insert_if_new, matching
from .schema import keyframes, sessions, turns

_c = turns.c
_OURS = matching(_c.session)
_COLUMNS = (_c.id, _c.parent, _c.depth, _c.trail, _c.body)
_ROWS = select(*_COLUMNS).where(_OURS)
_INSERT = Statement(insert(turns))
_ONE = Statement(_ROWS.where(matching(_c.id)))
_LATER = _ROWS.where(_c.id > bindparam("after")).order_by(_c.id).limit(bindparam("limit"))
_AFTER = Statement(_LATER)
_CHILDREN = Statement(_LATER.where(matching(_c.parent)))
_ONE_KEYFRAME = matching(keyframes.c.session, keyframes.c.turn)
_KEYFRAME = Statement(select(keyframes.c.body).where(_ONE_KEYFRAME))
_DROP_KEYFRAME = Statement(delete(keyframes).where(_ONE_KEYFRAME))
_ADD_KEYFRAME = insert_if_new(keyframes)
# Selecting from sessions keeps a late keyframe of a deleted session out of the store.
_PUT_KEYFRAME = Statement(
    insert(keyframes).from_select(
        ["session", "turn", "body"],
        select(sessions.c.number, bindparam("turn", type_=Integer), bindparam("body", type_=LargeBinary))
        .where(sessions.c.number == bindparam("session"))
        .with_for_update(),
    )
)


class TurnRow(NamedTuple):
    id: int
    parent: int | None
    depth: int
    trail: bytes | None
    body: bytes


def _ancestry() -> Statement:
    first = select(*_COLUMNS, literal(1, Integer).label("step")).where(_OURS, matching(_c.id))
    chain = first.cte("chain", recursive=True)
    chain = chain.union_all(
        select(*_COLUMNS, chain.c.step + 1).where(
            _OURS, _c.id == chain.c.parent, chain.c.step < bindparam("limit")
        )
    )
    return Statement(select(*(chain.c[column.name] for column in _COLUMNS)).order_by(chain.c.step))


_ANCESTRY = _ancestry()


def add(db: Database, session: int, row: TurnRow) -> None:
    db.run(_INSERT, session=session, **row._asdict())


def add_many(db: Database, session: int, rows: Sequence[TurnRow]) -> None:
    if rows:
        db.run_many(_INSERT, [{"session": session, **row._asdict()} for row in rows])


def find(db: Database, session: int, id: int) -> TurnRow | None:
    rows = db.read(_ONE, session=session, id=id)
    return TurnRow(*rows[0]) if rows else None


def ancestry(db: Database, session: int, id: int, limit: int) -> list[TurnRow]:
    """The turn and its nearest ancestors, newest first."""
    if limit == 1:
        return [TurnRow(*row) for row in db.read(_ONE, session=session, id=id)]
    return [TurnRow(*row) for row in db.read(_ANCESTRY, session=session, id=id, limit=limit)]


def children(db: Database, session: int, parent: int, after: int, limit: int) -> list[TurnRow]:
    rows = db.read(_CHILDREN, session=session, parent=parent, after=after, limit=limit)
    return [TurnRow(*row) for row in rows]


def after(db: Database, session: int, id: int, limit: int) -> list[TurnRow]:
    """Turns of every branch, in the order written."""
    return [TurnRow(*row) for row in db.read(_AFTER, session=session, after=id, limit=limit)]


def forks(db: Database, session: int, ids: Sequence[int]) -> set[int]:
    """Those of the turns that have more than one child."""
    found = set[int]()
    for start in range(0, len(ids), 500):
        query = select(_c.parent).where(_c.session == session, _c.parent.in_(ids[start : start + 500]))
        found.update(id for (id,) in db.read(query.group_by(_c.parent).having(func.count() > 1)))
    return found


def newest_descendant(db: Database, session: int, id: int) -> int:
    """The turn itself, if it has none."""
    family = select(_c.id).where(_c.session == session, _c.id == id).cte("family", recursive=True)
    family = family.union_all(select(_c.id).where(_c.session == session, _c.parent == family.c.id))
    return int(db.read(select(func.max(family.c.id)))[0][0])


def ancestor_indexes(db: Database, session: int, ids: Sequence[int]) -> dict[int, bytes]:
    query = select(_c.id, _c.trail).where(_c.session == session, _c.id.in_(ids))
    return dict(db.read(query))


def keyframe(db: Database, session: int, turn: int) -> bytes | None:
    rows = db.read(_KEYFRAME, session=session, turn=turn)
    return rows[0][0] if rows else None


def add_keyframes(db: Database, session: int, bodies: Mapping[int, bytes]) -> None:
    """For turns that nobody else can see yet."""
    if bodies:
        db.run_many(_ADD_KEYFRAME, [{"session": session, "turn": id, "body": bodies[id]} for id in bodies])


def put_keyframe(db: Database, session: int, turn: int, body: bytes) -> None:
    with db.write():
        db.lock(f"keyframes of {session}")
        db.run(_DROP_KEYFRAME, session=session, turn=turn)
        db.run(_PUT_KEYFRAME, session=session, turn=turn, body=body)
