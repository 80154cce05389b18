import pytest

import punchcard

ANN = {
    "name": "Ann",
    "description": "{{char}} is tall.",
    "character_book": {"entries": [{"keys": ["well"], "content": "ANNLORE"}]},
}
BO = {"name": "Bo", "description": "{{char}} is short."}


@pytest.fixture
def session(runtime):
    state = {"character": {"mood": 1}, "cast": {"Bo": {"mood": 5}}, "trust": 0}
    return runtime.create_session([ANN, BO], user="Kai", state=state)


def heard(session, actor):
    return [message.text for message in session.punchcards(actor=actor).history]


def test_each_card_has_its_own_entity_book_and_prompt(session):
    session.append("user", "To the well!")
    session.patch({"character.title": "cook"}, actor="Bo")
    prompt = session.render(actor="Bo")
    reply = session.append("assistant", "<think>Hm.</think>Yes. _.add('character.mood', 1);", prompt=prompt)
    assert reply.speaker == "Bo"
    ann, bo = session.punchcards(), session.punchcards(actor="Bo")
    assert (ann.character.mood, bo.character.mood, ann.characters["Bo"].title) == (1, 6, "cook")
    assert ann.characters.Bo.description == "Bo is short."
    assert ("ANNLORE" in session.render().text, "ANNLORE" in prompt.text) == (True, False)
    assert {"role": "assistant", "content": "Bo: Yes."} in session.render().messages


def test_one_who_left_never_hears_what_was_said_meanwhile(session):
    session.append("user", "before")
    session.leave("Bo")
    for _ in range(3):
        session.append("user", "away")
    session.enter("Bo")
    session.append("user", "after")
    assert heard(session, "Bo") == heard(session, punchcard.NARRATOR) == ["before", "after"]
    assert heard(session, "Ann") == heard(session, "Kai") == heard(session, punchcard.HOST)
    assert [len(session.punchcards(actor=name).history) for name in ("Ann", "Bo")] == [5, 2]
    assert "away" not in session.render(actor="Bo").text


def test_a_condition_reads_the_state_of_the_turn_and_denies_if_it_fails(session):
    session.append("user", "trusted", access={"scope": "conditional", "condition": "state.trust > 90"})
    session.append("user", "broken", access={"scope": "conditional", "condition": "1 / 0"})
    session.append(
        "user",
        "hers",
        access={"scope": "shared", "participants": ["Ann", "Bo"], "condition": "actor == 'Ann'"},
    )
    assert (heard(session, "Ann"), heard(session, "Bo")) == (["hers"], [])
    session.apply([{"op": "replace", "path": "/trust", "value": 91}])
    assert (heard(session, "Bo"), heard(session, punchcard.NARRATOR)) == (["trusted"], [])


@pytest.mark.parametrize(
    "access",
    [
        {"scope": "secret"},
        {"scope": "private"},
        {"owner": "Ann"},
        {"scope": "shared", "participants": "Ann"},
        "Ann",
    ],
)
def test_an_access_that_is_not_understood_is_an_error_never_global(session, access):
    with pytest.raises(punchcard.PunchcardError, match="access"):
        session.append("user", "4417", access=access)


def test_unknown_and_doubled_names_are_errors(runtime, session):
    with pytest.raises(punchcard.NotFoundError, match="Ann, Bo, Kai"):
        session.render(actor="Cy")
    with pytest.raises(punchcard.NotFoundError):
        session.leave("Cy")
    with pytest.raises(punchcard.AssetError, match="two cards"):
        runtime.create_session([ANN, ANN])


def test_each_cards_initvar_speaks_of_that_card(runtime):
    book = {"entries": [{"comment": "[InitVar]", "content": "character: {hp: 3}\n'{{char}}': here"}]}
    session = runtime.create_session([{"name": name, "character_book": book} for name in ("Ann", "Bo")])
    expected = {"character": {"hp": 3}, "Ann": "here", "Bo": "here", "cast": {"Bo": {"hp": 3}}}
    assert session.punchcards().state.to_display() == expected


def test_what_secret_lore_writes_to_variables_is_as_secret(runtime):
    secret = "{{setvar::code::4417}}{{setglobalvar::code::4417}}{{addvar::n::4417}}{{getvar::code}}"
    entries = [
        {"constant": True, "order": 2, "content": "{{setvar::n::1}}"},
        {
            "constant": True,
            "order": 1,
            "content": secret,
            "extensions": {"access": {"scope": "private", "owner": "Ann"}},
        },
    ]
    preset = {"source": "{{ lore.active | join }}."}
    session = runtime.create_session([ANN, BO], lorebooks=[{"entries": entries}], preset=preset)
    prompt = session.render()
    assert prompt.text == "4417."
    session.append("assistant", "Hm.", prompt=prompt)
    assert dict(session.punchcards().vars) == {"n": 4418, "code": "4417"}
    assert (dict(session.punchcards(actor="Bo").vars), dict(runtime.variables)) == ({"n": "1"}, {})
