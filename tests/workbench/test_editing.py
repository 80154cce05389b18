import zipfile

import pytest
from playwright.sync_api import expect

import punchcard
from tests.workbench.browser import TEMPLATE


def test_it_opens_on_a_story_with_a_prompt_whose_sections_add_up(bench):
    expect(bench.selected).to_contain_text("Was that a bell?")
    expect(bench.prompt).to_contain_text("Maren Voss is the last licensed guide")
    parts = [int(text.replace(",", "")) for text in bench.page.locator("#legend .quiet").all_inner_texts()]
    assert f"{sum(parts):,}" == bench.page.locator("#tokens").inner_text()
    expect(bench.page.locator("#token-bar span")).to_have_count(len(parts))
    expect(bench.problem).to_have_text("No errors")


def test_the_prompt_follows_the_typing_and_marks_what_changed(bench):
    bench.edit("rpg.j2", TEMPLATE)
    expect(bench.prompt.locator("[data-label=mine] p")).to_have_text("Hello, Maren.")
    bench.edit("rpg.j2", TEMPLATE.replace("Hello", "Hello again"))
    expect(bench.prompt.locator("mark")).to_have_text("again")


def test_an_error_is_shown_at_its_line_and_the_last_good_prompt_stays(bench):
    bench.edit("rpg.j2", TEMPLATE)
    expect(bench.prompt).to_contain_text("Hello, Maren.")
    bench.edit("rpg.j2", TEMPLATE.replace("char", "char | shout"))
    expect(bench.problem).to_contain_text("rpg.j2:2")
    expect(bench.page.locator(".line.faulty")).to_have_text("Hello, {{ char | shout }}.")
    expect(bench.page.get_by_text("Last good prompt")).to_be_visible()
    expect(bench.prompt).to_contain_text("Hello, Maren.")
    bench.choose("Actor", "Osric")
    expect(bench.prompt).to_contain_text("Hello, Osric.")
    bench.press("Revert")
    expect(bench.problem).to_have_text("No errors")
    expect(bench.page.get_by_text("Last good prompt")).to_be_hidden()


def test_an_error_in_an_included_file_leads_to_it(bench):
    bench.edit("parts/state.j2", "{# one #}\n\n{{ 1 + }}")
    bench.choose("File", "rpg.yaml")
    bench.press("parts/state.j2:3")
    expect(bench.source).to_be_focused()
    bench.page.keyboard.type("{# here #}")
    expect(bench.source).to_have_value("{# one #}\n\n{# here #}{{ 1 + }}")


def test_a_late_answer_never_replaces_a_newer_one(bench):
    held = []
    bench.page.route("**/preview?*", lambda route: route.continue_() if held else held.append(route))
    with bench.page.expect_request("**/preview?*"):
        bench.source.fill("older")
    bench.source.fill("newer")
    # Time for a second request to overtake the first, if the page would send one.
    bench.page.wait_for_timeout(500)
    with bench.page.expect_response(lambda response: "older" in (response.request.post_data or "")) as late:
        held[0].continue_()
    late.value.finished()
    expect(bench.prompt.locator("p")).to_have_text(["newer"])
    expect(bench.source).to_have_value("newer")


def test_edits_and_the_view_survive_a_reload(bench):
    bench.edit("rpg.j2", TEMPLATE)
    bench.choose("Actor", "Osric")
    bench.say("Mind the mud.")
    bench.visit()
    expect(bench.source).to_have_value(TEMPLATE)
    expect(bench.prompt).to_contain_text("Hello, Osric.")
    expect(bench.selected).to_contain_text("Mind the mud.")


def test_edits_outlive_a_story_that_the_server_has_forgotten(bench):
    bench.edit("rpg.j2", TEMPLATE)
    bench.call(f"sessions/{bench.story}", method="DELETE")
    bench.visit()
    expect(bench.prompt).to_contain_text("Hello, ")


def test_the_download_renders_as_the_page_did(bench, tmp_path, runtime):
    bench.edit("parts/state.j2", '{% message "system" %}Purse: {{ state.traveller.coins }}{% endmessage %}')
    bench.choose("File", "roleplay.yaml")
    bench.source.fill(bench.source.input_value().replace("About the world", "Gazetteer"))
    expect(bench.prompt).to_contain_text("Gazetteer")
    expect(bench.prompt).to_contain_text("Purse: 7")
    with zipfile.ZipFile(bench.download("Download", tmp_path)) as archive:
        assert sorted(archive.namelist()) == ["parts/state.j2", "roleplay.yaml", "rpg.yaml"]
        archive.extractall(tmp_path)
    preset = punchcard.load_preset(tmp_path / "rpg.yaml")
    text = runtime.create_session("maren", lorebooks=["saltmere"], preset=preset).render().text
    assert "Purse: 12" in text
    assert "Gazetteer" in text


def test_a_new_template_can_be_included(bench):
    bench.press("New…")
    bench.page.get_by_label("Name, such as").fill("parts/weather.j2")
    bench.press("Create")
    bench.page.keyboard.type("It rains.")
    bench.edit("rpg.j2", '{% include "parts/weather.j2" %}')
    expect(bench.prompt.locator("p")).to_have_text(["It rains."])


@pytest.mark.parametrize("width", [340, 800, 1440])
def test_nothing_overflows_and_line_numbers_keep_step_with_wrapped_text(bench, width):
    bench.page.set_viewport_size({"width": width, "height": 800})
    bench.edit("rpg.j2", ("{{ char }} walks on,\t" * 30 + "灯台の光" * 30 + "x" * 200 + "\n") * 8)
    expect(bench.prompt).to_contain_text("Maren walks on")
    assert bench.page.evaluate("document.documentElement.scrollWidth") <= width
    text_height = bench.source.evaluate("(area) => (area.style.height = 0, area.scrollHeight)")
    assert text_height == bench.page.locator("#lines").evaluate("(lines) => lines.offsetHeight")


def test_a_render_error_is_told_truly_and_the_edits_outlive_a_reload(bench):
    bench.choose("File", "rpg.yaml")
    edited = bench.source.input_value() + "budget: 500\n"
    bench.source.fill(edited)
    expect(bench.problem).to_contain_text("and the budget is 500")
    expect(bench.page.get_by_text("Last good prompt")).to_be_visible()
    expect(bench.notices).to_be_empty()
    bench.reload()
    expect(bench.problem).to_contain_text("and the budget is 500")
    expect(bench.page.locator("#unrendered")).to_be_visible()
    bench.source.press("Control+End")
    bench.source.press("#")
    expect(bench.source).to_have_value(edited + "#")


def test_a_story_with_no_prompt_does_not_show_anothers(bench):
    bench.pick({"big.json": {"name": "Big", "description": "word " * 9000}})
    expect(bench.problem).to_contain_text("the budget is 8,192")
    expect(bench.page.locator("#unrendered")).to_be_visible()
    expect(bench.prompt).to_be_hidden()
    bench.page.get_by_label("Budget").fill("12000")
    expect(bench.prompt.get_by_text("You run a game for Kai, playing Big")).to_be_visible()


def test_a_file_that_was_edited_on_disk_is_read_on_return_to_the_page(bench, library):
    (library / "presets/disk.yaml").write_text("source: Before.")
    bench.reload()
    bench.choose("Preset in use", "disk.yaml")
    (library / "presets/disk.yaml").write_text("source: Afterwards.")
    bench.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(bench.source).to_have_value("source: Afterwards.")
