"""Finds the turns that items were drawn from."""

from collections.abc import Sequence

from sqlalchemy import bindparam, select

from .database import Database, Statement
from .schema import items

MOST_DEPTHS = 32

_c = items.c
_DRAWN_FROM = Statement(
    select(_c.turn).where(
        _c.session == bindparam("session"),
        _c.kind == bindparam("kind"),
        _c.depth.in_([bindparam(f"depth{place}") for place in range(MOST_DEPTHS)]),
        _c.since == _c.depth,
    )
)


def sole_sources(db: Database, session: int, kind: str, depths: Sequence[int]) -> set[int]:
    """The turns at these depths, on every branch, that are the one source of an item of this kind."""
    padded = [*depths, *[-1] * (MOST_DEPTHS - len(depths))]
    values = {f"depth{place}": depth for place, depth in enumerate(padded)}
    return {turn for (turn,) in db.read(_DRAWN_FROM, session=session, kind=kind, **values)}
