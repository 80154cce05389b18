import base64
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import punchcard
from tests.secrets.stories import ANN, CAST, answer, private, story, variables

SET = "{{setvar::x::ivy}}{{setglobalvar::x::ivy}}"
COUNT = {"constant": True, "content": "{{incvar::turns}}"}
TRUSTED = {"scope": "conditional", "condition": "state.trust[actor] > 90"}
STATE = {"trust": {"Ann": 99, "Bo": 0}, "word": private("ivy"), "character": private({"scenario": "ivy"})}


def always(content, access=None, **fields):
    return {"constant": True, "content": content, "extensions": {"access": access}, **fields}


def both(value):
    return always(f"{{{{setvar::x::{value}}}}}{{{{setglobalvar::x::{value}}}}}{{{{incvar::beside}}}}")


WAYS = {
    "a private entry": [always(SET, ANN)],
    "a shared entry": [always(SET, {"scope": "shared", "participants": ["Ann", "Kai"]})],
    "a conditional entry": [always(SET, TRUSTED)],
    "a key": [{"key": ["ivy"], "content": SET}],
    "a regex key": [{"key": ["/iv./"], "content": SET}],
    "a regex over two messages": [{"key": ["/ivy[^]*Hello|Hello[^]*ivy/"], "content": SET}],
    "a key with a macro": [{"key": ["{{if {{getvar::word}}}}Hello{{/if}}"], "content": SET}],
    "a secondary key": [{"key": ["Hello"], "keysecondary": ["ivy"], "content": SET}],
    "recursion": [
        always("moss", ANN),
        {"key": ["moss"], "content": "fern"},
        {"key": ["fern"], "content": SET},
    ],
    "recursion by a macro": [always("{{reverse::{{getvar::word}}}}"), {"key": ["yvi"], "content": SET}],
    "a condition": [always(SET, condition="actor == 'Ann' and state.word == 'ivy'")],
    "the last message": [both("{{lastUserMessage}}")],
    "the state": [both("{{getvar::word}}")],
    "the state, by MVU's macro": [both("{{get_message_variable::stat_data.word}}")],
    "the state over a card": [both("{{scenario}}")],
    "a secret variable": [always("{{setvar::p::ivy}}", ANN, order=200), both("{{getvar::p}}")],
    "an if": [always("{{if {{getvar::word}}}}" + SET + "{{/if}}")],
    "an else": [always("{{if {{equal::{{getvar::word}}::oak}}}}{{else}}" + SET + "{{/if}}")],
    "a loop": [always("{{#each {{array::{{getvar::word}}}} as w}}" + SET + "{{/each}}")],
    "a temporary variable": [
        always("{{settempvar::t::{{getvar::word}}}}" + both("{{tempvar::t}}")["content"])
    ],
}


@pytest.mark.parametrize("entries", WAYS.values(), ids=WAYS)
def test_a_variable_is_no_more_visible_than_what_it_was_made_from(runtime, entries):
    session = story(runtime, *entries, COUNT, state=STATE, variables={"x": "old"})
    session.append("user", "Hello")
    session.append("user", "ivy", access=ANN)
    prompt = session.render(actor="Ann")
    session.append("assistant", "Hm.", prompt=prompt.receipt)
    beside = {"beside": 1} if "beside" in str(entries) else {}
    assert variables(session, "Ann")["x"] == "ivy"
    assert variables(session, "Bo") == {"x": "old", "turns": 1, **beside}
    assert dict(runtime.variables) == {}
    assert any("global variable 'x' was set from a secret" in each for each in prompt.trace.warnings)


@pytest.mark.parametrize(
    "entry",
    [
        {"key": ["ivy"], "content": SET},
        {"key": ["/iv./"], "content": SET},
        {"key": ["poison", "ivy"], "content": SET},
        always(SET, condition="state.trust.Ann > 90"),
        always("{{if {{lastUserMessage}}}}" + SET + "{{/if}}"),
        always("{{lastCharMessage}}" + SET),
    ],
)
def test_a_secret_that_was_not_needed_makes_nothing_secret(runtime, entry):
    session = story(runtime, entry, state=STATE)
    session.append("user", "ivy")
    session.append("assistant", "poison ivy", access=ANN)
    answer(session, access=ANN)
    assert variables(session, "Bo") == dict(runtime.variables) == {"x": "ivy"}


def test_an_outlet_and_a_regex_script_pass_their_secrets_on(runtime):
    script = {"find": "/(iv.)/", "replace": "{{setvar::y::$1}}"}
    source = '{{ "{{setvar::x::{{outlet::o}}}}" | macros }}{% history %}'
    preset = {"source": source, "options": {"regex_scripts": [script]}}
    session = story(
        runtime, {"key": ["Kai"], "content": "moss", "position": 7, "outletName": "o"}, preset=preset
    )
    session.append("user", "ivy", access=ANN)
    answer(session)
    assert (variables(session, "Ann"), variables(session, "Bo")) == ({"x": "moss", "y": "ivy"}, {})


def test_a_summary_passes_its_secrets_on(runtime):
    source = '{{ "{{setvar::x::{{summary}}}}" | macros }}{% history %}'
    session = story(runtime, preset={"source": source, "budget": 1000, "memory": {"summary_share": 0.3}})
    session.append("user", "I am allergic to ivy.", access=ANN)
    for number in range(70):
        session.append("user", f"The river runs past mill {number} and on to the sea.")
    session.consolidate()
    answer(session)
    assert "ivy" in variables(session, "Ann")["x"] and variables(session, "Bo") == {}


def test_what_a_whisper_made_sticky_stays_secret_and_fires_for_nobody_else(runtime):
    session = story(runtime, {"key": ["ivy"], "sticky": 9, "content": "Moss.{{incvar::x}}"})
    session.append("user", "ivy", access=ANN)
    for _ in range(3):
        answer(session)
        session.append("user", "Go on.")
    session = runtime.import_save(session.export_save(), id="copy")
    answer(session)
    assert (variables(session, "Ann"), variables(session, "Bo")) == ({"x": 4}, {})
    assert "Moss" not in session.render(actor="Bo").text


def test_a_receipt_names_only_its_actors_entries(runtime):
    secret = {"key": ["ivy"], "sticky": 9, "content": "Moss.", "extensions": {"access": ANN}}
    session = story(runtime, secret, {"key": ["hello"], "sticky": 9, "content": "Fern."})
    session.append("user", "ivy")
    answer(session)
    session.append("user", "hello")
    receipt = session.render(actor="Bo").receipt
    body = base64.urlsafe_b64decode(receipt.rpartition(".")[0].lstrip(".") + "==")
    timers = json.loads(zlib.decompress(body) if receipt.startswith(".") else body)["timers"]
    assert timers == {"Bo": {"sticky": {"lorebook.1": [3, 12]}}}
    session.append("assistant", "Hm.", prompt=receipt)
    assert "Moss" in session.render(actor="Ann").text


def test_a_conditional_variable_follows_its_condition_and_does_not_grow(runtime):
    other = {"scope": "conditional", "condition": "(state.trust.Bo >= 0) and (actor) or false"}
    entries = [always("{{incvar::x}}", TRUSTED), always("{{incvar::x}}", other)]
    session = story(runtime, *entries, state=STATE)
    for _ in range(4):
        answer(session)
    *_, third, fourth = json.loads(session.export_save())["turns"]
    assert third["secret_variables"][-1]["access"] == fourth["secret_variables"][-1]["access"]
    assert variables(session, "Bo") == {}
    session.apply([{"op": "replace", "path": "/trust/Bo", "value": 99}])
    assert variables(session, "Bo") == {"x": 8}


def test_a_secret_variable_survives_all_that_a_story_does(tmp_path):
    def check(session, user="Kai"):
        known = [variables(session, actor) for actor in ("Ann", user, "Bo")]
        assert known == [{"x": "ivy"}, {"x": "ivy"}, {"x": "old"}]

    with punchcard.open(tmp_path / "story.db", embedder=None) as runtime:
        session = story(runtime, {"key": ["ivy"], "content": SET}, variables={"x": "old"}, id="tale")
        first = session.append("user", "Hello.")
        session.append("user", "ivy", access={"scope": "shared", "participants": ["Ann", "Kai"]})
        answer(session)
        session.swipe()
        assert variables(session, "Ann") == {"x": "old"}
        answer(session)
        session.append("assistant", " And so.", prompt=session.render(actor="Bo", mode="continue"))
        for _ in range(60):
            session.append("user", "Go on.")
        session.edit(first.id, "Hi.")
    with punchcard.open(tmp_path / "story.db", embedder=None) as runtime:
        session = runtime.session("tale")
        check(session)
        check(runtime.import_save(session.export_save(), id="copy"))
        check(runtime.retell("tale", CAST, user="Lee"), "Lee")
        assert variables(runtime.import_chat(session.export_chat(), CAST), "Bo") == {"x": "old"}


_WHO = {"all": None, "Ann": ["Ann"], "Bo": ["Bo"], "both": ["Ann", "Bo"]}


@given(
    st.lists(st.tuples(st.sampled_from(list(_WHO)), st.sampled_from(["set", "unset", "swipe"])), max_size=8)
)
def test_each_actor_reads_the_newest_write_that_it_may_know(runtime, steps):
    entries = [
        {"key": ["set"], "content": "{{setvar::x::{{lastMessageId}}}}", "scanDepth": 1},
        {"key": ["unset"], "content": "{{deletevar::x}}", "scanDepth": 1},
    ]
    session, writes = story(runtime, *entries, variables={"x": "old"}), [(None, "old")]

    def known(actor):
        return next(value for names, value in reversed(writes) if not names or actor in names)

    for who, verb in steps:
        names, writer = _WHO[who], "Bo" if who == "Bo" else "Ann"
        value = None if verb == "unset" else str(session.tree.count_messages())
        access = names and {"scope": "shared", "participants": names}
        session.append("user", "unset" if verb == "unset" else "set", access=access)
        answer(session, writer)
        newest = next(each for each in reversed(writes) if not each[0] or writer in each[0])
        if verb == "swipe":
            session.swipe()
        elif newest != (names, value):
            writes.append((names, value))
        assert [variables(session, each).get("x") for each in ("Ann", "Bo")] == [known("Ann"), known("Bo")]


@pytest.mark.parametrize(("macro", "access"), [("addvar", None), ("addvar", ANN), ("addglobalvar", None)])
def test_secret_and_global_variables_are_bounded_like_the_others(macro, access):
    with punchcard.open(embedder=None, limits={"state_bytes": 1000}) as runtime:
        session = story(runtime, always(f"{{{{{macro}::log::{'x' * 300}}}}}", access))
        turns = [answer(session) for _ in range(5)]
        assert [len(turn.rejected) for turn in turns] == [0, 0, 0, 1, 1]
        assert len({**variables(session, "Ann"), **runtime.variables}["log"]) == 900


def test_a_tenants_variables_are_bounded_together_and_may_always_shrink(tmp_path):
    with punchcard.open(tmp_path / "story.db", embedder=None) as runtime:
        runtime.variables.update(a="x" * 900, b="x" * 900)
    with punchcard.open(tmp_path / "story.db", embedder=None, limits={"state_bytes": 1000}) as runtime:
        runtime.variables["a"] = "y" * 800
        runtime.tenant("other").variables["a"] = "x" * 900
        with pytest.raises(punchcard.LimitError) as raised:
            runtime.variables["c"] = 1
        assert raised.value.limit == "state_bytes" and list(runtime.variables) == ["a", "b"]
