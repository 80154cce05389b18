"""What the host corrects or forgets stays so across an edit, and still goes with its source."""

import pytest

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
