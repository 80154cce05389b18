import shutil

import pytest

from tests.workspace.desk import TODAY


def test_confidence_decays_by_elapsed_days_and_slowly_for_what_was_found(desk):
    desk.add("The ferry leaves at dawn.")
    desk.add("The mill grinds barley.")
    desk.add("The well is deep.", decay_rate=1)
    desk.wait(days=4)
    desk.search("ferry")
    desk.wait(days=6)
    for _ in range(2):
        desk.consolidate()
        left = [each.memory.confidence for each in desk.entries()]
        assert left == pytest.approx([0.99**10, 0.95**10, 1])


def test_a_faded_note_is_reported_and_ranks_lower_but_is_still_found(desk):
    desk.add("The north gate sticks.")
    desk.wait(days=60)
    desk.add("The south gate sticks.")
    assert [each.text for each in desk.consolidate().of("faded")] == ["The north gate sticks."]
    assert "- The south gate sticks.\n- The north gate sticks. (confidence 0.0)" in desk.text("MEMORY.md")
    assert desk.found("gate") == ["The south gate sticks.", "The north gate sticks."]


def test_an_expired_note_is_cleared_for_good_and_its_text_stays(desk):
    desk.add("The door code is 4417.", expires_at="2031-05-19")
    desk.consolidate()
    assert desk.found("door code") and "4417" in desk.text("MEMORY.md")
    desk.wait(days=2)
    assert desk.found("door code") == []
    assert len(desk.consolidate().of("expired")) == 1
    assert "4417" not in desk.text("MEMORY.md")
    desk.edit(TODAY, "# 2031-05-17", "# 2031-05-17\n")
    assert desk.entries() == []
    shutil.rmtree(desk.root / "memory/.metadata")
    assert desk.entries() == []
    desk.edit(TODAY, "2031-05-19", "2031-06-19")
    assert desk.found("door code") == ["The door code is 4417."]


def test_notes_that_were_already_there_date_from_their_files(desk):
    desk.write("memory/2031-05-07-trip.md", "- Mara lives in Bergen.\n- We mended the nets.")
    desk.write("memory/2031-03-02.md", "- Mara lives in Oslo.\n- We tarred the hull.")
    assert desk.found("What did we do in March 2031?")[0] in ("We tarred the hull.", "Mara lives in Oslo.")
    desk.consolidate()
    assert desk.entry("Oslo").status == "superseded"
    assert desk.entry("nets").memory.confidence == pytest.approx(0.95**9.4, abs=0.001)


def test_consolidation_leaves_the_ranking_as_it_was(desk):
    for text in ("Mara lives in Bergen.", "Mara trusts Tomas.", "Tomas lives in Oslo.", "Mara likes tea."):
        desk.add(text)

    def scores():
        return {each["snippet"]: each["score"] for each in desk.search("Where does Mara live?")["results"]}

    before = scores()
    desk.consolidate()
    assert scores() == pytest.approx(before, abs=0.01)
    assert next(iter(before)) == "Mara lives in Bergen."
