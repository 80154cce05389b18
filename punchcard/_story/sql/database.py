"""Connections and transactions.

SQLAlchemy writes the SQL, and the driver runs it directly: going through ``Connection.execute``
costs seven times the CPU of a commit.
"""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from sqlalchemy import (
    ClauseElement,
    ColumnElement,
    Dialect,
    Engine,
    Table,
    Text,
    and_,
    bindparam,
    func,
    select,
)
from sqlalchemy.exc import SQLAlchemyError

from ...errors import StoreError
from .schema import VERSION_TABLE

Row = tuple[Any, ...]

# Row locks order the writers. At a stricter level, which may be the default, one that waited would fail.
BEGIN = {"sqlite": "BEGIN IMMEDIATE", "postgresql": "BEGIN ISOLATION LEVEL READ COMMITTED"}

_PING = f"SELECT 1 FROM {VERSION_TABLE}"
_ADVICE = {
    sqlite3.SQLITE_BUSY: "another process keeps it, so try again",
    sqlite3.SQLITE_CORRUPT: "the file is damaged or cut off, so restore a backup",
    sqlite3.SQLITE_IOERR: "the disk may be full or failing",
}


class Statement:
    """A statement that is compiled once for each kind of database.

    Give a function of the dialect's ``insert`` for one that needs ``ON CONFLICT``.
    """

    def __init__(self, clause: ClauseElement | Callable[[Callable[[Table], Any]], ClauseElement]) -> None:
        self._clause = clause
        self._compiled: dict[str, tuple[str, dict[str, Any]]] = {}

    def compile(self, dialect: Dialect) -> tuple[str, dict[str, Any]]:
        """The SQL, and the values of its literals."""
        if dialect.name not in self._compiled:
            clause = self._clause
            if not isinstance(clause, ClauseElement):
                clause = clause(import_module(f"sqlalchemy.dialects.{dialect.name}").insert)
            compiled = clause.compile(dialect=dialect)
            self._compiled[dialect.name] = (str(compiled), dict(compiled.params or {}))
        return self._compiled[dialect.name]


def matching(*columns: ColumnElement[Any]) -> ColumnElement[bool]:
    """Each column equals the parameter of its own name."""
    return and_(*(column == bindparam(column.name) for column in columns))


def insert_if_new(table: Table) -> Statement:
    return Statement(lambda insert: insert(table).on_conflict_do_nothing())


def upsert(table: Table, where: ColumnElement[bool] | None = None) -> Statement:
    def clause(insert: Callable[[Table], Any]) -> Any:
        new = insert(table)
        values = {each.name: new.excluded[each.name] for each in table.c if not each.primary_key}
        return new.on_conflict_do_update(index_elements=table.primary_key, set_=values, where=where)

    return Statement(clause)


_ADVISORY_LOCK = Statement(select(func.pg_advisory_xact_lock(func.hashtext(bindparam("name", type_=Text)))))


@dataclass
class _Transaction:
    connection: Any
    after_commit: list[Callable[[], object]] = field(default_factory=list)
    before_rollback: list[Callable[[], None]] = field(default_factory=list)
    # After a failed statement the database may have rolled back by itself, so nothing more may be run.
    failure: StoreError | None = None


class _Current(threading.local):
    transaction: _Transaction | None = None


class Database:
    """Safe across threads: SQLite has one connection and a lock, PostgreSQL a pool."""

    def __init__(self, engine: Engine, *, name: str, path: Path | None) -> None:
        self.engine = engine
        self.name = name
        self.path = path
        self.is_sqlite = engine.dialect.name == "sqlite"
        self._failures = (engine.dialect.loaded_dbapi.Error, SQLAlchemyError)
        self._current = _Current()
        self._lock = threading.RLock()
        self._closed = False
        # For ``ping``, which must not wait behind other work.
        self._spare = engine.pool.recreate()
        self._queues: WeakValueDictionary[int, threading.Lock] = WeakValueDictionary()
        self._queues_lock = threading.Lock()
        self._pooled = engine.raw_connection() if self.is_sqlite else None

    def read(self, statement: Statement | ClauseElement, **values: Any) -> list[Row]:
        """Inside ``write()`` this sees the transaction's own rows."""
        sql, parameters = self._prepare(statement, values)
        try:
            if self._current.transaction is not None:
                return list(self._transaction.connection.execute(sql, parameters).fetchall())
            if self._pooled is not None:
                with self._lock:
                    return list(self._only_connection().execute(sql, parameters).fetchall())
            with self._connection(sql, parameters) as (_, cursor):
                return list(cursor.fetchall())
        except self._failures as error:
            raise self._failed("read", error) from error

    def run(self, statement: Statement | ClauseElement, **values: Any) -> int:
        """Change rows, in the open transaction or in a new one. Returns how many."""
        if self._current.transaction is None:
            with self.write():
                return self.run(statement, **values)
        try:
            return int(self._transaction.connection.execute(*self._prepare(statement, values)).rowcount)
        except self._failures as error:
            raise self._failed("write", error) from error

    def run_many(self, statement: Statement, rows: Sequence[Mapping[str, Any]]) -> None:
        sql, literals = statement.compile(self.engine.dialect)
        assert "RETURNING" not in sql, "Python 3.13's sqlite3 fails on its second row: make the insert inline"
        with self.write():
            try:
                self._transaction.connection.cursor().executemany(sql, [{**literals, **row} for row in rows])
            except self._failures as error:
                raise self._failed("write", error) from error

    @contextmanager
    def write(self, session: int | None = None) -> Iterator[None]:
        """One durable transaction. Inside another it joins that one, so an error must reach the outermost.

        Name the ``session`` whose row it will lock, so that it waits for other threads with no connection.
        """
        if self._current.transaction is not None:
            yield
            return
        try:
            with (
                self._queue(session),
                self._connection(BEGIN[self.engine.dialect.name], {}) as (connection, _),
            ):
                transaction = self._current.transaction = _Transaction(connection)
                try:
                    yield
                    self._transaction.connection.execute("COMMIT")
                except BaseException:
                    for undo in transaction.before_rollback:
                        undo()
                    with suppress(*self._failures):
                        connection.rollback()
                    raise
                finally:
                    self._current.transaction = None
        except self._failures as error:
            raise self._failed("write", error) from error
        for callback in transaction.after_commit:
            callback()

    @property
    def is_writing(self) -> bool:
        """Whether this thread has a transaction open."""
        return self._current.transaction is not None

    def lock(self, name: str) -> None:
        """Make other transactions that lock ``name`` wait for this one. SQLite has one writer anyway."""
        if not self.is_sqlite:
            self.read(_ADVISORY_LOCK, name=name)

    def after_commit(self, callback: Callable[[], object]) -> None:
        if self._current.transaction is None:
            callback()
        else:
            self._transaction.after_commit.append(callback)

    def before_rollback(self, callback: Callable[[], None]) -> None:
        self._transaction.before_rollback.append(callback)

    @contextmanager
    def sqlite(self) -> Iterator[sqlite3.Connection]:
        """The SQLite connection itself, for what no statement can say."""
        try:
            with self._connection("SELECT 1", {}) as (connection, cursor):
                cursor.close()
                yield connection
        except self._failures as error:
            raise self._failed("maintain", error) from error

    def ping(self) -> None:
        self._check_open()
        if self.is_sqlite and self.path is None:
            return
        try:
            with self._borrowed(self._spare.connect, _PING, {}) as (_, cursor):
                cursor.fetchall()
        except self._failures as error:
            raise self._failed("read", error) from error

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                self._spare.dispose()
                if self._pooled is not None:
                    self._pooled.close()
                self.engine.dispose()

    @property
    def _transaction(self) -> _Transaction:
        transaction = self._current.transaction
        assert transaction is not None, "called outside write()"
        if transaction.failure is not None:
            raise transaction.failure
        return transaction

    def _queue(self, session: int | None) -> AbstractContextManager[object]:
        if session is None or self.is_sqlite:
            return nullcontext()
        with self._queues_lock:
            return self._queues.setdefault(session, threading.Lock())

    def _prepare(self, statement: Statement | ClauseElement, values: dict[str, Any]) -> tuple[str, Any]:
        if isinstance(statement, Statement):
            sql, literals = statement.compile(self.engine.dialect)
            return sql, {**literals, **values}
        compiled = statement.compile(dialect=self.engine.dialect, compile_kwargs={"render_postcompile": True})
        return str(compiled), {**(compiled.params or {}), **values}

    @contextmanager
    def _connection(self, sql: str, parameters: Any) -> Iterator[tuple[Any, Any]]:
        """Borrow a connection and run a first statement, which must be safe to repeat."""
        if self._pooled is not None:
            with self._lock:
                connection = self._only_connection()
                yield connection, connection.execute(sql, parameters)
            return
        self._check_open()
        with self._borrowed(self.engine.raw_connection, sql, parameters) as borrowed:
            yield borrowed

    def _only_connection(self) -> Any:
        """SQLite's. Hold the lock."""
        self._check_open()
        assert self._pooled is not None
        connection: Any = self._pooled.dbapi_connection
        if connection.in_transaction:  # Ctrl-C came between a BEGIN and its handler.
            connection.rollback()
        return connection

    @contextmanager
    def _borrowed(self, connect: Callable[[], Any], sql: str, parameters: Any) -> Iterator[tuple[Any, Any]]:
        pooled = connect()
        try:
            try:
                cursor = pooled.dbapi_connection.execute(sql, parameters)
            except self._failures:
                if not _is_lost(pooled):
                    raise
                # The server restarted while this connection lay in the pool.
                pooled.invalidate()
                self.engine.dispose()
                pooled = connect()
                cursor = pooled.dbapi_connection.execute(sql, parameters)
            yield pooled.dbapi_connection, cursor
        finally:
            if pooled.is_valid:
                if _is_lost(pooled):
                    pooled.invalidate()
                else:
                    pooled.close()

    def _check_open(self) -> None:
        if self._closed:
            raise StoreError(f"{self.name}: the runtime is closed")

    def _failed(self, verb: str, error: BaseException) -> StoreError:
        failure = StoreError(f"{self.name}: cannot {verb} the store: {reason(error)}")
        if self._current.transaction is not None:
            self._current.transaction.failure = failure
        return failure


def _is_lost(pooled: Any) -> bool:
    """A SQLite connection never is, and does not say."""
    return bool(getattr(pooled.dbapi_connection, "closed", False))


def reason(error: BaseException) -> str:
    """The first line only: later ones quote the statement and its values."""
    error = getattr(error, "orig", None) or error
    line = str(error).strip().partition("\n")[0]
    advice = _ADVICE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
    return f"{line}; {advice}" if advice else line
