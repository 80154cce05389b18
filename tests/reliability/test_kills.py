"""SIGKILL at random moments. ``KILL_ROUNDS`` is how many must land inside each phase, on each database."""

import gzip
import itertools
import os
import time
from functools import wraps
from pathlib import Path
from random import Random
from threading import Lock

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData

from punchcard import Runtime, Session
from punchcard._memory.consolidate.story import StoryConsolidation
from punchcard._memory.search.disk import Folder
from punchcard._story import Timeline
from punchcard._story.sql import opening
from tests.reliability import next_release, raw, story
from tests.reliability.children import Child, in_child

ROUNDS = int(os.environ.get("KILL_ROUNDS", "1"))
PHASES = {
    "append": (Session, "append"),
    "keyframe": (Timeline, "_write_keyframe"),
    "indexing": (Folder, "save"),
    "consolidation": (StoryConsolidation, "next_scene"),
    "deletion": (Runtime, "delete_session"),
    "erasure": (Session, "erase"),
    "creation": (opening, "_bring_up_to_date"),
    "migration": (opening, "migrate"),
}
FIRST_RELEASE = Path(__file__).parent.parent / "promises" / "store-0001-save-1" / "story.db.gz"
_KILLS_PER_STORE = 3


def announcing(pipe, phase):
    """Tells the parent as the phase begins and ends, so that it can aim, and knows what it hit."""
    lock, (owner, name) = Lock(), PHASES[phase]
    original = getattr(owner, name)

    def send(kind, value=None):
        with lock:
            pipe.send((kind, value, time.process_time()))

    @wraps(original)
    def announced(*arguments, **options):
        send("begins")
        start = time.perf_counter()
        result = original(*arguments, **options)
        send("ends", time.perf_counter() - start)
        return result

    setattr(owner, name, announced)
    return send


class Killer:
    """Iterating gives the number of each round, until enough kills have landed inside the phase."""

    def __init__(self, phase):
        self._phase, self._rng, self._seconds = phase, Random(phase), None
        self._kills = self._hits = self._acknowledged = 0
        self._cpu = -time.process_time()

    def __iter__(self):
        while self._hits < ROUNDS:
            assert self._kills < 20 + 5 * ROUNDS, "the kills keep missing"
            yield self._kills
        cpu = (self._cpu + time.process_time()) / self._kills
        print(
            f"\n{self._phase}: {self._kills} kills, {self._hits} inside it; "
            f"{self._acknowledged} acknowledged writes; {cpu:.2f} s of CPU each"
        )

    def kill(self, function, *arguments, repeats=True):
        """Within the length of the phase's last run from its start. Gives what the child acknowledged.

        With no length known yet, one run is timed; if the phase never ``repeats``, that kill misses.
        """
        heard = []
        with Child(function, *arguments) as child:
            while True:
                heard.append(child.receive())
                kind, value, _ = heard[-1]
                if kind == "ends":
                    self._seconds = value
                if (kind == "begins" and self._seconds) or (kind == "ends" and not repeats):
                    break
            time.sleep(self._rng.uniform(0, self._seconds))
            heard += child.kill()
        # One that finished tells how long it takes now.
        self._seconds = [self._seconds, *(value for kind, value, _ in heard if kind == "ends")][-1]
        kinds = [kind for kind, *_ in heard]
        self._kills += 1
        self._hits += kinds.count("begins") > kinds.count("ends")
        self._cpu += heard[-1][2]
        acknowledged = [value for kind, value, _ in heard if kind == "acknowledged"]
        self._acknowledged += len(acknowledged)
        return acknowledged


def play(pipe, store, phase, round, release=None):
    send = announcing(pipe, phase)
    story.index_early()
    if release:
        next_release.install(release)
    with story.open_store(store) as runtime:
        session = runtime.session("story") if runtime.sessions() else story.begin(runtime)
        # Some writes come before the first that is aimed at.
        for number in range(round % 4 if phase == "append" else 0):
            send("acknowledged", story.reply(Unannounced(session), f"wick{round}x{number}"))
        for number in itertools.count():
            send("acknowledged", story.reply(session, f"lamp{round}x{number}"))
            if phase == "indexing" and number % 5 == 0:
                session.memory.search("lamp")
            if phase == "deletion":
                other = story.begin(runtime, f"other {round} {number}")
                story.reply(other, "quince")
                runtime.delete_session(other.id)


class Unannounced:
    def __init__(self, session):
        self.append = Session.append.__wrapped__.__get__(session)


def assert_checks_clean(runtime):
    """A keyframe may be missing, as it is written after its turn. Nothing else may be wrong."""
    for audit in runtime.admin.check().values():
        assert not audit.damaged and all("was missing" in each for each in audit.mended), audit


def recover(store, acknowledged, release=None):
    if release:
        next_release.install(release)
    with story.open_store(store) as runtime:
        for session in runtime.sessions() or [story.begin(runtime)]:
            if session.id != "story":
                story.assert_whole(session, [], render=False)
                runtime.delete_session(session.id)
        session = runtime.session("story")
        acknowledged = [*acknowledged, story.reply(session, f"wick{len(acknowledged)}")]
        story.assert_whole(session, acknowledged, render=False)
        session.consolidate()
        assert_checks_clean(runtime)
    assert isinstance(store, str) or b"quince" not in store.read_bytes()
    return acknowledged


@pytest.mark.parametrize("phase", ["append", "keyframe", "indexing", "consolidation", "deletion"])
def test_a_kill_loses_no_acknowledged_turn_and_leaves_no_half_of_one(new_store, phase):
    killer = Killer(phase)
    for round in killer:
        if round % _KILLS_PER_STORE == 0:
            store, acknowledged = new_store(), []
        acknowledged = recover(store, acknowledged + killer.kill(play, store, phase, round))
    with story.open_store(store) as runtime:
        story.assert_whole(runtime.session("story"), acknowledged)


def confide_and_erase(pipe, store, round):
    """Each secret is in a turn, its copy on another branch, an event, a note and the Change Log."""
    send = announcing(pipe, "erasure")
    with story.open_store(store) as runtime:
        session = runtime.session("story") if runtime.sessions() else story.begin(runtime)
        for number in itertools.count():
            word = f"quince{round}x{number}z"
            text = f"<Event>{word}</Event><Remember>{word}</Remember> _.add('lamps.lamp 0', 1);//{word}"
            with session.transaction():
                secret = session.append("assistant", text)
                session.edit(secret.id, f"Hush. {text}")
            send("acknowledged", ("said", word, secret.id))
            send("acknowledged", ("kept", *story.reply(session, f"lamp{round}x{number}")))
            session.erase(secret.id)
            send("acknowledged", ("erased", word, secret.id))


def recover_from_erasure(store, acknowledged):
    """Gives how many unacknowledged erasures had taken effect."""
    said, erased = ([word for kind, word, _ in acknowledged if kind == each] for each in ("said", "erased"))

    with story.open_store(store) as runtime:
        session, done = runtime.session("story"), 0
        # Before anything else is written: opening the store must have finished the work.
        left = repr(raw.query(store, "SELECT body FROM turns UNION ALL SELECT body FROM items")).encode()
        left += b"" if isinstance(store, str) else raw.bytes_in(store, f"{store}-wal")
        turns, save = session.tree.page(limit=1000).items, session.export_save().decode()
        for word in said:
            traces = [
                sum(word in (turn.text or "") for turn in turns) == 2,
                any(change.reason == word for turn in turns for change in turn.changes),
                bool(session.events.where(text=word)),
                word in [each.content for each in session.memory.all()],
            ]
            if word in erased or word not in save:
                assert not any(traces), "an erasure was lost or half done"
                done += word not in erased
                assert word.encode() not in left
            else:
                assert all(traces) and word.encode() in left, "an erasure was half done"
        history, state = [(turn.id, turn.text) for turn in session.history()], session.punchcards().state
        assert {(id, text) for kind, id, text in acknowledged if kind == "kept"} <= set(history)
        assert state.spent == state.earned == sum(text.startswith("Mara likes") for _, text in history)
        assert_checks_clean(runtime)
    return done


def test_a_kill_during_an_erasure_leaves_all_of_it_done_or_none(new_store):
    killer, done = Killer("erasure"), 0
    for round in killer:
        if round % _KILLS_PER_STORE == 0:
            store, earlier = new_store(), []
        acknowledged = killer.kill(confide_and_erase, store, round)
        done += recover_from_erasure(store, earlier + acknowledged)
        earlier += [each for each in acknowledged if each[0] == "kept"]
    print(f"erasure: {done} were cut short after they had taken effect")


def test_a_kill_while_a_store_is_made_leaves_one_that_opens(new_store):
    killer = Killer("creation")
    for round in killer:
        store = new_store()
        recover(store, killer.kill(play, store, "creation", round, repeats=False))


def first_release(store, file):
    """Fills the store with the recorded one of format 0001, which is in ``file``."""
    if not isinstance(store, str):
        store.write_bytes(file.read_bytes())
        return
    with raw.connect(store) as target, raw.connect(file) as source:
        config = Config(attributes={"connection": target})
        config.set_main_option("script_location", str(opening._MIGRATIONS))
        command.upgrade(config, "0001")
        (tables := MetaData()).reflect(source, only=lambda name, _: name != "punchcard_version")
        for table in tables.tables.values():
            if rows := source.execute(table.select()).mappings().all():
                target.execute(table.insert(), rows)


def open_and_write(pipe, store):
    send = announcing(pipe, "migration")
    with story.open_store(store) as runtime:
        for number in itertools.count():
            send("acknowledged", runtime.session("tale").append("system", f"Lamp {number}.").id)


def test_a_kill_during_the_migration_from_the_first_release_loses_nothing(new_store, tmp_path):
    def rows(store, tables):
        return {table: set(raw.query(store, f"SELECT * FROM {table}")) for table in tables}

    (old := tmp_path / "old.db").write_bytes(gzip.decompress(FIRST_RELEASE.read_bytes()))
    first_release(unbroken := tmp_path / "unbroken.db", old)
    story.open_store(unbroken).close()
    killer, expected = Killer("migration"), rows(unbroken, ("turns", "items", "ranks", "assets", "variables"))
    assert expected["ranks"]
    for _ in killer:
        first_release(store := new_store(), old)
        acknowledged = killer.kill(open_and_write, store, repeats=False)
        with story.open_store(store) as runtime:
            assert set(acknowledged) <= {turn.id for turn in runtime.session("tale").history()}
            found = rows(store, expected)
            assert all(expected[table] <= found[table] for table in expected)
            assert_checks_clean(runtime)


def test_a_kill_while_a_later_release_rebuilds_a_table_loses_nothing(new_store, tmp_path):
    killer, release = Killer("migration"), next_release.write(tmp_path / "next")
    for round in killer:
        acknowledged = recover(store := new_store(), [])
        acknowledged += killer.kill(play, store, "migration", round, release, repeats=False)
        in_child(recover, store, acknowledged, release)
        assert raw.query(store, "SELECT title FROM sessions") == [("story",)]
