"""In a card's own book, ``state.character`` is that card's node, wherever the card stands in a group."""

import pytest

from punchcard.authoring.lore import why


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
