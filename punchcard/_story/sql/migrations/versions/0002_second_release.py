"""Memory entries are ranked for the sheet, and a session has a shared key and a setup for every branch.

An erasure gives a session a new number, and notes the old one until its rows are cleared.

Turns may also hold pictures, tool calls and reasoning marks, which an older release would misread.
"""

import json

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


def upgrade() -> None:
    op.add_column("sessions", sa.Column("remember", sa.Text(), nullable=True))
    op.add_column("sessions", sa.Column("everywhere", sa.LargeBinary(), nullable=True))
    op.add_column("sessions", sa.Column("original", sa.Integer(), nullable=True))
    op.create_table(
        "erasures",
        sa.Column("number", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("original", sa.Integer(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_index("sessions_by_remember", "sessions", ["tenant", "remember"])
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


def _weight(body: bytes) -> float:
    """A damaged entry is left for ``punchcard check`` to name."""
    try:
        entry = json.loads(body.decode("utf-8", "surrogatepass"))
        is_shown = not entry.get("superseded_by") and entry.get("type") != "summary"
        return float(entry.get("importance", 0.5)) if is_shown else 0
    except (ValueError, TypeError, AttributeError):
        return 0
