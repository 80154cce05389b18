from datetime import timedelta

import pytest

import punchcard
from tests.lifecycle.stories import Clock, chatter, contents, eventually, story

ANNS = {"scope": "private", "owner": "Ann"}


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def runtime(clock):
    with punchcard.open(embedder=None, clock=clock) as runtime:
        yield runtime


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Ann likes tea", "Ann hates tea"),
        ("Ann likes tea", "Ann doesn't like tea anymore."),
        ("Ann dislikes tea", "Ann really loves tea!"),
        ("Ann lives in Oslo", "Ann moved to Rome"),
        ("Ann is 30 years old", "Ann is 31 years old"),
        ("Ann's favourite colour is blue", "Ann's favorite colour is green"),
        ("The door code is 4417", "The door code is 9021"),
        ("The key is in the cellar", "The key is hidden under the bridge"),
        ("The north gate is open", "The north gate is closed"),
        ("Bo is alive", "Bo is dead"),
        ("The ferry runs on Sundays", "The ferry does not run on Sundays"),
        ("The user works at Acme", "The user works for Initech"),
        ("User likes coffee", "User hates coffee"),
        ("User lives in Oslo", "The user lives in Rome"),
        ("I live in Oslo", "I live in Rome now."),
        ("I like tea", "I don't like tea"),
        ("My favourite colour is blue", "My favourite colour is green"),
        ("The user prefers dark mode", "User prefers light mode."),
        ("Ann prefers tea over coffee", "Ann prefers coffee to tea"),
        ("The port is 80", "The port is now 443"),
        ("The deploy is on Friday", "The deploy is on Monday"),
        ("Our Python version is 3.11", "Our Python version is 3.12."),
        ("alice likes tea", "alice hates tea"),
        ("小红喜欢喝茶", "小红讨厌喝茶"),
        ("小红住在北京", "小红搬到了上海"),
        ("アンは紅茶が好きです", "アンは紅茶が嫌いです"),
        ("민수는 차를 좋아해요", "민수는 차를 싫어해요"),
    ],
)
def test_a_new_fact_supersedes_the_one_that_it_contradicts(runtime, old, new):
    before, after = runtime.memory.add(old), runtime.memory.add(new)
    (conflict,) = runtime.memory.consolidate().of("conflict")
    assert conflict.ids == (before.id, after.id)
    assert runtime.memory.get(before.id).superseded_by == after.id
    assert [hit.id for hit in runtime.memory.search(old)] == [after.id]
    assert not runtime.memory.consolidate()


@pytest.mark.parametrize(
    "pair",
    [
        ("Ann likes tea", "Ann likes coffee"),
        ("Ann likes tea", "Bo hates tea"),
        ("Ann likes green tea", "Ann hates black tea"),
        ("Ann trusts Bo", "Bo trusts Ann"),
        ("Ann likes C++", "Ann likes C#"),
        ("Ann lives in Oslo", "Ann does not live in Rome"),
        ("Ann is a doctor", "Ann is a mother"),
        ("Ann likes tea because her mother grew it", "Ann likes tea"),
        ("Ann prefers tea", "Ann prefers trains"),
        ("Ann prefers short answers", "Ann prefers direct answers"),
        ("I like tea because my mother grew it", "I like tea"),
        ("I live in Oslo", "Mira lives in Rome"),
        ("The tower is 30 metres tall", "The tower is 200 years old"),
        ("The deploy is on Friday", "The deploy is on 3 May"),
        ("The shop is closed on Monday", "The shop is closed on Friday"),
        ("The port is 80 (Server 1)", "The port is 443 (Server 2)"),
        ("The server is down", "The server is slow"),
        ("It was -5 degrees", "It was 5 degrees"),
        ("...", "!!!"),
    ],
)
def test_facts_that_can_both_be_true_both_stand(runtime, pair):
    for text in pair:
        runtime.memory.add(text)
    assert not runtime.memory.consolidate().findings
    assert contents(runtime.memory) == list(pair)


def test_a_note_that_says_more_is_reported_once_and_never_replaced(runtime):
    runtime.memory.add("Ann likes tea. She keeps bees behind the chapel.")
    runtime.memory.add("Ann hates tea")
    assert "Both stand" in runtime.memory.consolidate().of("conflict")[0].reason
    assert len(contents(runtime.memory)) == 2
    assert not runtime.memory.consolidate()


def test_duplicates_become_one_entry_with_the_best_of_both(runtime):
    runtime.memory.add("Ann likes tea.", tags=["drink"], importance=0.9)
    runtime.memory.add("ann likes  tea", tags=["ann"])
    runtime.memory.add("Ann loves tea!")
    assert len(runtime.memory.consolidate().of("merged")) == 2
    (kept,) = runtime.memory.all()
    assert (set(kept.tags), kept.importance) == ({"drink", "ann"}, 0.9)


def test_a_secret_neither_supersedes_nor_merges_with_what_others_know(runtime):
    session = story(runtime, cards=("Ann", "Bo"))
    session.memory.add("Ann likes tea")
    session.memory.add("Ann thinks that Bo is a spy")
    session.consolidate()
    before = session.memory.all(actor="Bo")
    session.memory.add("Ann hates tea", access=ANNS)
    session.memory.add("Ann likes tea", access=ANNS, tags=["secret"])
    session.memory.add("Bo is not a spy", access=ANNS)
    session.consolidate()
    assert session.memory.all(actor="Bo") == before


def test_undoing_the_turn_of_a_contradiction_brings_the_old_fact_back(runtime):
    session = story(runtime)
    session.memory.add("Ann likes tea")
    turn = session.append("user", "Hello.")
    session.memory.add("Ann hates tea")
    chatter(session, 4)
    session.consolidate()
    head = session.head.id
    assert contents(session.memory) == ["Ann hates tea"]
    session.checkout(turn.parent)
    assert contents(session.memory) == ["Ann likes tea"]
    session.checkout(head)
    session.delete(turn.id)
    assert contents(session.memory) == ["Ann likes tea"]


def test_a_guess_becomes_a_belief_and_later_facts_move_it_once(runtime):
    spy, home = (
        runtime.memory.add("Ann thinks that Bo is a spy"),
        runtime.memory.add("Maybe Bo lives in Oslo"),
    )
    runtime.memory.add("Ann thinks about home")
    assert runtime.memory.consolidate().counts["reclassified"] == 2
    runtime.memory.add("Bo is not a spy")
    runtime.memory.add("Bo lives in Oslo")
    report = runtime.memory.consolidate()
    assert report.of("doubted")[0].ids[0] == spy.id and report.of("confirmed")[0].ids[0] == home.id
    assert not runtime.memory.consolidate()
    assert [runtime.memory.get(each.id).confidence for each in (spy, home)] == pytest.approx([0.18, 0.9])


def test_confidence_decays_by_elapsed_time_however_often_it_is_consolidated(runtime, clock):
    plain, slow = runtime.memory.add("The mill leaks"), runtime.memory.add("Owls hoot", decay_rate=0.98)
    for days in (3, 0, 0.5, 6.5, 0):
        clock.advance(days=days)
        assert bool(runtime.memory.consolidate().counts["decayed"]) == bool(days)
    assert runtime.memory.get(plain.id).confidence == pytest.approx(0.95**10)
    assert runtime.memory.get(slow.id).confidence == pytest.approx(0.98**10)


def test_a_memory_in_use_fades_slowly(runtime, clock):
    memory = runtime.memory.add("The mill leaks")
    runtime.memory.search("mill", log=True)
    clock.advance(days=5)
    runtime.memory.consolidate()
    assert runtime.memory.get(memory.id).confidence == pytest.approx(0.99**5)
    clock.advance(days=40)
    (faded,) = runtime.memory.consolidate().of("faded")
    assert faded.ids == (memory.id,)
    assert runtime.memory.get(memory.id).confidence == pytest.approx(0.99**5 * 0.95**40)
    assert runtime.memory.search("mill")


def test_a_storys_memories_do_not_age_while_it_is_not_played(runtime, clock):
    session = story(runtime)
    memory = session.memory.add("The mill leaks")
    clock.advance(days=300)
    session.consolidate()
    assert session.memory.get(memory.id).confidence == 1
    for _ in range(3):
        session.append("user", "Hello.")
        clock.advance(days=1)
    session.consolidate()
    assert session.memory.get(memory.id).confidence == pytest.approx(0.95**3)


def test_a_decayed_fact_still_goes_when_its_message_is_edited(runtime, clock):
    session = story(runtime)
    turn = session.append("user", "I love plums.")
    clock.advance(days=1)
    session.append("user", "Hello.")
    assert session.consolidate().counts["decayed"] == 1
    session.edit(turn.id, "Good day.")
    assert not session.memory.search("plums")


def test_expired_entries_are_cleared(runtime, clock):
    memory = runtime.memory.add("The fair is on", expires_at=clock.now + timedelta(days=2))
    assert not runtime.memory.consolidate().of("expired")
    clock.advance(days=2)
    assert runtime.memory.consolidate().of("expired")[0].ids == (memory.id,)
    with pytest.raises(punchcard.NotFoundError):
        runtime.memory.get(memory.id)


def test_the_digest_ranks_by_importance_confidence_and_use(runtime):
    runtime.memory.add("Used", importance=0.5)
    runtime.memory.add("Plain", importance=0.5)
    runtime.memory.add("Shaky", importance=1, confidence=0.2)
    runtime.memory.add("Vital\n# not a heading", importance=0.9)
    runtime.memory.add("Secret", importance=1, access=ANNS)
    runtime.memory.search("used", log=True)
    assert runtime.memory.consolidate().digest.splitlines() == [
        "## Facts",
        "",
        "- Vital # not a heading",
        "- Used",
        "- Plain",
        "- Shaky (confidence 0.2)",
    ]


def test_a_schedule_follows_the_runtimes_clock(runtime, clock):
    memory = runtime.memory.add("The mill leaks")
    guess = runtime.memory.add("Maybe it will rain", decay_rate=1)
    runtime.memory.schedule(timedelta(days=1))
    eventually(lambda: runtime.memory.get(guess.id).type == "belief")
    clock.advance(days=2)
    eventually(lambda: runtime.memory.get(memory.id).confidence == pytest.approx(0.95**2))
    assert runtime.memory.consolidate().counts["decayed"] == 1
    with pytest.raises(punchcard.UsageError):
        runtime.memory.schedule(5)


def test_the_report_says_what_it_did_and_why(runtime):
    for text in ("Ann likes tea", "Ann hates tea"):
        runtime.memory.add(text)
    report = runtime.memory.consolidate()
    assert "In conflict (1):\n- Ann likes tea (superseded by: Ann hates tea)" in str(report)
    assert report.to_json()["findings"][0]["kind"] == "conflict"
    assert str(runtime.memory.consolidate()) == "Nothing to consolidate."


def test_the_user_is_one_person_with_or_without_the_article(runtime):
    runtime.memory.add("The user prefers dark mode")
    runtime.memory.add("User prefers dark mode.")
    assert len(runtime.memory.consolidate().of("merged")) == 1


def test_in_a_story_two_notes_that_say_i_may_be_two_peoples(runtime):
    session = story(runtime)
    session.memory.add("I live in Oslo")
    session.memory.add("I live in Rome")
    assert not session.consolidate().findings
