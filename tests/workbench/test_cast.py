import pytest
from playwright.sync_api import expect

from tests.workbench.browser import ANN

HURT = "Ouch.<UpdateVariable>_.add('Kai.hp', -2);</UpdateVariable>"


def with_state(text):
    return {**ANN, "character_book": {"entries": [{"name": "[InitVar]", "content": text}]}}


def test_a_renamed_player_keeps_the_story_and_their_secrets(bench):
    story, texts = bench.story, bench.texts()
    bench.recast("Saltmere", user="Wren")
    assert (bench.story, bench.texts()) == (story, texts)
    expect(bench.cast.get_by_role("listitem")).to_have_count(2)
    bench.choose("Actor", "Wren")
    expect(bench.prompt).to_contain_text("brass whistle")
    bench.choose("Actor", "Maren")
    expect(bench.prompt).to_contain_text("You run a game for Wren")
    expect(bench.prompt).not_to_contain_text("brass whistle")


@pytest.mark.parametrize("target", ["This story", "A copy"])
def test_updates_that_name_the_player_hold_after_a_renaming(bench, target):
    bench.pick({"ann.json": with_state("'{{user}}': {hp: 9}")})
    bench.choose("From", "Ann")
    bench.say(HURT)
    bench.recast(user="Wren", target=target)
    expect(bench.page.locator("#actor")).to_contain_text("Wren (player)")
    state = bench.tab("State")
    expect(bench.value("Kai.hp")).to_have_text("7")
    expect(state).not_to_contain_text("rejected")


def test_the_player_cannot_take_a_cards_name(bench):
    before = bench.call(f"sessions/{bench.story}")
    for toggled, user in (((), "maren"), (("Osric",), "Osric")):
        bench.recast(*toggled, user=user)
        expect(bench.page.locator("#cast-error")).to_contain_text(user)
        bench.press("Cancel")
    assert bench.call(f"sessions/{bench.story}") == before


def test_a_cards_conditional_lore_follows_it_to_second_place(bench):
    bench.choose("From", "Maren")
    bench.say("My brother.<UpdateVariable>_.set('character.trust', 60);</UpdateVariable>")
    expect(bench.prompt).to_contain_text("Maren is now ready to tell Kai")
    bench.recast(first="Osric")
    expect(bench.cast.get_by_role("listitem").first).to_have_text("card Osric")
    expect(bench.selected).to_contain_text("Replaced: cards")
    expect(bench.prompt).to_contain_text("Maren is now ready to tell Kai")
    bench.undo("Changed the cast")
    bench.tab("State")
    expect(bench.value("character.trust")).to_have_text("60")


def test_a_new_version_of_a_card_keeps_the_chat_and_a_copy_takes_its_new_state(bench):
    bench.pick({"ann.json": with_state("gold: 1")})
    story = bench.story
    bench.say("Good morning.")
    bench.pick({"ann.json": {**with_state("gold: 50"), "description": "A baker now."}})
    expect(bench.prompt).to_contain_text("A baker now.")
    expect(bench.notices).to_contain_text("read only when a story starts")
    bench.tab("State")
    expect(bench.value("gold")).to_have_text("1")
    assert bench.story == story
    bench.recast(target="A copy")
    expect(bench.value("gold")).to_have_text("50")
    expect(bench.selected).to_contain_text("Good morning.")
    bench.recast(target="A new chat")
    expect(bench.selected).to_contain_text("Welcome to the mill")
    assert "Good morning." in bench.texts(story)
