"""In a card's own texts, ``state.character`` is that card's node, wherever the card stands in a group."""

import json

import pytest

from punchcard.authoring.lore import why
from tests.memory.stories import need


def card(name, trust):
    condition = "state.character.trust >= 50"
    entries = [
        {"name": "[InitVar]", "enabled": False, "content": f"character: {{trust: {trust}}}"},
        {"name": f"{name} when", "constant": True, "content": f"{name} smiles.", "when": condition},
        {
            "name": f"{name} access",
            "constant": True,
            "content": f"{name} confides.",
            "extensions": {"access": {"scope": "conditional", "condition": condition}},
        },
    ]
    return {"name": name, "character_book": {"entries": entries}}


WARM, COLD = card("Ann", 80), card("Bo", 10)
SHARED = {"entries": [{"constant": True, "content": "Doors open.", "when": "state.character.trust >= 50"}]}


def assert_each_follows_its_own(session):
    ann, bo = session.render(actor="Ann"), session.render(actor="Bo")
    assert "Ann smiles." in ann.text and "Ann confides." in ann.text
    assert "Bo smiles." not in bo.text and "Bo confides." not in bo.text
    assert "condition does not hold" in why(session, bo, "Bo access")[0].fate.reason


@pytest.mark.parametrize("cards", [[WARM, COLD], [COLD, WARM]])
def test_a_cards_conditions_follow_its_own_state(runtime, cards):
    session = runtime.create_session(cards)
    assert_each_follows_its_own(session)
    session.configure(cards=cards[::-1])
    assert_each_follows_its_own(session)


def test_an_attached_book_reads_the_first_cards_state_for_every_actor(runtime):
    session = runtime.create_session([WARM, COLD], lorebooks=[SHARED])
    assert "Doors open." in session.render(actor="Bo").text


def in_both_orders(runtime, cards):
    for order in (cards, cards[::-1]):
        session = runtime.create_session(order, preset="rpg")
        for _ in range(3):
            yield session
            session.configure(cards=(order := order[::-1]))


def telling(name, trust, text):
    entries = [
        *card(name, trust)["character_book"]["entries"],
        {"constant": True, "content": f"Lore {text}."},
    ]
    return {"name": name, "description": f"Card {text}.", "character_book": {"entries": entries}}


@pytest.mark.parametrize(
    "text",
    [
        "{{getvar::character.trust}}",
        "{{get_message_variable::stat_data.character.trust}}",
        "<%= getvar('stat_data.character.trust') %>",
        "<%= 0 + {{getvar::character.trust}} %>",
    ],
)
def test_a_cards_macros_and_scripts_read_its_own_state(runtime, text):
    if "<%" in text:
        need("_quickjs")
    for session in in_both_orders(runtime, [telling("Ann", 80, text), telling("Bo", 10, text)]):
        for actor, trust in (("Ann", 80), ("Bo", 10)):
            prompt = session.render(actor=actor).text
            assert f"Card {trust}." in prompt and f"Lore {trust}." in prompt


def test_an_attached_books_macros_read_the_first_cards_state(runtime):
    book = {"entries": [{"constant": True, "content": "Trust is {{getvar::character.trust}}."}]}
    assert "Trust is 80." in runtime.create_session([WARM, COLD], lorebooks=[book]).render(actor="Bo").text


def test_a_cards_script_writes_to_its_own_state(runtime):
    need("_quickjs")
    session = runtime.create_session(
        [WARM, telling("Bo", 10, "<% setvar('stat_data.character.trust', 80) %>")]
    )
    session.append("assistant", "Hm.", speaker="Bo", prompt=session.render(actor="Bo"))
    state = session.render().punchcards.state
    assert (state["character"]["trust"], state["cast"]["Bo"]["trust"]) == (80, 80)


@pytest.mark.parametrize("path", ["state.character.trust", "state['character'][\"trust\"]"])
def test_a_secret_in_a_cards_state_opens_by_that_cards_own_trust(runtime, path):
    def guarding(name, trust):
        meta = {"access": {"scope": "conditional", "condition": f"{path} >= 50"}}
        own = {"trust": trust, "past": {"$meta": meta, "text": f"{name} inside"}}
        state = {"character": own, f"box{trust}": {"$meta": meta, "text": f"{name} outside"}}
        return {
            "name": name,
            "character_book": {"entries": [{"name": "[InitVar]", "content": json.dumps(state)}]},
        }

    for session in in_both_orders(runtime, [guarding("Ann", 80), guarding("Bo O'Dell", 10)]):
        known = session.render(actor="Ann").text
        assert "Ann inside" in known and "Ann outside" in known
        assert "Dell inside" not in known and "Dell outside" not in known
