"""One schema for SQLite and PostgreSQL.

Users' text lives only in ``body`` columns, as encoded JSON: PostgreSQL's text type cannot hold a NUL.
Change a table only together with a new file in ``migrations/versions`` and a new entry in ``REVISIONS``.
"""

from functools import partial
from typing import Any

from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text

REVISIONS = ("0001", "0002")
VERSION_TABLE = "punchcard_version"

_key = partial(Column[Any], primary_key=True)
_required = partial(Column[Any], nullable=False)

metadata = MetaData()

sessions = Table(
    "sessions",
    metadata,
    _key("number", Integer),
    _required("tenant", Text),
    _required("id", Text),
    # Random. It tells this session from any other of the same id, and signs its receipts.
    _required("uid", Text),
    _required("seed", Text),
    _required("head", Integer),
    _required("last_turn", Integer),
    _required("last_item", Integer),
    # Stories of one tenant with the same key read each other's sheets.
    Column("remember", Text),
    # The part of the setup that holds on every branch. It is read with the head, so it is never stale.
    Column("everywhere", LargeBinary),
    # An erasure gives the story a new number. This is the one that it was made with.
    Column("original", Integer),
    # The host's own JSON.
    Column("meta", LargeBinary),
    # The cards' names, if they are known to be the same at every turn. It spares a listing the story.
    Column("cards", LargeBinary),
    # Microseconds since 1970, by the machine's clock, when a turn was last added or the head moved.
    _required("updated_at", BigInteger, server_default="0"),
    Index("sessions_by_play", "tenant", "updated_at", "number"),
    Index("sessions_by_id", "tenant", "id", unique=True),
    Index("sessions_by_remember", "tenant", "remember"),
    # Caches are keyed by number, so none may be used twice.
    sqlite_autoincrement=True,
)

# The numbers whose rows are to be cleared: at once, or for a copy being made, if it is not renewed in time.
erasures = Table(
    "erasures",
    metadata,
    _key("number", Integer, autoincrement=False),
    _required("tenant", Text),
    _required("uid", Text),
    _required("original", Integer),
    _required("until", Double),
)

turns = Table(
    "turns",
    metadata,
    _key("session", Integer),
    _key("id", Integer),
    Column("parent", Integer),
    _required("depth", Integer),
    Column("trail", LargeBinary),
    _required("body", LargeBinary),
    Index("turns_by_parent", "session", "parent", "id"),
)

keyframes = Table(
    "keyframes",
    metadata,
    _key("session", Integer),
    _key("turn", Integer),
    _required("body", LargeBinary),
)

items = Table(
    "items",
    metadata,
    _key("session", Integer),
    _key("seq", Integer),
    _required("kind", Text),
    _required("key", Text),
    _required("turn", Integer),
    _required("depth", Integer),
    Column("since", Integer),
    Column("body", LargeBinary),
    Index("items_by_key", "session", "kind", "key", "seq"),
    Index("items_by_depth", "session", "kind", "depth", "seq"),
)

ranks = Table(
    "ranks",
    metadata,
    _key("session", Integer),
    _key("weight", Double),
    _key("origin", Integer),
    _key("seq", Integer),
    _required("key", Text),
)

assets = Table(
    "assets",
    metadata,
    _key("tenant", Text),
    _key("digest", Text),
    _required("kind", Text),
    _required("body", LargeBinary),
)

asset_uses = Table(
    "asset_uses",
    metadata,
    _key("session", Integer),
    _key("digest", Text),
    Index("asset_uses_by_digest", "digest"),
)

variables = Table(
    "variables",
    metadata,
    _key("tenant", Text),
    _key("name", LargeBinary),
    _required("body", LargeBinary),
)

leases = Table(
    "leases",
    metadata,
    _key("session", Integer),
    _key("job", Text),
    _required("holder", Text),
    _required("until", Double),
)

api_keys = Table(
    "api_keys",
    metadata,
    _key("id", Text),
    _required("digest", Text),
    _required("tenant", Text),
    _required("created", Double),
    Column("revoked", Double),
)

uploads = Table(
    "uploads",
    metadata,
    _key("tenant", Text),
    _key("kind", Text),
    _key("name", Text),
    _required("body", LargeBinary),
)

answers = Table(
    "answers",
    metadata,
    _key("tenant", Text),
    _key("key", Text),
    _required("request", Text),
    # An answer quotes its story, and is erased with it.
    Column("session", Integer),
    _required("created", Double),
    _required("body", LargeBinary),
    Index("answers_by_age", "created"),
    Index("answers_by_session", "session"),
)

vectors = Table(
    "vectors",
    metadata,
    _key("session", Integer),
    _key("model", Text),
    _key("digest", BigInteger),
    _required("vector", LargeBinary),
)
