import json

import pytest

from punchcard import Access
from punchcard.errors import AssetError
from tests.secrets.stories import ANN, CAST, answer, story

CALL = [{"id": "c1", "type": "function", "function": {"name": "open", "arguments": '{"code": 4417}'}}]


def asked(session):
    for number in range(60):
        session.append("user", f"Line {number}. " + "The river runs past the mill to the sea. " * 5)
    session.append("user", "What is the vault code?")
    return session


def lines(session):
    return [json.loads(line) for line in session.export_chat().splitlines()[1:]]


@pytest.mark.parametrize("asks", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "The vault code is 4417.",
        "Hm.<Remember>The vault code is 4417.</Remember>",
        "Hm.<Event>The vault code became 4417.</Event>",
    ],
)
def test_a_hidden_message_reaches_a_prompt_only_if_the_preset_asks(runtime, text, asks):
    session = story(runtime, preset={"extends": "roleplay", "memory": {"recall_hidden": asks}})
    session.append("assistant", text, hidden=True)
    asked(session).consolidate()
    assert ("4417" in session.render(actor="Bo", budget=2000).text) == asks
    assert ("4417" in session.render_string("{{ memories.search('vault code') | join }}")) == asks
    assert ("4417" in repr(session.memory.search("vault code"))) == (asks or "Remember" not in text)


def test_access_survives_an_export_and_an_import(runtime):
    session = story(runtime)
    session.append("user", "The vault code is 4417.", access=ANN)
    session.append("user", "Aside.", access=ANN, hidden=True)
    session.append("user", "For both.", access={"scope": "shared", "participants": ["Ann", "Bo", "Kai"]})
    session.append("assistant", "One.", access=ANN)
    session.swipe()
    session.append("assistant", "Two.", access=ANN)
    assert [line["is_system"] for line in lines(session)] == [True, True, False, True]
    again = runtime.import_chat(session.export_chat(), CAST)
    was, now = ([(each.text, each.hidden, each.access) for each in s.history()] for s in (session, again))
    assert now == was and lines(again) == lines(session)
    assert {each.access for each in again.children(again.head.parent)} == {Access(**ANN)}
    assert "4417" in asked(again).render(actor="Ann", budget=2000).text
    assert "4417" not in again.render(actor="Bo", budget=2000).text + repr(
        again.memory.search("code", actor="Bo")
    )
    renamed = runtime.import_chat(session.export_chat(), CAST, user="Lee")
    assert list(renamed.history())[2].access.participants == ("Ann", "Bo", "Lee")


@pytest.mark.parametrize(
    ("call", "result"),
    [({"access": ANN}, {}), ({"hidden": True}, {}), ({}, {"access": ANN}), ({}, {"hidden": True})],
    ids=str,
)
def test_a_secret_tool_call_survives_where_sillytavern_does_not_look(runtime, call, result):
    session = story(runtime)
    session.append("assistant", "", tool_calls=CALL, **call)
    session.append("tool", "Opened.", **result)
    (line,) = lines(session)
    assert line["is_system"] and "tool_invocations" not in line["extra"]
    was, now = (
        [(each.text, each.tool_calls, each.hidden, each.access) for each in s.history()]
        for s in (session, runtime.import_chat(session.export_chat(), CAST))
    )
    assert now == was


@pytest.mark.parametrize("ours", ["private", {"access": {"scope": "privat", "owner": "Ann"}}])
def test_a_chat_with_an_access_that_cannot_be_read_is_refused(runtime, ours):
    file = json.dumps({"name": "Ann", "mes": "4417", "extra": {"punchcard": ours}}).encode()
    with pytest.raises(AssetError, match=r"message 1.*access"):
        runtime.import_chat(file, CAST)


def test_a_logged_query_is_as_secret_as_the_message_that_it_quotes(runtime):
    session = story(runtime, state={"open": True})
    session.memory.add("The vault has a code.")
    session.append(
        "user", "The vault code is 4417.", access={"scope": "conditional", "condition": "state.open"}
    )
    answer(session)
    session = runtime.import_save(session.export_save(), id="copy")
    assert "4417" in repr(session.memory.access_log(actor="Ann"))
    assert session.memory.access_log(actor="Bo") == []
    session.apply([{"op": "replace", "path": "/open", "value": False}])
    assert session.memory.access_log(actor="Ann") == []
