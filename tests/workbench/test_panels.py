import re

from playwright.sync_api import expect

from tests.memory.stories import need
from tests.workbench.browser import ANN, long_chat


def test_lore_that_the_budget_cuts_keeps_a_row_that_says_why(bench):
    sections = bench.tab("Sections")
    bench.pick({"big.json": {"entries": [{"name": "Saga", "constant": True, "content": "wave " * 900}]}})
    expect(sections.get_by_role("row").filter(has_text="lore")).not_to_contain_text(["dropped"])
    bench.page.get_by_label("Budget").fill("2400")
    row = sections.get_by_role("row").filter(has_text="Saga")
    expect(row).to_contain_text("dropped")
    expect(row).to_contain_text("did not fit the lore budget of 600 tokens")
    bench.press("Reset")
    expect(row).to_have_count(0)
    expect(bench.page.get_by_label("Budget")).to_have_value("8192")


def test_the_request_is_shown_in_each_shape_with_what_stays_cached(bench):
    sent = bench.tab("As sent")
    expect(sent).to_contain_text("tokens stay cached")
    expect(sent.locator("#sent .cached").first).to_contain_text("You run a game")
    for format, words in {
        "anthropic": "cache_control",
        "gemini": "model",
        "chatml": "<|im_start|>",
        "preset": "layout",
    }.items():
        bench.choose("Format", format)
        expect(sent.locator("#sent, #sent-verdict").filter(has_text=words)).to_have_count(1)
    bench.choose("Format", "openai")
    bench.edit("parts/events.j2", "Purse: {{ state.traveller.coins }} coins.")
    expect(sent).to_contain_text("First to differ is rules: its text changed.")
    expect(sent.locator("p", has=bench.page.locator(".break"))).to_contain_text(
        "Purse: the cache ends here7 coins."
    )


def test_a_converted_presets_prompts_are_switched(bench):
    texts = {"main": "Act.", "slow": "Burn slowly.", "terse": "Be terse."}
    prompts = [{"identifier": key, "name": key.title(), "content": text} for key, text in texts.items()]
    order = [{"identifier": key, "enabled": key != "terse"} for key in (*texts, "chatHistory")]
    bench.pick(
        {"mine.json": {"prompts": prompts, "prompt_order": [{"character_id": 100001, "order": order}]}}
    )
    expect(bench.prompt).to_contain_text("Burn slowly.")
    bench.page.locator("#switches summary").click()
    bench.page.get_by_role("checkbox", name="Slow").uncheck()
    bench.page.get_by_role("checkbox", name="Terse").check()
    bench.reload()
    expect(bench.prompt).to_contain_text("Be terse.")
    expect(bench.prompt).not_to_contain_text("Burn slowly.")
    expect(bench.page.locator("#switch-count")).to_contain_text("2 switched here")
    bench.choose("Preset in use", "rpg.yaml")
    expect(bench.page.locator("#switches")).to_be_hidden()


def test_a_memory_is_pinned_corrected_and_forgotten(bench):
    bench.choose("From", "Maren")
    bench.say('Noted.<Remember about="Kai">Kai fears deep water.</Remember>')
    memory, facts = bench.tab("Memory"), bench.prompt.locator("[data-label=facts]")
    expect(memory.get_by_role("list", name="Other entries")).to_contain_text("Kai fears deep water.")
    bench.press("Pin")
    expect(facts).to_contain_text("Kai fears deep water.")
    expect(memory.get_by_role("list", name="Sheet")).to_contain_text("pinned")
    bench.press("Correct")
    bench.page.get_by_label("Corrected memory").fill("Kai fears bells.")
    bench.press("Save")
    expect(facts).to_contain_text("Kai fears bells.")
    bench.undo("Corrected")
    expect(facts).to_contain_text("Kai fears deep water.")
    bench.press("Forget")
    expect(facts).to_have_count(0)
    bench.undo("Forgot")
    expect(facts).to_contain_text("Kai fears deep water.")

    head = bench.call(f"sessions/{bench.story}")["head"]
    bench.turns.press("ArrowUp")
    bench.page.get_by_label("New memory").fill("The tide is early.")
    bench.press("Remember")
    expect(facts).to_contain_text("The tide is early.")
    expect(facts).not_to_contain_text("Kai fears")
    assert bench.call(f"sessions/{bench.story}")["head"] == head


def test_summaries_and_recall_are_shown_with_their_reasons(bench):
    chat = long_chat(120).replace("Message 4.", "I hid the brass key under the anvil.")
    # With no sheet, what stands out in the early chat goes to the summaries.
    bench.pick({"a.jsonl": chat, "a.yaml": "{budget: 2500, memory: {facts_share: 0}}"})
    bench.say("Where is the brass key?")
    memory = bench.tab("Memory")
    hit = memory.get_by_role("list", name="Recall").get_by_role("listitem").filter(has_text="anvil").first
    expect(hit).to_contain_text(re.compile(r"score \d\.\d\d: \w"))
    summaries = memory.get_by_role("list", name="Summaries")
    expect(summaries.get_by_role("listitem").filter(has_text="anvil").locator(".badge")).to_have_text("in")
    expect(bench.prompt).to_contain_text("under the anvil")


def test_a_card_shows_what_it_uses_and_each_script_beside_its_output(bench):
    need("_quickjs")
    code = "It is <%= 6 * 7 %> paces."
    entries = [
        {"name": "Paces", "keys": ["mill", "wheel"], "content": code},
        {"name": "Broken", "constant": True, "content": "<%= nothing.here %>"},
    ]
    helper = {
        "scripts": [{"type": "script", "name": "Sparkles", "enabled": True, "content": "$('b').hide()"}]
    }
    card = {**ANN, "personality": "<%= 'Ki' + 'nd' %>.", "extensions": {"tavern_helper": helper}}
    bench.pick({"ann.json": {**card, "character_book": {"entries": entries}}})
    expect(bench.notices).not_to_contain_text("pip install")
    bench.dismiss()
    cards = bench.tab("Cards")
    expect(cards.get_by_role("listitem").filter(has_text="EJS").locator(".badge")).to_have_text("runs")
    expect(cards.locator(".read").first).to_contain_text("description")
    expect(cards).to_contain_text("is not run: 'Sparkles'")
    scripts = cards.locator(".script")
    expect(scripts.filter(has_text="'Paces'").locator("pre")).to_have_text([code, "It is 42 paces."])
    expect(scripts.filter(has_text="personality").locator("pre")).to_have_text([card["personality"], "Kind."])
    expect(scripts.filter(has_text="'Broken'")).to_contain_text("nothing is not defined")

    row = bench.tab("Lore").get_by_role("listitem").filter(has_text="Paces").first
    expect(row.locator("code")).to_have_text(["mill", "wheel"])
    row.locator("summary").click()
    expect(row.get_by_text(code).last).to_be_visible()


def test_lints_findings_are_marked_at_their_lines(bench):
    bench.edit("parts/events.j2", "One.\n{% if false %}{{ charcter.name }}{% endif %}")
    expect(bench.problem).to_contain_text("'charcter' is not defined. Did you mean 'character'?")
    expect(bench.page.locator(".line.doubtful")).to_contain_text("charcter.name")
    bench.source.fill("One.\n\n{{ charcter.name }}")
    expect(bench.problem).to_contain_text("parts/events.j2:3")
    expect(bench.problem).to_contain_text("Did you mean 'character'?")
    bench.source.fill("{{ character.name }}")
    expect(bench.problem).to_have_text("No errors")
    expect(bench.page.locator(".line.doubtful")).to_have_count(0)
