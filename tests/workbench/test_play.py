import json
import re
import threading

from playwright.sync_api import expect

from tests.server.serving import DONE

UPDATES = "<UpdateVariable>_.add('traveller.coins', -2); // toll\n_.add('luck', 1);</UpdateVariable>"


def test_a_reply_streams_through_the_draft_and_shows_what_it_did(bench, model):
    bench.edit("parts/events.j2", "An edit of mine.")
    rest = threading.Event()
    model.script.append(["<think>She would lie.</think>", "No bell. ", rest, "Walk on.", UPDATES, DONE])
    bench.message.fill("Answer me.")
    bench.page.get_by_role("button", name="Play", exact=True).dblclick()
    expect(bench.page.locator("#live-text")).to_have_text("No bell.")
    assert bench.texts()[-1] == "Answer me."
    rest.set()
    expect(bench.selected).to_contain_text("No bell. Walk on.")
    turn = bench.page.locator("#turn")
    expect(turn.get_by_text("traveller.coins", exact=True)).to_be_visible()
    expect(turn).to_contain_text("traveller.coins 7 → 5 · toll")
    expect(turn).to_contain_text("rejected _.add('luck', 1)")
    expect(turn).to_contain_text("reasoning She would lie.")
    assert len(model.requests) == 1
    assert "An edit of mine." in model.prompt and "Answer me." in model.prompt

    bench.press("Swipe")
    bench.tab("As sent")
    bench.settle()
    shown = bench.page.locator("#sent-json")
    bench.page.get_by_text("The request as JSON").click()
    expect(shown).to_contain_text("messages")
    request = json.loads(shown.text_content())
    bench.press("Play")
    expect(bench.selected).to_contain_text("2 of 2")
    assert model.requests[-1]["messages"] == request["messages"]


def test_the_players_input_goes_through_the_drafts_triage(bench, model):
    rule = "{name: snack, match: '^eat$', ops: [{op: increment, path: /traveller/coins, value: -1}]}"
    bench.pick({"mine.yaml": f"extends: rpg\ntriage: [{rule}]"})
    bench.say("eat")
    expect(bench.selected).to_contain_text("routine")
    bench.press("Play")
    expect(bench.selected).to_contain_text("Reply 1.")
    assert "traveller.coins: 6" in model.prompt
    assert "eat" not in bench.texts()


def test_a_reply_that_fails_or_is_stopped_changes_nothing(bench, model):
    before, never = bench.call(f"sessions/{bench.story}"), threading.Event()
    model.script += [400, ["Half a thought. ", never]]
    bench.press("Swipe")
    bench.press("Play")
    expect(bench.notices).to_contain_text("the upstream refused")
    bench.settle()
    bench.press("Play")
    expect(bench.page.locator("#live-text")).to_have_text("Half a thought.")
    bench.press("Stop")
    expect(bench.page.locator("#live")).to_contain_text("not stored")
    never.set()
    assert bench.call(f"sessions/{bench.story}") == before


def test_no_card_replies_from_the_players_prompt_and_the_button_names_the_mode(bench, model):
    bench.choose("Actor", "Kai")
    expect(bench.prompt).to_contain_text("brass whistle")
    bench.press("Play")
    expect(bench.selected).to_contain_text("Reply 1.")
    assert "brass whistle" not in model.prompt
    bench.choose("Mode", "impersonate")
    bench.press("Impersonate")
    expect(bench.selected).to_have_text(re.compile(r"Kai.*Reply 2\."))
