from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

import punchcard
from tests.macros.recorded import expand, preset_of, variables

NOW = datetime(2031, 3, 9, 15, 4, 5, 67_000, tzinfo=timezone(timedelta(hours=1)))
STATE = {"hp": [12, "0 is dead"], "door": False, "party": {"bag": ["map", "rope", "lamp"], "code": "007"}}


@pytest.fixture(scope="module")
def story():
    with punchcard.open(embedder=None, clock=lambda: NOW) as runtime:
        yield runtime.create_session({"name": "Maren"}, user="Tobin", state=STATE, variables={"gold": "6"})


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("{{getvar::hp}} {{.hp}} {{getvar::party.bag[1]}} {{getvar::party.code}}", "12 12 rope 007"),
        ("{{getvar::party.bag}}|{{getvar::party.none}}|{{getvar::a..[}}", '["map","rope","lamp"]||'),
        (
            "{{.hp < 20}} {{.hp ?? 1}} {{if .door}}open{{else}}shut{{/if}} {{hasvar::hp}}",
            "true 12 shut false",
        ),
        ("{{setvar::hp::3}}{{.hp}} {{get_message_variable::hp}} [{{$hp}}]", "3 12 []"),
        ("{{get_message_variable::stat_data.hp[0]}} {{getvar::stat_data.party.bag.2}}", "12 lamp"),
        ("{{format_message_variable::stat_data.party.bag}}", "- map\n- rope\n- lamp"),
    ],
)
def test_macros_read_the_state_where_no_variable_has_the_name(story, text, wanted):
    assert expand(story, text) == wanted


def test_macros_cannot_read_a_node_that_is_hidden_from_the_actor(runtime):
    state = {"vault": {"$meta": {"access": {"scope": "private", "owner": "Bo"}}, "code": 4417}}
    session = runtime.create_session([{"name": "Ann"}, {"name": "Bo"}], state=state)
    preset = preset_of("{{getvar::vault.code}} {{get_message_variable::stat_data}}")
    assert "4417" not in session.render(preset=preset, actor="Ann").text
    assert session.render(preset=preset, actor="Bo").text.count("4417") == 2


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (
            "{{? 1 + 2 * 3}} {{? (1+2)*3}} {{? 2^3^2}} {{? -2^2}} {{? 7 % 4 / 2}} {{calc::8-2-1}}",
            "7 9 512 -4 1.5 5",
        ),
        ("{{? $gold*2 >= 12}}{{? {{getvar::gold}}=5}}{{? !0 & (0 | 1)}}{{? $none}}", "1010"),
        ("{{equal::{{user}}::Tobin}}{{equal::1::1.0}}{{notequal::a::b}}{{greater::10::9}}", "1011"),
        ("{{#if {{? $gold > 9}}}}rich{{:else}} poor{{/}}|{{#if_pure 1}} a {{/if_pure}}", " poor| a "),
        (
            "{{? 1/0}} {{? 1 +}} {{? (1}} {{? 9^9^9}} {{? 1 2}}",
            "{{? 1/0}} {{? 1 +}} {{? (1}} {{? 9^9^9}} {{? 1 2}}",
        ),
    ],
)
def test_risu_conditions_and_sums_work(story, text, wanted):
    assert expand(story, text) == wanted


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("{{time}}|{{time::UTC+2}}|{{time_UTC-5}}|{{isotime}}", "3:04 PM|4:04 PM|9:04 AM|15:04"),
        ("{{date}}|{{isodate}}|{{weekday}}", "March 9, 2031|2031-03-09|Sunday"),
        ("{{datetimeformat ddd Do MMM [at] HH:mm:ss.SSS Z}}", "Sun 9th Mar at 15:04:05.067 +01:00"),
        (
            "{{datetimeformat::llll|L|YY Q DDDD w W hh a}}",
            "Sun, Mar 9, 2031 3:04 PM|03/09/2031|31 1 068 11 10 03 pm",
        ),
    ],
)
def test_time_comes_from_the_runtimes_clock(story, text, wanted):
    assert expand(story, text) == wanted


def test_idle_time_runs_from_the_users_message_before_the_newest():
    with punchcard.open(embedder=None, clock=lambda: NOW) as runtime:
        session = runtime.create_session({"name": "Maren"})
        for role, hours in [("user", 3), ("assistant", 2), ("user", 0)]:
            session.append(role, "Hm.", at=NOW - timedelta(hours=hours))
        assert expand(session, "{{idle_duration}}") == "3 hours"


def test_group_macros_name_who_is_in_the_scene(runtime):
    session = runtime.create_session([{"name": "Ann"}, {"name": "Bo"}, {"name": "Cy"}])
    session.leave("Cy")
    assert session.render(preset=preset_of("{{group}}|{{notChar}}"), actor="Bo").text == "Ann, Bo|Ann."


@pytest.mark.parametrize("preset", ["roleplay", "classic"])
@pytest.mark.parametrize("place", ["description", "note", "lore"])
def test_summary_tells_of_what_left_the_window_wherever_it_is_asked_for(runtime, preset, place):
    texts = {"description": "", "note": "", "lore": "", place: "So far: {{summary}}{{addvar::runs::1}}"}
    session = runtime.create_session(
        {"name": "Maren", "description": texts["description"]},
        note={"text": texts["note"]},
        lorebooks=[{"entries": {"0": {"constant": True, "content": texts["lore"]}}}],
        preset=preset,
    )
    for day in range(40):
        session.append("user", f"On day {day} we rowed to the far island and mended the old nets there. " * 4)
    session.consolidate()
    prompt = session.render(budget=2000)
    assert f"So far: {next(iter(prompt.punchcards.summaries))}" in prompt.text
    session.append("assistant", "Mm.", prompt=prompt)
    assert variables(session) == {"runs": 1}


def test_nested_choices_give_one_item_and_run_only_its_branch(runtime):
    session = runtime.create_session({"name": "Maren"})
    a, b, c = (f"{name}{{{{setvar::{name}::1}}}}" for name in "abc")
    for text in ("{{random::%s::{{random::%s::%s}}}}", "{{random:%s, {{random:%s,%s}}}}"):
        seen = set()
        for seed in range(25):
            prompt = session.render(preset=preset_of(text % (a, b, c)), seed=seed)
            session.append("assistant", "Mm.", prompt=prompt)
            assert [f"{name}." for name in variables(session)] == [prompt.text]
            session.swipe()
            seen.add(prompt.text)
        assert seen == {"a.", "b.", "c."}


def test_pick_holds_for_the_story_and_random_and_roll_for_the_turn(runtime):
    numbers = "::".join(map(str, range(500)))
    text = (
        f"{{{{pick::{numbers}}}}} {{{{pick::{numbers}}}}}|{{{{random::{numbers}}}}}|{{{{roll:2d300+1000}}}}"
    )
    session = runtime.create_session({"name": "Maren"}, seed=1)
    turns = []
    for _ in range(6):
        session.append("user", "Again.")
        assert expand(session, text) == expand(session, text)
        turns.append(expand(session, text).split("|"))
    picks, draws, rolls = map(set, zip(*turns, strict=True))
    assert len(picks) == 1 and len(set(turns[0][0].split())) == 2
    assert len(draws) > 1 and len(rolls) > 1 and all(1002 <= int(total) <= 1600 for total in rolls)
    assert expand(runtime.create_session({"name": "Maren"}, seed=2), text).split("|")[0] not in picks


def test_unknown_macros_stay_and_are_named_once(story):
    text = "{{simTracker}} {{#each list}}{{user}}{{/each}} {{simTracker::x}} {{...}}"
    prompt = story.render(preset=preset_of(text))
    assert prompt.text == text.replace("{{user}}", "Tobin") + "."
    assert prompt.trace.warnings == ["unknown macros were left as text: simTracker, each"]


@pytest.mark.parametrize(
    "text",
    [
        "{{space::99999999999}}",
        "{{.a = xx}}" + "{{.a += {{.a}}}}" * 60,
        "{{setvarkey::a::9999999999::x}}",
        "{{roll:99999999d6}}",
        "{{reverse::" * 5000 + "}}" * 5000,
        "{{if 1}}" * 5000 + "{{/if}}" * 5000,
    ],
    ids=["blanks", "doubling", "list", "dice", "arguments", "blocks"],
)
def test_a_runaway_text_is_refused(story, text):
    with pytest.raises(punchcard.LimitError):
        expand(story, text)


@pytest.mark.parametrize(
    "piece", ["{{", "{{a ", "{{/if}}", "{{if 1}}", "{{ ", "{{.a", "{{a.", "\n", " ", "::"]
)
def test_malformed_text_is_read_in_one_pass_and_left_alone(story, piece):
    text = "{{" + piece * 30_000 + "!"
    assert expand(story, "{{trim}}." + text) == "." + text


SIGNS = "{{ {{ }} }} { } :: : / // # ! ? . $ , \\ = += ?? 0 1 a <user> \0 \ud800 {{/if}}"
NAMES = "else setvar getvarkey setvarkey addvar random pick trim space timeDiff greeting"
PIECES = st.sampled_from([*SIGNS.split(), *NAMES.split(), "if ", "\n"])


@given(
    st.lists(st.lists(PIECES, max_size=6).map(lambda some: "{{" + "".join(some) + "}}") | PIECES, max_size=20)
)
def test_any_text_expands_the_same_twice_and_keeps_what_is_around_it(story, pieces):
    text = "A" + "".join(pieces) + "Z"
    result = expand(story, text)
    assert result == expand(story, text) and result[0] + result[-1] == "AZ"
