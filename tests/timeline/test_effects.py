import logging

import pytest

import punchcard

COUNTING = {"source": "{{ '{{incvar::n}}{{setglobalvar::theme::dark}}' | macros }}"}


@pytest.fixture
def session(runtime):
    session = runtime.create_session({"name": "Mara"}, preset=COUNTING, variables={"n": 0}, state={"hp": 5})
    session.append("user", "Go.")
    return session


def test_rendering_changes_nothing_until_the_reply_is_stored(runtime, session):
    prompts = [session.render() for _ in range(3)]
    assert {(prompt.text, prompt.receipt) for prompt in prompts} == {("1", prompts[0].receipt)}
    assert dict(runtime.variables) == {}
    session.append("assistant", "Yes.", prompt=prompts[0])
    assert session.render().text == "2"


def test_a_swipe_undoes_variables_but_not_global_ones(runtime, session):
    session.append("assistant", "Yes.", prompt=session.render())
    session.swipe()
    assert (session.render().text, runtime.variables["theme"]) == ("1", "dark")


def test_a_receipt_works_in_another_runtime_and_only_for_its_session(store):
    with punchcard.open(store, embedder=None) as one, punchcard.open(store, embedder=None) as two:
        receipt = one.create_session({"name": "Mara"}, id="a", preset=COUNTING).render().receipt
        for wrong in (receipt, receipt[:-8], "灯", ""):
            with pytest.raises(punchcard.ConflictError):
                two.create_session({"name": "Mara"}).append("assistant", "No.", prompt=wrong)
        two.session("a").append("assistant", "Yes.", prompt=receipt)
        assert one.session("a").render().text == "2"


def test_a_prompt_may_be_answered_after_ops_but_not_after_a_message(session):
    prompt = session.render()
    session.apply([{"op": "increment", "path": "/hp", "value": 1}])
    session.append("assistant", "Yes.", prompt=prompt)
    with pytest.raises(punchcard.ConflictError, match="render again"):
        session.append("assistant", "Again.", prompt=prompt)


def test_a_prompt_from_another_branch_is_a_conflict(session):
    fork = session.head.id
    session.apply([])
    prompt = session.render()
    session.checkout(fork)
    with pytest.raises(punchcard.ConflictError):
        session.append("assistant", "Yes.", prompt=prompt)


def test_a_continued_reply_is_a_sibling_whose_joined_text_is_parsed_once(session):
    first = session.append("assistant", "_.add('hp', 1); Then _.add('h", prompt=session.render())
    joined = session.append("assistant", "p', 10);", prompt=session.render(mode="continue"))
    assert (joined.parent, joined.text) == (first.parent, "_.add('hp', 1); Then _.add('hp', 10);")
    assert (session.head.id, session.punchcards().state.hp, session.render().text) == (joined.id, 16, "3")


def test_reading_the_punchcards_later_adds_no_effects(runtime):
    card = {"name": "Mara", "description": "{{setvar::read::yes}}Tall."}
    session = runtime.create_session(card, preset={"source": "Hello."})
    prompt = session.render()
    assert prompt.punchcards.character.description == "Tall."
    session.append("assistant", "Hi.", prompt=prompt)
    assert session.render_string("{{ vars | tojson }}") == "{}"
    assert "character.description" not in prompt.trace.resolved


def test_replies_with_no_prompt_warn_once_if_lore_is_timed(runtime, caplog):
    book = {"entries": [{"keys": ["mill"], "content": "It turns.", "sticky": 4}]}
    with caplog.at_level(logging.WARNING, "punchcard"):
        for books in ([], [book]):
            session = runtime.create_session({"name": "Mara"}, lorebooks=books)
            session.append("assistant", "One.")
            session.append("assistant", "Two.")
    assert ["prompt=" in record.message for record in caplog.records] == [True]
