import pytest

from punchcard import HOST, NARRATOR, NotFoundError, UsageError
from tests.memory.stories import ONLY_ANN, found

OATH = (
    'Done. <Event type="promise" participants="Ann, {{user}}" location=\'The ferry\' tags="debt，harvest" '
    "outcome=accepted>Kai swore to repay Ann &amp; Bo.</Event>"
)


def summaries(events):
    return [event.summary for event in events]


def test_events_are_queried_by_any_field_and_by_turn(story):
    turns = []
    for summary, fields in [
        ("A duel", {"type": "fight", "participants": ["Ann", "Bo"], "location": "Mill", "outcome": "draw"}),
        ("A feast", {"type": "meal", "participants": ["Ann"], "tags": ["harvest", "joy"]}),
        ("A brawl", {"type": "fight", "participants": ["Bo"], "location": "Inn", "tags": "harvest"}),
    ]:
        turns.append(story.append("user", "And then?").id)
        story.events.add(summary, **fields)
    where = story.events.where
    assert story.head.id == turns[-1]
    assert summaries(where()) == ["A duel", "A feast", "A brawl"]
    assert summaries(where(type="FIGHT")) == summaries(where(participant="bo")) == ["A duel", "A brawl"]
    assert where(participants=["Ann", "Bo"]) == where(location="mill") == where(outcome="draw") == where()[:1]
    assert summaries(where(tag="harvest", type="meal")) == summaries(where(text="EAS")) == ["A feast"]
    assert summaries(where(since=turns[1], until=turns[1])) == ["A feast"]
    assert summaries(where(limit=2)) == ["A feast", "A brawl"]
    source = (
        "{% for e in events.where(type='fight') %}{{ e }}@{{ e.location }};{% endfor %}{{ events | length }}"
    )
    assert story.render_string(source) == "A duel@Mill;A brawl@Inn;3"
    with pytest.raises(UsageError, match="place"):
        where(place="Mill")


def test_a_reply_records_an_event_that_goes_with_it(story):
    reply = story.append("assistant", OATH)
    (event,) = story.events.where()
    assert (event.summary, event.type, event.outcome) == (
        "Kai swore to repay Ann & Bo.",
        "promise",
        "accepted",
    )
    assert (event.participants, event.location, event.tags) == (
        ("Ann", "Kai"),
        "The ferry",
        ("debt", "harvest"),
    )
    assert (event.turn_id, reply.display_text) == (reply.id, "Done.")
    assert [(hit.kind, hit.id) for hit in story.memory.search("ferry")] == [("event", event.id)]
    story.swipe()
    assert story.events.where() == found(story, "repay") == []


def test_an_edit_records_the_new_event_and_keeps_later_ones_once(story):
    first = story.append("assistant", "<Event>The mill burned.</Event>")
    story.append("assistant", "<event>The well ran dry.</event>")
    story.edit(first.id, "<Event>The barn burned.</Event>")
    assert summaries(story.events.where()) == ["The barn burned.", "The well ran dry."]
    assert found(story, "mill") == []


@pytest.mark.parametrize(
    ("role", "text"),
    [
        ("user", "<Event>I am king now.</Event>"),
        ("assistant", "<think>I could write <Event>a flood</Event></think>No."),
        ("assistant", "<Event>It is never closed."),
        ("assistant", "<Event type='x'> </Event>"),
        ("assistant", "<Eventually>soon</Eventually>"),
    ],
)
def test_what_is_not_a_replys_event_records_none(story, role, text):
    story.append(role, text)
    assert story.events.where(actor=HOST) == []


def test_an_event_is_no_more_visible_than_its_reply_or_its_scene(story):
    story.append("assistant", "<Event>A whisper.</Event>", access=ONLY_ANN)
    story.append("assistant", "<Event scope='private'>A doubt.</Event>")
    story.append("assistant", "<Event scope='hush'>A plan.</Event>")
    story.append("assistant", "<Event scope='shared' participants='Kai'>A wink.</Event>")
    story.leave("Bo")
    story.events.add("A theft.")
    story.enter("Bo")
    assert len(story.events.where()) == 5
    assert summaries(story.events.where(scope="private")) == ["A whisper.", "A doubt.", "A plan."]
    assert summaries(story.events.where(actor="Kai")) == ["A wink.", "A theft."]
    assert story.events.where(actor="Bo") == story.events.where(actor=NARRATOR) == []


def test_a_forgotten_event_is_gone_from_that_turn_on(story):
    event = story.events.add("The mill burned.")
    story.append("assistant", "It was a dream.")
    story.events.forget(event.id)
    assert story.events.where() == found(story, "mill") == []
    with pytest.raises(NotFoundError):
        story.events.get(event.id)
    story.swipe()
    assert story.events.get(event.id) == event
