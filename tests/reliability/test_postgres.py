"""PostgreSQL as people run it."""

import logging
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine
from typer.testing import CliRunner

import punchcard
from punchcard._story.sql import opening
from punchcard.cli.app import app
from tests.postgres import Postgres

ANN = {"name": "Ann"}
# PgBouncer itself sets client_encoding for each client, and transaction_* end with each transaction.
LEFT_BEHIND = """
SELECT name FROM pg_prepared_statements
UNION SELECT locktype FROM pg_locks JOIN pg_database ON oid = database
    WHERE locktype = 'advisory' AND datname = current_database()
UNION SELECT * FROM pg_listening_channels()
UNION SELECT name FROM pg_settings WHERE source = 'session' AND name !~ '^(client_encoding|transaction_)'
"""


def append_at_once(url, *, runtimes=3, each=15):
    """From a thread and a runtime each, which all open the store together."""
    together = threading.Barrier(runtimes, timeout=120)

    def play(number):
        together.wait()
        with punchcard.open(url, embedder=None) as runtime:
            if number == 0:
                runtime.create_session(ANN, id="s", greeting=None)
            together.wait()
            session = runtime.session("s")
            for line in range(each):
                session.append("user", f"{number} {line}")
                runtime.write_once(str(line), b"", lambda: (b"%d" % session.append("user", "Once.").id, "s"))
            together.wait()
            return session.tree.count_messages()

    with ThreadPoolExecutor(runtimes) as pool:
        assert list(pool.map(play, range(runtimes))) == [(runtimes + 1) * each] * runtimes


def make_released_store(url):
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(opening._MIGRATIONS))
        command.upgrade(config, "0001")
    engine.dispose()


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_writers_take_turns_at_any_default_isolation_level(postgres, level):
    append_at_once(postgres.create_database(default_transaction_isolation=level))


def test_a_store_is_migrated_played_and_backed_up_through_pgbouncer(postgres, tmp_path):
    direct = postgres.create_database()
    make_released_store(direct)
    with postgres.behind_pgbouncer(direct) as url:
        append_at_once(url)
        with punchcard.open(url, embedder=None) as runtime:
            runtime.admin.back_up(tmp_path / "copy.db")
            assert not any(found.damaged for found in runtime.admin.check().values())
            runtime.delete_session("s")
        # Whatever was left on one of its connections would reach the next client.
        with psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection:
            assert [connection.execute(LEFT_BEHIND).fetchall() for _ in range(3)] == [[]] * 3
    with punchcard.open(tmp_path / "copy.db", embedder=None) as copy:
        assert copy.session("s").tree.count_messages() == 60


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_that_is_not_utf8_is_refused_by_name(postgres, encoding):
    with pytest.raises(punchcard.StoreError, match=f"encoding is {encoding}.*UTF-8"):
        punchcard.open(postgres.create_database(encoding), embedder=None)


def test_a_released_store_that_is_not_utf8_still_opens(postgres, caplog):
    make_released_store(url := postgres.create_database("LATIN1"))
    with punchcard.open(url, embedder=None) as runtime:
        assert runtime.create_session(ANN).append("user", "水車").text == "水車"
        with pytest.raises(punchcard.StoreError, match="LATIN1"):
            runtime.create_session(ANN, id="水車")
    assert "needs UTF-8" in caplog.text


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://punchcard:zanzibar@{place}/absent",
        "postgresql://punchcard@{place}/absent?password=zanzibar&sslpassword=zanzibar",
        "postgresql://punchcard@{place}/absent?sslpassword=zanzibar&sslpassword=zanzibar",
        "postgresql://punchcard@{place}/absent?PASSWORD=zanzibar",
        "postgresql://punchcard@{place}/absent?sslpassword=zanzibar&sslmode=wrong",
        "postgresql://punchcard:a@zanzibar@{place}/absent",
        "postgresql://punchcard:a@{place}/zanzibar@{place}/absent",
        "postgresql://{place}/absent?password=a@zanzibar",
        "postgresql://punchcard:zanzibar@{place}x/absent",
        "postgresql:/punchcard:zanzibar@{place}/absent",
        "mysql://punchcard:zanzibar@{place}/absent",
        "host=127.0.0.1 password=zanzibar",
        "password=zanzibar uri=x://y",
    ],
)
def test_no_error_holds_a_password(postgres, address, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.DEBUG)
    address = address.format(place=f"127.0.0.1:{postgres.port}")
    with pytest.raises(punchcard.PunchcardError) as caught:
        punchcard.open(address, embedder=None)
    from_command = CliRunner().invoke(app, ["keys", "list", "--store", address]).exception
    assert "zanzibar" not in "".join(
        [*traceback.format_exception(caught.value), str(from_command), caplog.text]
    )
    assert not list(tmp_path.iterdir())


def test_an_open_store_is_named_without_its_passwords(postgres):
    url = postgres.new_database().replace("punchcard@", "punchcard:zanzibar@") + "&sslpassword=zanzibar"
    with punchcard.open(url, embedder=None) as runtime:
        assert "zanzibar" not in runtime.admin.store_name + repr(runtime)


def test_a_restarted_database_is_reconnected_to():
    with Postgres() as postgres, punchcard.open(postgres.url, embedder=None) as runtime:
        session = runtime.create_session(ANN, greeting=None)
        runtime.admin.ping()
        postgres.restart()
        assert session.append("user", "Hello.").id == 1
        runtime.admin.ping()


def test_writers_that_wait_for_one_story_hold_no_connection(postgres):
    with punchcard.open(postgres.new_database(), embedder=None) as runtime, ThreadPoolExecutor(40) as pool:
        busy, other = (runtime.create_session(ANN, greeting=None) for _ in range(2))
        with busy.transaction():
            waiting = [pool.submit(busy.append, "user", "Hello.") for _ in range(35)]
            while not all(each.running() for each in waiting):
                time.sleep(0.01)
            assert pool.submit(other.append, "user", "Hello.").result(120).id == 1
            assert runtime._engine.db.engine.pool.checkedout() == 1
        assert sorted(each.result().id for each in waiting) == list(range(1, 36))


def test_a_connection_gives_up_on_a_silent_host_unless_the_url_says_otherwise(postgres):
    with punchcard.open(postgres.new_database() + "&keepalives_idle=7", embedder=None) as runtime:
        db = runtime._engine.db
        with db.write():
            settings = db._transaction.connection.info.get_parameters()
    assert (settings["keepalives_idle"], settings["tcp_user_timeout"]) == ("7", "60000")
