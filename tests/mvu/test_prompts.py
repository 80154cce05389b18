import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

import punchcard
from tests.macros.recorded import variables
from tests.mvu.cards import MVU, ZOD, card, regex

PRESETS = [
    "roleplay",
    "rpg",
    "classic",
    {"source": "{% history %}{% message 'system' %}.{{ lore.before }}{{ lore.after }}{% endmessage %}"},
]
WHOLE = "{{format_message_variable::stat_data}}"
WHISPER = {"scope": "shared", "participants": ["Ann", "Kai"]}


def expand(session, text):
    return session.render_string("{{ text | macros }}", text=text)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("{{get_message_variable::stat_data}}", '{"hp":[5,"Life"],"bag":[["a","b"],"Held"],"o":{"k":[]}}'),
        ("{{get_message_variable::stat_data.hp[0]}} {{get_message_variable::stat_data.hp[1]}}", "5 Life"),
        (
            "{{get_message_variable::stat_data.bag[0]}} {{get_message_variable::stat_data.bag[0][1]}}",
            '["a","b"] b',
        ),
        ("{{get_message_variable::stat_data.no}} {{format_message_variable::stat_data.hp.no}}", "null null"),
        ("x:\n  {{format_message_variable::stat_data.bag}}", "x:\n  - - a\n    - b\n  - Held"),
        ("{{char}}: {{format_message_variable::stat_data.hp}}", "Ann: - 5\n     - Life"),
    ],
)
def test_the_two_macros_print_the_state_as_mvu_holds_it(runtime, text, wanted):
    session = runtime.create_session(card(MVU, "hp: [5, Life]\nbag: [[a, b], Held]\no: {k: [], $x: 1}"))
    assert expand(session, text) == wanted


TEXT = st.text("a1 :#-'\"\n[{.?|茶\t", max_size=5) | st.sampled_from(["null", "true", "1e3", "---", "0x1F"])
TREES = st.recursive(
    TEXT | st.none() | st.booleans() | st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@given(TREES)
def test_the_formatted_state_is_yaml_that_reads_back_the_same(tree):
    with punchcard.open(embedder=None) as runtime:
        session = runtime.create_session(card(ZOD), state={"it": tree})
        assert YAML(typ="safe", pure=True).load(expand(session, WHOLE)) == {"it": tree}


@pytest.mark.parametrize("preset", ["roleplay", "classic"])
@pytest.mark.parametrize(("code", "least", "most"), [(MVU, 5, 9), ("", 1, 2)])
def test_an_mvu_cards_lore_takes_the_room_that_is_left(runtime, preset, code, least, most):
    entries = [{"content": f"Fact {number}:" + " word" * 100} for number in range(20)]
    session = runtime.create_session(card(code, "", *entries, description=" big" * 150), preset=preset)
    session.append("user", "Go on.")
    prompt = session.render(budget=1000)
    assert least <= prompt.text.count("Fact") <= most and prompt.tokens <= 1000


@pytest.mark.parametrize("code", [MVU, ""])
def test_an_mvu_cards_keys_match_inside_words(runtime, code):
    session = runtime.create_session(card(code, "", {"keys": ["mill"], "content": "It is red."}))
    session.append("user", "The windmills?")
    assert ("It is red." in session.render().text) == bool(code)


def test_the_state_is_printed_once_and_the_placeholder_never(runtime):
    entry = {"content": f"{WHOLE}\nEnd with:\n<StatusPlaceHolderImpl/>"}
    session = runtime.create_session(
        card(ZOD, "gold: 71", entry, first_mes="Hi.\n\n<StatusPlaceHolderImpl/>")
    )
    text = session.render().text
    assert text.count("gold: 71") == 1 and "StatusPlaceHolder" not in text
    assert "gold: 71" in runtime.create_session(card(ZOD, "gold: 71")).render().text


@pytest.mark.parametrize("preset", PRESETS)
def test_a_cards_scripts_run_under_every_preset_before_the_scan(runtime, preset):
    scripts = [
        regex("/<hud>.*?</hud>/g", "", promptOnly=True),
        regex("/cold/", "warm", promptOnly=True, placement=[5]),
    ]
    entries = [{"keys": ["dragon"], "content": "It sleeps."}, {"content": "The hall is cold."}]
    session = runtime.create_session(card("", "", *entries, regex=scripts), preset=preset)
    session.append("assistant", "Come in.<hud>dragon: far</hud>")
    text = session.render().text
    assert "hall is warm" in text and "<hud>" not in text and "It sleeps." not in text
    text = session.render(options={"card_scripts": False}).text
    assert "hall is cold" in text and "<hud>" in text and "It sleeps." in text


def test_a_script_sets_variables_from_the_oldest_message_on_and_keeps_a_secret_one_secret(runtime):
    ann = card("", regex=[regex(r"/<hp>(\d+)<\/hp>/g", "{{setvar::hp::$1}}", promptOnly=True)])
    session = runtime.create_session([ann, {"name": "Bo"}], user="Kai")
    for hp in (3, 9, 3):
        session.append("assistant", f"Ow.<hp>{hp}</hp>")
    session.append("user", "Psst.<hp>1</hp>", access=WHISPER)
    session.append("assistant", "Mm.", prompt=session.render())
    assert variables(session) == {"hp": "1"}
    assert dict(session.punchcards(actor="Bo").vars) == {"hp": "3"}


def test_display_runs_the_scripts_for_the_player_with_the_state_of_that_turn(runtime):
    scripts = [
        regex(
            "<StatusPlaceHolderImpl/>",
            "<b>{{get_message_variable::stat_data}}</b>",
            markdownOnly=True,
            maxDepth=1,
        ),
        regex("/Ow/", "Ouch"),
        regex("/Ouch/", "never shown", promptOnly=True),
    ]
    secret = {"plan": {"$value": "flee", "$meta": {"access": {"scope": "private", "owner": "Ann"}}}}
    ann = card(ZOD, "hp: 5", regex=scripts, first_mes="<StatusPlaceHolderImpl/>\nHi.")
    session = runtime.create_session(ann, state=secret)
    greeting = session.head
    assert (greeting.display_text, session.display()) == ("Hi.", '<b>{"hp":5}</b>\nHi.')
    session.append("assistant", "Ow {{setvar::a::1}}. _.add('hp', -1);")
    assert session.display() == 'Ouch {{setvar::a::1}}.\n\n<b>{"hp":4}</b>'
    assert session.display(greeting.id) == '<b>{"hp":5}</b>\nHi.'
    session.append("user", "Ow.")
    change = session.apply([{"op": "replace", "path": "/hp", "value": 1}])
    assert (session.display(greeting.id), session.display()) == ("Hi.", "Ouch.")
    with pytest.raises(punchcard.NotFoundError):
        session.display(change.id)


def test_display_uses_the_presets_scripts_and_then_the_speakers_cards(runtime):
    preset = {"prompts": [], "extensions": {"regex_scripts": [regex("/cat/", "owl", markdownOnly=True)]}}
    bo = {**card("", regex=[regex("/owl/", "{{char}}'s fox", markdownOnly=True)]), "name": "Bo"}
    session = runtime.create_session([{"name": "Ann"}, bo], preset=preset)
    turns = [session.append("assistant", "A cat.", speaker=name) for name in ("Ann", "Bo")]
    assert [session.display(turn.id) for turn in turns] == ["A owl.", "A Bo's fox."]
    assert "owl" not in json.dumps(session.render().messages)
