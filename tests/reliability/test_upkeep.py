import sqlite3
import threading
from contextlib import closing

import pytest

import punchcard
from tests.cli import run


def sql(file, statement):
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute(statement)


def play(runtime):
    session = runtime.create_session({"name": "Mara"}, id="story", state={"n": 0})
    session.memory.add("The ferry leaves at dawn.")
    for _ in range(110):
        session.append("assistant", "_.add('n', 1);")
    return session


@pytest.fixture
def file(tmp_path):
    with punchcard.open(tmp_path / "story.db", embedder=None) as runtime:
        play(runtime).memory.search("ferry")
    return tmp_path / "story.db"


def test_check_finds_nothing_to_mend_in_a_sound_store(store):
    with punchcard.open(store, embedder=None) as runtime:
        play(runtime)
    result = run("check", store)
    assert (result.returncode, result.stdout) == (0, "stories: 1; turns: 111; keyframes: 2; mended: 0\n")


def test_check_mends_a_keyframe_that_disagrees_with_the_oplog(file):
    sql(file, "UPDATE keyframes SET body = (SELECT body FROM keyframes WHERE turn = 50) WHERE turn = 100")
    result = run("check", file)
    assert (result.returncode, "turn 100 disagreed with the oplog" in result.stdout) == (0, True)
    with punchcard.open(file, embedder=None) as runtime:
        assert runtime.session("story").punchcards().state.n == 110
        assert "dawn" in runtime.session("story").memory.search("ferry")[0].content


@pytest.mark.parametrize(
    ("damage", "finding"),
    [
        ("DELETE FROM turns WHERE id = 7", "turns 7 to 7 are missing"),
        ("DELETE FROM turns WHERE id > 108", "turns 109 to 110 are missing"),
        ("UPDATE turns SET body = x'7b7d' WHERE id = 7", "turn 7: "),
        ("DELETE FROM assets WHERE kind = 'preset'", "turn 0: "),
        ("UPDATE items SET body = x'00' WHERE seq = 1", "the memory "),
    ],
)
def test_check_names_what_it_cannot_rebuild_and_fails(file, damage, finding):
    sql(file, damage)
    result = run("check", file)
    assert (result.returncode, f"default/story: {finding}" in result.stdout) == (1, True)
    assert result.stderr.startswith("error: 1 of the stories")


def test_a_backup_of_a_store_in_use_holds_one_moment_whole(store, tmp_path):
    with punchcard.open(store, embedder=None) as runtime:
        session, done = play(runtime), threading.Event()

        def write():
            while not done.wait(0.005):
                session.append("assistant", "_.add('n', 1);")

        writer = threading.Thread(target=write)
        writer.start()
        result = run("backup", store, tmp_path / "copy.db")
        done.set()
        writer.join()
    assert result.returncode == 0, result.stderr
    with punchcard.open(tmp_path / "copy.db", embedder=None) as runtime:
        copy = runtime.session("story")
        assert copy.punchcards().state.n == len(list(copy.history())) > 110
        assert "dawn" in copy.memory.search("ferry")[0].content
        runtime.create_session({"name": "New"})
    assert run("check", tmp_path / "copy.db").returncode == 0


def test_a_backup_overwrites_nothing_unasked_and_creates_no_store(file, tmp_path):
    (tmp_path / "precious.db").write_text("Mine.")
    for arguments in ([file, tmp_path / "precious.db"], [file, file, "--force"], [tmp_path / "typo.db", "x"]):
        result = run("backup", *arguments, cwd=tmp_path)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert (tmp_path / "precious.db").read_text() == "Mine."
    assert not (tmp_path / "typo.db").exists()
