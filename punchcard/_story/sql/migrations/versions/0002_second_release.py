"""Memory entries are ranked for the sheet, and a session has a shared key and a setup for every branch.

A session also has the host's metadata, and the time when it was last played.
Turns may also hold pictures, tool calls and reasoning marks, which an older release would misread.
"""

import json
import time
from datetime import datetime

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_PAGE = sa.text(
    "SELECT session, seq, key, coalesce(since, depth), body, (SELECT min(first.seq) FROM items first"
    " WHERE first.session = items.session AND first.kind = items.kind AND first.key = items.key)"
    " FROM items WHERE (session, seq) > (:session, :seq) AND kind = 'memory' AND body IS NOT NULL"
    " ORDER BY session, seq LIMIT 1000"
)
_RANK = sa.text("INSERT INTO ranks VALUES (:session, :weight, :origin, :seq, :key) ON CONFLICT DO NOTHING")
_LAST_TURNS = sa.text(
    "SELECT number, body FROM sessions JOIN turns ON session = number AND turns.id = last_turn"
    " WHERE number > :after ORDER BY number LIMIT 200"
)
_PLAYED = sa.text("UPDATE sessions SET updated_at = :at WHERE number = :number")


def upgrade() -> None:
    op.add_column("sessions", sa.Column("remember", sa.Text(), nullable=True))
    op.add_column("sessions", sa.Column("everywhere", sa.LargeBinary(), nullable=True))
    op.create_index("sessions_by_remember", "sessions", ["tenant", "remember"])
    _add_listing()
    op.create_table(
        "ranks",
        sa.Column("session", sa.Integer(), nullable=False),
        sa.Column("weight", sa.Double(), nullable=False),
        sa.Column("origin", sa.Integer(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("session", "weight", "origin", "seq"),
    )
    connection, after = op.get_bind(), {"session": -1, "seq": 0}
    while rows := connection.execute(_PAGE, after).all():
        ranks = [
            {"session": session, "weight": weight, "origin": origin, "seq": first, "key": key}
            for session, _, key, origin, body, first in rows
            if (weight := _weight(bytes(body)))
        ]
        if ranks:
            connection.execute(_RANK, ranks)
        after = {"session": rows[-1][0], "seq": rows[-1][1]}


def _add_listing() -> None:
    op.add_column("sessions", sa.Column("meta", sa.LargeBinary(), nullable=True))
    op.add_column("sessions", sa.Column("cards", sa.LargeBinary(), nullable=True))
    op.add_column("sessions", sa.Column("updated_at", sa.BigInteger(), nullable=False, server_default="0"))
    connection, after, now = op.get_bind(), -1, time.time()
    while rows := connection.execute(_LAST_TURNS, {"after": after}).all():
        connection.execute(_PLAYED, [{"number": row[0], "at": _played(bytes(row[1]), now)} for row in rows])
        after = rows[-1][0]
    op.create_index("sessions_by_play", "sessions", ["tenant", "updated_at", "number"])


def _played(body: bytes, now: float) -> int:
    """A turn may be dated by the story's calendar, and must not stay ahead of those played later."""
    try:
        at = datetime.fromisoformat(json.loads(body.decode("utf-8", "surrogatepass"))["at"])
        return round(min(max(at.timestamp(), 0), now) * 1e6)
    except (ValueError, TypeError, KeyError):
        return 0


def _weight(body: bytes) -> float:
    """A damaged entry is left for ``punchcard check`` to name."""
    try:
        entry = json.loads(body.decode("utf-8", "surrogatepass"))
        is_shown = not entry.get("superseded_by") and entry.get("type") != "summary"
        return float(entry.get("importance", 0.5)) if is_shown else 0
    except (ValueError, TypeError, AttributeError):
        return 0
