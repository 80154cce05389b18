import pytest

import punchcard
from punchcard import Scenario
from punchcard.authoring.checks import check
from punchcard.authoring.record import record
from punchcard.authoring.runner import played

SAME = ("lore", "state", "sections")
ANN = {
    "name": "Ann",
    "description": "A miller with flour on her sleeves.",
    "personality": "Brisk, fair and very hard to hurry. " * 20,
    "first_mes": "Hello.\n<initvar>\ngold: [40, Coins]\n'{{user}}': {hp: 9}\n</initvar>",
}
BOOK = {"entries": [{"name": "Mill", "keys": ["mill"], "content": "It leans."}]}
TRIAGE = [{"match": "^rest$", "ops": [{"op": "increment", "path": "/gold", "value": -1}]}]


def recorded(session, preset="rpg"):
    preset = punchcard.load_preset(preset)
    recording = record(session, session.render(preset=preset), preset, same=SAME, name="A case")
    assert (recording.failures, recording.differing) == ([], [])
    return recording.scenario


def failures(scenario, preset):
    with played(scenario, punchcard.load_preset(preset)) as (session, prompt, _):
        return "\n".join(failure.message for failure in check(scenario, session, prompt))


def test_all_that_a_host_did_is_played_again(runtime):
    preset = {"extends": "rpg", "triage": TRIAGE}
    session = runtime.create_session([ANN, {"name": "Bo"}], user="Kai", lorebooks=[BOOK], preset=preset)
    session.apply([{"op": "increment", "path": "/gold", "value": 5}])
    session.patch({"character.scenario": "Dawn."})
    session.leave("Bo")
    session.append("user", "rest")
    session.memory.add("Kai owes a sack of rye.", pinned=True)
    session.append("assistant", "Ouch.<UpdateVariable>_.add('Kai.hp', -2);</UpdateVariable>")
    session.append("user", "To the mill.")
    session.ingest("rest")
    session.configure(user={"name": "Wren", "formerly": ["Kai"]}, everywhere=True)
    scenario = recorded(session, preset)
    assert scenario.expect.state == {"gold": 44, "Kai.hp": 7}
    assert scenario.greeting == 0
    (again,) = punchcard.AssetFile(scenario.to_yaml().encode()).data()
    assert Scenario.read(again) == scenario


def test_a_card_that_joined_later_does_not_change_the_values(runtime):
    session = runtime.create_session(ANN, user="Kai")
    session.configure(cards=[ANN, "maren"], everywhere=True)
    assert recorded(session).expect.state == {"gold": 40, "Kai.hp": 9}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"source": '{% extends "rpg.j2" %}{% block card %}{% endblock %}'}, "has no section 'card'"),
        (
            {"source": '{% extends "rpg.j2" %}{% block card %}{{ character.personality }}{% endblock %}'},
            "'A miller with flour on her sleeves.' is not in the prompt",
        ),
        ({"options": {"instructions": "Play."}}, "the section 'instructions' has"),
        ({"lore": {"depth": 9}}, "'Well' is in the prompt too"),
    ],
)
def test_a_recorded_scenario_fails_when_the_prompt_changes_in_substance(runtime, change, cause):
    book = {"entries": [*BOOK["entries"], {"name": "Well", "keys": ["well"], "content": "Dry."}]}
    session = runtime.create_session(ANN, lorebooks=[book])
    for text in ("The well?", "Hm.", "So.", "The mill?"):
        session.append("user", text)
    scenario = recorded(session)
    assert failures(scenario, {"extends": "rpg", "options": {"headings": {"lore": "The world"}}}) == ""
    assert cause in failures(scenario, {"extends": "rpg", **change})


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"apply": [], "forse": True}, "chat.0.forse: is not a known key. Did you mean 'force'"),
        ({"remember": {"content": "x", "pined": True}}, "chat.0.remember.pined: .* 'pinned'"),
        ({"role": "user"}, "chat.0.text: is missing"),
        ("Hello.", "chat.0: should be a mapping"),
    ],
)
def test_a_bad_line_is_named(line, cause):
    with pytest.raises(punchcard.AssetError, match=cause):
        Scenario.read({"name": "a", "card": "maren", "chat": [line]})
