from datetime import timedelta
from itertools import pairwise

import pytest

import punchcard
from punchcard._story.sql.database import Database
from tests.memory.sheets import NO_RECALL, SHEET_ONLY, note, section, sheet
from tests.memory.stories import ONLY_ANN, PRESET, chatter, new_story


def test_pinned_entries_lead_and_the_rest_follow_by_importance(story):
    for text, importance in [("Low.", 0.2), ("First.", 0.6), ("High.", 0.9), ("Second.", 0.6), ("Never.", 0)]:
        story.memory.add(text, importance=importance)
    story.memory.add("Pinned.", importance=0.1, pinned=True)
    story.memory.add("A summary.", type="summary", importance=1)
    story.memory.add("A belief that was disproved.", type="belief", confidence=0.1)
    story.memory.add("{{char}} owes {{user}}.", importance=0.1)
    expected = ["Pinned.", "High.", "First.", "Second.", "Low.", "Ann owes Kai."]
    assert section(story.render(), "facts") == expected


@pytest.mark.parametrize("share", [0, 0.05, 0.2])
def test_the_sheet_keeps_within_its_share_and_drops_the_least_important(runtime, share):
    story = new_story(runtime, preset={**NO_RECALL, "memory": {**NO_RECALL["memory"], "facts_share": share}})
    for number in range(200):
        story.memory.add(f"Fact number {number} is this.", importance=(number + 1) / 200)
    story.memory.add("Too long to fit. " * 500, importance=1)
    chatter(story, 150)
    prompt = story.render(budget=2000)
    shown = section(prompt, "facts")
    tokens = sum(each.tokens for each in prompt.trace.sections if each.label == "facts")
    assert 2000 * share - 30 <= tokens <= 2000 * share
    assert shown == [f"Fact number {number} is this." for number in range(199, 199 - len(shown), -1)]


def test_a_pinned_entry_that_finds_no_room_is_a_warning(story):
    story.memory.add("Too long to fit. " * 500, pinned=True)
    assert "facts_share" in story.render(budget=2000).trace.warnings[0]


def test_the_start_of_the_prompt_changes_only_with_the_cut(story):
    prompts = []
    for number in range(70):
        chatter(story, 1, seed=number)
        story.memory.add(f"Added {number}.", importance=0.9)
        prompts.append(story.render(budget=3000))
        note(story, f"Noted {number}.")
        chatter(story, 2, seed=-number)
    cuts = 0
    for before, after in pairwise(prompts):
        if before.trace.window_start == after.trace.window_start:
            end = len(before.trace.labels) - before.trace.labels[::-1].index("history")
            assert after.messages[:end] == before.messages[:end]
        else:
            cuts += 1
            assert after.trace.window_start > before.trace.window_start
            assert section(after, "facts") != section(before, "facts")
    assert 2 <= cuts <= 12


def test_a_note_is_in_the_window_or_on_the_sheet_and_never_in_both(story):
    for number in range(12):
        note(story, f"Zq{number}x is so.")
        chatter(story, 14, seed=number)
        text = story.render(budget=1500).text
        assert [text.count(f"Zq{each}x") for each in range(number + 1)] == [1] * (number + 1)


def test_what_the_host_adds_in_play_waits_below_the_history_until_the_cut(story):
    chatter(story, 100)
    story.memory.add("Kai cannot eat peanuts.")
    story.append("user", "You order for me. No peanuts?")
    prompt = story.render(budget=1500)
    assert (section(prompt, "facts"), section(prompt, "recent facts")) == ([], ["Kai cannot eat peanuts."])
    assert prompt.text.count("cannot eat") == 1
    chatter(story, 100)
    prompt = story.render(budget=1500)
    assert (section(prompt, "facts"), section(prompt, "recent facts")) == (["Kai cannot eat peanuts."], [])


def test_pinning_correcting_and_forgetting_show_at_once(story):
    old = story.memory.add("Kai has a dog.")
    chatter(story, 4)
    new = story.memory.add("Kai has a cat.")
    for change, expected in [
        (lambda: story.memory.update(new.id, pinned=True), ["Kai has a cat.", "Kai has a dog."]),
        (lambda: story.memory.update(old.id, "Kai had a dog."), ["Kai has a cat.", "Kai had a dog."]),
        (lambda: story.memory.update(old.id, superseded_by=new.id), ["Kai has a cat."]),
        (lambda: story.memory.forget(new.id), []),
    ]:
        story.render()
        change()
        assert section(story.render(), "facts") == expected


def test_the_sheet_follows_the_clock_and_the_state(runtime, clock):
    story = new_story(runtime, state={"gate": False})
    story.memory.add("Brief.", expires_at=clock.now + timedelta(hours=1))
    story.memory.add("Gated.", access={"scope": "conditional", "condition": "state.gate"})
    assert sheet(story) == ["Brief."]
    story.apply([{"op": "replace", "path": "/gate", "value": True}])
    assert sheet(story) == ["Brief.", "Gated."]
    clock.advance(hours=2)
    assert sheet(story) == ["Gated."]


def test_only_the_tenants_pinned_memories_are_on_the_sheet(runtime, story):
    runtime.memory.add("Found by search.", importance=1)
    assert sheet(story) == []
    runtime.memory.add("Kai prefers short replies.", pinned=True)
    runtime.memory.add("Ann's own.", pinned=True, access=ONLY_ANN)
    assert sheet(story, actor="Bo") == ["Kai prefers short replies."]


def test_consolidation_never_takes_a_pin_away(story):
    story.memory.add("Kai lives in Harrow.", pinned=True)
    story.memory.add("Kai lives in Harrow.")
    story.consolidate()
    assert [each.pinned for each in story.memory.all()] == [True, False]


def test_a_template_that_prints_no_sheet_keeps_no_room_for_one(runtime):
    preset = {
        "source": "{% history step=1 %}{% message 'system' %}{{ summaries }}{% endmessage %}",
        "budget": 900,
    }
    plain, knowing = new_story(runtime, preset=PRESET), new_story(runtime, preset=PRESET)
    knowing.memory.add("A fact of some length, which would cost a message or two.", pinned=True)
    for story in (plain, knowing):
        chatter(story, 80)
    assert knowing.render(preset=preset).messages == plain.render(preset=preset).messages


def test_a_write_that_is_rolled_back_never_reaches_the_sheet(story):
    note(story, "Kai works at Redmill.")
    assert sheet(story) == ["Kai works at Redmill."]
    with pytest.raises(ZeroDivisionError), story.transaction():
        note(story, "Kai works at Bluequay.", replaces="Kai works at Redmill.")
        assert sheet(story) == ["Kai works at Bluequay."]
        _ = 1 / 0
    note(story, "Kai has a cat.")
    assert sheet(story) == ["Kai works at Redmill.", "Kai has a cat."]


def test_the_sheet_reads_no_more_rows_in_a_long_story_than_in_a_short_one(tmp_path, monkeypatch):
    rows, read = [], Database.read
    monkeypatch.setattr(Database, "read", lambda *a, **k: (rows.extend(found := read(*a, **k)), found)[1])
    costs = []
    for length in (100, 1000):
        with punchcard.open(tmp_path / f"{length}.db", embedder=None) as runtime:
            story = new_story(runtime, id="s")
            with story.transaction():
                for number in range(length):
                    note(story, f"Fact number {number} is this.")
        with punchcard.open(tmp_path / f"{length}.db", embedder=None) as runtime:
            story = runtime.session("s")
            rows.clear()
            assert sheet(story, budget=200)[-1] == f"Fact number {length - 1} is this."
            cold = len(rows)
            note(story, "One more.")
            rows.clear()
            assert sheet(story, budget=200)[-1] == "One more."
            costs.append((cold, len(rows)))
    assert costs[1][0] <= 1.25 * costs[0][0] and costs[1][1] == costs[0][1] < 10


def test_a_ranking_that_is_kept_through_a_long_sitting_equals_a_fresh_one(runtime, story):
    for number in range(320):
        story.memory.add(f"Fact {number}.", importance=(number * 37 % 100 + 1) / 100)
        story.render(preset=SHEET_ONLY, budget=100)
    assert sheet(story) == sheet(runtime.import_save(story.export_save(), id="fresh"))
    assert len(sheet(story)) == 320


def test_everywhere_outlasts_a_swipe(story):
    asked = story.append("user", "Hello.")
    doomed = story.memory.add("Forgotten.")
    first = story.append("assistant", "Hi.")
    story.memory.add("Here.")
    kept = story.memory.add("Everywhere.", everywhere=True)
    story.memory.update(kept.id, pinned=True, everywhere=True)
    story.memory.forget(doomed.id, everywhere=True)
    story.swipe()
    assert sheet(story) == [each.content for each in story.memory.all()] == ["Everywhere."]
    assert story.memory.get(kept.id).pinned and story.memory.search("forgotten") == []
    story.checkout(first.id)
    story.edit(asked.id, "Good day.")
    assert sheet(story) == ["Everywhere.", "Here."]


@pytest.mark.parametrize("call", [{"pinned": "yes"}, {"everywhere": 1}])
def test_a_flag_must_be_true_or_false(story, call):
    with pytest.raises(punchcard.UsageError, match="True or False"):
        story.memory.add("Text.", **call)


def test_a_search_puts_the_correction_above_what_it_outdates(story):
    story.append("user", "I work at Redmill.")
    note(story, "Kai works at Redmill.")
    chatter(story, 12)
    note(story, "Kai is at Bluequay these days, on the night shift.", replaces="works at Redmill")
    hits = story.memory.search("Where does Kai work?")
    assert ["Bluequay" in hit.content for hit in hits[:2]] == [True, False]
    assert hits[1].content == "I work at Redmill." and hits[0].score >= hits[1].score


def test_a_search_shows_a_secret_correction_only_to_those_who_know_it(story):
    note(story, "The ring is gold.")
    note(story, "The ring is only brass under its paint.", replaces="The ring is gold.", scope="private")
    assert "brass" in story.memory.search("Is the ring gold?", actor="Ann")[0].content
    assert "brass" not in repr(story.memory.search("Is the ring gold?", actor="Bo"))


def test_a_note_of_an_allergy_outlasts_newer_trifles(runtime):
    story = new_story(runtime, preset=NO_RECALL)
    note(story, "Kai is allergic to walnuts.")
    for number in range(60):
        note(story, f"Stall {number} sells rope.")
    chatter(story, 100)
    shown = section(story.render(budget=2000), "facts")
    assert shown[0] == "Kai is allergic to walnuts." and "Stall 0 sells rope." not in shown
