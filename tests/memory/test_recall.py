"""What a prompt recalls, and the faults that users of similar programs report."""

import re
import subprocess
import sys
import threading

import pytest

import punchcard
from tests.memory.stories import ONLY_ANN, PRESET, WordCounts, chatter, found, new_story

LOCKET = "I buried the silver locket under the oak."
BUDGET = 900


def long_story(runtime, **options):
    story = new_story(runtime, **options)
    story.append("user", LOCKET)
    chatter(story, 70)
    story.append("user", "Do you remember where the locket is hidden?")
    return story


def recalled(prompt):
    labelled = zip(prompt.trace.labels, prompt.messages, strict=True)
    return "".join(message["content"] for label, message in labelled if label == "recall")


def test_a_prompt_recalls_what_left_the_window_and_nothing_that_is_in_it(runtime):
    prompt = long_story(runtime).render(budget=BUDGET)
    assert f"Kai: {LOCKET}" in recalled(prompt)
    assert prompt.text.count(LOCKET) == prompt.text.count("Do you remember") == 1
    decisions = prompt.trace.memories
    assert (decisions[0].content, decisions[0].kept) == (LOCKET, True)
    assert sum(decision.tokens for decision in decisions if decision.kept) <= BUDGET * 0.25
    assert any(not decision.kept and "share" in decision.reason for decision in decisions)
    assert "memories" in prompt.trace.resolved
    assert prompt.tokens <= BUDGET


def test_recall_can_be_turned_off(runtime):
    prompt = long_story(runtime, preset={**PRESET, "memory": {"recall": False, "consolidate": False}}).render(
        budget=BUDGET
    )
    assert LOCKET not in prompt.text
    assert "memories" not in prompt.trace.resolved


def test_a_short_story_recalls_entries_but_not_its_own_events(story):
    story.memory.add("{{user}} fears {{char}}'s geese")
    story.append("assistant", "Honk. <Event>The geese escaped.</Event>")
    story.append("user", "Where have all of the geese gone?")
    assert [decision.content for decision in story.render().trace.memories] == ["Kai fears Ann's geese"]
    source = "{{ memories.search('escaped', k=1) | map(attribute='kind') | join }}"
    assert story.render_string(source) == "event"


def test_consolidation_leaves_hand_written_entries_in_recall_and_in_their_order(runtime, story):
    story.append("user", "Remind me, where does Mara live these days?")
    for memory, content in [
        (story.memory, "Mara lives in Bergen."),
        (story.memory, "Mara trusts Tomas."),
        (runtime.memory, "Mara paints small boats."),
        (runtime.memory, "Mara hums when she works."),
    ]:
        memory.add(content)
    before = [decision.content for decision in story.render().trace.memories]
    story.consolidate()
    runtime.memory.consolidate()
    assert [decision.content for decision in story.render().trace.memories] == before
    assert len(before) == 4


@pytest.mark.parametrize("by_receipt", [False, True])
def test_a_prompts_accesses_are_stored_with_its_reply_and_undone_with_it(story, by_receipt):
    tea = story.memory.add("Ann likes tea")
    story.append("user", "Shall I make us all some tea?")
    prompt = story.render()
    assert story.render().messages == prompt.messages
    assert story.memory.access_log() == []
    story.append("assistant", "Please.", prompt=prompt.receipt if by_receipt else prompt)
    (entry,) = story.memory.access_log()
    assert (entry.id, entry.context, entry.used, entry.turn_id) == (tea.id, "prompt", True, story.head.id)
    assert story.memory.get(tea.id).access_count == 1
    story.swipe()
    assert (story.memory.access_log(), story.memory.get(tea.id).access_count) == ([], 0)


def test_a_memory_in_a_dropped_message_was_not_used(runtime):
    source = '{% history %}{% message "system", priority=1 %}{{ memories }} {{ "la " * 900 }}{% endmessage %}'
    story = new_story(runtime, preset={"source": source, "budget": 500})
    tea = story.memory.add("Ann likes tea")
    story.append("user", "Shall I make us all some tea?")
    prompt = story.render()
    assert [decision.kept for decision in prompt.trace.memories] == [False]
    story.append("assistant", "Please.", prompt=prompt)
    assert [entry.used for entry in story.memory.access_log()] == [False]
    assert story.memory.get(tea.id).access_count == 0


def test_a_prompt_leaves_a_backlog_of_embedding_to_the_background():
    counts, threads = WordCounts(), []

    def embed(texts):
        threads.extend([threading.current_thread()] * len(texts))
        return counts(texts)

    with punchcard.open(embedder=embed) as runtime:
        story = long_story(runtime)
        chatter(story, 60)
        story.append("user", "Where is the silver locket now?")
        assert LOCKET in story.render(budget=BUDGET).text
        assert threads.count(threading.current_thread()) < 5
        runtime._engine.search._worker.wait()
        assert LOCKET in counts.texts


def test_a_render_with_no_memories_to_read_loads_no_index_and_no_model():
    script = """
import sys, punchcard
with punchcard.open() as runtime:
    story = runtime.create_session({"name": "Ann", "first_mes": "Hello. <Event>They met.</Event>"})
    story.append("user", "Is the mill still standing?")
    story.append("assistant", "It is.", prompt=story.render())
    story.memory.add("The mill is old.")
    story.events.add("It rained.")
    for number in range(80):
        story.append("user", "The rain goes on and on over the hill.")
    story.render(preset={"extends": "roleplay", "memory": {"recall": False}}, budget=600)
    story.render(preset={"source": "{{ events }}"})
print(*{"tantivy", "numpy", "onnxruntime", "torch", "usearch", "sentence_transformers"} & set(sys.modules))
"""
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""
    )


def test_a_vectorized_lore_entry_activates_by_meaning(semantic):
    entries = [
        {"keys": ["zzz"], "content": content, "extensions": {"vectorized": True}}
        for content in ("Dragons breathe fire and hoard gold.", "Taxes are paid in spring.")
    ]
    story = new_story(
        semantic, lorebooks=[{"entries": entries}], preset={**PRESET, "lore": {"vectors": True}}
    )
    story.append("user", "A winged serpent is burning the village with its flames!")
    prompt = story.render()
    assert "hoard gold" in prompt.text
    assert "Taxes" not in prompt.text


def test_a_branch_has_the_memories_from_before_its_fork_only(semantic):
    story = new_story(semantic)
    chatter(story, 5)
    story.memory.add("The heron nests by the weir")
    chatter(story, 5)
    fork = story.head.id
    chatter(story, 10)
    story.memory.add("The heron flew south")
    assert "The heron flew south" in found(story, "heron")
    story.checkout(fork)
    story.append("user", "Tell me about that tall grey heron.")
    assert [text for text in found(story, "heron") if "The heron" in text] == ["The heron nests by the weir"]
    assert "nests" in story.render().text
    assert "south" not in story.render().text


@pytest.mark.parametrize("mode", ["bm25", "vector", "hybrid"])
def test_text_that_was_swiped_edited_deleted_or_forgotten_is_never_found(semantic, mode):
    story = new_story(semantic)
    edited, deleted = story.append("user", "The code is 1111."), story.append("user", "The code is 2222.")
    forgotten = story.memory.add("The code is 3333.")
    story.append("assistant", "The code is 4444.")
    assert len(found(story, "code", mode=mode)) == 4
    story.swipe()
    story.memory.forget(forgotten.id)
    story.append("user", "Thanks.")
    story.delete(deleted.id)
    story.memory.forget(story.memory.add("The code is 3333.").id)
    story.edit(edited.id, "The code is 5555.")
    assert [text for text in found(story, "code 1111 2222 3333 4444", mode=mode) if "code" in text] == [
        "The code is 5555."
    ]


def test_a_whisper_and_a_missed_scene_are_never_recalled_for_the_one_who_was_not_there(semantic):
    story = new_story(
        semantic, lorebooks=[{"entries": [{"keys": ["4417"], "content": "It opens the vault."}]}]
    )
    story.append("user", "The door code is 4417.", access={"scope": "shared", "participants": ["Ann", "Kai"]})
    story.leave("Bo")
    story.append("user", "The second door code is 9052.")
    story.enter("Bo")
    story.memory.add("The third door code is 6630.", access=ONLY_ANN)
    chatter(story, 90)
    story.append("user", "Does anyone know a door code?")
    story.memory.reindex()
    ann, bo = (story.render(actor=actor, budget=1_200) for actor in ("Ann", "Bo"))
    assert all(code in recalled(ann) for code in ("4417", "9052")) and "6630" in ann.text
    # A score may hold the same digits.
    shown = bo.text + re.sub(r"0\.\d+", "", repr(bo.trace))
    assert not any(secret in shown for secret in ("4417", "9052", "6630", "opens the vault"))
    assert len(found(story, "door code 4417", actor="Bo")) == 10


def test_recall_leaves_the_history_and_the_cached_prefix_alone(semantic):
    story = long_story(semantic)
    previous, cuts, recalls = None, 0, set()
    for number in range(12):
        story.append("user", ("Where is the silver locket?", "What did the goat do in the barn?")[number % 2])
        prompt = story.render(budget=BUDGET)
        stable = prompt.messages[: prompt.trace.labels.index("recall")]
        assert LOCKET not in repr(stable)
        cuts += previous is not None and stable[: len(previous)] != previous
        previous = stable
        recalls.add(recalled(prompt))
        story.append("assistant", "Hm.", prompt=prompt)
    assert cuts <= 1
    assert len(recalls) > 1


def test_archived_and_hidden_messages_are_found_but_secret_ones_are_not(semantic):
    story = new_story(semantic, preset={**PRESET, "memory": {"consolidate": False, "buffer": 10, "keep": 5}})
    chatter(story, 6)
    story.append("user", LOCKET)
    story.append("user", "The locket has a broken clasp.", hidden=True)
    story.append("user", "The locket is a fake.", access=ONLY_ANN)
    chatter(story, 50)
    story.consolidate()
    texts = found(story, "Where is the locket?", actor="Bo")
    assert {LOCKET, "The locket has a broken clasp."} <= set(texts)
    assert "fake" not in repr(texts)
