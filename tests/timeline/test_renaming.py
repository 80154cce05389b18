import pytest

from punchcard import UsageError

WHISPER = {"scope": "shared", "participants": ["Bo", "Kai"]}


@pytest.fixture
def story(runtime):
    state = {"purse": {"$meta": {"access": {"scope": "private", "owner": "Kai"}}, "coins": 3}}
    session = runtime.create_session([{"name": "Ann"}, {"name": "Bo"}], user="Kai", state=state)
    session.append("assistant", "The key is under the mat.", speaker="Bo", access=WHISPER)
    session.append("user", "Thanks.")
    return session


def test_a_renamed_player_keeps_what_they_knew_also_in_a_save(runtime, story):
    story.configure(user={"name": "Wren", "formerly": ["Kai"]}, everywhere=True)
    for session in (story, runtime.import_save(story.export_save(), id="copy")):
        assert session.configuration().former_names == ("Kai",)
        assert "under the mat" in session.render(actor="Wren").text
        assert session.punchcards(actor="Wren").state.purse.coins == 3
        assert "under the mat" not in session.render(actor="Ann").text


def test_another_player_knows_none_of_it(story):
    story.memory.add("The lock sticks.", access=WHISPER, pinned=True)
    for formerly in (["Kai"], []):
        story.configure(user={"name": "Wren", "formerly": formerly}, everywhere=True)
        text = story.render(actor="Wren").text
        assert ("under the mat" in text) == ("lock sticks" in text) == bool(formerly)
        assert bool(story.memory.search("mat", actor="Wren")) == bool(formerly)


def test_a_cards_name_gives_the_player_none_of_its_secrets(story):
    story.append("assistant", "I hid the map.", access={"scope": "private", "owner": "Ann"})
    story.configure(user={"name": "Wren", "formerly": ["Ann"]})
    assert "the map" not in story.render(actor="Wren").text


@pytest.mark.parametrize("formerly", ["Kai", [1], [""]])
def test_former_names_are_a_list_of_names(story, formerly):
    with pytest.raises(UsageError, match="user"):
        story.configure(user={"name": "Wren", "formerly": formerly})
