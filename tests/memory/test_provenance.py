"""What the host corrects or forgets stays so across an edit, and still goes with its source."""

import json

import pytest

import punchcard
from tests.lifecycle.stories import eventually, summaries

CARDS = [{"name": "Ann"}, {"name": "Bo"}]
SISTER = "My sister Mira lives in Oslo."
NOTE = "<Remember>Mira keeps bees in Oslo.</Remember>"


def told(runtime, first="Helo.", **options):
    session = runtime.create_session(CARDS, user="Kai", greeting=None, **options)
    turns = [session.append("user", first), session.append("user", SISTER)]
    session.append("assistant", f"Nice. {NOTE} <Event>Mira moved to Oslo.</Event>")
    session.append("user", "Yes.")
    session.consolidate()
    return session, *turns


def contents(session, tag=None):
    found = session.memory.by_tag(tag) if tag else session.memory.all()
    return [each.content for each in found]


def turn_with(session, text):
    return next(turn.id for turn in session.history() if text in turn.text)


@pytest.mark.parametrize("change", [{"importance": 0.9}, {"pinned": True}, {"content": "It is Bergen."}])
@pytest.mark.parametrize("new", [None, "I have no family.", "My sister Mira never lives in Oslo."])
@pytest.mark.parametrize("tag", ["quote", "scene"])
def test_an_updated_entry_goes_with_its_message(runtime, tag, change, new):
    session, _, source = told(runtime)
    [entry] = session.memory.by_tag(tag)
    session.memory.update(entry.id, **change)
    session.append("user", "Go on.")
    session.consolidate()
    session.delete(source.id) if new is None else session.edit(source.id, new)
    session.consolidate()
    assert entry.id not in [each.id for each in session.memory.all()]
    assert not [text for text in contents(session) if "Bergen" in text or SISTER in text]
    assert len(contents(session, "scene")) == 2


@pytest.mark.parametrize("everywhere", [False, True])
@pytest.mark.parametrize("tag", ["quote", "scene", "reflection"])
@pytest.mark.parametrize("correction", ["It is Bergen.", None])
def test_mending_typos_neither_doubles_a_correction_nor_revives_what_was_forgotten(
    runtime, tag, correction, everywhere
):
    session, *_ = told(runtime)
    session.edit(turn_with(session, SISTER), f"{SISTER} Tahnks.")
    session.consolidate()
    [entry] = session.memory.by_tag(tag)
    if correction:
        session.memory.update(entry.id, correction, everywhere=everywhere)
    else:
        session.memory.forget(entry.id, everywhere=everywhere)
    for old, new in (("Helo", "Hello."), ("Tahnks", f"{SISTER} Thanks."), ("Hello", "Hullo.")):
        session.edit(turn_with(session, old), new)
        session.consolidate()
        assert contents(session, tag) == ([correction] if correction else [])
    copy = runtime.import_save(session.export_save(), id="copy")
    copy.edit(turn_with(copy, "Hullo"), "Hi.")
    copy.consolidate()
    assert contents(copy, tag) == ([correction] if correction else [])


def test_a_correction_survives_a_typo_in_the_very_sentence_that_it_corrects(runtime):
    session, *_ = told(runtime, "My brother Tomas lives in Tromso with his freinds.")
    [summary] = session.memory.by_tag("scene")
    assert "freinds" in summary.content
    session.memory.update(summary.id, "Tomas lives in Bergen.")
    session.edit(turn_with(session, "freinds"), "My brother Tomas lives in Tromso with his friends.")
    session.consolidate()
    assert contents(session, "scene") == ["Tomas lives in Bergen."]


@pytest.mark.parametrize("text", ["Helo", SISTER, "Yes."])
def test_a_forgotten_summary_stays_forgotten_whichever_of_its_messages_is_deleted(runtime, text):
    session, *_ = told(runtime)
    session.append("user", "Next, the harbour.")
    session.memory.forget(session.memory.by_tag("scene")[0].id)
    session.delete(turn_with(session, text))
    session.consolidate()
    [later] = contents(session, "scene")
    assert "harbour" in later and "Mira" not in later


@pytest.mark.parametrize("tag", ["chapter", "story"])
@pytest.mark.parametrize("correction", ["They talked.", None])
def test_the_higher_layers_keep_corrections_and_sources_too(runtime, tag, correction):
    session, *_ = told(runtime, preset={"extends": "roleplay", "memory": {"buffer": 4, "consolidate": False}})
    for number in range(50):
        session.append("user", f"I promise to light lamp {number} at the harbour.")
    session.consolidate()
    before = session.memory.by_tag(tag)
    entry = next(each for each in reversed(before) if "Oslo" in each.content)
    session.memory.update(entry.id, correction) if correction else session.memory.forget(entry.id)
    expected = sorted(contents(session, tag))
    session.edit(turn_with(session, "Helo"), "Hello.")
    session.consolidate()
    assert sorted(contents(session, tag)) == expected
    session.delete(turn_with(session, SISTER))
    session.consolidate()
    assert not [text for text in contents(session, tag) if "sister" in text or text == correction]


def test_a_corrected_note_and_a_forgotten_event_last_as_long_as_the_reply_has_them(runtime):
    session, *_ = told(runtime)
    [note] = [each for each in session.memory.all() if each.source == "reply"]
    session.memory.update(note.id, "Mira keeps goats.")
    session.events.forget(session.events.where(text="moved")[0].id)
    session.edit(turn_with(session, "Nice"), "Very nice.", keep_updates=True)
    assert "Mira keeps goats." in contents(session) and not session.events.where(text="moved")
    session.edit(turn_with(session, "nice"), "Oh.")
    assert not [text for text in contents(session) if "keeps" in text]


def test_an_updated_entry_gives_back_what_it_gained_from_a_deleted_message(runtime):
    session, *_ = told(runtime)
    source = session.append("user", "Listen.")
    session.memory.add("Tomas lives in Tromso.", tags=["rumour"])
    session.append("user", "Again.")
    mine = session.memory.add("Tomas lives in Tromso.")
    session.consolidate()
    assert session.memory.get(mine.id).tags == ("rumour",)
    session.append("user", "Go on.")
    session.memory.update(mine.id, confidence=0.7, tags=["rumour", "family"])
    session.delete(source.id)
    after = session.memory.get(mine.id)
    assert (after.tags, after.confidence) == (("family",), 0.7)


ANN = {"scope": "private", "owner": "Ann"}


def changed_back_then(session, id, turn, **changes):
    """Update an entry from an earlier turn on, and come back."""
    head = session.head
    session.checkout(turn.id)
    session.memory.update(id, **changes)
    session.checkout(head.id)


@pytest.fixture
def entry_and_turns(runtime):
    session = runtime.create_session(CARDS, user="Kai", greeting=None)
    session.append("user", "Hello.")
    entry = session.memory.add("Mira lives in Oslo.")
    return session, entry.id, [session.append("user", f"Go on, {n}.") for n in range(3)]


def test_a_change_at_an_earlier_turn_keeps_what_a_later_one_changed(entry_and_turns):
    session, id, turns = entry_and_turns
    session.memory.update(id, "Mira lives in Bergen.", access=ANN)
    for importance in (0.8, 0.9):
        changed_back_then(session, id, turns[0], importance=importance)
    entry = session.memory.get(id)
    assert (entry.content, entry.importance) == ("Mira lives in Bergen.", 0.9)
    assert [hit.content for hit in session.memory.search("Mira")] == [entry.content]
    assert "Mira" not in session.render(actor="Bo").text

    session.edit(turns[1].id, "Well?")
    assert session.memory.get(id).content == entry.content
    session.delete(turns[0].id)
    assert session.memory.get(id).content == entry.content and not session.memory.all(actor="Bo")


@pytest.mark.parametrize("undo", ["delete", "erase"])
def test_the_newest_text_wins_until_its_turn_is_deleted(entry_and_turns, undo):
    session, id, turns = entry_and_turns
    session.memory.update(id, "Mira lives in Bergen.", pinned=True)
    changed_back_then(session, id, turns[0], content="Mira lives in Tromso.")
    assert (session.memory.get(id).content, session.memory.get(id).pinned) == ("Mira lives in Tromso.", True)
    if undo == "delete":
        session.delete(turns[0].id)
        assert contents(session) == ["Mira lives in Bergen."]
    else:
        session.memory.forget(id, erase=True)
        assert b"Mira" not in session.export_save()


def test_a_change_at_an_earlier_turn_revives_nothing(entry_and_turns):
    session, id, turns = entry_and_turns
    other = session.memory.add("Kai works at Redmill.")
    session.memory.forget(id)
    session.append("assistant", '<Remember replaces="his job">Kai works at Bluequay.</Remember>')
    changed_back_then(session, id, turns[0], pinned=True)
    changed_back_then(session, other.id, turns[2], importance=0.7)
    assert contents(session) == ["Kai works at Bluequay."]

    session.edit(session.head.id, "Hm.")
    assert [(each.content, each.importance) for each in session.memory.all()] == [(other.content, 0.7)]


def test_opening_an_entry_at_an_earlier_turn_does_not_tell_a_later_secret(entry_and_turns):
    session, id, turns = entry_and_turns
    changed_back_then(session, id, turns[0], access=ANN)
    session.memory.update(id, "Mira is a spy.")
    changed_back_then(session, id, turns[0], access={"scope": "global"})
    assert contents(session) == ["Mira is a spy."] and not session.memory.all(actor="Bo")
    session.checkout(turns[1].id)
    assert [each.content for each in session.memory.all(actor="Bo")] == ["Mira lives in Oslo."]


def lamps(runtime, count, **memory):
    preset = {"extends": "roleplay", "memory": {"buffer": 8, "consolidate": False, "recall": False, **memory}}
    session = runtime.create_session(CARDS, user="Kai", greeting=None, preset=preset)
    text = "Helo. I promise to light lamp {} at the harbour."
    turns = [session.append("user", text.format(number)) for number in range(count)]
    session.consolidate()
    return session, turns


def consolidate_at(session, *turns):
    head = session.head
    for turn in turns:
        session.checkout(turn.id)
        session.consolidate()
        assert turn.text.removeprefix("Helo. ") in "".join(contents(session, "scene"))
    session.checkout(head.id)


@pytest.mark.parametrize("mended", [None, 0, 25, 28, 30, 39])
def test_consolidating_inside_a_finished_scene_leaves_its_own_branch_as_it_was(runtime, mended):
    session, turns = lamps(runtime, 40)
    session.memory.update(session.memory.by_tag("scene")[3].id, "They lit eight lamps.")
    before = sorted(contents(session, "scene"))
    # The second of these closes a chapter too.
    consolidate_at(session, turns[26], turns[28])
    if mended is not None:
        session.edit(turns[mended].id, turns[mended].text.replace("Helo", "Hello"))
    session.consolidate()
    assert sorted(contents(session, "scene")) == before
    assert (len(contents(session, "chapter")), len(contents(session, "reflection"))) == (1, 5)


def test_a_prompt_prints_the_corrected_summary_and_not_the_shorter_one(runtime):
    session, turns = lamps(runtime, 8, summary_share=0.5)
    session.memory.update(session.memory.by_tag("scene")[0].id, "They lit eight lamps.")
    consolidate_at(session, turns[4])
    session.archive(turns[2].id)
    assert [each.content for each in session.render().punchcards.summaries] == ["They lit eight lamps."]


def test_a_shorter_scene_gives_way_on_each_old_branch_and_stands_on_a_new_one(runtime):
    session, turns = lamps(runtime, 6)
    session.checkout(turns[4].id)
    other = session.append("user", "I promise to ring the bell.")
    session.consolidate()
    consolidate_at(session, turns[2])
    for end in (turns[5], other):
        session.checkout(end.id)
        assert [each.turn_id for each in session.memory.by_tag("scene")] == [end.id]
    session.checkout(turns[2].id)
    new = session.append("user", "I promise to row home.")
    session.consolidate()
    assert [each.turn_id for each in session.memory.by_tag("scene")] == [turns[2].id, new.id]


def test_consolidating_before_an_edit_s_copies_are_read_again_tells_nothing_twice(runtime):
    session, turns = lamps(runtime, 12, buffer=4)
    session.delete(turns[0].id)
    consolidate_at(session, list(session.history())[3])
    session.consolidate()
    told = "\n".join(contents(session, "scene"))
    assert [told.count(f"lamp {number} ") for number in range(12)] == [0, *[1] * 11]


@pytest.mark.parametrize("mended", [0, 39])
def test_a_corrected_chapter_is_not_made_again_for_a_later_correction_of_its_scene(runtime, mended):
    session, turns = lamps(runtime, 40)
    session.memory.update(session.memory.by_tag("chapter")[0].id, "They lit many.")
    session.memory.update(session.memory.by_tag("scene")[0].id, "They lit eight.")
    session.edit(turns[mended].id, turns[mended].text.replace("Helo", "Hello"))
    session.consolidate()
    assert contents(session, "chapter") == ["They lit many."]


def test_a_deleted_correction_goes_though_an_earlier_turn_was_consolidated_since(entry_and_turns):
    session, id, turns = entry_and_turns
    session.memory.update(id, "Mira lives in Bergen.")
    last = session.append("user", "Well?")
    session.checkout(turns[0].id)
    session.consolidate()
    session.checkout(last.id)
    session.memory.update(id, importance=0.9)
    session.delete(turns[2].id)
    assert (session.memory.get(id).content, session.memory.get(id).importance) == ("Mira lives in Oslo.", 0.9)


@pytest.mark.parametrize("change", [{"access": ANN}, {"content": "Mira lives in Bergen."}, None])
def test_a_change_for_everywhere_sets_only_its_own_fields(entry_and_turns, change):
    session, id, turns = entry_and_turns
    session.memory.update(id, **change) if change else session.memory.forget(id)
    before = [(each.content, each.access) for each in session.memory.all()]
    changed_back_then(session, id, turns[0], pinned=True, everywhere=True)
    assert [(each.content, each.access) for each in session.memory.all() if each.pinned] == before
    session.checkout(0)
    assert [(each.content, each.pinned) for each in session.memory.all(actor="Bo")] == [
        ("Mira lives in Oslo.", True)
    ]


def test_a_change_for_everywhere_does_not_make_a_reply_s_replacement_lasting(entry_and_turns):
    session, *_ = entry_and_turns
    old = session.memory.add("Kai works at Redmill.")
    session.append("assistant", '<Remember replaces="his job">Kai works at Bluequay.</Remember>')
    assert session.memory.update(old.id, importance=0.9, everywhere=True).superseded_by
    session.swipe()
    assert old.content in contents(session)


def test_a_secret_text_for_everywhere_is_secret_where_the_entry_was_public(entry_and_turns):
    session, id, turns = entry_and_turns
    session.memory.update(id, access=ANN)
    session.memory.update(id, "Mira is a spy.", everywhere=True)
    session.checkout(turns[0].id)
    assert contents(session) == ["Mira is a spy."] and not session.memory.all(actor="Bo")


def test_a_field_that_is_set_to_what_it_is_now_is_set_on_later_turns_too(entry_and_turns):
    session, id, turns = entry_and_turns
    changed_back_then(session, id, turns[0], access=ANN, tags=["a"])
    session.memory.update(id, access={"scope": "global"}, tags=["z"], pinned=True)
    changed_back_then(session, id, turns[0], access=ANN, tags=["a", "b"], pinned=False)
    entry = session.memory.get(id)
    assert (entry.tags, entry.pinned) == (("a", "b"), False) and not session.memory.all(actor="Bo")


@pytest.mark.parametrize("field", [{"entities": ["Viper"]}, {"tags": ["spy"]}, {"meta": {"is": "a spy"}}])
def test_opening_an_entry_at_an_earlier_turn_does_not_tell_a_later_label(entry_and_turns, field):
    session, id, turns = entry_and_turns
    changed_back_then(session, id, turns[0], access=ANN)
    session.memory.update(id, **field)
    changed_back_then(session, id, turns[0], access={"scope": "global"})
    assert not session.memory.all(actor="Bo")


def test_playing_on_from_inside_a_chapter_gives_the_old_branch_no_second_one(runtime):
    session, turns = lamps(runtime, 40)
    session.memory.update(session.memory.by_tag("chapter")[0].id, "They lit many.")
    session.checkout(turns[26].id)
    session.consolidate()
    session.append("user", "I promise to row home.")
    session.consolidate()
    assert "lamp 0" in contents(session, "chapter")[0]
    session.checkout(turns[-1].id)
    assert contents(session, "chapter") == ["They lit many."]


@pytest.mark.parametrize("undo", ["checkout", "edit"])
@pytest.mark.parametrize("erase", [False, True])
def test_a_model_that_reads_a_message_again_does_not_reword_a_corrected_fact(undo, erase):
    wordings = iter(["Kai's sister Mira lives in Oslo.", *["Mira, Kai's sister, lives in Oslo."] * 9])

    def model(messages):
        fact = {"sources": [2], "evidence": SISTER, "text": next(wordings)}
        return json.dumps({"summary": "Kai says that Mira lives in Oslo.", "facts": [fact]})

    with punchcard.open(embedder=None, llm=model) as runtime:
        session, first, source = told(
            runtime, preset={"extends": "roleplay", "memory": {"consolidate": False}}
        )
        [fact] = [each for each in session.memory.all() if each.content.startswith("Kai's sister")]
        if erase:
            session.memory.forget(fact.id, erase=True)
        else:
            session.memory.update(fact.id, "Mira lives in Bergen.")
        head = session.head.id
        session.checkout(source.id) if undo == "checkout" else session.edit(first.id, "Hello.")
        session.consolidate()
        if undo == "checkout":
            session.checkout(head)
        assert not [text for text in contents(session) if "Kai's sister" in text]


def test_after_an_edit_the_background_brings_a_corrected_summary_back_to_the_prompt(runtime):
    session, turns = lamps(runtime, 6, consolidate=True, summary_share=0.5)
    session.memory.update(session.memory.by_tag("scene")[0].id, "They lit six.")
    session.archive(turns[2].id)
    session.edit(turns[4].id, turns[4].text.replace("Helo", "Hello"))
    eventually(lambda: [each.content for each in summaries(session)] == ["They lit six."])


def test_a_quote_that_is_made_secret_leaves_a_summary_s_lines(runtime):
    session, turns = lamps(runtime, 8, summary_share=0.5, facts_share=0)
    session.archive(turns[6].id)
    assert "lamp 2 " in session.render(actor="Bo").text
    session.memory.update(session.memory.by_tag("quote")[2].id, access=ANN)
    assert "lamp 2 " not in (text := session.render(actor="Bo").text) and "lamp 3 " in text


def test_erasing_brings_no_other_branch_s_text_into_a_version_for_everywhere(runtime):
    session = runtime.create_session(CARDS, user="Kai", greeting=None)
    turn = session.append("user", "Hello.")
    id = session.memory.add("Mira lives in Oslo.").id
    session.memory.update(id, importance=0.9, everywhere=True)
    session.edit(turn.id, "Good day.")
    session.memory.update(id, "Mira lives in Bergen.")
    session.checkout(turn.id)
    session.consolidate()
    session.memory.update(id, pinned=True, everywhere=True)
    session.erase(turn.id)
    session.checkout(0)
    assert [(each.content, each.pinned) for each in session.memory.all()] == [("Mira lives in Oslo.", True)]


def test_pinning_a_secret_everywhere_does_not_spread_its_earlier_public_version(entry_and_turns):
    session, id, _ = entry_and_turns
    session.memory.update(id, access=ANN)
    session.memory.update(id, pinned=True, everywhere=True)
    session.checkout(0)
    assert contents(session) == ["Mira lives in Oslo."] and not session.memory.all(actor="Bo")
