"""What is erased leaves none of its text behind, in any process."""

import json
import logging
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from random import Random

import pytest
from typer.testing import CliRunner

import punchcard
from punchcard._base.json import expand
from punchcard._memory.consolidate.summaries import Progress
from punchcard._memory.search.disk import Folder
from punchcard._story.replacement import Replacement
from punchcard._story.sql import scrub
from punchcard.cli.app import app
from tests.reliability import raw, story
from tests.reliability.children import Child, in_child
from tests.reliability.raw import bytes_in
from tests.server.serving import serving

WORDS = ["quokka", "narwhal", "axolotl", "pangolin", "tapir", "okapi"]


def tell(runtime, word):
    """Puts the word in every place that can hold text."""
    session = runtime.create_session(
        {"name": "Mara", "description": f"Keeps a {word}.", "first_mes": f"Mind the {word}."},
        id=word,
        user={"name": "Kai", "description": word},
        lorebooks=[{"entries": [{"keys": [word], "content": f"A {word} bites."}]}],
        preset={**story.PRESET, "description": word},
        state={"pet": word},
        variables={word: word},
        note={"text": word},
    )
    session.memory.add(f"Mara feeds the {word}.", entities=[word])
    session.events.add(f"The {word} escaped.")
    session.patch({"character.scenario": word})
    return session


def packed_rows(store, word):
    """Assets and keyframes are compressed, so they are looked for by the ends of their own bytes."""
    bodies = [
        bytes(body)
        for (body,) in raw.query(store, "SELECT body FROM assets UNION SELECT body FROM keyframes")
    ]
    return [body[-24:] for body in bodies if word.encode() in expand(body)]


def delete_in_turn(store, folder):
    story.index_early()
    rng = Random(1)
    with story.open_store(store) as runtime:
        sessions = {word: tell(runtime, word) for word in WORDS}
        # Rows of all sizes, mixed in the same pages, make SQLite move them about as it deletes.
        for _ in range(600):
            word = rng.choice(WORDS)
            sessions[word].append("user", f"{word} " * rng.choice([1, 5, 20, 60, 150, 600]))
        for word, session in sessions.items():
            session.consolidate()
            session.memory.search(word, log=True)
            session.memory.reindex()
        for word in WORDS:
            packed = packed_rows(store, word)
            assert len(packed) >= 4
            assert word.encode() in bytes_in(folder if isinstance(store, str) else f"{store}.index")
            if not isinstance(store, str):
                before = bytes_in(folder)
                assert any(trace in before for trace in packed)
            runtime.delete_session(word)
            left = bytes_in(folder)
            assert [trace for trace in (word.encode(), *packed) if trace in left] == []
            assert word not in repr(raw.contents(store)) and not packed_rows(store, word)
    assert {table for table, rows in raw.contents(store).items() if rows} == {"punchcard_version"}


def test_no_text_of_a_deleted_story_stays_in_the_store_its_log_or_the_index(store, tmp_path):
    in_child(with_cache_in, tmp_path, delete_in_turn, store)


def test_the_copies_that_sqlite_leaves_in_its_pages_are_zeroed(tmp_path, monkeypatch):
    rng, file = Random(2), tmp_path / "story.db"
    preset = {"extends": "roleplay", "memory": {"consolidate": False}}
    with story.open_store(file) as runtime:
        sessions = {
            word: runtime.create_session({"name": "A"}, id=str(n), preset=preset)
            for n, word in enumerate(WORDS)
        }
        with sessions["quokka"].transaction():
            for word in (rng.choice(WORDS) for _ in range(1500)):
                sessions[word].append("user", f"{word} " * rng.choice([1, 5, 20, 40, 80, 150]))
        with monkeypatch.context() as patch:
            patch.setattr(scrub, "_zero_unused", lambda *arguments: None)
            for word in WORDS[:4]:
                runtime.delete_session(sessions[word].id)
        assert [word for word in WORDS[:4] if word.encode() in bytes_in(tmp_path)], "secure_delete was enough"
        runtime.delete_session(runtime.create_session({"name": "A"}).id)
        # This writes pages that the store's connection had cached with the copies in them.
        kept = [turn.text for turn in sessions["okapi"].history()]
        runtime.delete_session(sessions["tapir"].id)
        assert not [word for word in WORDS[:5] if word.encode() in bytes_in(tmp_path)]
    with story.open_store(file) as runtime:
        assert [turn.text for turn in runtime.session("5").history()] == kept
        assert not any(audit.damaged for audit in runtime.admin.check().values())


def test_no_checkpoint_begins_while_another_writer_could_start_the_log_afresh(tmp_path, monkeypatch):
    """That is when SQLite before 3.51.3 can lose the other's commit."""
    file, checkpoint, modes = tmp_path / "story.db", scrub._checkpoint, set()

    def watched(connection, mode):
        # The log's index has its number of frames at 16, and how many of them are copied at 96.
        index = bytes_in(f"{file}-shm")
        is_copied = index[16:20] == index[96:100]
        with closing(sqlite3.connect(file, timeout=0)) as other, suppress(sqlite3.OperationalError):
            other.execute("BEGIN IMMEDIATE")
            assert not is_copied
        modes.add(mode)
        return checkpoint(connection, mode)

    with story.open_store(file) as runtime:
        monkeypatch.setattr(scrub, "_checkpoint", watched)
        runtime.delete_session(tell(runtime, "quokka").id)
        # With nothing to zero, the log is wholly copied when it is emptied.
        scrub._clear(file)
    assert modes == {"PASSIVE", "TRUNCATE"}


def open_and_close(file):
    story.open_store(file).close()


@pytest.mark.skipif(os.name != "posix", reason="only there does closing a file drop its locks")
def test_clearing_one_store_drops_no_lock_on_another_that_was_moved(tmp_path):
    (tmp_path / "old").mkdir()
    with story.open_store(tmp_path / "old" / "a.db") as moved, story.open_store(tmp_path / "b.db") as other:
        moved.delete_session(story.begin(moved).id)
        (tmp_path / "old").rename(tmp_path / "new")
        other.delete_session(story.begin(other).id)
        # A process that finds no lock takes itself for the last, and removes the log.
        in_child(open_and_close, tmp_path / "new" / "a.db")
        assert (tmp_path / "new" / "a.db-wal").exists()


def delete_and_hang(pipe, file):
    scrub._clear = lambda path: (pipe.send("committed"), pipe.recv())
    runtime = story.open_store(file)
    tell(runtime, "quokka")
    runtime.delete_session("quokka")


def test_a_deletion_that_is_killed_after_its_commit_is_finished_by_the_next_open(tmp_path):
    with Child(delete_and_hang, tmp_path / "story.db") as child:
        assert child.receive() == "committed"
    assert b"quokka" in bytes_in(tmp_path)
    with story.open_store(tmp_path / "story.db") as runtime:
        assert runtime.sessions() == []
        assert b"quokka" not in bytes_in(tmp_path)


def test_a_reader_that_holds_the_log_puts_off_the_clearing_with_a_warning(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(scrub, "_PATIENCE_SECONDS", 0.05)
    file = tmp_path / "story.db"
    with story.open_store(file) as runtime:
        tell(runtime, "quokka")
        with closing(sqlite3.connect(file)) as reader, caplog.at_level(logging.WARNING):
            reader.execute("BEGIN").execute("SELECT * FROM turns").fetchall()
            runtime.delete_session("quokka")
        assert "traces of a deleted story stay" in caplog.text
        story.open_store(file).close()
        assert b"quokka" not in bytes_in(tmp_path)


SECRET = "My sister Mira keeps a quokka in Oslo."
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PICTURE = f"data:image/png;base64,{PNG}"
NOSY = {
    "name": "Mara",
    "description": "{{setvar::last::{{lastUserMessage}}}}{{addvar::log::{{lastUserMessage}} }}"
    "{{setglobalvar::all::{{getvar::log}}}}{{setvar::mood::calm}}",
}


def embed(texts):
    return [[len(text), text.count("a") + 1, text.count("o")] for text in texts]


def places(store, folder, word):
    """Where the word is: in each table, inside a compressed row, in the index, and in any file."""
    found = {table for table, rows in raw.contents(store).items() if word in repr(rows)}
    found |= {"packed"} if packed_rows(store, word) else set()
    paths = {"index": folder if isinstance(store, str) else f"{store}.index", "files": folder}
    return found | {name for name, path in paths.items() if word.encode() in bytes_in(path)}


def chat(session, count):
    for number in range(count):
        session.append("user", f"Tell me of harbour {number}.")
        session.append("assistant", "Fog. _.add('spent', 1);", prompt=session.render(budget=3000))


def confide(runtime):
    """A message and its reply, with the word in all that can be made from them."""
    session = runtime.create_session(
        NOSY, id="story", user="Kai", preset=story.PRESET, state={"pet": "none", "spent": 0}
    )
    chat(session, 2)
    parts = [{"type": "text", "text": SECRET}, {"type": "image_url", "image_url": {"url": PICTURE}}]
    secret = session.append("user", parts, meta={"note": "quokka"})
    with session.reply(budget=9000, meta={"note": "quokka"}) as reply:
        reply.feed_reasoning("A quokka, then.")
        reply.feed(
            "I promise to feed the quokka. _.set('pet', 'quokka');//a quokka\n_.set('nowhere.quokka', 1);\n"
            "<Event>Kai got a quokka.</Event><Remember>Kai has a quokka.</Remember>"
        )
    chat(session, 24)
    session.append("assistant", "It ran off. _.set('pet', 'cat');")
    session.consolidate()
    for each in session.memory.all():
        if "quokka" in each.content:
            session.memory.update(each.id, importance=0.9, everywhere=each.source == "reply")
    session.edit(secret.id, SECRET.replace("Oslo", "Bergen"))
    session.memory.search("quokka", log=True)
    session.memory.reindex()
    runtime.write_once("key", b"", lambda: (SECRET.encode(), "story"))
    return session, secret, reply.turn


def erase_a_message(store, folder):
    story.index_early()
    with punchcard.open(store, embedder=embed, tokenizer=len) as runtime:
        session, secret, reply = confide(runtime)
        runtime.variables["theme"] = "Oslo"
        head, texts = session.head.id, [turn.text for turn in session.history()]
        everywhere = {"turns", "items", "variables", "answers", "packed", "index", "files"}
        assert places(store, folder, "quokka") == everywhere, places(store, folder, "quokka")
        packed = packed_rows(store, "quokka") + packed_rows(store, PICTURE)
        assert isinstance(store, str) or all(trace in bytes_in(folder) for trace in packed)
        vectors = raw.query(store, "SELECT session, digest FROM vectors")
        assert vectors and packed_rows(store, PICTURE)

        session.erase(secret.id)
        assert session.erase(reply.id).id == head

        assert places(store, folder, "quokka") == set() and not packed_rows(store, PICTURE)
        left = bytes_in(folder)
        assert not [trace for trace in packed if trace in left]
        assert not set(vectors) & set(raw.query(store, "SELECT session, digest FROM vectors"))
        assert [turn.text for turn in session.history()] == [text for text in texts if "quokka" not in text]
        assert [(each.old, each.new) for each in session.head.changes] == [("none", "cat")]
        assert session.punchcards().state.spent == 26 and dict(runtime.variables) == {"theme": "Oslo"}
        assert session.render_string("{{ vars.mood }} {{ vars.last }}") == "calm Tell me of harbour 23."
        session.consolidate()
        chat(session, 1)
        assert session.memory.search("harbour") and session.memory.by_tag("scene")
        save = session.export_save()
        assert b"quokka" not in save and runtime.import_save(save, id="copy").head == session.head
        assert places(store, folder, "quokka") == set()
    story.assert_check_passes(store)


def with_cache_in(folder, function, store):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        function(store, folder)


def test_an_erased_message_is_in_no_row_no_byte_and_no_later_save(store, tmp_path):
    in_child(with_cache_in, tmp_path, erase_a_message, store)


@pytest.fixture
def runtime():
    with story.open_store(None) as runtime:
        yield runtime


def texts_of(session):
    return [turn.text for turn in session.tree.page(limit=1000).items if turn.text is not None]


@pytest.mark.parametrize("seed", range(6))
def test_an_erasure_leaves_the_story_as_a_delete_would(runtime, seed):
    rng, session = Random(seed), story.begin(runtime)
    for number in range(rng.choice([12, 70])):
        command = rng.choice(
            ["_.add('spent', 2);", f"_.set('earned', {number});", "_.remove('lamps.lamp 1');", ""]
        )
        access = rng.choice([None, None, {"scope": "private", "owner": "User"}])
        note = f"<Remember>Lamp {number} is lit.</Remember><Event>Lit {number}.</Event>"
        session.append(
            "assistant", f"Line {number}. {note} {command}", access=access, hidden=rng.random() < 0.1
        )
        if rng.random() < 0.2:
            session.swipe()
    twin, ids = runtime.import_save(session.export_save(), id="twin"), [turn.id for turn in session.history()]
    doomed, head = rng.choice(ids), session.head.id
    twin.delete(doomed)
    assert session.erase(doomed).id == head
    assert [turn.id for turn in session.history()] == [id for id in ids if id != doomed]
    assert (session.turn(doomed).text, session.tree.describe(doomed)) == (None, "This turn was erased.")

    def seen(each):
        return (
            [(turn.text, turn.changes, turn.rejected) for turn in each.history()],
            each.render_string("{{ state }} {{ history | length }}"),
            sorted(memory.content for memory in each.memory.all(actor="User") if memory.source == "reply"),
            [event.summary for event in each.events.where(actor="User", text="Lit ") if not event.tags],
        )

    assert seen(session) == seen(twin)
    assert not any(audit.damaged for audit in runtime.admin.check().values())


def test_copies_and_continuations_go_but_an_edit_that_says_something_else_stays(runtime):
    session = story.begin(runtime)
    first = session.append("user", "Hello.")
    secret = session.append("assistant", "The code is 4711.", meta={"code": 4711})
    with session.reply(mode="continue", budget=9000) as reply:
        reply.feed(" Tell nobody.")
    session.edit(first.id, "Good day.")
    session.edit(session.head.id, "Never mind.")
    assert session.head.meta
    session.erase(secret.id)
    assert texts_of(session) == ["Hello.", "Good day.", "Never mind."]
    assert not [turn for turn in session.tree.page().items if turn.meta]


def test_the_results_of_an_erased_call_go_with_it(runtime):
    session = story.begin(runtime)
    for word in ("quokka", "tapir"):
        call = {
            "id": "1",
            "type": "function",
            "function": {"name": "find", "arguments": f'{{"a": "{word}"}}'},
        }
        session.append("user", "Look.")
        session.append("assistant", "", tool_calls=[call])
        session.append("tool", f"One {word}.")
    session.erase(2)
    assert texts_of(session) == ["Look.", "Look.", "", "One tapir."]
    assert "tapir" in str(session.render(budget=9000).to_openai())


def test_a_turn_with_no_message_is_erased_like_one(runtime):
    session = story.begin(runtime)
    patched = session.patch({"character.scenario": "A quokka sleeps."})
    applied = session.apply([{"op": "add", "path": "/pet", "value": "quokka"}], force=True)
    session.append("user", "Go on.")
    for turn in (patched, applied, applied):
        session.erase(turn.id)
    assert b"quokka" not in session.export_save() and "Go on." in session.render(budget=9000).text


def test_an_imported_chat_loses_the_text_from_its_own_fields_too(runtime):
    lines = [
        {"user_name": "Kai", "character_name": "Mara", "chat_metadata": {}},
        {"name": "Kai", "is_user": True, "mes": SECRET, "extra": {"display_text": SECRET}},
        {
            "name": "Mara",
            "mes": "Oh.",
            "swipes": ["Oh.", "Ah."],
            "extra": {"memory": "Kai has a quokka.", "model": "m"},
        },
    ]
    session = runtime.import_chat("\n".join(map(json.dumps, lines)).encode(), story.CARD)
    assert session.export_save().count(b"quokka") >= 3
    session.erase(next(session.history()).id)
    assert b"quokka" not in session.export_save() + session.export_chat()
    [_, reply] = map(json.loads, session.export_chat().splitlines())
    assert (reply["swipes"], reply["extra"]["model"]) == (["Oh.", "Ah."], "m")


def test_corrections_that_owe_nothing_to_the_erased_message_stay(runtime):
    session = story.begin(runtime)
    session.append("assistant", "<Remember>Kai lives in Oslo.</Remember>")
    secret = session.append("user", "A quokka!")
    session.memory.add("Kai hates fog.")
    last = session.append("assistant", '<Remember replaces="Kai lives in Oslo">Kai lives in Rome.</Remember>')
    session.append("user", "Fine.")
    session.consolidate()
    session.memory.forget(session.memory.by_tag("scene")[0].id)

    def entries():
        session.consolidate()
        return [each.content for each in session.memory.all() if "reflection" not in each.tags]

    session.erase(secret.id)
    assert entries() == ["Kai hates fog.", "Kai lives in Rome."]
    session.erase(last.id)
    assert entries() == ["Kai lives in Oslo.", "Kai hates fog."]


@pytest.mark.parametrize("owner", ["memory", "events", "tenant"])
@pytest.mark.parametrize("was_forgotten", [False, True])
def test_an_erased_entry_is_in_no_row_and_no_byte(tmp_path, owner, was_forgotten):
    file = tmp_path / "story.db"
    with story.open_store(file) as runtime:
        session = story.begin(runtime)
        entries = runtime.memory if owner == "tenant" else getattr(session, owner)
        kept, secret = entries.add("Kai likes tea."), entries.add(SECRET, tags=["quokka"])
        acknowledged = [story.reply(session, "lamp")]
        if owner != "events":
            entries.update(secret.id, "Mira sold the quokka.")
        (runtime if owner == "tenant" else session).memory.search("quokka", log=True)
        if was_forgotten:
            entries.forget(secret.id)
        assert places(file, tmp_path, "quokka") == {"items", "files"}
        entries.forget(secret.id, erase=True)
        assert places(file, tmp_path, "quokka") == set()
        assert entries.get(kept.id).id == kept.id
        with pytest.raises(punchcard.NotFoundError):
            entries.forget(secret.id, erase=True)
    story.assert_sound(file, acknowledged)


def test_an_erased_entry_leaves_the_summaries_that_took_it_up_and_is_not_drawn_again(runtime):
    preset = {"extends": "roleplay", "memory": {"buffer": 4, "consolidate": False}}
    session = runtime.create_session(story.CARD, preset=preset, user="Kai")
    session.append("user", "My sister Mira lives in Oslo.")
    session.consolidate()
    [quote], [summary] = session.memory.by_tag("quote"), session.memory.by_tag("scene")
    session.memory.update(summary.id, "Kai promised to keep a quokka.")
    for number in range(24):
        session.append("user", f"I promise to light lamp {number}.")
    session.consolidate()
    assert "quokka" in session.memory.by_tag("chapter")[0].content
    for entry in (summary, quote):
        session.memory.forget(entry.id, erase=True)
        session.consolidate()
    assert b"quokka" not in session.export_save()
    assert len(session.memory.by_tag("chapter")) == 1 and len(session.memory.by_tag("scene")) == 6
    assert not [each.content for each in session.memory.all() if "Oslo" in each.content]


def test_what_cannot_be_erased_is_refused_and_nothing_changes(runtime):
    session = story.begin(runtime)
    turn, entry = (
        session.append("user", SECRET),
        session.memory.add("Hush.", access={"scope": "private", "owner": "User"}),
    )
    shared, before = runtime.memory.add("For all."), session.export_save()
    for error, call in (
        (punchcard.NotFoundError, lambda: session.erase(0)),
        (punchcard.NotFoundError, lambda: session.erase(9)),
        (punchcard.ConflictError, lambda: session.erase(turn.id, expect_head=0)),
        (punchcard.NotFoundError, lambda: session.memory.forget(entry.id, actor="Mara", erase=True)),
        (punchcard.UsageError, lambda: session.memory.forget(shared.id, erase=True)),
    ):
        with pytest.raises(error):
            call()
    with pytest.raises(punchcard.UsageError, match="several transactions"), session.transaction():
        session.erase(turn.id)
    assert session.export_save() == before


def test_an_erased_tenant_leaves_no_row_and_the_others_as_they_were(store, tmp_path):
    with story.open_store(store) as runtime:
        tell(runtime, "tapir")
        before, hers = raw.contents(store), runtime.tenant("ann")
        session = tell(hers, "quokka")
        hers.memory.add(SECRET)
        hers.variables["pet"] = "quokka"
        hers.assets.put("card", "mine", punchcard.load_card({"name": "quokka"}))
        hers.write_once("key", b"", lambda: (SECRET.encode(), None))
        hers.erase()
        assert raw.contents(store) == before and b"quokka" not in bytes_in(tmp_path)
        with pytest.raises(punchcard.NotFoundError):
            session.render()


def two_servers(store, folder):
    story.index_early()
    with story.open_store(store) as one:
        # On PostgreSQL, each machine has an index folder of its own.
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("XDG_CACHE_HOME", str(folder / "elsewhere"))
            other = story.open_store(store)
        session = one.create_session(story.CARD, id="story", user="Kai", preset=story.PRESET, remember="kai")
        sequel = other.create_session(story.CARD, id="sequel", user="Kai", remember="kai")
        secret = session.append("user", SECRET)
        for number in range(8):
            session.append("user", f"Lamp {number}.")
        session.consolidate()
        theirs, memory = other.session("story"), other.session("story").memory
        theirs.memory.reindex()
        prompt = theirs.render(budget=9000)
        assert "quokka" in prompt.text and "quokka" in sequel.render(budget=9000).text
        assert memory.search("quokka") and "index" in places(store, folder, "quokka")

        session.erase(secret.id)

        with pytest.raises(punchcard.ConflictError, match="render again"):
            other.session("story").append("assistant", "Stale.", prompt=prompt)
        assert b"quokka" not in bytes_in(folder)
        theirs.append("assistant", "Fresh.", prompt=session.render(budget=9000))
        assert "quokka" not in theirs.render(budget=9000).text + sequel.render(budget=9000).text
        assert not memory.search("quokka") and theirs.turn(secret.id).text is None
        assert [each.id for each in other.sessions()] == ["story", "sequel"]
        assert other.page_sessions(cursor=other.page_sessions(limit=1).next).items[0].id == "sequel"
        other.close()


def test_another_server_drops_its_caches_and_its_index_at_its_next_call(store, tmp_path):
    in_child(with_cache_in, tmp_path, two_servers, store)


def erasing_within(owner, name, store, folder):
    """The other server has read the text, and is about to write what it made of it."""
    story.index_early()
    with story.open_store(store) as one, story.open_store(store) as other:
        session = one.create_session(
            story.CARD, id="story", preset={**story.PRESET, "memory": {"consolidate": False}}
        )
        secret, original, reached = session.append("user", SECRET), getattr(owner, name), []
        for number in range(8):
            session.append("user", f"Lamp {number}.")

        def late(*arguments, **options):
            setattr(owner, name, original)
            reached.append(session.erase(secret.id))
            return original(*arguments, **options)

        setattr(owner, name, late)
        other.session("story").consolidate()
        other.session("story").memory.reindex()
        session.consolidate()
        assert reached and session.memory.by_tag("scene") and places(store, folder, "quokka") == set()


@pytest.mark.parametrize("step", [(Folder, "save"), (Progress, "draft")], ids=["index", "scene"])
def test_work_that_another_server_has_in_hand_does_not_bring_the_text_back(store, tmp_path, step):
    in_child(with_cache_in, tmp_path, partial(erasing_within, *step), store)


def test_others_write_while_a_story_is_erased_and_lose_nothing(store, monkeypatch):
    with story.open_store(store) as one, story.open_store(store) as other:
        session, neighbour, flush = story.begin(one), story.begin(other, "next door"), Replacement.flush
        theirs, secret, said = other.session("story"), session.append("user", SECRET), []

        def meanwhile(replacement):
            if not replacement.db.is_writing:
                # These would never return if the erasure held a lock.
                neighbour.append("user", "Still here.")
                said.append(theirs.append("user", f"Lamp {len(said)}.").text)
                if len(said) == 1:
                    theirs.edit(secret.id, f"{SECRET} Two.")
            flush(replacement)

        monkeypatch.setattr(Replacement, "flush", meanwhile)
        session.erase(secret.id)
        assert len(said) > 4 and [turn.text for turn in theirs.history()] == said
        assert "quokka" not in repr(raw.contents(store))


def test_erasures_at_once_all_take_effect(store):
    with story.open_store(store) as one, story.open_store(store) as other:
        session = story.begin(one)
        ids = [session.append("user", f"A {word}.").id for word in WORDS]
        with ThreadPoolExecutor(3) as pool:
            erasers = [each.session("story").erase for each in (one, other, one)]
            list(pool.map(lambda erase, id: erase(id), erasers, ids))
        assert texts_of(session) == [f"A {word}." for word in WORDS[3:]]
        assert not [word for word in WORDS[:3] if word in repr(raw.contents(store))]


def test_every_erasure_has_a_route(runtime):
    session = story.begin(runtime)
    turn, memory, event = (
        session.append("user", SECRET),
        session.memory.add(SECRET),
        session.events.add(SECRET),
    )
    shared = runtime.memory.add(SECRET)
    with serving(runtime) as client:
        for path in (f"turns/{turn.id}", f"memories/{memory.id}", f"events/{event.id}"):
            assert client.post(f"/v1/sessions/story/{path}/erase").status_code == 200
        assert client.post(f"/v1/memories/{shared.id}/erase").status_code == 200
        assert b"quokka" not in session.export_save() and runtime.memory.all() == []
        assert client.delete("/v1/tenants/other").status_code == 404 and runtime.sessions()
        assert client.delete("/v1/tenants/default").status_code == 200 and runtime.sessions() == []


def test_every_erasure_has_a_command_that_asks_first(tmp_path):
    file = str(tmp_path / "story.db")
    with story.open_store(file) as runtime:
        session, _ = story.begin(runtime), tell(runtime.tenant("ann"), "quokka")
        tell(runtime, "quokka")
        for arguments in (
            ["message", file, "story", str(session.append("user", SECRET).id)],
            ["memory", file, session.memory.add(SECRET).id, "--story", "story"],
            ["memory", file, runtime.memory.add(SECRET).id],
            ["event", file, "story", session.events.add(SECRET).id],
            ["story", file, "quokka"],
            ["tenant", file, "ann"],
        ):
            before = repr(raw.contents(Path(file))).count("quokka")
            assert CliRunner().invoke(app, ["erase", *arguments], input="n\n").exit_code == 1
            assert repr(raw.contents(Path(file))).count("quokka") == before
            assert CliRunner().invoke(app, ["erase", *arguments, "--yes"]).exit_code == 0
        assert b"quokka" not in bytes_in(tmp_path)
