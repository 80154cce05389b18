"""Opens a store: recognises it, and creates or migrates its schema."""

import logging
import os
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path, PurePath
from urllib.parse import quote

from sqlalchemy import Connection, Engine, create_engine, inspect, make_url
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.pool import StaticPool

from ...errors import StoreError, UsageError
from .database import BEGIN, Database, reason
from .schema import REVISIONS, VERSION_TABLE, metadata
from .scrub import opening_a_store

_MIGRATIONS = Path(__file__).with_name("migrations")
_BUSY_SECONDS = 30
_MIGRATION_LOCK = 0x50554E4348
_CONNECTION = {
    "connect_timeout": 10,
    "client_encoding": "utf8",
    # A host that vanishes, as in a failover, closes nothing. Left to the system, a call would wait for hours.
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}
_SECRETS = ("password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key")
# Taken for a file's name, a mistyped URL or libpq's keywords would put a password in every error.
_MEANT_FOR_POSTGRES = re.compile(r"^\s*postgres(ql)?(\+\w+)?:|(^|[\s;])(ssl)?password\s*=", re.IGNORECASE)
_URL_FORM = "store: the URL is not of the form postgresql://user@host:port/database"

_log = logging.getLogger("punchcard")


@opening_a_store()
def open_database(store: str | os.PathLike[str] | None) -> Database:
    if store is not None and not isinstance(store, str | os.PathLike):
        raise UsageError("store: give a SQLite path, a PostgreSQL URL, or nothing for a store in memory")
    path: Path | None = None
    name = "the store in memory"
    try:
        if isinstance(store, str) and "://" in store and not store.startswith("sqlite://"):
            engine, name = _postgres_engine(store)
        elif isinstance(store, str) and _MEANT_FOR_POSTGRES.search(store):
            raise UsageError(_URL_FORM)
        else:
            if store is not None and store not in (":memory:", "sqlite://"):
                name = os.fspath(store).removeprefix("sqlite:///")
                path = Path(os.path.expanduser(name)).absolute()
            engine = _sqlite_engine(path, name)
        try:
            _bring_up_to_date(engine, name)
            return Database(engine, name=name, path=path)
        except BaseException:
            engine.dispose()
            raise
    except (SQLAlchemyError, sqlite3.Error, OSError) as error:
        raise StoreError(f"{name}: cannot open the store: {reason(error)}") from error


def _postgres_engine(url: str) -> tuple[Engine, str]:
    if not url.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        scheme = re.split(r"[^\w+.-]", url, maxsplit=1)[0]
        raise UsageError(f"store: {scheme}:// is not supported; use a path or postgresql://")
    try:
        parsed = make_url(url)
        engine = create_engine(
            parsed.set(drivername="postgresql+psycopg"),
            isolation_level="AUTOCOMMIT",
            pool_size=10,
            max_overflow=20,
            pool_reset_on_return=None,
            # Behind PgBouncer each transaction may get another connection, so none may keep a statement.
            connect_args={"prepare_threshold": None}
            | {name: value for name, value in _CONNECTION.items() if name not in parsed.query},
        )
    except ImportError as error:
        raise UsageError.missing_extra("postgres", "PostgreSQL") from error
    except (ValueError, SQLAlchemyError):
        raise UsageError(_URL_FORM) from None
    # The rest of such a password would be taken for the host or the database, which errors name.
    if parsed.password and (re.search(r"\?\w+=", parsed.password) or _has_stray_at(url)):
        raise UsageError(f"{_URL_FORM}; write an @ in a password as %40")
    secrets = [name for name in parsed.query if name.lower() in _SECRETS]
    return engine, parsed.difference_update_query(secrets).render_as_string(hide_password=True)


def _has_stray_at(url: str) -> bool:
    """After the one that ends the password, and before any parameter's value."""
    rest = url.split(":", 2)[2].partition("@")[2]
    return "@" in re.split(r"\?\w+=", rest, maxsplit=1)[0]


def _sqlite_engine(path: Path | None, name: str) -> Engine:
    if path is not None:
        if cause := _obstacle(path):
            raise StoreError(f"{name}: cannot open the store: {cause}")
        _look_without_touching(path, name)

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(path or ":memory:", timeout=_BUSY_SECONDS, check_same_thread=False)
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("PRAGMA secure_delete=ON")
        return connection

    return create_engine(
        "sqlite://", creator=connect, poolclass=StaticPool, paramstyle="named", isolation_level="AUTOCOMMIT"
    )


def _obstacle(path: Path) -> str | None:
    if path.is_dir():
        return "it is a folder"
    if not path.parent.is_dir():
        return "its folder does not exist"
    if "\0" in path.name:
        return "its name holds a NUL"
    # Even to read, SQLite would make a log as read-only as the store, which then stops every writer.
    real = path.resolve()
    parts = {"it": real, "its folder": real.parent}
    parts |= {f"{real.name}{suffix}": Path(f"{real}{suffix}") for suffix in ("-wal", "-shm")}
    for what, part in parts.items():
        # The log comes and goes with other processes, so it must be there both before and after.
        if part.exists() and not os.access(part, os.W_OK) and part.exists():
            return f"{what} is read-only; make that writable, or open a copy"
    return None


def sqlite_uri(path: PurePath) -> str:
    """``as_uri`` makes a UNC path's server the authority, which SQLite refuses."""
    text = path.as_posix()
    return "file://" + quote(os.fsencode(text if text.startswith("/") else f"/{text}"), safe="/:")


def _look_without_touching(path: Path, name: str) -> None:
    if not path.exists():
        return
    # Closing a writable connection would fold a leftover log into a file that may not be ours.
    has_log = Path(f"{path.resolve()}-wal").exists()
    mode = "ro" if has_log else "rw"
    try:
        with closing(
            sqlite3.connect(f"{sqlite_uri(path)}?mode={mode}", uri=True, timeout=_BUSY_SECONDS)
        ) as probe:
            tables = {row[0] for row in probe.execute("SELECT name FROM sqlite_master")}
            if VERSION_TABLE in tables:
                _check_revision(probe.execute(f"SELECT version_num FROM {VERSION_TABLE}").fetchone(), name)
                # SQLite notices whole pages that are missing, but reads the rest of a part one as zeros.
                if not has_log and path.stat().st_size % probe.execute("PRAGMA page_size").fetchone()[0]:
                    raise StoreError(f"{name}: cannot open the store: it is cut off, so restore a backup")
                return
            # SQLite takes a file of one byte for an empty database.
            foreign = bool(tables) or 0 < path.stat().st_size < 512
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_NOTADB:
            raise
        foreign = True
    if foreign:
        raise StoreError(f"{name}: this is not a Punchcard store; it was left as it is")


def _check_revision(row: tuple[object, ...] | None, name: str) -> str:
    revision = row[0] if row else None
    if not isinstance(revision, str) or revision not in REVISIONS:
        raise StoreError(
            f"{name}: this store has format {revision}, from a newer Punchcard than this one "
            f"(format {REVISIONS[-1]}); it was left as it is, so upgrade Punchcard to open it"
        )
    return revision


def _revision(connection: Connection, name: str) -> str | None:
    tables = set(inspect(connection).get_table_names())
    if VERSION_TABLE in tables:
        row = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").first()
        return _check_revision(tuple(row) if row else None, name)
    if clashes := tables & set(metadata.tables):
        raise StoreError(f"{name}: this is not a Punchcard store, and it has a table named {min(clashes)}")
    return None


def _bring_up_to_date(engine: Engine, name: str) -> None:
    is_sqlite = engine.dialect.name == "sqlite"
    with engine.connect() as connection:
        revision = _revision(connection, name)
        if not is_sqlite:
            _check_encoding(connection, name, is_new=revision is None)
        if revision != REVISIONS[-1]:
            connection.exec_driver_sql(BEGIN[engine.dialect.name])
            if not is_sqlite:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            # Another process may have done the work while this one waited for the lock.
            revision = _revision(connection, name)
            if revision is None:
                _create(connection)
            elif revision != REVISIONS[-1]:
                migrate(connection)
            connection.exec_driver_sql("COMMIT")
        if is_sqlite:
            _use_write_ahead_log(connection)


def _check_encoding(connection: Connection, name: str, *, is_new: bool) -> None:
    encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
    if encoding != "UTF8":
        cause = f"{name}: the database's encoding is {encoding}, and Punchcard needs UTF-8"
        if is_new:
            raise StoreError(f"{cause}; make one with: createdb --encoding UTF8 --template template0")
        # An earlier release made this store, and it must go on opening.
        _log.warning("%s; an id or a name that it cannot hold will be refused", cause)


def _use_write_ahead_log(connection: Connection) -> None:
    for attempts_left in range(100, -1, -1):
        try:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            return
        except SQLAlchemyError as error:
            # This one statement does not wait for a lock.
            if not attempts_left or "locked" not in reason(error):
                raise
            time.sleep(0.05)


def _create(connection: Connection) -> None:
    """Gives what the migrations would, without the cost of importing Alembic."""
    metadata.create_all(connection, checkfirst=False)
    connection.exec_driver_sql(
        f"CREATE TABLE {VERSION_TABLE} "
        f"(version_num VARCHAR(32) NOT NULL, CONSTRAINT {VERSION_TABLE}_pkc PRIMARY KEY (version_num))"
    )
    connection.exec_driver_sql(f"INSERT INTO {VERSION_TABLE} VALUES ('{REVISIONS[-1]}')")


def migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
