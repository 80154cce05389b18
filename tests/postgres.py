"""A real PostgreSQL server and PgBouncer of the tests' own, on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest


def missing(reason):
    """In CI, a test that cannot run is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = shutil.which("initdb") or (debian[-1] if debian else None)
    return Path(found).resolve().parent if found else missing("PostgreSQL's initdb is not installed")


class Postgres:
    def __init__(self):
        self._programs = _programs()
        # The server refuses to run as root.
        self._user = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="punchcard-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self.port = free_port()
        self.url = f"postgresql://punchcard@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        self._run("initdb", "-U", "punchcard", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self._control("start")
        return self

    def __exit__(self, *failure):
        self._run("pg_ctl", "stop", "-m", "immediate")
        shutil.rmtree(self._folder)

    def restart(self):
        """As after a crash: with no checkpoint, and no word to the clients."""
        self._control("restart", "-m", "immediate")

    def new_database(self):
        """An empty schema, which costs far less to make and remove than a database."""
        import psycopg

        name = f"test_{secrets.token_hex(6)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url}?options=-csearch_path%3D{name}"

    def create_database(self, encoding="UTF8", **defaults):
        """A whole database, for what a schema cannot have. ``defaults`` are its settings."""
        import psycopg

        name = f"test_{secrets.token_hex(6)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
            for setting, value in defaults.items():
                connection.execute(f"ALTER DATABASE {name} SET {setting} = '{value}'")
        return f"{self.url.rpartition('/')[0]}/{name}"

    @contextmanager
    def behind_pgbouncer(self, url):
        """Gives the database's URL through a PgBouncer in transaction mode, with few connections to share."""
        program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
        if not program:
            missing("PgBouncer is not installed")
        port = free_port()
        settings = self._folder / f"pgbouncer-{port}.ini"
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=punchcard\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\nserver_login_retry = 1\n"
        )
        settings.chmod(0o644)
        with subprocess.Popen([program, "-q", settings], user=self._user, cwd=self._folder) as process:
            try:
                while not is_listening(port):
                    assert process.poll() is None, "PgBouncer did not start"
                    time.sleep(0.01)
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                process.kill()

    def _control(self, *arguments):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder}"
        self._run("pg_ctl", *arguments, "-w", "-o", options, "-l", self._folder / "log")

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, check=True, user=self._user, cwd=self._folder, stdout=subprocess.DEVNULL)
