"""What an app's back end needs, so that it keeps no second database."""

import gzip
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

import punchcard
from punchcard import HOST, NotFoundError, UsageError

ANN, BO = {"name": "Ann"}, {"name": "Bo"}
ANNS = {"scope": "private", "owner": "Ann"}


@pytest.fixture
def runtime(store):
    with punchcard.open(store, embedder=None, clock=lambda: datetime(2020, 1, 1, tzinfo=UTC)) as runtime:
        yield runtime


def every(call, **options):
    page = call(**options)
    yield from page.items
    while page.next is not None:
        page = call(cursor=page.next, **options)
        yield from page.items


def test_meta_outlives_a_swipe_a_save_and_a_retelling(runtime):
    session = runtime.create_session(ANN, id="a", meta={"title": "One\0"})
    assert session.meta == {"title": "One\0"} and runtime.create_session(ANN).meta is None
    session.append("assistant", "Hello.")
    session.meta = {"title": "Two"}
    session.swipe()
    copies = [
        runtime.session("a"),
        runtime.import_save(session.export_save(), id="b"),
        runtime.retell("a", BO),
    ]
    assert [each.meta for each in copies] == [{"title": "Two"}] * 3
    with pytest.raises(punchcard.PunchcardError):
        session.meta = {"title": object()}
    runtime.delete_session("a")
    with pytest.raises(NotFoundError):
        session.meta = 1


def test_stories_are_listed_last_played_first(runtime):
    runtime.memory.add("The tenant's own memory is no story.")
    runtime.tenant("other").create_session(ANN)
    a, b, c = (runtime.create_session(ANN, id=id, meta=[id]) for id in "abc")
    a.append("user", "Hello.")
    b.memory.add("Not play.")
    b.meta = 0
    listed = list(every(runtime.list_sessions, limit=1))
    assert [(each.id, each.meta, each.cards) for each in listed] == [
        ("a", ["a"], ["Ann"]),
        ("c", ["c"], ["Ann"]),
        ("b", 0, ["Ann"]),
    ]
    assert listed[0].updated_at > listed[1].updated_at
    first = runtime.list_sessions(limit=2)
    c.append("user", "Hello.")
    assert [each.id for each in runtime.list_sessions(cursor=first.next).items] == ["b"]
    for cursor in ("x", 3, "1-"):
        with pytest.raises(UsageError):
            runtime.list_sessions(cursor=cursor)


def test_a_listing_has_the_cards_at_the_head(runtime):
    session = runtime.create_session(ANN)
    turn = session.configure(cards=[ANN, BO])
    assert runtime.list_sessions().items[0].cards == ["Ann", "Bo"]
    session.checkout(turn.parent)
    assert runtime.list_sessions().items[0].cards == ["Ann"]


def test_a_released_store_is_listed_by_its_last_turns(tmp_path):
    released = Path(__file__).parents[1] / "promises/store-0001-save-1/story.db.gz"
    (tmp_path / "old.db").write_bytes(gzip.decompress(released.read_bytes()))
    with punchcard.open(tmp_path / "old.db", embedder=None) as runtime:
        listed = runtime.list_sessions().items
        assert len(listed) == len(runtime.sessions()) > 0
        for each in listed:
            session = runtime.session(each.id)
            assert each.updated_at == list(every(session.tree.page))[-1].at
            assert each.cards == [card.name for card in session.configuration().cards]


def test_messages_hold_nothing_that_the_actor_may_not_see(runtime):
    state = {"hp": 1, "plan": {"$meta": {"access": ANNS}, "step": "wait"}}
    session = runtime.create_session([ANN, BO], user="Kai", state=state, greeting=None)
    session.append("user", "Hello.")
    session.append("system", "Hidden.", hidden=True)
    session.append("assistant", "A secret swipe.", access=ANNS)
    session.swipe()
    update = "<UpdateVariable>_.set('hp', 2); _.set('plan.step', 'flee');</UpdateVariable>"
    session.append("assistant", f"<think>Hm.</think>Welcome.{update}")
    session.append("assistant", "An aside.", access=ANNS)
    for actor in (None, "Kai", "Bo"):
        reply, greeting = every(session.messages, actor=actor, limit=1)
        assert (greeting.speaker, greeting.role, greeting.text) == ("Kai", "user", "Hello.")
        assert (reply.text, reply.swipe, reply.swipes) == ("Welcome.", 0, 1)
        assert [change.path for change in reply.changes] == ["/hp"]
    for actor in ("Ann", HOST):
        aside, reply, _ = session.messages(actor=actor).items
        assert aside.text == "An aside." and len(reply.changes) == 2
        assert (reply.swipe, reply.swipes, reply.swipe_ids) == (1, 2, [3, 4])


def test_a_page_of_messages_reads_as_much_at_any_length(tmp_path):
    def statements(length):
        with punchcard.open(tmp_path / f"{length}.db", embedder=None) as runtime:
            session = runtime.create_session(ANN, id="a", greeting=None)
            with session.transaction():
                for number in range(length):
                    session.append("user", f"Line {number}.")
        with punchcard.open(tmp_path / f"{length}.db", embedder=None) as runtime:
            seen = []
            with runtime._engine.db.sqlite() as connection:
                connection.set_trace_callback(seen.append)
            assert len(runtime.session("a").messages(limit=20, cursor=90).items) == 20
            return len(seen)

    assert statements(220) == statements(820)


def test_checkout_goes_on_to_where_a_branch_was_last_played(runtime):
    session = runtime.create_session(ANN, greeting=None)
    first = session.append("assistant", "One.")
    for text in "abc":
        session.append("user", text)
    session.checkout(first.id)
    short = session.append("user", "Shorter, but later.")
    session.checkout(0)
    second = session.append("assistant", "Two.")
    assert session.checkout(first.id, leaf=True) == short == session.head
    assert session.checkout(second.id, leaf=True) == second == session.checkout(0, leaf=True)


def test_a_swipe_does_not_undo_a_card_update_for_everywhere(runtime):
    session = runtime.create_session({**ANN, "description": "A miller."})
    session.append("assistant", "Hello.")
    session.configure(cards={**ANN, "description": "A sailor."}, everywhere=True)
    session.swipe()
    assert session.render_string("{{ character.description }}") == "A sailor."


def test_messages_read_as_displayed_and_slow_scripts_shorten_a_page(monkeypatch):
    script = {"findRegex": "/mill/g", "replaceString": "<b>mill</b>", "placement": [2], "markdownOnly": True}
    with punchcard.open(embedder=None) as runtime:
        session = runtime.create_session({**ANN, "extensions": {"regex_scripts": [script]}}, greeting=None)
        for text in ("A mill.", "The mill."):
            session.append("assistant", text)
        clock = SimpleNamespace(monotonic=count(step=runtime.limits.render_seconds + 1).__next__)
        monkeypatch.setattr("punchcard._api.messages.time", clock)
        assert len(session.messages().items) == 1
        assert [each.text for each in every(session.messages)] == ["The <b>mill</b>.", "A <b>mill</b>."]


def test_the_list_is_read_from_an_index_and_not_from_the_stories():
    with punchcard.open(embedder=None) as runtime:
        for _ in range(3):
            runtime.create_session(ANN)
        seen = []
        with runtime._engine.db.sqlite() as connection:
            connection.set_trace_callback(seen.append)
            runtime.list_sessions()
            [query] = seen
            [(*_, plan)] = connection.execute(f"EXPLAIN QUERY PLAN {query}")
    assert "USING INDEX sessions_by_play" in plan
