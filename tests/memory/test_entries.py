from datetime import timedelta

import pytest

import punchcard
from punchcard import HOST, NARRATOR, LimitError, NotFoundError, Relation, UsageError
from tests.memory.stories import ONLY_ANN, chatter, found, new_story


def test_an_entry_reads_back_as_it_was_written_and_moves_no_head(store, clock):
    with punchcard.open(store, embedder=None, clock=clock) as runtime:
        story = new_story(runtime, id="tale")
        head = story.append("user", "Hello.").id
        added = story.memory.add(
            "Ann likes tea \0\ud800",
            type="belief",
            tags="drink",
            entities=["Ann"],
            relations=[("Ann", "likes", "tea"), {"type": "about", "target": "Ann", "strength": 0.5}],
            importance=0.9,
            expires_at=clock.now + timedelta(days=1),
            meta={"page": 3},
        )
        assert story.head.id == added.turn_id == head
    with punchcard.open(store, embedder=None, clock=clock) as runtime:
        memory = runtime.session("tale").memory
        assert memory.get(added.id) == added
        assert added.relations == (Relation("Ann", "likes", "tea"), Relation("", "about", "Ann", 0.5))
        assert memory.by_tag("DRINK") == memory.by_entity("ann") == memory.by_entity("Tea") == [added]
        assert memory.by_tag("food") == []
        assert [hit.id for hit in memory.search("drink", log=True)] == [added.id]


def test_an_update_and_a_forget_are_undone_with_their_turn(story, clock):
    story.append("user", "What do you drink?")
    tea = story.memory.add("Ann likes tea")
    story.append("assistant", "Not that.")
    clock.advance(hours=1)
    changed = story.memory.update(tea.id, "Ann likes cocoa", tags=["drink"])
    assert (changed.created_at, changed.updated_at, changed.turn_id) == (
        tea.created_at,
        clock.now,
        tea.turn_id,
    )
    assert (found(story, "tea"), found(story, "cocoa")) == ([], ["Ann likes cocoa"])
    story.append("assistant", "Nor anything.")
    story.memory.forget(tea.id)
    assert found(story, "cocoa tea") == story.memory.all() == []
    with pytest.raises(NotFoundError):
        story.memory.get(tea.id)
    story.swipe()
    assert found(story, "cocoa tea") == ["Ann likes cocoa"]
    story.swipe()
    assert found(story, "cocoa tea") == ["Ann likes tea"]


def test_a_superseded_entry_is_kept_but_not_found(story):
    old, new = story.memory.add("Ann likes tea"), story.memory.add("Ann hates tea")
    story.memory.update(old.id, superseded_by=new.id)
    assert found(story, "tea") == ["Ann hates tea"]
    assert story.memory.get(old.id).superseded_by == new.id


def test_an_expired_entry_is_not_found_and_takes_no_place(story, clock):
    story.memory.add("The bridge is shut", expires_at=clock.now + timedelta(hours=1))
    story.memory.add("The old stone bridge has seven arches")
    assert found(story, "bridge shut", k=1) == ["The bridge is shut"]
    clock.advance(hours=1)
    assert found(story, "bridge shut", k=1) == ["The old stone bridge has seven arches"]


def test_decay_lowers_a_rank_and_deletes_nothing(story, clock):
    lasting = story.memory.add("The key is under the mat", decay_rate=1)
    fading = story.memory.add("The key is under the pot", decay_rate=0.5)
    story.events.add("The key was lost")
    story.append("user", "Here is a key.")
    before = {hit.id: hit.score for hit in story.memory.search("key")}
    for _ in range(30):
        clock.advance(days=1)
        story.apply([])
    after = {hit.id: hit.score for hit in story.memory.search("key")}
    assert after[fading.id] < before[fading.id] == before[lasting.id]
    assert after | {fading.id: 0} == before | {fading.id: 0}


def test_a_story_that_is_put_away_ages_by_a_day_at_most_but_the_tenants_memories_go_on(runtime, story, clock):
    story.memory.add("The key is under the mat")
    runtime.memory.add("The key is under the pot")
    clock.advance(days=1)
    soon = {hit.content: hit.score for hit in story.memory.search("key")}
    clock.advance(days=300)
    late = {hit.content: hit.score for hit in story.memory.search("key")}
    assert late["The key is under the mat"] == soon["The key is under the mat"]
    assert late["The key is under the pot"] < soon["The key is under the pot"]


def test_accesses_break_a_tie_but_never_beat_a_better_match(story):
    popular = story.memory.add("The miller sells flour")
    story.memory.add("The miller sells bread")
    assert found(story, "miller")[0] == "The miller sells bread"
    for _ in range(100):
        story.memory.search("flour", log=True)
    assert story.memory.get(popular.id).access_count == 100
    assert found(story, "miller")[0] == "The miller sells flour"
    assert found(story, "miller bread")[0] == "The miller sells bread"


def test_only_a_logged_search_is_an_access(story, clock):
    tea = story.memory.add("Ann likes tea")
    story.memory.search("tea")
    assert (story.memory.get(tea.id).access_count, story.memory.access_log()) == (0, [])
    (hit,) = story.memory.search("some tea", log=True)
    (entry,) = story.memory.access_log(tea.id)
    assert (entry.query, entry.context, entry.used, entry.at) == ("some tea", "search", False, clock.now)
    assert entry.score == pytest.approx(hit.score, abs=1e-4)
    assert story.memory.get(tea.id).last_accessed == clock.now
    assert story.memory.access_log(actor="Bo") == []
    assert story.memory.access_log(actor=HOST) == [entry]


def test_every_session_of_a_tenant_reads_its_memories_and_no_other_tenants(runtime, story):
    story.append("assistant", "Hello.")
    shared = runtime.memory.add("Kai is left-handed", tags=["player"])
    runtime.memory.add("Kai is left out of the plan", access=ONLY_ANN)
    story.swipe()
    assert [(hit.id, hit.turn_id) for hit in story.memory.search("left", actor="Bo", log=True)] == [
        (shared.id, None)
    ]
    assert (
        len(found(story, "left"))
        == len(found(runtime, "left"))
        == len(found(runtime, "left", actor="Ann"))
        == 2
    )
    assert found(runtime, "left", actor="Stranger") == [shared.content]
    assert new_story(runtime).memory.by_tag("player")[0].access_count == 1
    assert found(new_story(runtime.tenant("other")), "left") == []
    with pytest.raises(UsageError, match=r"runtime\.memory"):
        story.memory.forget(shared.id)


@pytest.mark.parametrize("call", ["get", "update", "forget"])
@pytest.mark.parametrize("actor", ["Bo", "Kai", NARRATOR])
def test_a_secret_entry_is_reported_like_one_that_never_was(story, call, actor):
    secret = story.memory.add("code 4417", access=ONLY_ANN)
    messages = []
    for id in (secret.id, "nothing"):
        with pytest.raises(NotFoundError) as error:
            getattr(story.memory, call)(id, actor=actor)
        messages.append(str(error.value).replace(id, ""))
    assert messages[0] == messages[1]
    assert story.memory.get(secret.id) == secret


def test_an_edit_keeps_the_entries_of_the_later_turns(story):
    first = story.append("user", "We meet at noon.")
    chatter(story, 2)
    memory = story.memory.add("Ann likes tea")
    story.edit(first.id, "We meet at dusk.")
    (hit,) = story.memory.search("tea")
    assert (hit.id, hit.turn_id) == (memory.id, story.head.id)


@pytest.mark.parametrize(
    "wrong",
    [
        {"content": ""},
        {"content": 5},
        {"type": "rumour"},
        {"importance": 2},
        {"confidence": float("nan")},
        {"decay_rate": "fast"},
        {"tags": [1]},
        {"entities": {"Ann": 1}},
        {"relations": ["likes"]},
        {"expires_at": "tomorrow"},
        {"meta": {"when": object()}},
        {"access": {"scope": "secret"}},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_a_wrong_field_is_named_and_nothing_is_written(story, wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        story.memory.add(**{"content": "Ann likes tea", **wrong})
    assert story.memory.all(actor=HOST) == []


def test_an_entry_is_held_to_the_limit_of_a_message(story):
    with pytest.raises(LimitError, match="message_bytes"):
        story.memory.add("x" * 2**21)


def test_an_update_makes_a_secret_global_only_when_told_to(runtime):
    memory = runtime.create_session([{"name": "Ann"}, {"name": "Bo"}]).memory
    id = memory.add("A debt.", access={"scope": "private", "owner": "Ann"}).id
    memory.update(id, "A large debt.", access=None)
    assert memory.all(actor="Bo") == []
    memory.update(id, access={"scope": "global"})
    assert [each.id for each in memory.all(actor="Bo")] == [id]


def test_a_dotted_capital_is_found_without_its_dot(runtime):
    memory = runtime.create_session({"name": "Ann"}).memory
    id = memory.add("İzmir").id
    assert [hit.id for hit in memory.search("izmir")] == [id]


def test_a_wrong_rerank_is_refused_before_any_model_is_loaded(runtime):
    with pytest.raises(punchcard.UsageError, match="rerank"):
        runtime.memory.search("oak", rerank=3)
