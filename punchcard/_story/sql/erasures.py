"""Rows that belong to no story: those of one that was deleted or replaced, and of one not finished yet.

A story leaves ``sessions`` in one short transaction, which notes its number here. Its rows are cleared
afterwards, a few at a time, by whichever process comes to it.
"""

import secrets
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sqlalchemy import Double, bindparam, delete, exists, insert, select, tuple_, update

from . import sessions as session_rows
from .database import Database, Statement, insert_if_new, matching
from .schema import answers, asset_uses, assets, erasures, metadata, sessions, uploads, variables
from .scrub import note_deletion
from .sessions import Position, SessionRow

# Every version of a story has a uid that starts with the same so many characters.
UID_PREFIX = 16

_LEASE_SECONDS = 120
_ROWS_PER_STATEMENT = 100
_SECONDS_PER_TRANSACTION = 0.01

_c, _s = erasures.c, sessions.c
_ADD = Statement(insert(erasures))
_DUE = Statement(select(_c.number, _c.tenant, _c.uid).where(_c.until < bindparam("now", type_=Double)))
_GIVE_UP = update(erasures).values(until=0)
_RENEW = Statement(
    update(erasures).where(_c.number == bindparam("copy"), _c.until > 0).values(until=bindparam("end"))
)
_USES = Statement(select(asset_uses.c.digest).where(matching(asset_uses.c.session)))
_USE = insert_if_new(asset_uses)
_DROP_UNUSED_ASSET = Statement(
    delete(assets).where(
        matching(assets.c.tenant, assets.c.digest),
        ~exists().where(
            matching(asset_uses.c.digest), asset_uses.c.session == _s.number, matching(_s.tenant)
        ),
        ~exists().where(
            matching(asset_uses.c.digest),
            asset_uses.c.session == _c.number,
            matching(_c.tenant),
            _c.until > 0,
        ),
    )
)


class Leftover(NamedTuple):
    number: int
    tenant: str
    uid: str


@contextmanager
def briefly(db: Database) -> Iterator[None]:
    """One of a run of transactions. SQLite's writers do not queue, so they are left as long again."""
    with db.write():
        start = time.perf_counter()
        yield
    if db.is_sqlite:
        time.sleep(time.perf_counter() - start)


def remove(db: Database, tenant: str, id: str | None) -> None:
    """Take one story out of the store, or with no ``id`` all that the tenant has."""
    which = (_s.tenant == tenant, *(() if id is None else (_s.id == id,)))

    def take_out() -> None:
        gone = db.read(delete(sessions).where(*which).returning(_s.number, _s.uid, session_rows.ORIGINAL))
        for number, uid, original in gone:
            _leave(db, Leftover(number, tenant, uid), original)

    with db.write():
        take_out()
        if id is None:
            # A new story is either given up here, or has just appeared.
            db.run(_GIVE_UP.where(_c.tenant == tenant, _c.until > 0))
            take_out()
            for table in (variables, uploads, answers):
                db.run(delete(table).where(table.c.tenant == tenant))
            note_deletion(db)


def reserve(db: Database, row: SessionRow) -> SessionRow:
    """A number and a uid for a copy of the story, which nobody sees until ``replace``. Hold its lock."""
    copy = row._replace(number=_new_number(db), uid=row.uid[:UID_PREFIX] + secrets.token_hex(8))
    _lease(db, copy, row.original)
    return copy


def reserve_new(db: Database, tenant: str, seed: str, remember: str | None, of: int | None) -> SessionRow:
    """The same for a new story, until ``publish``. An erasure in the story ``of`` gives it up."""
    with db.write():
        number = _new_number(db)
        row = SessionRow(number, tenant, "?", secrets.token_hex(16), seed, remember, number)
        _lease(db, row, number if of is None else of)
    return row


def publish(db: Database, row: SessionRow, position: Position) -> SessionRow:
    made = session_rows.create(db, row.tenant, row.id, row.seed, row.remember)
    values = {"number": row.number, "uid": row.uid, "everywhere": position.everywhere}
    db.run(update(sessions).where(_s.number == made.number).values(values))
    session_rows.move(db, row.number, position)
    db.run(delete(erasures).where(_c.number == row.number))
    return row


def renew(db: Database, copy: SessionRow) -> bool:
    """Call it in each transaction that writes to the copy. False if it was given up."""
    return bool(db.run(_RENEW, copy=copy.number, end=time.time() + _LEASE_SECONDS))


def give_up(db: Database, copy: SessionRow) -> bool:
    """False if it has become a story."""
    return bool(db.run(_GIVE_UP.where(_c.number == copy.number, _c.uid == copy.uid)))


def replace(db: Database, row: SessionRow, copy: SessionRow, last_item: int, unused: Collection[str]) -> None:
    """Put the copy in the story's place. It has the story's assets, but for the ``unused`` ones."""
    db.run(delete(erasures).where(_c.number == copy.number))
    values = {"number": copy.number, "uid": copy.uid, "original": row.original, "last_item": last_item}
    db.run(update(sessions).where(_s.number == row.number).values(values))
    db.lock(f"assets of {row.tenant}")
    for digest in digests(db, row.number):
        if digest in unused:
            db.run(_DROP_UNUSED_ASSET, tenant=row.tenant, digest=digest)
        else:
            db.run(_USE, session=copy.number, digest=digest)
    if not row.id:
        # The answers that quote the tenant's own memories name no session.
        db.run(delete(answers).where(answers.c.tenant == row.tenant, answers.c.session.is_(None)))
    _leave(db, Leftover(row.number, row.tenant, row.uid), row.original)


def digests(db: Database, session: int) -> list[str]:
    return [digest for (digest,) in db.read(_USES, session=session)]


def clear(db: Database, drop_files: Callable[[str], None]) -> bool:
    """Delete the rows of every leftover, and by its uid its files. False if there was none."""
    due = [Leftover(*row) for row in db.read(_DUE, now=time.time())]
    for each in due:
        if db.run(_GIVE_UP.where(_c.number == each.number, _c.until < time.time())):
            drop_files(each.uid)
            while not _clear_some(db, each):
                pass
    return bool(due)


def _new_number(db: Database) -> int:
    number = session_rows.create(db, "", secrets.token_hex(16), "", None).number
    db.run(delete(sessions).where(_s.number == number))
    return number


def _lease(db: Database, row: SessionRow, original: int) -> None:
    until = time.time() + _LEASE_SECONDS
    db.run(_ADD, number=row.number, tenant=row.tenant, uid=row.uid, original=original, until=until)


def _leave(db: Database, leftover: Leftover, original: int) -> None:
    # Another process's copy of this story holds what is being erased.
    db.run(_GIVE_UP.where(_c.original == original))
    db.run(_ADD, **leftover._asdict(), original=original, until=0)
    db.run(delete(answers).where(answers.c.session == leftover.number))


def _clear_some(db: Database, leftover: Leftover) -> bool:
    """True once nothing is left."""
    with briefly(db):
        db.lock(f"leftover {leftover.number}")
        end = time.perf_counter() + _SECONDS_PER_TRANSACTION
        for table in metadata.tables.values():
            if "session" in table.c and table is not asset_uses:
                some = select(*table.primary_key).where(table.c.session == leftover.number)
                drop = delete(table).where(tuple_(*table.primary_key).in_(some.limit(_ROWS_PER_STATEMENT)))
                while db.run(drop):
                    if time.perf_counter() > end:
                        return False
        db.lock(f"assets of {leftover.tenant}")
        for digest in digests(db, leftover.number):
            db.run(_DROP_UNUSED_ASSET, tenant=leftover.tenant, digest=digest)
        db.run(delete(asset_uses).where(asset_uses.c.session == leftover.number))
        db.run(delete(erasures).where(_c.number == leftover.number))
        note_deletion(db)
    return True
