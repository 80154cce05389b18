"""The row of each session, and the leases that let one process at a time run its background jobs."""

import secrets
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Double, bindparam, delete, func, literal_column, select, update

from ...errors import ConflictError
from .database import Database, Statement, matching, upsert
from .schema import leases, ranks, sessions

ROOT = 0

_c = sessions.c
ORIGINAL = func.coalesce(_c.original, _c.number)
_ROWS = select(_c.number, _c.tenant, _c.id, _c.uid, _c.seed, _c.remember, ORIGINAL)
_FIND = Statement(_ROWS.where(matching(_c.tenant, _c.id)))
_LIST = Statement(
    _ROWS.where(matching(_c.tenant), bindparam("after") < ORIGINAL)
    .order_by(ORIGINAL)
    .limit(bindparam("limit"))
)
_EVERY = Statement(_ROWS.order_by(_c.number))
_CREATE = Statement(
    lambda insert: (
        insert(sessions)
        .values(head=ROOT, last_turn=-1, last_item=0)
        .values({name: bindparam(name) for name in ("tenant", "id", "uid", "seed", "remember")})
        .on_conflict_do_nothing()
        .returning(_c.number)
    )
)
_WHERE_IT_STANDS = (_c.head, _c.last_turn, _c.last_item, _c.everywhere)
_POSITION = select(*_WHERE_IT_STANDS).where(_c.number == bindparam("session"))
_WITH_POSITION = _ROWS.add_columns(*_WHERE_IT_STANDS).where(_c.last_item > 0)
_FIND_WITH_POSITION = Statement(_WITH_POSITION.where(matching(_c.tenant, _c.id)))
_WEIGHTIEST = select(func.max(ranks.c.weight)).where(ranks.c.session == _c.number).scalar_subquery()
_SHARING = Statement(
    _WITH_POSITION.where(matching(_c.tenant, _c.remember), _c.number != bindparam("session"))
    .order_by(_WEIGHTIEST.desc().nulls_last(), ORIGINAL.desc())
    .limit(bindparam("limit"))
)
_SET_EVERYWHERE = Statement(
    update(sessions).where(_c.number == bindparam("session")).values(everywhere=bindparam("body"))
)
_READ, _LOCK = Statement(_POSITION), Statement(_POSITION.with_for_update())
_MOVE = Statement(
    update(sessions)
    .where(_c.number == bindparam("session"))
    .values(head=bindparam("to"), last_turn=bindparam("turn"), last_item=bindparam("item"))
)
_TAKE_LEASE = upsert(
    leases,
    (leases.c.holder == literal_column("excluded.holder"))
    | (leases.c.until < bindparam("now", type_=Double)),
)
_RELEASE = Statement(delete(leases).where(matching(leases.c.session, leases.c.job, leases.c.holder)))


class SessionRow(NamedTuple):
    number: int
    tenant: str
    id: str
    uid: str
    seed: str
    remember: str | None
    # The number that it was made with. An erasure gives it a new one, and a new uid.
    original: int


class Position(NamedTuple):
    head: int
    last_turn: int
    last_item: int
    everywhere: bytes | None


def create(db: Database, tenant: str, id: str, seed: str, remember: str | None) -> SessionRow:
    uid = secrets.token_hex(16)
    with db.write():
        created = db.read(_CREATE, tenant=tenant, id=id, uid=uid, seed=seed, remember=remember)
    if not created:
        raise ConflictError(f"there is already a session with the id {id!r}")
    return SessionRow(created[0][0], tenant, id, uid, seed, remember, created[0][0])


def find(db: Database, tenant: str, id: str) -> SessionRow | None:
    rows = db.read(_FIND, tenant=tenant, id=id)
    return SessionRow(*rows[0]) if rows else None


def of_tenant(db: Database, tenant: str, *, after: int = 0, limit: int = 2**31 - 1) -> list[SessionRow]:
    return [SessionRow(*row) for row in db.read(_LIST, tenant=tenant, after=after, limit=limit)]


def of_every_tenant(db: Database) -> list[SessionRow]:
    return [SessionRow(*row) for row in db.read(_EVERY)]


def position(db: Database, session: int, *, lock: bool = False) -> Position | None:
    """With ``lock``, other writers of this session wait until the transaction ends."""
    rows = db.read(_LOCK if lock else _READ, session=session)
    return Position(*rows[0]) if rows else None


def with_position(db: Database, tenant: str, id: str) -> tuple[SessionRow, Position] | None:
    """None for a session with no items, too."""
    rows = db.read(_FIND_WITH_POSITION, tenant=tenant, id=id)
    return _with_position(rows[0]) if rows else None


def sharing(db: Database, row: SessionRow, limit: int) -> list[tuple[SessionRow, Position]]:
    """The tenant's other stories with the same key: by their weightiest entry, and then newest first."""
    if row.remember is None:
        return []
    rows = db.read(_SHARING, tenant=row.tenant, remember=row.remember, session=row.number, limit=limit)
    return list(map(_with_position, rows))


def _with_position(row: Sequence[Any]) -> tuple[SessionRow, Position]:
    split = len(SessionRow._fields)
    return SessionRow(*row[:split]), Position(*row[split:])


def set_everywhere(db: Database, session: int, body: bytes) -> None:
    db.run(_SET_EVERYWHERE, session=session, body=body)


def move(db: Database, session: int, to: Position) -> None:
    db.run(_MOVE, session=session, to=to.head, turn=to.last_turn, item=to.last_item)


def take_lease(db: Database, session: int, job: str, holder: str, seconds: float) -> bool:
    """Take or renew the lease. A killed holder's lease runs out by itself."""
    now = time.time()
    return bool(db.run(_TAKE_LEASE, session=session, job=job, holder=holder, until=now + seconds, now=now))


def release_lease(db: Database, session: int, job: str, holder: str) -> None:
    db.run(_RELEASE, session=session, job=job, holder=holder)
