import re

from playwright.sync_api import expect

from tests.workbench.browser import ANN, large_book


def test_a_dropped_card_starts_a_story_and_there_is_a_way_back(bench):
    transfer = bench.page.evaluate_handle(
        """(card) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([JSON.stringify(card)], "download"));
            return transfer;
        }""",
        ANN,
    )
    bench.page.dispatch_event("main", "dragenter", {"dataTransfer": transfer})
    expect(bench.page.locator("#drop")).to_be_visible()
    bench.page.dispatch_event("#drop", "drop", {"dataTransfer": transfer})
    expect(bench.selected).to_contain_text("Welcome to the mill, Kai.")
    bench.undo("as a card", "Back")
    expect(bench.selected).to_contain_text("Was that a bell?")


def test_files_of_every_kind_are_opened_together_in_any_order(bench):
    bench.pick(
        {
            "1": '{"name": "Ann", "mes": "Flour?"}\n{"name": "Bo", "is_user": true, "mes": "Rye."}',
            "2": {"entries": [{"keys": ["rye"], "content": "Rye is dear this year."}]},
            "3": "extends: roleplay\noptions: {post_history: Be brief.}",
            "4": ANN,
        }
    )
    for text in ("A miller.", "Flour?", "Rye is dear this year.", "Be brief."):
        expect(bench.prompt).to_contain_text(text)


def test_a_bad_file_is_named_and_changes_nothing(bench):
    bench.pick({"ann.json": '{"name": "Ann", "descr'})
    expect(bench.notices).to_contain_text("ann.json: line 1: the JSON is cut off")
    expect(bench.selected).to_contain_text("Was that a bell?")


def test_each_swipe_has_its_own_state_and_change_log(bench):
    state = bench.tab("State")
    bench.turns.get_by_text("print for print").click()
    expect(bench.value("traveller.health")).to_have_text("10")
    bench.selected.get_by_text("‹").click()
    expect(bench.selected).to_contain_text("1 of 2")
    expect(bench.value("traveller.health")).to_have_text("7")
    expect(state).to_contain_text("traveller.health 10 → 7 · the quicksand")

    bench.press("Swipe")
    expect(bench.value("traveller.coins")).to_have_text("12")
    bench.say(
        "She haggles.\n<UpdateVariable>_.add('traveller.coins', -9); _.add('luck', 1);</UpdateVariable>"
    )
    expect(bench.selected).to_contain_text("3 of 3")
    expect(bench.value("traveller.coins")).to_have_text("3")
    expect(state.get_by_text("rejected")).to_be_visible()

    bench.selected.get_by_text("‹").click()
    expect(bench.turns).to_contain_text("Was that a bell?")


def test_each_actor_is_told_only_what_they_know(bench):
    expect(bench.turns).to_contain_text("unknown to Maren")
    expect(bench.prompt).not_to_contain_text("brass whistle")
    bench.choose("Actor", "Osric")
    expect(bench.prompt).to_contain_text("brass whistle")
    expect(bench.turns).not_to_contain_text("unknown to")
    expect(bench.tab("Lore")).to_contain_text("another character's book, which Osric never reads")
    bench.choose("Actor", "Narrator")
    expect(bench.prompt).to_contain_text("You are the narrator")
    expect(bench.prompt).not_to_contain_text("brass whistle")


def test_the_player_sees_neither_secret_state_nor_its_changes(bench):
    start = "gold: 1\nplot: {$meta: {access: {scope: private, owner: Ann}}, culprit: nobody}"
    book = {"entries": [{"name": "[InitVar]", "content": start}]}
    greeting = "Hm.<UpdateVariable>_.set('plot.culprit', 'the baker');</UpdateVariable>"
    bench.pick({"ann.json": {**ANN, "first_mes": greeting, "character_book": book}})
    state = bench.tab("State")
    expect(state).to_contain_text('plot.culprit "nobody" → "the baker"')
    bench.choose("Seen by", "player")
    expect(state).to_contain_text("1 withheld")
    expect(state).not_to_contain_text(re.compile("the baker|culprit"))
    bench.choose("Seen by", "actor")
    expect(bench.value("plot.culprit")).to_have_text("the baker")
    expect(state).to_contain_text('"nobody" → "the baker"')


def test_a_large_book_is_paged_and_filtered(bench):
    bench.pick({"islets.json": large_book(3000)})
    bench.say("Row to islet2718x.")
    lore = bench.tab("Lore")
    expect(lore.get_by_role("listitem")).to_have_count(50)
    bench.press("Next")
    expect(lore).to_contain_text("51–100 of 3,0")
    lore.get_by_role("searchbox").fill("islets")
    bench.choose("Entries to show", "in")
    expect(lore.get_by_role("listitem")).to_contain_text(["The key 'islet2718x' matched in the last message"])
    expect(lore.get_by_role("listitem")).to_have_count(1)


def test_an_address_opens_a_session_of_the_store(bench):
    card = {"name": "Ann", "first_mes": "Welcome to the mill."}
    assert bench.page.request.post(f"{bench.url}/v1/sessions", data={"id": "mill", "card": card}).ok
    turns = f"{bench.url}/v1/sessions/mill/turns"
    before = bench.page.request.get(turns).json()
    bench.visit("/?session=mill")
    expect(bench.prompt).to_contain_text("Welcome to the mill.")
    assert bench.page.request.get(turns).json() == before
    bench.say("Is it for sale?")
    assert "Is it for sale?" in bench.page.request.get(turns).text()

    bench.visit("/?session=gone")
    expect(bench.notices).to_contain_text("This server has no story “gone”")
    # It opens the story that was played last.
    expect(bench.prompt).to_contain_text("Is it for sale?")
