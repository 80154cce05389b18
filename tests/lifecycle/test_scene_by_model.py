import json
import threading

import pytest

import punchcard
from tests.lifecycle.stories import chatter, contents, settings, story

SUMMARY = "Kai and Ann mended the fence and painted the lanterns by candlelight."
ALLERGY = {"sources": [1], "evidence": "my throat swell", "text": "Kai is allergic to nuts.", "importance": 5}
MONDAY = {"sources": [1], "evidence": "sails on Monday", "text": "The ferry sails on Monday."}
FRIDAY = {"sources": [1], "evidence": "Friday now", "text": "The ferry sails on Friday.", "replaces": ["k1"]}


class Model:
    """Gives each answer whose key is in the scene."""

    def __init__(self, wrapper="{}", **answers):
        self.answers, self.wrapper, self.asked = answers, wrapper, []

    def __call__(self, messages):
        asked = json.loads(messages[1]["content"])
        self.asked.append(asked)
        answer = {"summary": " ".join(each["text"] for each in asked["messages"])[:200], "facts": []}
        for word, parts in self.answers.items():
            answer |= parts if word in str(asked["messages"]) else {}
        return self.wrapper.replace("{}", json.dumps(answer))


def opened(model):
    return punchcard.open(embedder=None, llm=model)


def test_one_call_gives_a_scenes_summary_facts_events_and_reflections_each_at_its_turn():
    event = {"sources": [2], "text": "Ann gave Kai a compass.", "type": "exchange", "participants": ["ann"]}
    reflections = [{"character": "Ann", "text": "I must mind the pot."}]
    model = Model(
        throat={"summary": SUMMARY, "facts": [ALLERGY], "events": [event], "reflections": reflections}
    )
    with opened(model) as runtime:
        session = story(runtime)
        told = session.append("user", "Walnuts make my throat swell.")
        given = session.append("assistant", "Here, Kai, take the compass.")
        chatter(session, 6)
        assert not session.consolidate().findings and len(model.asked) == 1
        (fact,) = (each for each in session.memory.all() if each.type == "fact")
        assert (fact.content, fact.turn_id, fact.importance) == (ALLERGY["text"], told.id, 0.8)
        assert [(e.type, e.participants, e.turn_id) for e in session.events.where()] == [
            ("exchange", ("Ann",), given.id)
        ]
        assert session.memory.by_tag("scene")[0].content == SUMMARY
        assert session.memory.by_tag("reflection", actor="Ann")[0].content == "I must mind the pot."
        assert not session.memory.by_tag("reflection", actor="Kai")
        session.checkout(told.id)
        assert contents(session.memory) == [ALLERGY["text"]] and not session.events.where()


@pytest.mark.parametrize(
    "wrapper",
    [
        '<think>{"summary": "A draft.", "facts": []}</think>{}',
        "[THINK]Hm.[/THINK]```json\n{}\n```",
        'So {"summary": "A draft.", "facts": []} will not do.</think>{}',
        'First {"summary": "A draft.", "facts": []}, or rather: {} Done {',
    ],
)
def test_reasoning_in_an_answer_is_skipped(wrapper):
    with opened(Model(wrapper, throat={"facts": [ALLERGY]})) as runtime:
        session = story(runtime)
        session.append("user", "Walnuts make my throat swell.")
        session.consolidate()
        assert contents(session.memory) == [ALLERGY["text"]]


def test_an_invented_or_malformed_fact_is_reported_and_costs_no_other():
    invented = {"sources": [1], "evidence": "my pet dragon", "text": "Kai rides a purple dragon."}
    with opened(Model(throat={"facts": [invented, {"text": 7}, ALLERGY]})) as runtime:
        session = story(runtime)
        session.append("user", "Walnuts make my throat swell.")
        assert "2 of 3" in session.consolidate().of("model_failure")[0].reason
        assert contents(session.memory) == [ALLERGY["text"]]


def test_a_true_fact_with_the_wrong_number_is_tied_to_the_message_that_holds_it():
    miscounted = {"sources": [1], "text": "The ferry leaves on Friday, not Monday."}
    with opened(Model(Friday={"facts": [miscounted]})) as runtime:
        session = story(runtime)
        session.append("user", "Are there walnuts in that?")
        told = session.append("assistant", "Bad news. The ferry leaves on Friday now, not Monday.")
        assert not session.consolidate().findings
        assert [each.turn_id for each in session.memory.all() if each.type == "fact"] == [told.id]


def test_a_correction_ends_a_fact_until_it_is_undone_and_survives_an_edit_between_them():
    with opened(Model(Monday={"facts": [MONDAY]}, Friday={"corrections": [FRIDAY]})) as runtime:
        session = story(runtime)
        session.append("user", "The ferry sails on Monday.")
        between = chatter(session, 15)[10]
        session.append("user", "It sails on Friday now.")
        session.consolidate()
        assert contents(session.memory) == [FRIDAY["text"]]
        session.edit(between.id, "Kai sweeps the porch.")
        session.consolidate()
        assert contents(session.memory) == [FRIDAY["text"]]
        session.delete(session.head.id)
        assert contents(session.memory) == [MONDAY["text"]]


def test_a_secret_is_shown_only_with_a_secret_and_ends_no_public_fact():
    model = Model(Monday={"facts": [MONDAY]}, Friday={"corrections": [FRIDAY]})
    with opened(model) as runtime:
        session = story(runtime, cards=("Ann", "Bo"))
        session.append("user", "The ferry sails on Monday.")
        session.consolidate()
        session.append("user", "It sails on Friday now.", access={"scope": "private", "owner": "Ann"})
        session.consolidate()
        chatter(session, 2)
        session.consolidate()
        assert list(model.asked[-1]["known"].values()) == [MONDAY["text"]]
        assert contents(session.memory, actor="Bo") == [MONDAY["text"]]
        assert FRIDAY["text"] in contents(session.memory, actor="Ann")


@pytest.mark.parametrize(
    ("model", "cause"), [(lambda _: 1 / 0, "ZeroDivisionError"), (lambda _: None, "not text")]
)
def test_when_a_function_fails_the_scene_is_quoted(model, cause):
    with opened(model) as runtime:
        session = story(runtime)
        session.append("user", "I am allergic to walnuts.")
        assert cause in session.consolidate().of("model_failure")[0].reason
        assert contents(session.memory) == ["Kai: I am allergic to walnuts."]


def test_closing_does_not_wait_for_a_function():
    asked, released = threading.Event(), threading.Event()
    with opened(lambda _: asked.set() or released.wait()) as runtime:
        chatter(story(runtime, preset=settings(consolidate=True)), 10)
        assert asked.wait(120)
    released.set()
