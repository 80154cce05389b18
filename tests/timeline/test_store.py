import os
import sqlite3
from contextlib import closing
from pathlib import PureWindowsPath

import pytest

import punchcard
from punchcard._story.sql.opening import sqlite_uri

CARD = {"name": "Mara", "description": "A lamplighter of Zanzibar."}


def sql(file, statement):
    with closing(sqlite3.connect(file)) as connection, connection:
        return connection.execute(statement).fetchall()


def played(file, turns=120):
    with punchcard.open(file, embedder=None) as runtime:
        session = runtime.create_session(CARD, id="story", state={"n": 0})
        for _ in range(turns):
            session.append("assistant", "_.add('n', 1);")


def folder_bytes(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("damage", ["DELETE FROM keyframes", "UPDATE keyframes SET body = x'0011'"])
def test_a_lost_keyframe_only_costs_time_and_is_written_again(tmp_path, damage):
    file = tmp_path / "story.db"
    played(file)
    keyframes = sql(file, "SELECT turn, body FROM keyframes ORDER BY turn")
    assert [turn for turn, _ in keyframes] == [50, 100]
    sql(file, damage)
    with punchcard.open(file, embedder=None) as runtime:
        assert runtime.session("story").punchcards().state.n == 120
    assert sql(file, "SELECT turn, body FROM keyframes ORDER BY turn") == keyframes


@pytest.mark.parametrize("kind", ["text", "one byte", "another database", "newer"])
def test_a_file_that_is_not_ours_to_write_is_refused_untouched(tmp_path, kind):
    file = tmp_path / "story.db"
    if kind == "newer":
        played(file, turns=1)
        sql(file, "UPDATE punchcard_version SET version_num = '9999'")
    elif kind == "another database":
        sql(file, "CREATE TABLE recipes (name)")
    else:
        file.write_text("Dear diary. " * 200 if kind == "text" else "\n")
    before = folder_bytes(tmp_path)
    with pytest.raises(punchcard.StoreError, match=r"story\.db: .*(newer|not a Punchcard store)"):
        punchcard.open(file)
    assert folder_bytes(tmp_path) == before


def test_a_place_that_cannot_hold_a_store_says_why(tmp_path):
    with pytest.raises(punchcard.StoreError, match="it is a folder"):
        punchcard.open(tmp_path)
    with pytest.raises(punchcard.StoreError, match="folder does not exist"):
        punchcard.open(tmp_path / "nowhere" / "story.db")


def test_an_error_never_shows_the_databases_password(postgres):
    url = postgres.url.replace("punchcard@", "punchcard:hunter2@") + "_absent"
    with pytest.raises(punchcard.StoreError, match="does not exist") as error:
        punchcard.open(url)
    assert "hunter2" not in str(error.value)


def test_a_runtime_outlives_a_restart_of_the_database(postgres):
    with punchcard.open(postgres.new_database(), embedder=None) as runtime:
        session = runtime.create_session(CARD)
        session.append("user", "Before.")
        postgres.restart()
        session.append("user", "After.")
        assert [turn.text for turn in session.history()] == ["Before.", "After."]


def test_a_save_outlives_its_files(store, tmp_path):
    files = {
        "card.yaml": "name: Mara",
        "book.yaml": "entries: [{content: The mill stands., constant: true}]",
        "parent.yaml": "template: page.j2\noptions: {tone: dry}",
        "preset.yaml": "extends: parent",
        "page.j2": "{{ char }} {{ options.tone }} {% include 'lo' ~ 're.j2' %}",
        "lore.j2": "{{ lore.before }}",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with punchcard.open(store, embedder=None) as runtime:
        runtime.create_session(
            tmp_path / "card.yaml",
            id="s",
            lorebooks=[tmp_path / "book.yaml"],
            preset=tmp_path / "preset.yaml",
        )
    for name in files:
        (tmp_path / name).unlink()
    with punchcard.open(store, embedder=None) as runtime:
        assert runtime.session("s").render().text == "Mara dry The mill stands."


def test_a_tenant_reaches_only_its_own(store):
    with punchcard.open(store, embedder=None) as runtime:
        ann, bo = runtime.tenant("ann"), runtime.tenant("bo")
        ann.create_session(CARD, id="same").append("user", "Ann's.")
        ann.variables["theme"] = "dark"
        assert (bo.sessions(), runtime.sessions(), dict(bo.variables)) == ([], [], {})
        for call in (bo.session, bo.delete_session):
            with pytest.raises(punchcard.NotFoundError):
                call("same")
        with pytest.raises(punchcard.UsageError, match="confined"):
            bo.tenant("ann")
        bo.create_session(CARD, id="same")
        bo.delete_session("same")
        bo.close()
        assert "Ann's." in ann.session("same").render().text
        with pytest.raises(punchcard.ConflictError):
            ann.create_session(CARD, id="same")


def test_deleting_a_session_keeps_the_assets_that_another_uses(store):
    with punchcard.open(store, embedder=None) as runtime:
        gone = runtime.create_session(CARD, id="gone")
        runtime.create_session(CARD, id="kept")
        runtime.delete_session("gone")
        with pytest.raises(punchcard.NotFoundError, match="deleted"):
            gone.append("user", "Hello?")
    with punchcard.open(store, embedder=None) as runtime:
        assert [session.id for session in runtime.sessions()] == ["kept"]
        assert "Zanzibar" in runtime.session("kept").render().text


def test_a_closed_runtime_says_so(store):
    with punchcard.open(store, embedder=None) as runtime:
        session = runtime.create_session(CARD)
    with pytest.raises(punchcard.StoreError, match="closed"):
        session.render()


def test_sqlite_takes_the_uri_of_a_unc_path(tmp_path):
    assert sqlite_uri(PureWindowsPath(r"\\nas\share\a #1?.db")) == "file:////nas/share/a%20%231%3F.db"
    assert sqlite_uri(PureWindowsPath(r"C:\a.db")) == "file:///C:/a.db"
    if os.name == "posix":
        # Here, two slashes lead to the root.
        with closing(sqlite3.connect(sqlite_uri(PureWindowsPath(f"/{tmp_path}/a #1.db")), uri=True)):
            assert (tmp_path / "a #1.db").exists()
