"""Rows that are anchored to a turn. None is ever changed: a new version is a new row."""

from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import NamedTuple

from sqlalchemy import bindparam, func, insert, or_, select, tuple_

from .database import Database, Statement, matching
from .schema import items

MOST_DEPTHS = 32
_KEYS_AT_ONCE = 32
_LAST_SEQ = 2**31 - 1

_c = items.c
_INSERT = Statement(insert(items))
_NEXT_KIND = Statement(
    select(_c.kind).where(matching(_c.session), _c.kind > bindparam("kind")).order_by(_c.kind).limit(1)
)


class ItemRow(NamedTuple):
    seq: int
    kind: str
    key: str
    turn: int
    depth: int
    since: int | None
    body: bytes | None


_ROWS = select(*(_c[name] for name in ItemRow._fields)).where(matching(_c.session))
_OF_KIND = _ROWS.where(matching(_c.kind))
_ONE = Statement(_ROWS.where(matching(_c.seq)))
_LATER = _ROWS.where(_c.seq > bindparam("after")).order_by(_c.seq).limit(bindparam("limit"))
_AFTER = Statement(_LATER)
# The concatenation keeps the planner on the primary key, which is already in order.
_KIND = _c.kind.concat("")
_TWO_KINDS_AFTER = Statement(_LATER.where(or_(bindparam("one") == _KIND, bindparam("other") == _KIND)))
_OF_KEY = _OF_KIND.where(matching(_c.key)).order_by(_c.seq.desc())
_VERSIONS = Statement(_OF_KEY)
_KEYS = [bindparam(f"key{place}", type_=_c.key.type) for place in range(_KEYS_AT_ONCE)]
_VERSIONS_OF_MANY = Statement(_OF_KIND.where(_c.key.in_(_KEYS)))
_VERSIONS_BEFORE = Statement(_OF_KEY.where(_c.seq < bindparam("before")).limit(bindparam("limit")))
_DEEPEST = Statement(
    _OF_KIND.where(tuple_(_c.depth, _c.seq) < tuple_(bindparam("depth"), bindparam("seq")))
    .order_by(_c.depth.desc(), _c.seq.desc())
    .limit(bindparam("limit"))
)
_BETWEEN = Statement(
    select(_c.key)
    .where(matching(_c.session, _c.kind), _c.depth.between(bindparam("low"), bindparam("high")))
    .limit(bindparam("limit"))
)
_SPANNING = Statement(
    _OF_KIND.where(_c.depth.between(bindparam("low"), bindparam("high")), _c.since < bindparam("low"))
)
_DRAWN_FROM = Statement(
    select(_c.turn, _c.key).where(
        matching(_c.session, _c.kind),
        _c.depth.in_([bindparam(f"depth{place}") for place in range(MOST_DEPTHS)]),
        _c.since == _c.depth,
    )
)


def add_many(db: Database, session: int, rows: Sequence[ItemRow]) -> None:
    if rows:
        db.run_many(_INSERT, [{"session": session, **row._asdict()} for row in rows])


def item_at(db: Database, session: int, seq: int) -> ItemRow | None:
    rows = db.read(_ONE, session=session, seq=seq)
    return ItemRow(*rows[0]) if rows else None


def after(db: Database, session: int, seq: int, limit: int) -> list[ItemRow]:
    return [ItemRow(*row) for row in db.read(_AFTER, session=session, after=seq, limit=limit)]


def items_after(db: Database, session: int, kinds: Sequence[str], seq: int, limit: int) -> list[ItemRow]:
    """Of two kinds, on every branch, in the order written."""
    one, other = kinds
    rows = db.read(_TWO_KINDS_AFTER, session=session, one=one, other=other, after=seq, limit=limit)
    return [ItemRow(*row) for row in rows]


def _newest_of_many() -> Statement:
    """The other kind's rows supply the keys, so that each key's newest is one step in the index."""
    owner, version = items.alias().c, items.alias().c
    newest = select(func.max(version.seq)).where(
        matching(version.session, version.kind), version.key == owner.key
    )
    owned = matching(owner.session), owner.kind == bindparam("of"), owner.key.in_(_KEYS)
    return Statement(_ROWS.where(_c.seq.in_(select(newest.scalar_subquery()).where(*owned))))


_NEWEST_OF_MANY = _newest_of_many()


def versions(db: Database, session: int, kind: str, key: str) -> list[ItemRow]:
    """On every branch, newest first."""
    return [ItemRow(*row) for row in db.read(_VERSIONS, session=session, kind=kind, key=key)]


def versions_of_many(db: Database, session: int, kind: str, keys: Sequence[str]) -> Iterator[ItemRow]:
    """On every branch, in no order."""
    return _of_many(db, _VERSIONS_OF_MANY, keys, session=session, kind=kind)


def newest_of_many(db: Database, session: int, kind: str, keys: Sequence[str], of: str) -> Iterator[ItemRow]:
    """On any branch, the newest version of each key that also has an item of the kind ``of``."""
    return _of_many(db, _NEWEST_OF_MANY, keys, session=session, kind=kind, of=of)


def _of_many(db: Database, statement: Statement, keys: Sequence[str], **given: object) -> Iterator[ItemRow]:
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        padded = [*keys[start : start + _KEYS_AT_ONCE], *[keys[start]] * _KEYS_AT_ONCE][:_KEYS_AT_ONCE]
        values = {f"key{place}": key for place, key in enumerate(padded)}
        yield from starmap(ItemRow, db.read(statement, **given, **values))


def newest_versions(db: Database, session: int, kind: str, key: str) -> Iterator[ItemRow]:
    """On every branch, newest first, read only as far as they are wanted."""
    before, limit = _LAST_SEQ, 2
    while rows := db.read(_VERSIONS_BEFORE, session=session, kind=kind, key=key, before=before, limit=limit):
        yield from (ItemRow(*row) for row in rows)
        before, limit = rows[-1][0], min(limit * 4, 1024)


def deepest(db: Database, session: int, kind: str, before: tuple[int, int], limit: int) -> list[ItemRow]:
    """On every branch, by falling ``(depth, seq)``."""
    rows = db.read(_DEEPEST, session=session, kind=kind, depth=before[0], seq=before[1], limit=limit)
    return [ItemRow(*row) for row in rows]


def keys_between(db: Database, session: int, kind: str, low: int, high: int, limit: int) -> list[str]:
    """One for each version at these depths, both included, on every branch."""
    return [key for (key,) in db.read(_BETWEEN, session=session, kind=kind, low=low, high=high, limit=limit)]


def spanning(db: Database, session: int, kind: str, depth: int, within: int) -> list[ItemRow]:
    """On every branch, those with sources both at ``depth`` and at most ``within`` turns after it."""
    rows = db.read(_SPANNING, session=session, kind=kind, low=depth + 1, high=depth + within)
    return [ItemRow(*row) for row in rows]


def kinds(db: Database, session: int) -> list[str]:
    """Hops along the index, where DISTINCT would read every row."""
    found = [""]
    while rows := db.read(_NEXT_KIND, session=session, kind=found[-1]):
        found.append(rows[0][0])
    return found[1:]


def sole_sources(db: Database, session: int, kind: str, depths: Sequence[int]) -> set[int]:
    """The turns at these depths, on every branch, that are the one source of an item of this kind."""
    return {turn for turn, _ in drawn_from(db, session, kind, depths)}


def drawn_from(db: Database, session: int, kind: str, depths: Sequence[int]) -> list[tuple[int, str]]:
    """Each of the ``sole_sources`` with the key of each such item."""
    padded = [*depths, *[-1] * (MOST_DEPTHS - len(depths))]
    values = {f"depth{place}": depth for place, depth in enumerate(padded)}
    return [(turn, key) for turn, key in db.read(_DRAWN_FROM, session=session, kind=kind, **values)]
