"""Clears a SQLite file and its log of what was deleted.

``secure_delete`` is not enough: rows that SQLite moves between pages leave copies in the unused middle of a
page. No statement clears that but VACUUM, which keeps every writer out while it rewrites the file. So the
pages are found with no lock, and their middles are zeroed here, a few at a time. SQLite never reads those
bytes, so a write that is cut short harms nothing.

SQLite before 3.51.3 can lose a commit that starts the log afresh just as a checkpoint begins (its "WAL-reset
bug"). A log starts afresh only once it is wholly copied, so each checkpoint here is made under the write
lock, or just after a commit of our own.

The file's ``user_version`` counts the deletions that await this, so that a crash only puts it off.
"""

import logging
import os
import sqlite3
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from io import FileIO
from pathlib import Path
from threading import Lock

from sqlalchemy import text

from ...errors import StoreError
from .database import Database, Statement

_log = logging.getLogger("punchcard")
_PENDING = Statement(text("PRAGMA user_version"))

_PATIENCE_SECONDS = 30
_PAUSE_SECONDS = 0.01
_PAGES_AT_ONCE = 256
# The size of a b-tree page's header, by its first byte: sqlite.org/fileformat.html.
_HEADERS = {2: 12, 5: 12, 10: 8, 13: 8}
# Any other page starts with the number of a page, and below this that starts with 0 or 1.
_MOST_PAGES = 2**25

_one_at_a_time = Lock()
_files: dict[tuple[Path, int], FileIO] = {}
_closing = Lock()
_being_opened: set[object] = set()


def note_deletion(db: Database) -> None:
    if db.path is not None:
        _set_pending(db, _pending(db) + 1)


def scrub(db: Database, *, always: bool = False) -> None:
    """Reads the whole file, if any deletion awaits it. Never fails."""
    try:
        if db.path is not None and ((pending := _pending(db)) or always):
            with _one_at_a_time:
                _clear(db.path.resolve())
            with db.write():
                if _pending(db) == pending:
                    _set_pending(db, 0)
    except (StoreError, sqlite3.Error, OSError) as error:
        _log.warning("%s: %s; traces of a deleted story stay in it until it is next opened", db.name, error)


def _clear(path: Path) -> None:
    # Not the store's own connection, whose cache must be told of the change like any other's.
    path.stat()  # If the store was moved, connecting would make an empty one.
    with (
        closing(sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None)) as writer,
        closing(sqlite3.connect(path, timeout=_PAUSE_SECONDS, isolation_level=None)) as checkpointer,
    ):
        size, count, vacuums = (_pragma(writer, each) for each in ("page_size", "page_count", "auto_vacuum"))
        if vacuums or count >= _MOST_PAGES:
            # Here the first byte does not tell a page's kind.
            writer.execute("VACUUM")
        else:
            with _opened(path) as file:
                # Twice if others wrote meanwhile, as that can give a page another number.
                for _ in range(2):
                    version = _pragma(writer, "data_version")
                    _zero_unused(file, size, writer, checkpointer)
                    if _pragma(writer, "data_version") == version:
                        break

        def empty_the_log() -> bool:
            # If it finds the write lock taken, this checkpoint goes on without it.
            writer.execute("BEGIN IMMEDIATE")
            _commit_a_page(writer)
            return _checkpoint(checkpointer, "TRUNCATE")

        _patiently(empty_the_log)


def _zero_unused(
    file: FileIO, size: int, writer: sqlite3.Connection, checkpointer: sqlite3.Connection
) -> None:
    def hold() -> bool:
        """With the write lock taken and the whole log copied, the file is current and nobody writes it."""
        writer.execute("BEGIN IMMEDIATE")
        if not (is_current := _checkpoint(checkpointer, "PASSIVE")):
            writer.execute("ROLLBACK")
        return is_current

    _patiently(hold)
    writer.execute("ROLLBACK")
    found = list(_pages_with_traces(file, size))
    for first in range(0, len(found), _PAGES_AT_ONCE):
        _patiently(hold)
        start = time.perf_counter()
        for offset in found[first : first + _PAGES_AT_ONCE]:
            file.seek(offset)
            begin, end = _unused(file.read(size), size)
            file.seek(offset + begin)
            file.write(bytes(end - begin))
        os.fsync(file.fileno())
        # A commit makes every other connection drop its cache, or it would write the old bytes back.
        _commit_a_page(writer)
        time.sleep(time.perf_counter() - start)


def _commit_a_page(writer: sqlite3.Connection) -> None:
    writer.execute(f"PRAGMA user_version = {_pragma(writer, 'user_version')}")
    writer.execute("COMMIT")


def _pages_with_traces(file: FileIO, size: int) -> Iterator[int]:
    """Their offsets. The first page holds only the schema, and the one at 1 GiB only SQLite's locks."""
    for offset in range(size, os.fstat(file.fileno()).st_size, size):
        if offset != 2**30:
            file.seek(offset)
            begin, end = _unused(page := file.read(size), size)
            if page[begin:end] != bytes(end - begin):
                yield offset


def _unused(page: bytes, size: int) -> tuple[int, int]:
    """From the end of a b-tree page's list of cells to the first of them."""
    if len(page) < size or page[0] not in _HEADERS:
        return 0, 0
    cells, content = struct.unpack_from(">HH", page, 3)
    begin, end = _HEADERS[page[0]] + 2 * cells, content or 2**16
    return (begin, end) if begin < end <= size else (0, 0)


@contextmanager
def _opened(path: Path) -> Iterator[FileIO]:
    """On POSIX, closing a file drops the locks that SQLite has on it, so it stays open while it has a log."""
    with _closing:
        for key in [key for key in _files if not _being_opened and _is_unused(key[0], _files[key])]:
            _files.pop(key).close()
    key = (path, path.stat().st_ino)
    if key not in _files:
        _files[key] = FileIO(path, "r+")
    try:
        yield _files[key]
    finally:
        if os.name != "posix":
            _files.pop(key).close()


@contextmanager
def opening_a_store() -> Iterator[None]:
    """A store has its locks before it has its log, so no file is closed meanwhile."""
    with _closing:
        _being_opened.add(token := object())
    try:
        yield
    finally:
        _being_opened.remove(token)


def _is_unused(path: Path, file: FileIO) -> bool:
    """One that was moved may have its log in another place."""
    held = os.fstat(file.fileno())
    with suppress(OSError):
        if os.path.samestat(held, path.stat()):
            return not Path(f"{path}-wal").exists()
    return not held.st_nlink


def _checkpoint(connection: sqlite3.Connection, mode: str) -> bool:
    [(is_busy, logged, copied)] = connection.execute(f"PRAGMA wal_checkpoint({mode})")
    return not is_busy and logged == copied


def _patiently(attempt: Callable[[], bool]) -> None:
    """Waits with no lock held."""
    end = time.monotonic() + _PATIENCE_SECONDS
    while not attempt():
        if time.monotonic() > end:
            raise sqlite3.OperationalError("another process is still reading its log")
        time.sleep(5 * _PAUSE_SECONDS)


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchall()[0][0])


def _pending(db: Database) -> int:
    return int(db.read(_PENDING)[0][0])


def _set_pending(db: Database, count: int) -> None:
    db.run(text(f"PRAGMA user_version = {count}"))
