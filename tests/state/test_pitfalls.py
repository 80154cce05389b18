"""Faults that users of similar programs report."""

from tests.state.playing import ANN, codes, reply, shown


def test_each_greeting_owns_its_state(runtime):
    greetings = ["<initvar>era: war</initvar>Drums.", "Birdsong. _.add('day', 1);"]
    card = {"name": "Ann", "first_mes": "Hello.", "alternate_greetings": greetings}
    session = runtime.create_session(card, state={"day": 1}, greeting=1)
    assert shown(session) == {"day": 1, "era": "war"}
    assert session.head.display_text == "Drums."
    session.checkout(session.children(session.head.parent)[2].id)
    assert shown(session) == {"day": 2}


def test_swipes_and_deletes_restore_the_state(runtime):
    session = runtime.create_session(ANN, state={"hp": 10})
    session.append("user", "I duck.")
    first = reply(session, "_.add('hp', -3);")
    assert shown(session) == {"hp": 7}
    session.swipe()
    second = reply(session, "_.add('hp', -1);")
    assert shown(session) == {"hp": 9}
    session.delete(second.id)
    assert shown(session) == {"hp": 10}
    session.checkout(first.id)
    assert shown(session) == {"hp": 7}


def test_a_swipe_leaves_global_variables_alone(runtime):
    session = runtime.create_session(ANN, state={"hp": 10})
    prompt = session.render(preset={"source": "Go.{{ '{{setglobalvar::theme::dark}}' | macros }}"})
    session.append("assistant", "_.add('hp', -3);", prompt=prompt)
    session.swipe()
    assert shown(session) == {"hp": 10}
    assert session.render_string("{{ '{{getglobalvar::theme}}' | macros }}") == "dark"


def test_a_tag_mentioned_in_reasoning_is_not_a_block(runtime):
    session = runtime.create_session(ANN, state={"hp": 10})
    block = '<JSONPatch>[{"op": "delta", "path": "/hp", "value": 1}]</JSONPatch>'
    turn = session.append("assistant", f"<think>use <JSONPatch></think>{block}Done.")
    assert (shown(session), codes(turn), turn.display_text) == ({"hp": 11}, [], "Done.")


def test_a_patch_without_its_brackets_is_repaired_and_the_rest_reported(runtime):
    session = runtime.create_session(ANN, state={"hp": 10})
    lines = '{"op": "delta", "path": "/hp", "value": 1}\n{"op": "remove", "path": "/mp"}'
    turn = session.append("assistant", f"<JSONPatch>\n{lines}\n</JSONPatch>")
    assert shown(session) == {"hp": 11}
    assert [(each.code, each.path, each.text) for each in turn.rejected] == [
        ("path_not_found", "/mp", '{"op": "remove", "path": "/mp"}')
    ]
