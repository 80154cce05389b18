"""The answers to writes that had an idempotency key. Each is stored in its write's transaction."""

import time
from typing import NamedTuple

from sqlalchemy import bindparam, delete, insert, select, tuple_

from .database import Database, Statement, matching
from .erasures import briefly
from .schema import answers

KEPT_SECONDS = 24 * 60 * 60
_EXPIRED_AT_ONCE = 200

_c = answers.c
_FIND = Statement(select(_c.request, _c.body).where(matching(_c.tenant, _c.key)))
_ADD = Statement(insert(answers))
_OLD = select(_c.tenant, _c.key).where(_c.created < bindparam("before")).limit(bindparam("limit"))
_EXPIRE = Statement(delete(answers).where(tuple_(_c.tenant, _c.key).in_(_OLD)))


class Answer(NamedTuple):
    request: str
    body: bytes


def claim(db: Database, tenant: str, key: str) -> Answer | None:
    """The earlier answer, if there is one. Others with this key wait until the transaction ends."""
    db.lock(f"answer {key} of {tenant}")
    rows = db.read(_FIND, tenant=tenant, key=key)
    return Answer(*rows[0]) if rows else None


def add(db: Database, tenant: str, key: str, answer: Answer, session: int | None) -> None:
    db.run(_ADD, tenant=tenant, key=key, session=session, created=time.time(), **answer._asdict())


def expire(db: Database) -> None:
    """A few at a time: after a pause, a whole day's may be due."""
    before, gone = time.time() - KEPT_SECONDS, _EXPIRED_AT_ONCE
    while gone == _EXPIRED_AT_ONCE:
        with briefly(db):
            db.lock("expiry of answers")
            gone = db.run(_EXPIRE, before=before, limit=_EXPIRED_AT_ONCE)
