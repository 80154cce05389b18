from hypothesis import given
from hypothesis import strategies as st

import punchcard
from tests.macros.recorded import expand, preset_of, variables

NAMES = st.sampled_from("abc")
WRITES = st.lists(st.tuples(st.sampled_from(["set", "add", "delete"]), NAMES, st.integers(-3, 3)), max_size=4)


def as_macros(writes, scope):
    return "".join(
        f"{{{{{verb}{scope}var::{name}{'' if verb == 'delete' else f'::{amount}'}}}}}"
        for verb, name, amount in writes
    )


def applied(before, writes):
    after = dict(before)
    for verb, name, amount in writes:
        old = after.pop(name, 0)
        if verb != "delete":
            after[name] = amount + old * (verb == "add")
    return after


def numbers(mapping):
    return {name: int(value) for name, value in mapping.items()}


@given(
    st.lists(st.tuples(st.sampled_from(["reply", "reply", "preview", "swipe"]), WRITES, WRITES), max_size=10)
)
def test_a_swipe_restores_story_variables_and_leaves_global_ones(steps):
    with punchcard.open(embedder=None) as runtime:
        session = runtime.create_session({"name": "Maren"}, variables={"a": 1})
        path, everywhere = [{"a": 1}], {}
        for action, local, shared in steps:
            prompt = session.render(preset=preset_of(as_macros(local, "") + as_macros(shared, "global")))
            if action == "reply":
                session.append("assistant", "Mm.", prompt=prompt)
                path.append(applied(path[-1], local))
                everywhere = applied(everywhere, shared)
            elif action == "swipe" and len(path) > 1:
                session.swipe()
                path.pop()
            assert numbers(variables(session)) == path[-1]
            assert numbers(runtime.variables) == everywhere


def test_a_value_is_never_expanded_again_and_effects_happen_once_at_any_position(runtime):
    text = "{{getvar::raw}}{{addvar::runs::1}}"
    entries = {
        str(position): {
            "constant": True,
            "position": position,
            "outletName": "o",
            "content": f"Maren: {text}",
        }
        for position in range(8)
    }
    card = {"name": "Maren", "description": text, "scenario": text, "system_prompt": text + "{{original}}"}
    session = runtime.create_session(
        card,
        user={"name": "Tobin", "description": text},
        lorebooks=[{"entries": entries}],
        note={"text": text},
        variables={"raw": "{{char}}"},
        preset={
            "extends": "classic",
            "options": {"prompts": {"main": text + "{{outlet::o}}{{description}}"}},
        },
    )
    session.append("user", "Hello.")
    prompt = session.render()
    session.append("assistant", "Mm.", prompt=prompt)
    assert variables(session)["runs"] == 14
    assert prompt.text.count("{{char}}") == 15


def test_each_greeting_sets_only_its_own_variables(runtime):
    card = {"name": "Maren", "first_mes": "Hi.", "alternate_greetings": ["{{setvar::era::war}}Run.", "Rest."]}
    eras = []
    for greeting in (1, 2):
        session = runtime.create_session(card, greeting=greeting, preset="classic")
        session.append("assistant", "Mm.", prompt=session.render())
        eras.append(expand(session, "{{getvar::era}}"))
    assert eras == ["war", ""]


def test_a_message_gets_only_the_name_macros(runtime):
    session = runtime.create_session({"name": "Maren"}, preset="classic")
    session.append("user", "{{char}} {{setvar::a::1}}{{roll:1d1}}")
    prompt = session.render(options={"prompts": {"post_history": "{{lastMessage}}"}})
    session.append("assistant", "Mm.", prompt=prompt)
    assert prompt.text.endswith("Maren {{setvar::a::1}}{{roll:1d1}}\n\n{{char}} {{setvar::a::1}}{{roll:1d1}}")
    assert variables(session) == {}


def test_scratch_variables_that_end_as_they_began_are_not_stored_again(runtime):
    session = runtime.create_session({"name": "Maren"})
    idle = preset_of("")
    busy = preset_of("".join(f"{{{{.v{n} =}}}}{{{{.v{n} = rule {n * 7919}}}}}" for n in range(200)))
    session.append("assistant", "Mm.", prompt=session.render(preset=busy))
    assert len(variables(session)) == 200
    assert session.render(preset=busy).receipt == session.render(preset=idle).receipt
