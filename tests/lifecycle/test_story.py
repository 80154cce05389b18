import subprocess
import sys

import pytest

import punchcard
from tests.lifecycle.stories import change_state, chatter, contents, eventually, settings, story, summaries


def test_a_story_of_a_thousand_turns_consolidates_and_still_recalls_turn_seven(runtime):
    session = story(runtime, preset="roleplay")
    chatter(session, 6)
    seventh = session.append("user", "The brass key is hidden under the mill stone.")
    chatter(session, 1993)
    report = session.consolidate()
    assert report.counts["messages"] == 2000
    assert contents(session.memory) == ["Kai: The brass key is hidden under the mill stone."]
    assert session.memory.search("Where is the brass key?")[0].turn_id == seventh.id
    assert "brass key" in session.memory.by_tag("story")[-1].content
    assert session.render().text.count("brass key") == 1


def test_the_background_consolidates_when_the_buffer_fills(runtime):
    session = story(runtime, preset=settings(consolidate=True))
    turns = chatter(session, 10)
    (summary,) = eventually(lambda: session.memory.by_tag("scene"))
    assert summary.turn_id == turns[7].id
    assert session.head.id == turns[-1].id


def test_closing_a_session_consolidates_what_is_left(tmp_path):
    with punchcard.open(tmp_path / "s.db", embedder=None) as runtime:
        session = story(runtime, preset=settings(consolidate=True), id="s")
        session.append("user", "I love plums.")
        session.close()
        eventually(lambda: contents(session.memory))
    with punchcard.open(tmp_path / "s.db", embedder=None) as runtime:
        assert contents(runtime.session("s").memory) == ["Kai: I love plums."]
        assert not runtime.session("s").consolidate()


def test_a_second_run_does_nothing(runtime):
    session = story(runtime)
    session.append("user", "I found a silver locket in Eastwatch. I think Bo is a spy. I like tea.")
    chatter(session, 90)
    assert session.consolidate().counts["events"] == 1
    before = session.memory.all(), session.events.where()
    assert not session.consolidate()
    assert (session.memory.all(), session.events.where()) == before


def test_an_event_has_a_type_its_people_and_its_place(runtime):
    session = story(runtime)
    turn = session.append("user", "What a day. I found a silver locket with Ann in Eastwatch.")
    session.consolidate()
    (event,) = session.events.where(type="discovery")
    assert (event.participants, event.location, event.turn_id) == (("Kai", "Ann"), "Eastwatch", turn.id)


def test_a_reply_that_records_its_own_event_gets_no_second_one(runtime):
    session = story(runtime)
    session.append("assistant", "I found a silver locket. <Event type='find'>Ann found a locket.</Event>")
    session.consolidate()
    assert [event.type for event in session.events.where()] == ["find"]


def test_a_branch_keeps_the_facts_that_it_shares_and_extracts_none_twice(runtime):
    session = story(runtime, preset=settings(buffer=32))
    chatter(session, 4)
    session.append("user", "I found a silver locket. I live in Oslo.")
    tenth = chatter(session, 14)[4]
    session.append("user", "I am afraid of geese.")
    session.consolidate()
    session.checkout(tenth.id)
    assert contents(session.memory) == ["Kai: I live in Oslo."]
    report = session.consolidate()
    assert not report.counts["facts"] and not report.counts["events"]
    assert contents(session.memory) == ["Kai: I live in Oslo."]
    assert len(session.events.where()) == 1


@pytest.mark.parametrize("undo", ["swipe", "delete", "edit"])
@pytest.mark.parametrize("apart", [0, 20])
def test_a_new_fact_supersedes_and_undoing_its_turn_brings_the_old_one_back(runtime, undo, apart):
    session = story(runtime)
    session.append("user", "Ann likes tea.")
    chatter(session, apart)
    turn = session.append("assistant", "Ann hates tea.")
    (conflict,) = session.consolidate().of("conflict")
    old, new = map(session.memory.get, conflict.ids)
    assert (old.content, old.superseded_by) == ("Kai: Ann likes tea.", new.id)
    assert contents(session.memory) == ["Ann hates tea."]
    {
        "swipe": session.swipe,
        "delete": lambda: session.delete(turn.id),
        "edit": lambda: session.edit(turn.id, "Ann nods."),
    }[undo]()
    assert contents(session.memory) == ["Kai: Ann likes tea."]


def test_a_fact_can_come_back_after_it_was_superseded(runtime):
    session = story(runtime)
    for city in ("Oslo", "Oslo", "Rome", "Oslo"):
        session.append("user", f"I live in {city}.")
    assert session.consolidate().counts["facts"] == 3
    assert contents(session.memory) == ["Kai: I live in Oslo."]


def test_an_edit_redoes_its_own_scene_and_keeps_the_later_ones(runtime):
    session = story(runtime)
    turn = session.append("user", "I love plums.")
    chatter(session, 46)
    session.append("user", "I love plums.")
    session.consolidate()
    later = [memory.id for memory in session.memory.by_tag("scene")[1:]]
    session.edit(turn.id, "I love quinces.")
    assert [memory.id for memory in session.memory.by_tag("scene")] == later
    assert session.consolidate().counts["messages"] == 8
    assert len(session.memory.by_tag("scene")) == 6
    assert sorted(contents(session.memory)) == ["Kai: I love plums.", "Kai: I love quinces."]


def test_a_person_can_correct_or_forget_what_was_written(runtime):
    session = story(runtime)
    session.append("user", "Ann likes tea.")
    chatter(session, 23)
    session.consolidate()
    scene = session.memory.by_tag("scene")[0]
    session.memory.update(scene.id, "Ann and Kai repaired the Zeppelin hangar.")
    (fact,) = session.memory.by_entity("tea")
    session.memory.update(fact.id, "Ann likes cocoa.")
    session.append("user", "Ann hates tea.")
    chatter(session, 40)
    session.consolidate()
    assert "Zeppelin" in session.memory.by_tag("chapter")[0].content
    assert sorted(contents(session.memory)) == ["Ann likes cocoa.", "Kai: Ann hates tea."]
    assert [each.target for each in session.memory.get(fact.id).relations] == ["cocoa"]


def test_a_correction_shows_in_the_next_prompt_and_not_in_an_earlier_one(runtime):
    session = story(runtime)
    chatter(session, 120)
    session.consolidate()
    earlier, shown = session.head.id, summaries(session, budget=3000)
    session.append("user", "Well.")
    session.memory.update(shown[0].id, "A quiet week.")
    assert summaries(session, budget=3000)[0].content == "A quiet week."
    assert summaries(session, budget=3000, at=earlier) == shown
    assert summaries(session, budget=3000)[0].content == "A quiet week."


def test_there_are_no_summaries_while_the_whole_story_fits(runtime):
    session = story(runtime)
    turns = chatter(session, 600)
    session.consolidate()
    prompt = session.render(budget=200_000)
    assert not list(prompt.punchcards.summaries)
    assert [each["content"] for each in prompt.messages if each["role"] != "system"] == [
        t.text for t in turns
    ]


def test_summaries_keep_to_their_share_of_a_small_budget(runtime):
    session = story(runtime)
    chatter(session, 200)
    session.consolidate()
    small, large = (sum(len(each.content) for each in summaries(session, budget=n)) for n in (800, 4000))
    assert 0 < small < 800 * 0.08 * 5 < large


def test_archived_messages_leave_the_window_but_stay_stored_and_searchable(runtime):
    session = story(runtime)
    root = session.head.id
    chatter(session, 6)
    seventh = session.append("user", "Was that heron on the weathervane again?")
    turns = chatter(session, 53)
    session.archive(turns[42].id)
    prompt = session.render()
    assert [each["content"] for each in prompt.messages if each["role"] != "system"] == [
        turn.text for turn in turns[43:]
    ]
    assert list(prompt.punchcards.summaries)
    assert len(list(session.history())) == 60
    assert session.memory.search("heron")[0].turn_id == seventh.id
    assert seventh.text in session.render(at=turns[-2].id).text
    session.archive(root)
    assert seventh.text in session.render().text


def play(session, texts, changes):
    """With ``changes`` turns after each message that hold none."""
    turns = []
    for text in texts:
        turns.append(session.append("user", text))
        change_state(session, changes)
    return turns


@pytest.mark.parametrize(("buffer", "changes"), [(8, 0), (2, 0), (8, 1), (8, 40)])
def test_a_scene_is_told_once_one_of_its_messages_has_left_the_window(runtime, buffer, changes):
    session = story(runtime)
    change_state(session, 1)
    turns = play(
        session, [f"I promise to light lamp {number} at the harbour." for number in range(16)], changes
    )
    session.consolidate()
    scenes = sorted(session.memory.by_tag("scene"), key=lambda each: each.turn_id)
    for scene, text in zip(scenes, ["First.", "Second."], strict=True):
        session.memory.update(scene.id, text)
    session.configure(preset=settings(buffer=buffer))
    for first_in_window, told in [(0, 0), (1, 1), (8, 1), (9, 2)]:
        session.archive(turns[first_in_window].parent)
        assert [each.content for each in summaries(session)] == ["First.", "Second."][:told]


@pytest.mark.parametrize("changes", [0, 1, 40])
def test_a_message_that_leaves_the_window_before_its_scene_ends_is_quoted(runtime, changes):
    session = story(runtime, preset=settings(consolidate=True, buffer=32))
    session.append("user", "My sister Mira lives in Oslo.")
    play(session, ["The rain drums on and the nets are mended slowly. " * 9] * 29, changes)
    assert ["Oslo" in each.content for each in summaries(session, budget=1200)] == [True]


def test_keep_archives_all_but_the_last_messages(runtime):
    session = story(runtime, preset=settings(keep=10))
    chatter(session, 40)
    assert session.consolidate().counts["archived"] == 30
    assert sum(each["role"] != "system" for each in session.render().messages) == 10


def test_each_character_reflects_in_private_on_what_it_heard(runtime):
    session = story(runtime, cards=("Ann", "Bo"))
    session.append("user", "I am afraid of geese.")
    session.leave("Bo")
    session.append("user", "My sister Mira lives in Oslo.")
    session.append("assistant", "I am so worried about the harvest.", speaker="Ann")
    session.consolidate()
    (ann,), (bo,) = (session.memory.by_tag("reflection", actor=name) for name in ("Ann", "Bo"))
    assert "Mira lives in Oslo" in ann.content and "worried about the harvest" in ann.content
    assert "geese" in bo.content and "Mira" not in bo.content
    assert not session.memory.by_tag("reflection", actor="Kai")


def test_hidden_messages_reasoning_and_name_macros_never_reach_a_summary(runtime):
    session = story(runtime)
    session.append("user", "I love zithers.", hidden=True)
    session.append("assistant", "<think>I love bassoons.</think>{{char}} trusts {{user}}.")
    session.consolidate()
    assert {memory.content for memory in session.memory.all()} == {"Ann trusts Kai."}


def test_a_scene_is_read_with_the_names_of_its_own_time(runtime):
    session = story(runtime)
    chatter(session, 8)
    session.append("assistant", "I trust {{user}}.")
    chatter(session, 7)
    session.configure(user="Noor")
    chatter(session, 2)
    session.consolidate()
    assert contents(session.memory) == ["Ann: I trust Kai."]


def test_a_chinese_story_gets_a_chinese_summary_facts_and_events(runtime):
    session = runtime.create_session({"name": "小红"}, user="阿凯", greeting=None, preset=settings(buffer=32))
    for _ in range(8):
        session.append("user", "嗯，好的。你说呢？")
        session.append("assistant", "是啊，也是呢。")
    session.append("user", "我在灯塔下面发现了一把铜钥匙。")
    session.append("assistant", "「我很喜欢海边的灯塔。」")
    session.append("user", "我对花生过敏。")
    session.consolidate()
    lines = session.memory.by_tag("scene")[0].content.splitlines()
    assert lines == contents(session.memory) == ["小红: 我很喜欢海边的灯塔。", "阿凯: 我对花生过敏。"]
    assert [event.type for event in session.events.where()] == ["discovery"]
    assert session.memory.by_tag("reflection")[0].content.startswith("小红的内心想法")


def test_consolidating_imports_no_index_model_or_client():
    code = """
import sys, punchcard
with punchcard.open() as runtime:
    session = runtime.create_session({"name": "Ann"})
    for _ in range(80):
        session.append("user", "I like tea. Then we walk on.")
    assert session.consolidate().counts["facts"] == 1
assert not {"tantivy", "numpy", "torch", "openai"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
