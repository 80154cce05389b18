"""The page with other people's real files, a long chat, PostgreSQL and the embedding model."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.memory.stories import need
from tests.real import test_sillytavern
from tests.workbench.browser import RYE, Server, long_chat

PANELS = ("Sections", "As sent", "Lore", "State", "Memory", "Cards", "Messages")


def look_through(bench):
    for panel in PANELS:
        bench.tab(panel)
        bench.settle()
    expect(bench.notices.locator(".bad")).to_have_count(0)
    expect(bench.problem.locator(".bad")).to_have_count(0)
    expect(bench.page.locator("#stale")).to_be_hidden()


def test_sillytaverns_exports_of_each_kind_open_together_and_play(bench, shared, model):
    names = ("card_v3_seraphina_both_chunks.png", "lore_st_2023_toaru.json", "preset_st_default.json")
    files = {name: (shared / "samples" / name).read_bytes() for name in names}
    chat = (shared / "sillytavern/sample-chat.jsonl").read_text(encoding="utf-8")
    bench.pick({"sample-chat.jsonl": chat, **files})
    expect(bench.cast.get_by_role("listitem")).to_contain_text(["card Maren", "card Seraphina", "lore "])
    expect(bench.page.locator("#turn-count")).to_have_text(f"{len(chat.splitlines()) - 1} turns")
    expect(bench.page.locator("#switches")).to_be_visible()
    bench.choose("Actor", "Seraphina")
    look_through(bench)
    bench.message.fill("Tell me of Eldoria.")
    bench.press("Play")
    expect(bench.selected).to_contain_text("Reply 1.")
    assert json.loads(files["preset_st_default.json"])["prompts"][0]["content"][:5] in model.prompt
    assert "Eldoria is" in model.prompt


@test_sillytavern.pytestmark
def test_sillytaverns_own_templates_work_together_and_its_other_files_are_refused_by_name(bench, runtime):
    folder = Path(test_sillytavern.INSTALL, "node_modules/sillytavern/default/content")
    used = ["instruct/ChatML", "context/ChatML", "sysprompt/Actor", "reasoning/DeepSeek"]
    presets = [folder / f"presets/{name}.json" for name in used]
    refused = {
        "themes/Azure.json": "a SillyTavern theme",
        "settings.json": "a SillyTavern settings file",
        "presets/textgen/Neutral.json": "a file of sampler settings",
        "presets/quick-replies/Default.json": "a Quick Reply set",
    }
    story = bench.story
    bench.pick({path.as_posix(): path.read_bytes() for path in (*presets, *map(folder.joinpath, refused))})
    errors = [f"{Path(name).name}: is {kind}: " for name, kind in refused.items()]
    expect(bench.notices.locator(".bad")).to_contain_text(errors)
    assert bench.story == story
    bench.dismiss()
    look_through(bench)

    bench.tab("As sent")
    bench.page.get_by_text("The request as JSON").click()
    expect(bench.page.locator("#sent-json")).to_contain_text("<|im_start|>")
    save = bench.page.request.get(f"{bench.url}/v1/sessions/{story}/save").body()
    wanted = runtime.import_save(save).render(preset=presets).to_text()
    assert json.loads(bench.page.locator("#sent-json").text_content()) == wanted


@pytest.mark.parametrize("name", ["chat_st_zh_swipes.jsonl", "chat_tavern_group.jsonl"])
def test_a_real_chat_keeps_every_swipe(bench, shared, name):
    raw = (shared / "samples" / name).read_bytes()
    bench.pick({name: raw})
    lines = [json.loads(line) for line in raw.splitlines() if line.strip()]
    written = {text for line in lines for text in (*line.get("swipes", ()), line.get("mes")) if text}
    assert len(written) > 1 and len(set(bench.texts())) >= len(written)
    look_through(bench)


def test_a_real_scripted_card_shows_its_state_and_scripts(bench, shared):
    need("_quickjs")
    bench.pick({"card.json": (shared / "scripted/mvu_revival_simulator.json").read_bytes()})
    look_through(bench)
    expect(bench.page.locator("#state .leaf").first).to_be_attached()
    expect(bench.page.locator("#cards")).to_contain_text("it is an MVU card")
    sources = bench.page.locator("#scripts .script div div:first-child pre").all_text_contents()
    assert sources and all("<%" in each or "injectPrompts" in each for each in sources)


def test_a_long_chat_with_swipes_in_its_middle_is_shown_a_window_at_a_time(bench):
    bench.pick({"long.jsonl": long_chat(10_000, swiped=[5001])})
    expect(bench.selected).to_contain_text("Message 10000.")
    bench.tab("State")
    expect(bench.value("traveller.coins")).to_have_text("1012")
    bench.turns.evaluate("(list) => list.scrollTop = list.scrollHeight / 2")
    bench.turns.get_by_text("Message 5001.").click()
    expect(bench.value("traveller.coins")).to_have_text("513")
    expect(bench.prompt.locator("[data-label=history]").last).to_contain_text("Message 5001.")
    assert bench.turns.get_by_role("option").count() < 30
    assert bench.page.locator("*").count() < 1500

    bench.turns.press("ArrowLeft")
    expect(bench.selected).to_contain_text("Another way at 5001.")
    expect(bench.value("traveller.coins")).to_have_text("512")
    bench.pick({"rye.json": RYE})
    bench.say("On the other way.")
    for key in ("ArrowUp", "ArrowRight", "End"):
        bench.turns.press(key)
    expect(bench.selected).to_contain_text("Message 10000.")
    expect(bench.prompt).to_contain_text("Rye is dear")


def test_two_servers_on_postgresql_share_the_stories(open_bench, postgres):
    store = postgres.new_database()
    with Server("--store", store) as server, Server("--store", store) as second:
        bench = open_bench(server)
        bench.pick({"rye.json": RYE})
        bench.recast(user="Wren", first="Osric")
        bench.say("Mind the mud.")
        bench.tab("Memory")
        bench.page.get_by_label("New memory").fill("The tide is early.")
        bench.press("Remember")
        look_through(bench)
        server.close()
        other = open_bench(second, f"/?session={bench.story}")
        expect(other.page.locator("#story-title")).to_have_text("The crossing")
        for text in ("Rye is dear", "Wren", "Mind the mud.", "The tide is early."):
            expect(other.prompt).to_contain_text(text)


def test_recall_by_meaning_is_shown_with_the_real_embedder(open_bench):
    need("onnxruntime")
    with Server("--embedder", "auto") as server:
        bench = open_bench(server)
        chat = long_chat(60).splitlines()
        chat[4] = json.dumps({"name": "Kai", "is_user": True, "mes": "My puppy fell ill last night."})
        bench.pick(
            {
                "chat.jsonl": "\n".join(chat),
                "a.yaml": "{budget: 1500, memory: {summary_share: 0, consolidate: false}}",
            }
        )
        bench.say("Wie geht es dem kranken Hund?")
        # Unlike a render, a search waits for the model.
        bench.call(f"sessions/{bench.story}/search", {"query": "dog", "mode": "vector"})
        recall = bench.tab("Memory").get_by_role("list", name="Recall")
        expect(
            recall.get_by_role("listitem").filter(has_text="My puppy").first.locator(".badge")
        ).to_have_text("in")
