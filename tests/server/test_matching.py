import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from punchcard._story.sql import turns
from punchcard.server.proxy.matching import Matcher
from punchcard.server.proxy.messages import read_messages
from tests.server.serving import CARD, STATE, spend

GREETING = "Welcome to the mill, Kai."
LONG = "The mill wheel turns slowly in the evening light."


def user(text, **fields):
    return {"role": "user", "content": text, **fields}


def reply(text):
    return {"role": "assistant", "content": text}


def match(session, *messages):
    matcher = Matcher(session)
    matcher.match(read_messages(messages, session.configuration()).said)
    for difference in matcher.differences:
        matcher.rewrite(*difference)
    if matcher.input:
        matcher.input.add_to(session)
    return [turn.display_text for turn in session.history()]


def gold(session):
    return session.punchcards().state.to_display()["gold"]


@pytest.fixture
def played(session):
    for question, answer in (("One?", "First."), ("Two?", LONG), ("Three?", "Third,\n{{user}}.")):
        session.append("user", question)
        session.append("assistant", f"{answer}\n{spend(1)}")
    return session


@pytest.mark.parametrize(
    "last",
    [
        "Third,\n{{user}}.",
        f"Third,\n{{{{user}}}}.\n{spend(1)}",
        " Third, Kai.\r\n",
        "Ann: Third,\nKai.",
        [{"type": "text", "text": "Third,"}, {"type": "image_url"}, {"type": "text", "text": "Kai."}],
    ],
)
def test_a_message_is_known_in_the_forms_that_clients_give_it(played, last):
    head = played.head.id
    match(played, user("Three?"), reply(last), user("Four?"))
    assert played.head.parent == head


def test_a_clients_examples_summary_and_injected_notes_are_left_out(played):
    head = played.head.id
    before = [user("Hi", name="example_user"), reply("So far: a mill."), user("Two?"), reply(LONG)]
    match(played, *before, user("[Be brief.]"), user("Three?"), reply("Third, Kai."), user("Four?"))
    assert played.head.parent == head


def test_mending_a_reply_keeps_its_updates_and_replacing_it_does_not(played):
    rest = [user("Three?"), reply("Third, Kai."), user("Four?")]
    mended = LONG.replace("slowly", "gently")
    assert mended in match(played, user("Two?"), reply(mended), *rest)
    assert gold(played) == 7
    assert match(played, user("Two?"), reply(LONG[:-1]), user("Oh?"))[-2:] == [LONG[:-1], "Oh?"]
    assert gold(played) == 8
    match(played, user("Two?"), reply("No."), user("Oh?"))
    assert gold(played) == 9


def test_going_back_to_a_swipe_restores_its_updates(played):
    first = played.head.id
    played.swipe()
    played.append("assistant", f"Other. {spend(5)}")
    match(played, user("Three?"), reply("Third, Kai."), user("Four?"))
    assert (played.head.parent, gold(played)) == (first, 7)


def test_what_no_client_sees_stays_on_the_path(played):
    played.apply([{"op": "increment", "path": "/gold", "value": 100}])
    played.append("system", "Night falls.")
    messages = [user("Three?"), reply("Third, Kai."), user("Four?")]
    for _ in range(2):
        assert match(played, *messages)[-2:] == ["Night falls.", "Four?"]
        played.append("assistant", "Fourth.")
    assert gold(played) == 107


def test_a_clients_own_greeting_takes_the_place_of_the_cards(played):
    assert match(played, reply("Ahoy!"), user("Two?")) == ["Ahoy!", "Two?"]
    assert gold(played) == 10


def test_a_greeting_with_another_name_in_it_keeps_its_state(runtime):
    card = {**CARD, "alternate_greetings": [f"{LONG} Hello, {{{{user}}}}. {spend(4)}"]}
    session = runtime.create_session(card, state=STATE)
    assert match(session, reply(f"{LONG} Hello, Kai."), user("Hi.")) == [f"{LONG} Hello, Kai.", "Hi."]
    assert gold(session) == 6


def test_a_note_ahead_of_the_greeting_is_left_out(session):
    greeting = "Welcome to the mill, Bo."
    assert match(session, user("[Be brief.]"), reply(greeting), user("Hi.")) == [greeting, "Hi."]


def test_a_note_that_moves_with_the_chat_never_piles_up(played):
    chat = [user("Three?"), reply("Third, Kai.")]
    for number in range(4):
        chat.append(user(f"Asked {number}"))
        assert match(played, *chat, user("[Be brief.]")).count("[Be brief.]") == 1
        chat.append(reply(played.append("assistant", f"Told {number} {spend(1)}").display_text))
    assert gold(played) == 3


def test_a_client_with_no_history_joins_the_story(played):
    head = played.head.id
    match(played, user("One?"))
    assert played.head.parent == head


def test_the_only_message_can_be_edited(session):
    match(session, user("Is the mill standing?"))
    session.append("assistant", "Yes.")
    assert match(session, user("Is the mill still standing?")) == [GREETING, "Is the mill still standing?"]


def test_a_long_story_is_not_read_and_a_far_rewind_is_found(served, session, monkeypatch):
    messages = [(user, reply)[number % 2](f"Line {number}") for number in range(1200)]
    for message in messages:
        session.append(message["role"], message["content"])
    session.close()
    rows, ancestry = [], turns.ancestry
    monkeypatch.setattr(turns, "ancestry", lambda *given: rows.append(given[-1]) or ancestry(*given))
    Matcher(session).match(read_messages([*messages, user("More.")], session.configuration()).said)
    assert 500 <= sum(rows) < 700
    assert match(session, *messages[100:111])[-2:] == ["Line 109", "Line 110"]
    assert session.head.id == 112


ACTIONS = st.tuples(st.sampled_from(["say", "again", "swipe", "edit", "delete", "rewind"]), st.integers(0, 9))


@given(st.lists(ACTIONS, max_size=14), st.integers(8, 40))
def test_the_path_follows_a_client_that_trims(served, actions, window):
    session = served[0].create_session(CARD, user="Kai", state=STATE)
    chat, numbers = [reply(GREETING)], itertools.count(1000)
    for action, back in [("say", 0), *actions]:
        # A client that changes the oldest message it sends cannot be told from one that trims.
        index = max(len(chat) - 1 - back % 4, 1)
        if action == "swipe":
            del chat[-1]
        else:
            if action == "edit" and chat[index]["role"] == "user":
                chat[index] = user(f"Edited {next(numbers)}")
            elif action in ("delete", "rewind"):
                del chat[index : index + 1 if action == "delete" else None]
            chat.append(user("Go on." if action == "again" else f"Asked {next(numbers)}"))
        assert match(session, *chat[-window:]) == [message["content"] for message in chat]
        chat.append(reply(session.append("assistant", f"Told {next(numbers)} {spend(1)}").display_text))
        assert gold(session) == 11 - sum(message["role"] == "assistant" for message in chat)


@pytest.mark.parametrize("before", [[], [reply(GREETING)], [reply(GREETING), user("One?"), reply("First.")]])
def test_a_reworded_secret_stays_one(session, before):
    match(session, *before)
    secret = session.append("user", LONG, access={"scope": "private", "owner": "Kai"})
    assert match(session, *before, user(f"{LONG} Hush."))[-1] == f"{LONG} Hush."
    assert session.head.access == secret.access
    assert "Hush" not in session.render().text
    match(session, *before, user(f"{LONG} Hush."), reply("Hm?"), user(f"{LONG} Aloud."))
    assert "Aloud" in session.render().text
