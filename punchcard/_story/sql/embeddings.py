"""Embeddings, by the digest of their text and by model. They go when their session does."""

from collections.abc import Iterator, Mapping, Sequence

from sqlalchemy import bindparam, delete, select

from . import sessions
from .database import Database, Statement, insert_if_new, matching
from .schema import vectors

_PAGE = 2_000

_c = vectors.c
_ROWS = select(_c.digest, _c.vector).where(matching(_c.session, _c.model))
_ONE = Statement(_ROWS.where(matching(_c.digest)))
_PAGE_FROM = Statement(_ROWS.where(_c.digest >= bindparam("first")).order_by(_c.digest).limit(_PAGE))
_ANY = Statement(_ROWS.limit(1))
_DROP = Statement(delete(vectors).where(matching(_c.session, _c.model)))
_PUT = insert_if_new(vectors)


def find(db: Database, session: int, model: str, digests: Sequence[int]) -> dict[int, bytes]:
    rows = (row for digest in digests for row in db.read(_ONE, session=session, model=model, digest=digest))
    return {digest: bytes(vector) for digest, vector in rows}


def pages(db: Database, session: int, model: str) -> Iterator[dict[int, bytes]]:
    """All of them, by rising digest."""
    first = -(2**63)
    while rows := db.read(_PAGE_FROM, session=session, model=model, first=first):
        yield {digest: bytes(vector) for digest, vector in rows}
        if len(rows) < _PAGE:
            return
        first = rows[-1][0]


def put(db: Database, session: int, model: str, made: Mapping[int, bytes]) -> None:
    """Does nothing if the session was deleted while they were being made."""
    rows = [{"session": session, "model": model, "digest": key, "vector": made[key]} for key in sorted(made)]
    with db.write(session):
        if sessions.position(db, session, lock=True) is not None:
            db.run_many(_PUT, rows)


def drop(db: Database, session: int, model: str) -> None:
    if db.read(_ANY, session=session, model=model):
        with db.write():
            db.run(_DROP, session=session, model=model)
