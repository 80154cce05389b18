"""Looks at a store without Punchcard."""

import subprocess
import sys
from contextlib import contextmanager

from sqlalchemy import create_engine, inspect
from sqlalchemy.pool import NullPool

_DUMP = """
import os, sys
for given in sys.argv[1:]:
    below = (os.path.join(folder, name) for folder, _, names in os.walk(given) for name in names)
    for path in filter(os.path.isfile, [given, *below]):
        sys.stdout.buffer.write(open(path, "rb").read())
"""


def bytes_in(*paths):
    """Read by another process: closing a store's file here would drop the locks that SQLite has on it."""
    return subprocess.run(
        [sys.executable, "-I", "-S", "-c", _DUMP, *paths], capture_output=True, check=True
    ).stdout


@contextmanager
def connect(store):
    url = store.replace("://", "+psycopg://") if isinstance(store, str) else f"sqlite:///{store}"
    with create_engine(url, poolclass=NullPool).begin() as connection:
        yield connection


def query(store, sql):
    with connect(store) as connection:
        return [tuple(row) for row in connection.exec_driver_sql(sql)]


def schema(store):
    with connect(store) as connection:
        inspector = inspect(connection)
        return {
            table: (
                [repr(column) for column in inspector.get_columns(table)],
                inspector.get_pk_constraint(table),
                inspector.get_indexes(table),
                inspector.get_foreign_keys(table),
                inspector.get_unique_constraints(table),
                inspector.get_check_constraints(table),
            )
            for table in inspector.get_table_names()
        }


def contents(store):
    return {table: sorted(query(store, f"SELECT * FROM {table}"), key=repr) for table in schema(store)}
