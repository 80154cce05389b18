"""``session.reply``: a model's turn, streamed and then stored."""

import asyncio
import threading
from datetime import datetime
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import punchcard
from tests.turn.pictures import call

CAST = [{"name": "Bo"}, {"name": "Ann"}]
PAY = "<UpdateVariable>\n_.add('gold', -1); // paid\n</UpdateVariable>"
PARTS = [
    *(
        "Hello",
        "a_",
        "3 < 4",
        " ",
        "\n",
        "\n\n",
        "<b>",
        "_",
        ";",
        "// why",
        "_.set('a', ",
        "')'",
        "1)",
        "'",
        "茶😀",
    ),
    *("<think>", "</think>", "[THINK]", "[/THINK]", "<Analysis>", "</analysis >", "<<", ">>"),
    *("<|channel|>analysis<|message|>", "<|end|>", "<|start|>assistant", "<|channel|>final<|message|>"),
    *(
        "<UpdateVariable>",
        "</UpdateVariable>",
        "<JSONPatch>",
        "</JSONPatch>",
        "[",
        "[]",
        "<initvar>",
        "</initvar>",
    ),
    *("<update>", "</update>", "<VariableUpdate>", "</VariableUpdate>", "<StatusPlaceHolderImpl/>"),
    *('<Event type="x">', "</Event>", "<event/>", '<Event type="pro', "<Upda"),
    *('<Remember about="Kai">', "</Remember>", '<Remember about="K', "<Remem"),
    *("_.add('gold', 1);", "_.add('gold', 1)", "_.map(x)", PAY, "```", "```json\n", "`", "Bo:", "Bo", "**"),
]
REPLIES = st.lists(st.sampled_from(PARTS) | st.text(max_size=3), max_size=12).map("".join)
CUTS = st.lists(st.integers(0, 200), max_size=30) | st.just(range(200))


def start(runtime, **options):
    preset = {"source": "{% history %}", "reasoning": [["<<", ">>"]], "memory": {"consolidate": False}}
    session = runtime.create_session(CAST, user="Kai", state={"gold": 10}, **{"preset": preset, **options})
    session.append("user", "Well?")
    return session


@pytest.fixture
def session(runtime):
    return start(runtime)


def gold(session):
    return session.punchcards().state.gold


def play(session, text, cuts=range(500), **options):
    """Gives the reply, and what each ``feed`` and then ``finish`` gave."""
    with session.reply(**options) as reply:
        shown = [reply.feed(text[a:b]) for a, b in pairwise([0, *sorted(cuts), None])]
        shown.append(reply.finish())
    return reply, shown


@settings(max_examples=settings().max_examples * 10)
@given(text=REPLIES, cuts=CUTS)
def test_for_any_reply_and_any_cuts_the_stream_is_the_display_text_and_the_state_a_whole_appends(
    runtime, text, cuts
):
    whole, streamed = start(runtime), start(runtime)
    expected = whole.append("assistant", text)
    reply, shown = play(streamed, text, cuts)
    if reply.showed_reasoning:
        assert "".join(shown).endswith(expected.display_text) and expected.reasoning
    else:
        assert "".join(shown) == expected.display_text
    for name in ("text", "display_text", "reasoning", "changes", "rejected"):
        assert getattr(reply.turn, name) == getattr(expected, name)
    assert gold(streamed) == gold(whole)
    assert [each.summary for each in streamed.events.where()] == [
        each.summary for each in whole.events.where()
    ]


@pytest.mark.parametrize("mark", ["</think>", "</UpdateVariable>", ">>", r"</think>\n"])
def test_a_mark_inside_a_commands_argument_ends_nothing_in_the_stream(session, mark):
    reply, shown = play(session, f"Hm. <UpdateVariable>_.set('gold', 'a {mark} b');</UpdateVariable> Done.")
    assert "".join(shown) == reply.turn.display_text == "Hm. Done." and not reply.showed_reasoning
    assert not shown[-1]


@pytest.mark.parametrize("tag", ["Event", "Remember"])
def test_the_end_of_a_closing_tag_is_no_part_of_a_mark(session, tag):
    reply, shown = play(session, f"Hm. <{tag}>It fell.</{tag}>> Done.")
    assert "".join(shown) == reply.turn.display_text == "Hm. > Done."


@settings(max_examples=settings().max_examples * 4)
@given(thought=REPLIES, text=REPLIES, cuts=CUTS)
def test_reasoning_that_the_template_opened_is_never_shown(runtime, thought, text, cuts):
    reply, shown = play(start(runtime), f"zanzibar {thought}</think>{text}", cuts, reasoning="open")
    assert "zanzibar" not in "".join(shown) + reply.turn.display_text and "zanzibar" in reply.turn.reasoning
    assert reply.showed_reasoning or "".join(shown) == reply.turn.display_text


@given(first=REPLIES, rest=REPLIES, cuts=CUTS)
def test_a_continuation_streams_what_is_new_of_the_joined_message(runtime, first, rest, cuts):
    session = start(runtime)
    before = session.append("assistant", f"It was {first}.").display_text
    reply, shown = play(session, rest, cuts, mode="continue")
    if not reply.showed_reasoning and reply.turn.display_text.startswith(before):
        assert before + "".join(shown) == reply.turn.display_text
    assert [turn.role for turn in session.history()] == ["user", "assistant"]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"She nods.\n\n```\n{PAY}\n```\n", "She nods."),
        (
            "She nods.\n```json\n<JSONPatch>[{op: 'delta', path: 'gold', value: -1}]</JSONPatch>\n```\nBye.",
            "She nods.\nBye.",
        ),
        (f"She nods.\n```xml\n{PAY}", "She nods."),
        (f"```\nhp 3\n```\n{PAY}\n```\nmp 4\n```", "```\nhp 3\n```\n```\nmp 4\n```"),
        (f"```\nhp 3\n{PAY}\n```", "```\nhp 3\n```"),
        (f'She nods. {PAY}\n<Event type="promise" partic', "She nods."),
        (f'She nods. {PAY}\n<Event type="promise">Bo swore to', "She nods."),
        (f"Bo: Bo: She nods. {PAY}", "She nods."),
        (f"<think>Hm.</think>\n**Bo:** She nods. {PAY}", "She nods."),
        (f"Bo nods. Bo: yes. {PAY}", "Bo nods. Bo: yes."),
    ],
)
def test_what_models_leave_around_their_updates_is_not_shown(session, text, shown):
    reply, pieces = play(session, text)
    assert ("".join(pieces), reply.turn.display_text, gold(session)) == (shown, shown, 9)
    assert f"Bo: {shown}" in [each["content"] for each in session.render(actor="Ann").messages]


@pytest.mark.parametrize(
    "hidden", ["<think>Hm, <b>.</think>", PAY, "_.add('gold', 1); // paid\n", "[THINK]Hm.[/THINK]"]
)
def test_the_text_around_a_hidden_part_is_not_held_back(session, hidden):
    _, (*during, end) = play(session, f"Is 3 < 4, <i>sir_</i>? {hidden} Yes.")
    assert ("".join(during).split(), end) == (["Is", "3", "<", "4,", "<i>sir_</i>?", "Yes."], "")


def test_the_story_follows_long_reasoning_at_once(session):
    with session.reply() as reply:
        assert not "".join(map(reply.feed, ["<think>", *["Is a > b?\n"] * 20_000, "</think>"]))
        assert reply.feed("Yes.") == "Yes."


def test_a_character_split_between_chunks_is_whole(session):
    with session.reply() as reply:
        assert reply.feed("A\ud83d") + reply.feed("\ude00") == "A😀"
    assert reply.turn.text == "A😀"


def test_nothing_is_stored_after_an_exception_or_when_nothing_was_fed(session):
    old = session.append("assistant", f"First. {PAY}")
    for mode in ("normal", "regenerate", "continue"):
        with pytest.raises(ConnectionError), session.reply(mode=mode) as reply:
            reply.feed(f"Half {PAY}")
            raise ConnectionError
        with session.reply(mode=mode) as unused:
            pass
        assert (session.head, reply.turn, unused.turn, gold(session)) == (old, None, None, 9)
    with pytest.raises(punchcard.UsageError, match="finished"):
        reply.feed("more")


def test_regenerating_makes_a_swipe_by_the_same_speaker_and_as_secret(session):
    secret = {"scope": "private", "owner": "Ann"}
    old = session.append("assistant", f"First. {PAY}", speaker="Ann", access=secret)
    reply, _ = play(session, "Second.", mode="regenerate")
    assert "First." not in reply.prompt.text and gold(session) == 10
    assert (reply.turn.parent, reply.turn.speaker, reply.turn.access) == (old.parent, "Ann", old.access)
    session.append("user", "And?")
    with pytest.raises(punchcard.NotFoundError, match="regenerate"):
        session.reply(mode="regenerate")


@pytest.mark.parametrize("mode", ["normal", "regenerate"])
def test_a_reply_to_a_story_that_has_moved_on_is_a_conflict(session, mode):
    session.append("assistant", "First.")
    with pytest.raises(punchcard.ConflictError), session.reply(mode=mode) as reply:
        reply.feed("Late.")
        moved = session.append("user", "Never mind.")
    assert session.head == moved


def test_impersonating_stores_the_users_words_and_runs_nothing(session):
    reply, shown = play(session, f"<think>Hm.</think>Kai: I pay. {PAY}", mode="impersonate")
    assert ("".join(shown), reply.turn.text, reply.turn.role, gold(session)) == (
        "I pay.",
        "I pay.",
        "user",
        10,
    )


@pytest.mark.parametrize("answer", [" smiles.", "Bo looks up and smiles."])
def test_a_prefill_starts_the_reply_once_even_if_the_server_echoes_it(session, answer):
    reply, shown = play(session, answer, prefill="Bo looks up and ")
    assert reply.prompt.to_openai()["messages"][-1] == {"role": "assistant", "content": "Bo looks up and"}
    assert "".join(shown) == reply.turn.text == "Bo looks up and smiles."
    reply, shown = play(session, answer, prefill="Bo looks up and", keep_prefill=False, mode="regenerate")
    assert "".join(shown) == reply.turn.text == " smiles."


def test_a_presets_prefill_may_open_the_reasoning(runtime):
    session = start(
        runtime, preset={"source": '{% history %}{% message "assistant" %}<think>{% endmessage %}'}
    )
    reply, shown = play(session, "Hm.</think>Yes.")
    assert ("".join(shown), reply.turn.reasoning) == ("Yes.", "Hm.")


def test_openai_chunks_are_read_with_their_reasoning_and_their_calls(session):
    deltas = [
        {"role": "assistant", "content": None, "reasoning_content": "A die"},
        {
            "content": [
                {"type": "thinking", "thinking": [{"type": "text", "text": ", then."}]},
                {"type": "text", "text": "Wait."},
            ]
        },
        {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "roll", "arguments": '{"si'}}]},
        {"tool_calls": [{"index": 0, "function": {"arguments": 'des": 20}'}}]},
        {"tool_calls": [{"index": 0, **call("b")}]},
    ]
    with session.reply() as reply:
        chunks = [
            *({"choices": [{"index": 0, "delta": delta}]} for delta in deltas),
            {"choices": [], "usage": {}},
        ]
        assert "".join(map(reply.feed_openai, chunks)) == "Wait."
    assert (reply.turn.reasoning, reply.turn.tool_calls) == ("A die, then.", [call("a"), call("b")])


def test_a_reply_past_the_limit_is_refused_as_it_streams():
    with punchcard.open(embedder=None, limits={"message_bytes": 100}) as runtime:
        session = start(runtime)
        with pytest.raises(punchcard.LimitError, match="message_bytes"), session.reply() as reply:
            while True:
                reply.feed("on and ")
        assert session.head.role == "user"


def test_async_with_never_waits_for_the_store_on_the_event_loop():
    threads = []

    def clock():
        threads.append(threading.current_thread())
        return datetime.now().astimezone()

    async def turn(session):
        async with session.reply() as reply:
            shown = reply.feed(f"She nods. {PAY} Bye") + reply.finish()
        return shown, reply.turn

    with punchcard.open(embedder=None, clock=clock) as runtime:
        session = start(runtime)
        threads.clear()
        shown, stored = asyncio.run(turn(session))
        # The clock is read once to render and once to commit.
        assert len(threads) >= 2 and threading.main_thread() not in threads
        assert (shown, stored, gold(session)) == ("She nods. Bye", session.head, 9)


def test_an_edit_can_keep_a_replys_hidden_parts(session):
    turn = session.append(
        "assistant", f'<think>Hm.</think>She nods.\n{PAY}\n<Event type="deal">Kai paid.</Event>'
    )
    edited = session.edit(turn.id, "She bows.", keep_updates=True)
    assert (edited.display_text, edited.reasoning, gold(session)) == ("She bows.", "Hm.", 9)
    assert [event.summary for event in session.events.where()] == ["Kai paid."]
    assert session.edit(edited.id, "She bows.") and gold(session) == 10


@given(text=REPLIES)
def test_keeping_updates_replaces_exactly_what_is_displayed(runtime, text):
    session = start(runtime)
    turn = session.append("assistant", text)
    edited = session.edit(turn.id, "Other words.", keep_updates=True)
    assert (edited.display_text, edited.changes) == ("Other words.", turn.changes)


def group_with_secrets(runtime):
    session = runtime.create_session([{"name": "Ann"}, {"name": "Bo"}], user="Kai", state={"gold": 10})
    session.append("system", "A heron.", access={"scope": "private", "owner": "Ann"})
    session.append("user", "An owl.", access={"scope": "private", "owner": "Kai"})
    return session


@pytest.mark.parametrize("mode", ["regenerate", "continue"])
def test_the_narrator_is_given_no_characters_secret_to_go_on_with(runtime, mode):
    session = group_with_secrets(runtime)
    play(session, "Rain", actor=punchcard.NARRATOR)
    reply, _ = play(session, " falls.", mode=mode)
    assert reply.turn.speaker == "Narrator" and "heron" not in reply.prompt.text


def test_the_user_is_impersonated_with_what_the_user_knows(runtime):
    reply, _ = play(group_with_secrets(runtime), "I wave.", mode="impersonate")
    assert (reply.turn.speaker, "owl" in reply.prompt.text, "heron" in reply.prompt.text) == (
        "Kai",
        True,
        False,
    )


@pytest.mark.parametrize(
    ("role", "earlier", "rest", "reasoning", "whole", "gold"),
    [
        ("user", "I open the", "<think>plan</think> door. _.add('gold', 1);", None, "I open the door.", 10),
        ("assistant", "<think>plan", "She nods. _.add('gold', 1);", None, "She nods.", 11),
        ("assistant", "She _.add('gold', 1);", "plan</think> nods.", "open", "She nods.", 11),
        ("assistant", "She", " nods. _.add('gold', 1);", "open", "She nods.", 11),
        ("assistant", "She nods.", "Ann: Then she goes.", None, "She nods. Then she goes.", 10),
    ],
)
def test_a_continuation_is_read_as_the_model_meant_it(runtime, role, earlier, rest, reasoning, whole, gold):
    session = group_with_secrets(runtime)
    before = session.append(role, earlier).display_text
    reply, shown = play(session, rest, mode="continue", reasoning=reasoning)
    assert before + "".join(shown) == reply.turn.display_text == whole
    assert session.punchcards().state.gold == gold and "plan" not in session.render().text


def test_reasoning_that_a_continuation_never_opened_leaves_the_first_part_alone(runtime):
    session = group_with_secrets(runtime)
    session.append("assistant", "She _.add('gold', 1);")
    turn = session.append("assistant", "a</think>b</think> nods.", prompt=session.render(mode="continue"))
    assert (turn.display_text, turn.reasoning, session.punchcards().state.gold) == ("She nods.", "ab", 11)


def test_a_tools_result_is_not_continued(runtime):
    session = group_with_secrets(runtime)
    session.append("assistant", "", tool_calls=[{"id": "a", "function": {"name": "roll"}}])
    session.append("tool", "17")
    with pytest.raises(punchcard.UsageError, match="cannot be continued"):
        session.reply(mode="continue")


def test_open_reasoning_that_the_server_sends_apart_leaves_the_text_shown(runtime):
    with group_with_secrets(runtime).reply(reasoning="open") as reply:
        reply.feed_reasoning("Hm.")
        assert reply.feed("Hello.") == "Hello."


def test_an_alternative_takes_no_later_message_off_the_path(runtime):
    session = group_with_secrets(runtime)
    other = session.reply().alternative()
    session.append("user", "Wait.")
    with pytest.raises(punchcard.ConflictError), other:
        other.feed("Late.")
    assert session.head.text == "Wait."
