import pytest

import punchcard
from tests.lifecycle.stories import BY_HAND, story

PAT = {
    "name": "pat",
    "match": r"\bpats?\b.*\bhead\b|摸摸头",
    "ops": [{"op": "increment", "path": "/affinity", "value": 1}],
    "show": ["affinity", "nowhere.at.all"],
}
DUEL = {"name": "duel", "match": "draws? (my|a) sword", "route": "event"}
PRESET = {**BY_HAND, "triage": [PAT, DUEL]}


@pytest.fixture
def session(runtime):
    return story(runtime, cards=("Ann", "Bo"), preset=PRESET, state={"affinity": 0})


def test_a_hundred_head_pats_give_a_hundred_affinity_and_no_history(session):
    for _ in range(100):
        turn = session.ingest("*Pats her head*")
    assert (turn.route, turn.text, turn.changes[0].new) == ("routine", None, 100)
    assert session.punchcards().state.affinity == 100
    session.consolidate()
    assert not list(session.history())
    assert not session.memory.search("pats her head")


def test_the_next_prompt_mentions_a_routine_action_and_the_one_after_does_not(session):
    session.ingest("摸摸头")
    session.ingest("摸摸头")
    session.ingest("Good morning.")
    assert "Kai: 摸摸头 (×2)" in session.render().text
    session.append("assistant", "Morning!", speaker="Ann")
    assert "摸摸头" not in session.render().text
    assert "摸摸头" in session.render(mode="continue").text
    assert "摸摸头" in session.render(actor="Bo").text
    session.swipe()
    assert "摸摸头" in session.render().text


def test_a_template_sees_the_route_and_the_state_that_it_names(session):
    source = "{{ route }}|{{ route.rule }}|{{ route == 'routine' }}|{{ route.state | tojson }}"
    assert session.render_string(source) == "||False|{}"
    session.ingest("I pat your head")
    assert session.render_string(source) == 'routine|pat|True|{"affinity": 1}'
    session.append("assistant", "Hm.")
    session.append("user", "Hello.")
    assert session.render_string(source) == "chat||False|{}"


def test_an_absent_character_never_hears_of_a_routine_action(session):
    session.leave("Bo")
    session.ingest("I pat the head of the secret ferret")
    session.enter("Bo")
    assert "ferret" in session.render(actor="Ann").text
    assert "ferret" not in session.render(actor="Bo").text
    assert session.punchcards(actor="Bo").route.text == ""


def test_an_event_is_kept_in_full_with_a_structured_event_that_goes_with_its_turn(session):
    turn = session.ingest("I draw my sword on Bo in Eastwatch.")
    session.consolidate()
    (event,) = session.events.where()
    assert (turn.route, turn.text) == ("event", "I draw my sword on Bo in Eastwatch.")
    assert (event.type, event.participants, event.location) == ("duel", ("Kai", "Bo"), "Eastwatch")
    session.edit(turn.id, "I bow.")
    assert not session.events.where()


def test_other_input_is_ordinary_chat(session):
    turn = session.ingest("A pattern runs ahead.")
    assert (turn.route, turn.role, turn.changes) == ("chat", "user", [])


def test_ops_that_do_not_fit_are_rejected_and_the_turn_goes_on(runtime):
    turn = story(runtime, preset=PRESET, state={"affinity": "high"}).ingest("pat head")
    assert turn.route == "routine" and turn.rejected and not turn.changes


def test_a_stale_head_is_a_conflict(session):
    head = session.head.id
    session.ingest("pat head", expect_head=head)
    with pytest.raises(punchcard.ConflictError):
        session.ingest("pat head", expect_head=head)


@pytest.mark.parametrize(
    "rule", [{"match": "("}, {"match": "a", "route": "other"}, {"ops": []}, {"match": "a", "opps": []}]
)
def test_a_bad_rule_is_refused_when_the_preset_loads(rule):
    with pytest.raises(punchcard.AssetError, match="triage"):
        punchcard.load_preset({"source": "", "triage": [rule]})


def test_a_runaway_pattern_is_stopped():
    with punchcard.open(embedder=None, limits={"render_seconds": 0.05}) as runtime:
        session = story(runtime, preset={"source": "", "triage": [{"match": "(a|aa)+$"}]})
        with pytest.raises(punchcard.LimitError):
            session.ingest("a" * 80 + "!")
