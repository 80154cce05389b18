"""No story and no turn is lost, hidden or written twice."""

import json

import pytest
from playwright.sync_api import expect

from tests.workbench.browser import ANN, RYE, TEMPLATE, Server, long_chat


def programs_story(bench, **fields):
    return bench.call("sessions", {"card": ANN, **fields})["id"]


def test_a_store_loses_no_story_to_other_stories_tabs_or_a_restart(open_bench, tmp_path):
    with Server("--store", tmp_path / "story.db") as server:
        bench = open_bench(server)
        first = bench.story
        bench.say("Mind the mud.")
        for _ in range(2):
            bench.visit(f"/?session={programs_story(bench)}")
        other = bench.another_tab()
        other.pick({"bo.json": {"name": "Bo"}})
        other.pick({"cy.json": {"name": "Cy"}})
        bench.pick({"chat.jsonl": long_chat(4), "di.json": {"name": "Di"}})
        server.close()
        server.start()
        bench.reload()
        bench.press("Stories…")
        expect(bench.page.locator("#stories li")).to_have_count(6)
        bench.listed(first).get_by_role("button", name="Open").click()
        expect(bench.selected).to_contain_text("Mind the mud.")
        other.reload()
        expect(other.cast).to_have_text("card Cy")


def test_a_story_is_named_downloaded_and_deleted_only_when_asked_twice(bench, tmp_path):
    story = programs_story(bench, meta={"owner": 7})
    bench.visit(f"/?session={story}")
    other = bench.another_tab()
    bench.press("Stories…")
    row = bench.listed(story)
    row.get_by_label("Name").fill("The mill")
    row.get_by_label("Name").press("Enter")
    expect(other.page.locator("#story-title")).to_have_text("The mill")
    assert bench.call(f"sessions/{story}")["meta"] == {"owner": 7, "title": "The mill"}
    with bench.page.expect_download() as started:
        row.get_by_role("button", name="Download").click()
    started.value.save_as(tmp_path / "save")

    row.get_by_role("button", name="Delete…").dblclick()
    row.get_by_role("button", name="Keep").click()
    assert bench.texts(story)
    row.get_by_role("button", name="Delete…").click()
    row.get_by_role("button", name="Delete for good").click()
    expect(row).to_have_count(0)
    expect(other.notices).to_contain_text("“The mill” no longer exists")
    other.pick({"save": (tmp_path / "save").read_bytes()})
    expect(other.page.locator("#story-title")).to_have_text("The mill")


@pytest.mark.parametrize("reloads", [True, False])
def test_what_a_program_appends_is_shown_and_built_on(bench, reloads):
    theirs = bench.call(f"sessions/{bench.story}/turns", {"role": "system", "text": "A gull cries."})
    if reloads:
        bench.reload()
    else:
        bench.say("I look up.")
        expect(bench.notices).to_contain_text("The story has moved on")
        expect(bench.message).to_have_value("I look up.")
    expect(bench.selected).to_contain_text("A gull cries.")
    bench.say("I look up.")
    assert bench.call(f"sessions/{bench.story}")["head"]["parent"] == theirs["id"]


def test_two_tabs_follow_each_others_turns_and_edits(bench):
    other = bench.another_tab()
    bench.say("From the first tab.")
    expect(other.selected).to_contain_text("From the first tab.")
    other.edit("rpg.j2", TEMPLATE)
    expect(bench.source).to_have_value(TEMPLATE)
    bench.edit("rpg.yaml", "template: rpg.j2")
    other.reload()
    expect(other.source).to_have_value(TEMPLATE)
    other.choose("File", "rpg.yaml")
    expect(other.source).to_have_value("template: rpg.j2")


def test_a_swipe_at_the_start_changes_nothing(bench):
    before = bench.call(f"sessions/{bench.story}")
    bench.turns.press("Home")
    bench.press("Swipe")
    bench.settle()
    expect(bench.selected).to_contain_text("Start")
    assert bench.call(f"sessions/{bench.story}") == before
    bench.reload()
    bench.turns.press("End")
    expect(bench.selected).to_contain_text("Was that a bell?")


def test_a_lorebook_joins_a_programs_story_in_place(bench):
    story = programs_story(bench)
    bench.visit(f"/?session={story}")
    bench.pick({"rye.json": RYE})
    bench.say("Is it for sale?")
    assert bench.story == story
    assert "Is it for sale?" in bench.texts(story)
    assert "Rye is dear" in json.dumps(bench.call(f"sessions/{story}/render", {})["messages"])


def test_a_double_click_is_one_act_and_a_retry_is_stored_once(bench):
    bench.page.get_by_role("button", name="Swipe").dblclick()
    bench.settle()
    expect(bench.selected).to_contain_text("Five coins, and here they are.")
    bench.message.fill("Twice?")
    bench.page.get_by_role("button", name="Add", exact=True).dblclick()
    bench.settle()

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    bench.page.route("**/say?*", lose_the_answer, times=1)
    bench.say("Lost on the way back.")
    expect(bench.notices).to_contain_text("did not answer")
    bench.reload()
    expect(bench.message).to_have_value("Lost on the way back.")
    bench.press("Add")
    expect(bench.message).to_have_value("")
    assert bench.texts()[-3:] == [
        "Was that a bell? And who is the keeper, that you would cross in this?",
        "Twice?",
        "Lost on the way back.",
    ]


def test_an_undo_that_got_no_answer_can_be_tried_again(bench):
    bench.pick({"rye.json": RYE})
    bench.page.route("**/cast?*", lambda route: route.abort(), times=1)
    bench.notices.get_by_role("button", name="Undo").click()
    expect(bench.notices).to_contain_text("did not answer")
    bench.undo("rye.json")
    expect(bench.prompt).not_to_contain_text("Rye is dear")


def test_a_story_that_a_new_server_refuses_is_kept_and_a_store_takes_it_over(open_bench, tmp_path):
    with Server() as server:
        bench = open_bench(server)
        story = bench.story
        bench.say("Before there was a store.")
        bench.page.route("**/save?*", lambda route: route.fulfill(status=413, json={"detail": "too large"}))
        server.close()
        server.start("--store", tmp_path / "stories.db")
        bench.source.fill(TEMPLATE)
        expect(bench.notices).to_contain_text("no longer exists on the server")
        with bench.page.expect_download() as started:
            bench.notices.get_by_role("button", name="Download").click()
        assert "Before there was a store." in started.value.path().read_text()

        bench.page.unroute("**/save?*")
        bench.visit(f"/?session={story}")
        expect(bench.notices).to_contain_text("Moved 1 story")
        assert bench.texts(story)[-1] == "Before there was a store."
        bench.reload()
        expect(bench.notices).to_be_empty()


def test_an_open_page_recovers_its_stories_from_a_restart_with_no_store(open_bench):
    with Server() as server:
        bench = open_bench(server)
        expect(bench.page.locator("#play")).to_be_disabled()
        bench.page.locator("#play").click(force=True)
        expect(bench.notices).to_contain_text("start the server with --upstream")
        first = bench.story
        bench.say("Before the restart.")
        bench.pick({"ann.json": ANN})
        bench.dismiss()
        server.close()
        bench.source.fill(TEMPLATE)
        expect(bench.page.locator("#offline")).to_be_visible()
        expect(bench.page.get_by_text("Last good prompt")).to_be_visible()
        server.start()
        expect(bench.prompt).to_contain_text("Hello, Ann.")
        expect(bench.page.locator("#offline")).to_be_hidden()
        assert "Before the restart." in bench.texts(first)

        # This one goes unnoticed until the story is missed.
        bench.say("After the first.")
        server.close()
        server.start()
        bench.say("After the second.")
        assert bench.texts()[-2:] == ["After the first.", "After the second."]
        expect(bench.notices.locator(".bad")).to_have_count(0)
