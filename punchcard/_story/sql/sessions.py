"""The row of each session, and the leases that let one process at a time run its background jobs."""

import secrets
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    Double,
    Integer,
    bindparam,
    case,
    delete,
    func,
    literal_column,
    select,
    tuple_,
    update,
)

from ..._base.json import decode, encode
from ...errors import ConflictError
from .database import Database, Statement, matching, upsert
from .schema import leases, ranks, sessions

ROOT = 0
_UIDS_AT_ONCE = 1000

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
_UIDS = Statement(
    select(_c.number, _c.uid)
    .where(_c.number > bindparam("after"))
    .order_by(_c.number)
    .limit(bindparam("limit"))
)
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
    # Background work adds only items, and that is not play.
    .values(
        updated_at=case(
            ((_c.head == bindparam("to")) & (_c.last_turn == bindparam("turn")), _c.updated_at),
            else_=bindparam("now", type_=BigInteger),
        )
    )
)
_LAST_PLAYED = Statement(
    _ROWS.add_columns(_c.meta, _c.cards, _c.updated_at)
    .where(
        matching(_c.tenant),
        _c.id != bindparam("but"),
        tuple_(_c.updated_at, _c.number)
        < tuple_(bindparam("time", type_=BigInteger), bindparam("before", type_=Integer)),
    )
    .order_by(_c.updated_at.desc(), _c.number.desc())
    .limit(bindparam("limit"))
)
_THIS = _c.number == bindparam("session")
_META = Statement(select(_c.meta).where(_THIS))
_SET_META = Statement(update(sessions).where(_THIS).values(meta=bindparam("body")))
_SET_CARDS = Statement(update(sessions).where(_THIS).values(cards=bindparam("body")))
_DOUBT_CARDS = Statement(
    update(sessions).where(_THIS, _c.cards != bindparam("body")).values(cards=literal_column("NULL"))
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


class Listed(NamedTuple):
    row: SessionRow
    meta: bytes | None
    cards: bytes | None
    updated_at: int


def create(db: Database, tenant: str, id: str, seed: str, remember: str | None) -> SessionRow:
    uid = secrets.token_hex(16)
    with db.write():
        created = db.read(_CREATE, tenant=tenant, id=id, uid=uid, seed=seed, remember=remember)
    if not created:
        raise _taken(id)
    return SessionRow(created[0][0], tenant, id, uid, seed, remember, created[0][0])


def check_free(db: Database, tenant: str, id: str) -> None:
    if find(db, tenant, id) is not None:
        raise _taken(id)


def _taken(id: str) -> ConflictError:
    return ConflictError(f"there is already a session with the id {id!r}")


def find(db: Database, tenant: str, id: str) -> SessionRow | None:
    rows = db.read(_FIND, tenant=tenant, id=id)
    return SessionRow(*rows[0]) if rows else None


def of_tenant(db: Database, tenant: str, *, after: int = 0, limit: int = 2**31 - 1) -> list[SessionRow]:
    return [SessionRow(*row) for row in db.read(_LIST, tenant=tenant, after=after, limit=limit)]


def of_every_tenant(db: Database) -> list[SessionRow]:
    return [SessionRow(*row) for row in db.read(_EVERY)]


def uids(db: Database) -> Iterator[str]:
    """Of every tenant's sessions, a page at a time, so that no other call waits for all of them."""
    after = 0
    while rows := db.read(_UIDS, after=after, limit=_UIDS_AT_ONCE):
        yield from (uid for _, uid in rows)
        after = rows[-1][0]


def last_played(
    db: Database, tenant: str, but: str, before: tuple[int, int] | None, limit: int
) -> list[Listed]:
    """``before`` is the time and the number of the last one on the page before."""
    at, number = before or (2**63 - 1, 0)
    rows = db.read(_LAST_PLAYED, tenant=tenant, but=but, time=at, before=number, limit=limit)
    return [Listed(SessionRow(*row[:-3]), *row[-3:]) for row in rows]


def meta(db: Database, session: int) -> Any:
    rows = db.read(_META, session=session)
    return decode(rows[0][0]) if rows and rows[0][0] else None


def set_meta(db: Database, session: int, meta: Any) -> None:
    db.run(_SET_META, session=session, body=None if meta is None else encode(meta))


def set_cards(db: Database, session: int, names: list[str]) -> None:
    """For a new story, whose every turn has these."""
    db.run(_SET_CARDS, session=session, body=encode(names))


def note_cards(db: Database, session: int, names: list[str]) -> None:
    """Some turn now has these. If others have others, a listing must look at the head from now on."""
    db.run(_DOUBT_CARDS, session=session, body=encode(names))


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
    db.run(
        _MOVE, session=session, to=to.head, turn=to.last_turn, item=to.last_item, now=time.time_ns() // 1000
    )


def take_lease(db: Database, session: int, job: str, holder: str, seconds: float) -> bool:
    """Take or renew the lease. A killed holder's lease runs out by itself."""
    now = time.time()
    return bool(db.run(_TAKE_LEASE, session=session, job=job, holder=holder, until=now + seconds, now=now))


def release_lease(db: Database, session: int, job: str, holder: str) -> None:
    db.run(_RELEASE, session=session, job=job, holder=holder)
