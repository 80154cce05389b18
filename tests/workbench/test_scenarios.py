from playwright.sync_api import expect

from punchcard import find_scenarios
from punchcard.authoring.runner import run_case
from tests.workbench.browser import ANN, large_book


def failures(preset):
    (case,) = find_scenarios([preset])
    return "\n".join(run_case(case).report())


def test_a_saved_scenario_passes_until_the_preset_breaks_it(bench, tmp_path):
    bench.pick({"islets.json": large_book(3), "mine.yaml": "extends: rpg\n"})
    bench.say("On to islet1x.")
    bench.choose("Actor", "Osric")
    preset = bench.download("Download", tmp_path)
    bench.press("Save scenario…")
    bench.page.get_by_label("The prompt contains").fill("brass whistle")
    saved = bench.download("Run and save", tmp_path).read_text()
    expect(bench.notices).to_contain_text("It passes")
    expect(bench.notices).not_to_contain_text("not quite")
    assert "traveller.coins: 7" in saved
    assert not failures(preset)

    preset.write_text("extends: rpg\nsource: '{% extends \"rpg.j2\" %}{% block lore %}{% endblock %}'\n")
    assert "Islet 1" in failures(preset)


def test_a_scenario_that_would_fail_is_not_saved(bench):
    bench.press("Save scenario…")
    bench.page.get_by_label("The prompt contains").fill("brass whistle")
    bench.press("Run and save")
    expect(bench.page.get_by_role("dialog")).to_contain_text("'brass whistle' is not in the prompt")


def test_a_scenario_holds_the_values_on_screen_and_fails_when_the_prompt_changes(bench, tmp_path):
    entries = [{"name": "Mill", "keys": ["mill"], "content": "It leans."}]
    card = {
        **ANN,
        "first_mes": "The mill.\n<initvar>\ngold: 40\n</initvar>",
        "character_book": {"entries": entries},
    }
    bench.pick({"ann.json": card, "mine.yaml": "extends: rpg\n"})
    bench.call(f"sessions/{bench.story}/ops", {"ops": [{"op": "increment", "path": "/gold", "value": 5}]})
    bench.reload()
    for text in ("Hm.", "So."):
        bench.say(text)
    preset = bench.download("Download", tmp_path)
    bench.press("Save scenario…")
    assert "gold: 45" in bench.download("Run and save", tmp_path).read_text()
    expect(bench.notices).not_to_contain_text("not quite")
    assert not failures(preset)

    preset.write_text("extends: rpg\nlore: {depth: 9}")
    assert "'Mill' is in the prompt" in failures(preset)
    preset.write_text("extends: rpg\nsource: '{% extends \"rpg.j2\" %}{% block card %}{% endblock %}'")
    assert "has no section 'card'" in failures(preset)
