"""Long work holds no lock while it is prepared, and is still all or nothing."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import punchcard
from punchcard._memory import replacing
from punchcard._story import replacement
from punchcard._story.sql import idempotency
from punchcard._story.sql.schema import metadata
from punchcard._story.writer import Writer
from punchcard.errors import ConflictError, NotFoundError

CARD = {"name": "Ann"}
OPTIONS = {"state": {"n": 0}, "preset": {"extends": "roleplay", "memory": {"consolidate": False}}}
LENGTH = 110


def chat(length=LENGTH):
    lines = (
        {"name": "Ann" if n % 2 else "Kai", "is_user": not n % 2, "mes": f"Line {n}. _.add('n', 1);"}
        for n in range(length)
    )
    return "\n".join(map(json.dumps, lines)).encode()


def told(session):
    memories = sorted(each.content for each in session.memory.all())
    return [turn.text for turn in session.history()], session.punchcards().state.n + 0, memories


def rows(runtime):
    db = runtime._engine.db
    return {name: len(db.read(table.select())) for name, table in metadata.tables.items()}


@pytest.fixture
def runtime(store, monkeypatch):
    monkeypatch.setattr(replacement, "_MOST_ROWS", 40)
    with punchcard.open(store, embedder=None) as runtime:
        runtime.import_chat(chat(), CARD, id="long", **OPTIONS)
        yield runtime


@pytest.fixture
def meanwhile(monkeypatch):
    """Has another thread do something once the long work has taken so many turns, and waits for it."""
    add, waiting, taken = Writer.add, {}, []

    def adding(writer, *arguments):
        if type(writer) is not Writer:
            taken.append(writer.timeline.db.is_writing)
            if action := waiting.pop(len(taken), None):
                thread.submit(action).result(timeout=60)
        return add(writer, *arguments)

    def arrange(action, after=100):
        taken.clear()
        waiting[after] = action
        return taken

    monkeypatch.setattr(Writer, "add", adding)
    thread = ThreadPoolExecutor(1)
    yield arrange
    thread.shutdown(wait=False)
    assert not waiting


WORK = {
    "edit": lambda runtime, save: runtime.session("long").edit(3, "Changed."),
    "delete": lambda runtime, save: runtime.session("long").delete(4),
    "chat": lambda runtime, save: runtime.import_chat(chat(), CARD, id="new", **OPTIONS),
    "save": lambda runtime, save: runtime.import_save(save, id="new"),
    "retell": lambda runtime, save: runtime.retell("long", CARD, id="new"),
}


@pytest.mark.parametrize("work", WORK)
def test_others_write_during_long_work_see_none_of_it_and_a_repeat_does_not_repeat_it(
    runtime, meanwhile, work
):
    long, other = runtime.session("long"), runtime.create_session(CARD, id="other")
    save = long.export_save()

    def write():
        WORK[work](runtime, save)
        return b"first", None

    def look():
        other.append("user", "Hi.")
        assert [each.id for each in runtime.sessions()] == ["long", "other"]
        assert long.export_save() == save
        assert runtime.write_once("key", b"", lambda: (write()[0] + b" to end", None)) == b"first to end"

    under_the_lock = meanwhile(look)
    assert runtime.write_once("key", b"", write) == b"first to end"
    assert not any(under_the_lock)
    added = {"edit": LENGTH - 2, "delete": LENGTH - 4}.get(work, LENGTH + 1)
    assert (rows(runtime)["turns"], rows(runtime)["erasures"]) == (LENGTH + 3 + added, 0)
    assert not any(each.damaged for each in runtime.admin.check().values())


MOVES = {
    "a reply": lambda story: story.append("assistant", "More. _.add('n', 10);"),
    "a swipe": lambda story: (story.swipe(), story.append("assistant", "Other. _.add('n', 7);")),
    "a step far back": lambda story: story.checkout(60),
    "a step before it": lambda story: story.checkout(1),
    "a memory": lambda story: story.memory.add("Kai owes a coin."),
    "an edit": lambda story: story.edit(80, "Nothing is added."),
    "an erasure": lambda story: story.erase(90),
}


@pytest.mark.parametrize("move", MOVES)
def test_an_edit_ends_as_if_it_came_after_what_happened_meanwhile(runtime, meanwhile, move):
    story = runtime.session("long")
    story.memory.add("Ann keeps bees.")
    twin = runtime.import_save(story.export_save(), id="twin")
    MOVES[move](twin)
    with twin.transaction():
        twin.edit(4, "Changed. _.add('n', 1000);")
    meanwhile(lambda: MOVES[move](story))
    story.edit(4, "Changed. _.add('n', 1000);")
    assert told(story) == told(twin)
    assert story.head.id == twin.head.id
    assert not any(each.damaged for each in runtime.admin.check().values())


def test_an_edit_that_expects_a_head_fails_whole_if_it_moved_meanwhile(runtime, meanwhile):
    story = runtime.session("long")
    meanwhile(lambda: story.append("user", "More."))
    with pytest.raises(ConflictError):
        story.edit(3, "Changed.", expect_head=LENGTH)
    assert rows(runtime)["turns"] == LENGTH + 2


def test_an_import_keeps_assets_that_a_story_deleted_meanwhile_had_too(runtime, meanwhile, store):
    meanwhile(lambda: runtime.delete_session("long"))
    runtime.import_chat(chat(), CARD, id="new", **OPTIONS)
    with punchcard.open(store, embedder=None) as fresh:
        assert f"Line {LENGTH - 1}." in fresh.session("new").render().text


@pytest.mark.parametrize(
    ("work", "action"),
    [
        ("chat", lambda runtime: runtime.erase()),
        ("retell", lambda runtime: runtime.delete_session("long")),
        ("edit", lambda runtime: runtime.delete_session("long")),
    ],
)
def test_long_work_brings_back_nothing_that_was_erased_meanwhile(runtime, meanwhile, work, action):
    meanwhile(lambda: action(runtime))
    with pytest.raises((ConflictError, NotFoundError)):
        WORK[work](runtime, None)
    assert not any(rows(runtime).values())


KILLED = """
import os, sys, punchcard
from punchcard._story import replacement
from punchcard._story.sql import erasures
erasures._LEASE_SECONDS, replacement._MOST_ROWS = 0, 40
with punchcard.open(sys.argv[1], embedder=None) as runtime:
    stop = lambda done, total: os._exit(9) if done == total else None
    runtime.import_chat(sys.stdin.buffer.read(), {"name": "Bo"}, id="new", progress=stop)
"""


def test_a_killed_import_leaves_no_story_and_its_rows_go_once_its_lease_is_over(runtime, store):
    before = rows(runtime)
    assert subprocess.run([sys.executable, "-c", KILLED, str(store)], input=chat()).returncode == 9
    assert rows(runtime)["turns"] > before["turns"]
    assert [each.id for each in runtime.sessions()] == ["long"]
    punchcard.open(store, embedder=None).close()
    assert rows(runtime) == before


def noted(number, replaces=None):
    attribute = "" if replaces is None else f' replaces="Sack{replaces} is in loft{replaces}."'
    return f"Yes. <Remember{attribute}>Sack{number} is in loft{number}.</Remember>"


def items(session):
    """With numbers for their ids, which are random."""
    text, ids = json.dumps(json.loads(session.export_save())["items"]), {}
    return re.sub(r"\b(memory|event)-\w+", lambda id: str(ids.setdefault(id[0], len(ids))), text)


NOTE_EDITS = {
    "the user's": lambda story: story.edit(1, "Changed."),
    "a note goes": lambda story: story.edit(2, "Nothing."),
    "a note comes": lambda story: story.edit(2, f"{noted(0)} {noted(99)} <Event>A sack burst.</Event>"),
    "a delete": lambda story: story.delete(4),
}


@pytest.mark.parametrize("edit", NOTE_EDITS)
def test_an_edits_notes_find_what_they_replace_with_no_lock_held(runtime, monkeypatch, edit):
    story = runtime.create_session(CARD, remember="kai", **OPTIONS)
    runtime.create_session(CARD, remember="kai").memory.add("Sack77 is in loft77.", importance=1)
    story.append("user", "Hello.")
    for number in range(14):
        story.append("assistant", noted(number, {0: None, 5: 99, 9: 77}.get(number, number - 1)))
        story.append("user", "And then?")
    twin = runtime.import_save(story.export_save(), id="twin")
    with twin.transaction():
        NOTE_EDITS[edit](twin)
    replaced, under_the_lock = replacing.replaced, []

    def replacing_(*arguments):
        under_the_lock.append(runtime._engine.db.is_writing)
        return replaced(*arguments)

    monkeypatch.setattr(replacing, "replaced", replacing_)
    NOTE_EDITS[edit](story)
    assert len(under_the_lock) >= 12 and not any(under_the_lock)
    assert items(story) == items(twin) and len(story.memory.all()) <= 6
    assert "loft77" not in story.render_string("{{ facts | map(attribute='content') | join }}")
    assert not any(each.damaged for each in runtime.admin.check().values())


def test_old_answers_expire_a_few_at_a_time(runtime, monkeypatch):
    for number in range(7):
        runtime.write_once(str(number), b"", lambda: (b"", None))
    runtime.admin.expire_idempotency_keys()
    monkeypatch.setattr(idempotency, "KEPT_SECONDS", -1)
    monkeypatch.setattr(idempotency, "_EXPIRED_AT_ONCE", 3)
    briefly, left = idempotency.briefly, []
    monkeypatch.setattr(
        idempotency, "briefly", lambda db: left.append(rows(runtime)["answers"]) or briefly(db)
    )
    runtime.admin.expire_idempotency_keys()
    assert (left, rows(runtime)["answers"]) == ([7, 4, 1], 0)
