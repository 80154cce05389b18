"""Opening a file, and undoing that, changes nothing else."""

import zipfile

import pytest
from playwright.sync_api import expect

import punchcard
from tests.workbench.browser import ANN, RYE, TEMPLATE


def tavern(text):
    return {"prompts": [{"identifier": "main", "content": text}]}


def test_a_file_of_another_kind_is_used_as_that_or_refused_by_name(bench):
    story = bench.story
    bench.pick(
        {
            "theme.json": {"name": "Dark Lite", "main_text_color": "#fff", "blur_strength": 10},
            "package.json": {"name": "my-app", "version": "1.0.0", "description": "An app."},
            "Tags.json": {"name": "Tags", "input_sequence": "<you>", "output_sequence": "<me>"},
        }
    )
    expect(bench.notices).to_contain_text("theme.json: is a SillyTavern theme: it has no part")
    expect(bench.notices).to_contain_text("package.json: is a package.json")
    sent = bench.tab("As sent")
    expect(sent).to_contain_text("<you>")
    assert bench.story == story
    expect(bench.cast).to_contain_text("card Maren")


def test_the_error_of_one_bad_file_stays_while_the_good_ones_are_used(bench):
    bench.pick(
        {"bad.json": '{"name": "Bo", "descr', "ann.json": ANN, "rye.json": RYE, "a.yaml": "budget: 900"}
    )
    for number in range(4):
        bench.pick({f"{number}.j2": "Text."})
    expect(bench.notices.locator(".bad")).to_contain_text("bad.json: line 1: the JSON is cut off")
    expect(bench.prompt).to_contain_text("Rye is dear")
    expect(bench.page.get_by_label("Budget")).to_have_value("900")


def test_an_old_undo_takes_back_its_own_act_alone(bench):
    bench.pick({"rye.json": RYE})
    bench.pick({"spare.j2": "Spare."})
    bench.edit("parts/events.j2", "Edited later.")
    bench.recast("tally", user="Wren")
    bench.say("Said later.")
    bench.undo("spare.j2")
    bench.undo("rye.json")
    expect(bench.prompt).not_to_contain_text("Rye is dear")
    expect(bench.page.locator("#file")).not_to_contain_text("spare.j2")
    expect(bench.prompt).to_contain_text("Edited later.")
    expect(bench.cast).to_contain_text("card Tally")
    bench.undo("Changed the cast")
    expect(bench.cast.get_by_role("listitem")).to_have_text(["card Maren", "card Osric", "lore Saltmere"])
    expect(bench.page.locator("#actor")).to_contain_text("Kai (player)")
    expect(bench.selected).to_contain_text("Said later.")


def test_an_undo_overwrites_nothing_that_came_after_it(bench):
    bench.edit("rpg.j2", "First try.")
    bench.press("Revert")
    bench.edit("rpg.j2", TEMPLATE + "{% message 'system' %}{{ lore.before }}{% endmessage %}")
    bench.undo("Reverted")
    expect(bench.prompt).to_contain_text("Hello, Maren.")
    bench.choose("File", "rpg (before).j2")
    expect(bench.source).to_have_value("First try.")

    bench.dismiss()
    for price in ("dear", "cheap", "free"):
        bench.pick({f"{price}.json": {**RYE, "entries": [{"constant": True, "content": f"Rye is {price}."}]}})
    bench.undo("free.json")
    expect(bench.prompt).to_contain_text("Rye is cheap.")
    bench.recent().filter(has_text="dear.json").get_by_role("button", name="Undo").click()
    expect(bench.notices).to_contain_text("Rye was changed again since")
    expect(bench.prompt).to_contain_text("Rye is cheap.")


def test_a_preset_takes_the_place_of_no_other_and_of_no_edit(bench):
    bench.pick({"Night 🌙.json": tavern("By moonlight.")})
    bench.edit("Night 🌙.yaml", "extends: rpg\noptions: {post_history: My edit.}")
    bench.pick({"Night ⭐.json": tavern("By starlight.")})
    bench.pick({"roleplay.json": tavern("By daylight.")})
    expect(bench.prompt).to_contain_text("By daylight.")
    expect(bench.notices).to_contain_text("it is roleplay (2).yaml here")
    bench.pick({"Night 🌙.json": tavern("By moonlight.")})
    expect(bench.prompt).to_contain_text("My edit.")
    bench.pick({"Night 🌙.json": tavern("By another moon.")})
    for preset, text in {
        "Night 🌙 (2)": "By another moon.",
        "Night 🌙": "My edit.",
        "Night ⭐": "By starlight.",
        "roleplay": "You play Maren",
        "rpg": "You run a game",
    }.items():
        bench.choose("Preset in use", f"{preset}.yaml")
        expect(bench.prompt).to_contain_text(text)


def test_a_template_sets_aside_the_edits_that_it_displaces(bench):
    bench.edit("parts/events.j2", "Typed here.")
    bench.pick({"events.j2": "From the disk."})
    expect(bench.prompt).to_contain_text("From the disk.")
    bench.choose("File", "parts/events (before).j2")
    expect(bench.source).to_have_value("Typed here.")


@pytest.mark.parametrize("budget", [None, 1100])
def test_a_folders_preset_downloads_whole(bench, runtime, tmp_path, budget):
    bench.choose("Preset in use", "inn.yaml")
    if budget:
        bench.page.get_by_label("Budget").fill(str(budget))
    with zipfile.ZipFile(bench.download("Download", tmp_path)) as archive:
        archive.extractall(tmp_path)
    preset = punchcard.load_preset(tmp_path / ("inn as shown.json" if budget else "inn.yaml"))
    save = bench.page.request.get(f"{bench.url}/v1/sessions/{bench.story}/save").body()
    messages = [each["content"] for each in runtime.import_save(save).render(preset=preset).messages]
    bench.settle()
    assert bench.prompt.locator("article p").all_text_contents() == messages
    assert "the Drowned Bell, where Maren drinks" in messages[1]


def test_edits_of_the_last_release_are_still_there(bench):
    old = {"preset": "rpg.yaml", "file": "rpg.j2", "opened": {}, "edits": {"rpg.j2": TEMPLATE}}
    view = {"story": {"id": bench.story}, "spare": None, "tip": 3, "length": 4, "depth": 3, "actor": "Osric"}
    bench.page.evaluate(
        "(kept) => Object.entries(kept).forEach(([key, value]) => localStorage[key] = JSON.stringify(value))",
        {"punchcard.draft": old, "punchcard.view": view},
    )
    expect(bench.another_tab().prompt).to_contain_text("Hello, Osric.")
