"""An index of memory entries by weight, so that the weightiest are found without reading the rest.

A row says that some version of an entry, on some branch, has this rank. The versions have the last word.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Double, bindparam, func, select, tuple_

from ..._base.json import decode
from .database import Database, Statement, matching
from .items import ItemRow
from .schema import items, ranks

RANKED = "memory"
_PINNED = 2

_c = ranks.c
_FIRST_SEQ = select(func.min(items.c.seq)).where(
    items.c.session == bindparam("of"), items.c.kind == RANKED, items.c.key == bindparam("id")
)
_ADD = Statement(
    lambda insert: (
        insert(ranks)
        .values({name: bindparam(name) for name in ("session", "weight", "origin", "key")})
        .values(seq=_FIRST_SEQ.scalar_subquery())
        .on_conflict_do_nothing()
        .inline()
    )
)
_BELOW = Statement(
    select(_c.weight, _c.origin, _c.seq, _c.key)
    .where(
        matching(_c.session),
        tuple_(_c.weight, _c.origin, _c.seq)
        < tuple_(bindparam("weight", type_=Double), bindparam("origin"), bindparam("seq")),
        _c.origin <= bindparam("depth"),
    )
    .order_by(_c.weight.desc(), _c.origin.desc(), _c.seq.desc())
    .limit(bindparam("limit"))
)


class Rank(NamedTuple):
    """Higher is better: the weightier, and then the later."""

    weight: float
    # The depth at which it was stated. Decay and an edit's copies leave it as it is, and so add no row.
    origin: int
    # Of the entry's first version.
    seq: int


TOP = Rank(2.0 * _PINNED, 0, 0)


def weight_of(body: Mapping[str, Any]) -> float:
    """0 for a version that no sheet shows."""
    if body.get("superseded_by") or (body.get("type") == "summary" and not body.get("pinned")):
        return 0
    return float(body.get("importance", 0.5)) + _PINNED * bool(body.get("pinned"))


def origin_of(row: ItemRow) -> int:
    return row.depth if row.since is None else row.since


def add(db: Database, session: int, rows: Iterable[ItemRow]) -> None:
    """For items that have just been stored."""
    ranked = [
        {"weight": weight, "origin": origin_of(row), "key": row.key, "id": row.key}
        for row in rows
        if row.kind == RANKED and row.body is not None and (weight := weight_of(decode(row.body)))
    ]
    if ranked:
        db.run_many(_ADD, [{"session": session, "of": session, **each} for each in ranked])


def below(db: Database, session: int, rank: Rank, depth: int, limit: int) -> list[tuple[Rank, str]]:
    """The next ranks with their entries' ids, of those stated no deeper than ``depth``."""
    rows = db.read(_BELOW, session=session, depth=depth, limit=limit, **rank._asdict())
    return [(Rank(*row[:3]), row[3]) for row in rows]
