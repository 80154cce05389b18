import pytest

import punchcard
from tests.macros.recorded import variables

CHAT = ["one cat", "two cats", "three cats", "four cats"]


def script(find, replace, **fields):
    return {"findRegex": find, "replaceString": replace, "placement": [1, 2], "promptOnly": True, **fields}


def story(runtime, scripts, chat=CHAT, card=None, user="Tobin", **options):
    preset = {"main_prompt": "", "new_chat_prompt": "", "extensions": {"regex_scripts": scripts}}
    session = runtime.create_session({"name": "Maren", **(card or {})}, user=user, preset=preset, **options)
    for index, text in enumerate(chat):
        session.append("assistant" if index % 2 else "user", text)
    return session


def contents(session, **options):
    return "|".join(message["content"] for message in session.render(**options).messages)


@pytest.mark.parametrize(
    ("fields", "wanted"),
    [
        ({}, "one owl|two owls|three owls|four owls"),
        ({"placement": [2]}, "one cat|two owls|three cats|four owls"),
        ({"minDepth": 1, "maxDepth": 2}, "one cat|two owls|three owls|four cats"),
        ({"minDepth": None, "maxDepth": 0}, "one cat|two cats|three cats|four owls"),
        ({"promptOnly": False, "maxDepth": 0}, "one owl|two owls|three owls|four owls"),
        ({"promptOnly": False, "markdownOnly": True}, "|".join(CHAT)),
        ({"disabled": True}, "|".join(CHAT)),
    ],
)
def test_a_script_changes_the_messages_it_is_meant_for_and_not_the_story(runtime, fields, wanted):
    session = story(runtime, [script("/cat/g", "owl", **fields)])
    assert contents(session) == wanted
    assert [turn.text for turn in session.history()] == CHAT


def test_a_message_is_printed_anew_when_it_sinks_to_a_scripts_depth(runtime):
    session = story(runtime, [script("/ cats?/", "", minDepth=2)], CHAT[:2])
    assert contents(session) == "one cat|two cats"
    session.append("user", "three cats")
    assert contents(session) == "one|two cats|three cats"
    assert contents(session, mode="continue").startswith("one cat|two cats|three cats|")
    assert contents(session, preset="classic").endswith("|one cat|two cats|three cats")


@pytest.mark.parametrize(
    ("each", "wanted"),
    [
        (script(r"/(\w+) (?<pet>\w+)(!)?/", "$<pet> $1$3$7 [{{match}}] {$0}"), "cat one [one cat] {one cat}"),
        (script("/.+/", "<$0>", trimStrings=["one ", "{{user}}"]), "<cat>"),
        (script("[aeo]", "{{char}}"), "Marenne cat"),
        (script(r"/(\w+)$/", "{{reverse::$1}}"), "one tac"),
    ],
)
def test_a_replacement_takes_groups_and_macros(runtime, each, wanted):
    assert contents(story(runtime, [each], CHAT[:1])) == wanted


@pytest.mark.parametrize(("mode", "wanted"), [(0, "A.{1} Ax"), (1, "X{1} X"), (2, "X Ax")])
def test_macros_in_a_pattern_are_off_raw_or_escaped(runtime, mode, wanted):
    session = story(runtime, [script("/{{user}}/g", "X", substituteRegex=mode)], ["A.{1} Ax"], user="A.{1}")
    assert contents(session) == wanted


def test_captured_text_never_runs_as_a_macro(runtime):
    session = story(runtime, [script("/.+/", "{{char}}: $0")], ["{{setvar::a::1}}"])
    prompt = session.render()
    session.append("assistant", "Mm.", prompt=prompt)
    assert prompt.text == "Maren: {{setvar::a::1}}" and variables(session) == {}


def test_a_cards_scripts_run_after_the_presets_unless_they_are_switched_off(runtime):
    card = {"extensions": {"regex_scripts": [script("/owl/", "fox")]}}
    session = story(runtime, [script("/cat/", "owl")], CHAT[:1], card)
    assert contents(session) == "one fox"
    assert contents(session, options={"card_scripts": False}) == "one owl"


def test_a_lore_script_works_on_each_entry(runtime):
    places = [{"position": 0}, {"position": 0}, {"position": 4, "depth": 0}, {"position": 4, "depth": 1}]
    book = {
        "entries": {str(n): {"constant": True, "content": "Fact.", **each} for n, each in enumerate(places)}
    }
    session = story(runtime, [script("/^/", "- ", placement=[5], maxDepth=0)], CHAT[:1], lorebooks=[book])
    assert contents(session) == "- Fact.\n- Fact.|Fact.|one cat|- Fact."


def test_the_budget_counts_what_a_script_makes(runtime):
    prompt = story(runtime, [script("/cats/", "cat " * 40)]).render(budget=110)
    assert len(prompt.messages) == 2 and prompt.tokens <= 110


def test_messages_that_a_script_blanks_still_count_towards_a_depth(runtime):
    session = story(runtime, [script("/.+/", "", placement=[1])], note={"text": "Note.", "depth": 2})
    assert contents(session) == "two cats|Note.|four cats"


def test_an_invalid_script_is_skipped_with_a_warning():
    preset = punchcard.load_preset({"prompts": [], "extensions": {"regex_scripts": [script("/(/", "")]}})
    assert "was skipped: invalid regular expression: an unclosed (" in preset.warnings[-1]


def test_a_runaway_script_stops_at_the_deadline():
    with punchcard.open(embedder=None, limits=punchcard.Limits(render_seconds=0.2)) as runtime:
        session = story(runtime, [script("/(a|aa)+$/", "")], ["a" * 90 + "!"])
        with pytest.raises(punchcard.LimitError, match="render_seconds"):
            session.render()
