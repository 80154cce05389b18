"""Checks the file itself, and copies a live store."""

import os
import secrets
import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import Table, insert, select, text, tuple_, update

from ...errors import StoreError
from .database import Database, Statement, reason
from .opening import open_database
from .schema import erasures, metadata

_PAGE = 500


def faults_of_file(db: Database) -> list[str]:
    """PostgreSQL looks after its own pages."""
    if not db.is_sqlite:
        return []
    with db.sqlite() as connection:
        return [line for (line,) in connection.execute("PRAGMA integrity_check(20)") if line != "ok"]


def back_up(db: Database, target: Path) -> None:
    """Write the store as it was at one moment to a SQLite file, which appears only once it is whole."""
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        # The copy holds every secret of every tenant.
        partial.touch(0o600, exist_ok=False)
        (_copy_pages if db.is_sqlite else _copy_rows)(db, partial)
        _flush(partial, os.O_RDWR)
        partial.replace(target)
        if os.name == "posix":
            _flush(target.parent, os.O_RDONLY)
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else reason(error)
        raise StoreError(f"{target}: cannot write the backup: {cause}") from error
    finally:
        for suffix in ("", "-journal", "-wal", "-shm"):
            Path(f"{partial}{suffix}").unlink(missing_ok=True)


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _copy_pages(db: Database, target: Path) -> None:
    with closing(sqlite3.connect(target)) as copy, db.sqlite() as source:
        source.backup(copy)


def _copy_rows(db: Database, target: Path) -> None:
    with closing(open_database(target)) as copy, copy.write(), db.write():
        db.run(text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"))
        for table in metadata.sorted_tables:
            _copy_table(table, db, copy)
        # No erasure goes on in the copy, so the first to open it clears what one had begun.
        copy.run(update(erasures).values(until=0))


def _copy_table(table: Table, source: Database, copy: Database) -> None:
    key, add = list(table.primary_key), Statement(insert(table))
    first = query = select(table).order_by(*key).limit(_PAGE)
    while rows := [dict(zip(table.c.keys(), row, strict=True)) for row in source.read(query)]:
        copy.run_many(add, rows)
        query = first.where(tuple_(*key) > tuple_(*(rows[-1][column.name] for column in key)))
