import json
from datetime import UTC, datetime

import pytest

import punchcard
from punchcard import AssetError, LimitError
from tests.exchange.chats import CARD, chat, reply, state, texts, update, user

TALK = chat(reply("门还没锁。"), user("那我进来啦。"), reply("你来得正好。"))
BELL = {"uid": 7, "key": ["bell"], "content": "The bell is cracked.", "sticky": 6}
RINGING = {"sticky": {"Coast.7": {"hash": 1, "start": 2, "end": 8}}}


def test_messages_keep_their_roles_names_and_times_and_the_card_adds_no_greeting(runtime):
    narration = {"name": "System", "is_system": "", "mes": "Thunder.", "extra": {"type": "narrator"}}
    file = chat(
        reply("Hello.", send_date=1682107320000), user("Hi."), narration, user("Oops.", is_system=True)
    )
    session = runtime.import_chat(file, CARD)
    assert [(turn.role, turn.speaker, turn.hidden) for turn in session.history()] == [
        ("assistant", "Maren", False),
        ("user", "Tobin", False),
        ("system", "System", False),
        ("user", "Tobin", True),
    ]
    assert {turn.at for turn in session.history()} == {datetime(2023, 4, 21, 20, 2, tzinfo=UTC)}
    assert session.render_string("{{ user }}: {{ history | map(attribute='text') | join(' ') }}") == (
        "Tobin: Hello. Hi. Thunder."
    )


def test_each_swipe_is_a_branch_with_its_own_state(runtime):
    swipes = [update("_.add('hp', -3)"), update("_.add('hp', -1)"), "Nothing."]
    file = chat(user("Jump."), reply(swipes[1], swipes=swipes, swipe_id=1), reply(update("_.add('hp', -5)")))
    session = runtime.import_chat(file, CARD, state={"hp": 10})
    jump = next(session.history())
    assert [state(session, turn.id)["hp"] for turn in session.children(jump.id)] == [7, 9, 10]
    assert state(session) == {"hp": 4}


def test_the_state_starts_from_the_book_and_the_chosen_greeting_alone(runtime):
    book = {"entries": [{"comment": "[InitVar]", "content": "hp: 10", "enabled": False}]}
    greetings = ["<initvar>era: war</initvar>", "<initvar>hp: 3</initvar>"]
    file = chat(reply(greetings[1], swipes=greetings, swipe_id=1), user("Hi."), reply(greetings[0]))
    assert state(runtime.import_chat(file, {**CARD, "character_book": book})) == {"hp": 3}


@pytest.mark.parametrize(
    ("fields", "branches", "shown"),
    [
        ({"mes": "Edited", "swipes": ["A", "B"], "swipe_id": 1}, ["A", "Edited"], "Edited"),
        ({"mes": "B", "swipes": ["A", "B"]}, ["A", "B"], "B"),
        ({"mes": "C", "swipes": ["A", "B"], "swipe_id": 2}, ["A", "B", "C"], "C"),
        ({"mes": "A", "swipes": ["A", None], "swipe_id": -1}, ["A", ""], "A"),
        ({"mes": None, "swipes": ["A", "B"], "swipe_id": "1"}, ["A", "B"], "B"),
        ({"mes": {"message": "A"}, "swipes": []}, ["A"], "A"),
    ],
)
def test_mes_is_trusted_and_no_swipe_is_lost(runtime, fields, branches, shown):
    session = runtime.import_chat(chat(fields), CARD)
    assert [turn.text for turn in session.children(session.head.parent)] == branches
    assert session.head.text == shown


def test_variables_the_note_and_overrides_come_along_unless_options_say_otherwise(runtime):
    note = {"note_prompt": "Be brief.", "note_depth": 0, "note_role": 1}
    file = chat(user("Hi."), variables={"mood": "calm", "day": 1}, scenario="Dawn.", **note)
    source = (
        "{{ user }} {{ vars.mood }} {{ vars.day }} {{ note.text }} {{ note.role }} {{ character.scenario }}"
    )
    assert runtime.import_chat(file, CARD).render_string(source) == "Tobin calm 1 Be brief. user Dawn."
    options = {"variables": {"day": 2}, "note": "Go on.", "patches": {"character.scenario": "Dusk."}}
    session = runtime.import_chat(file, CARD, user="Kai", **options)
    assert session.render_string(source) == "Kai calm 2 Go on. system Dusk."


def test_a_note_that_was_switched_off_stays_out(runtime):
    session = runtime.import_chat(chat(user("Hi."), note_prompt="Be brief.", note_interval=0), CARD)
    assert "Be brief." not in session.render().text


def test_in_a_group_each_reply_updates_its_own_speaker(runtime, caplog):
    file = chat(
        user("Hi."), reply(update("_.set('character.scenario', 'Wet.')"), name="Ivo"), reply("!", name="Gull")
    )
    session = runtime.import_chat(file, [CARD, {"name": "Ivo"}])
    assert session.render_string("{{ characters.Maren.scenario }}|{{ characters.Ivo.scenario }}") == "|Wet."
    assert session.head.speaker == "Gull"
    assert "no card was given for Gull" in caplog.text


@pytest.mark.parametrize("name", ["Coast", "Renamed", ""])
def test_sticky_lore_holds_on_until_its_end_and_goes_with_its_reply(runtime, name):
    file = chat(
        reply("Hello."), user("A bell!"), reply("Yes."), user("Tea?"), reply("No."), timedWorldInfo=RINGING
    )
    session = runtime.import_chat(file, CARD, lorebooks=[{"name": name, "entries": {"7": BELL}}])
    held = []
    for _ in range(3):
        session.append("user", "And then?")
        held.append(session.render_string("{{ lore.active | length }}"))
    assert held == ["1", "1", "0"]
    session.checkout(list(session.history())[1].id)
    for _ in range(3):
        session.append("user", "And then?")
    assert session.render_string("{{ lore.active | length }}") == "0"


def test_what_could_not_be_carried_over_is_reported(runtime, caplog):
    file = chat(user("Hi."), reply(update("_.add('gold', 1)")), timedWorldInfo=RINGING, world_info="Harbour")
    assert runtime.import_chat(file, CARD).head.rejected
    for words in ("effect of Coast.7", "lorebook 'Harbour'", "did not apply: 1"):
        assert words in caplog.text


@pytest.mark.parametrize(
    "file",
    [
        *(TALK.decode().encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "gbk")),
        TALK.replace(b"\n", b"\r\n\r\n") + b"\r\n",
        TALK.replace(b"\n", b"\r"),
        TALK.replace(b'"}', b'",}'),
        TALK.replace(b"true", b'"true"').replace(b"false", b'"false"'),
        TALK.partition(b"\n")[2],
        b"```jsonl\n// mine\n" + TALK + b"\n```",
        json.dumps([json.loads(line) for line in TALK.splitlines()], indent=2).encode(),
    ],
    ids=range(11),
)
def test_a_chat_reads_the_same_however_it_was_saved(runtime, file):
    turns = [(turn.role, turn.text) for turn in runtime.import_chat(file, CARD).history()]
    assert turns == [("assistant", "门还没锁。"), ("user", "那我进来啦。"), ("assistant", "你来得正好。")]


def test_only_real_line_breaks_end_a_message(runtime):
    assert texts(runtime.import_chat(chat(user("a\u2028b\x85c\0")), CARD)) == ["a\u2028b\x85c\0"]


@pytest.mark.parametrize("lost", range(1, 8))
def test_a_last_line_that_is_cut_off_is_left_out_with_a_warning(runtime, caplog, lost):
    assert len(texts(runtime.import_chat(TALK[:-lost], CARD))) == 2
    assert "line 4: the last line is cut off" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TALK.replace('啦。"}'.encode(), b""), "line 3: the JSON is cut off"),
        (chat(user("Hi."), user(["a"])), "line 3: mes: must be text, not a list"),
        (chat(user("Hi.", is_user="maybe")), "line 2: is_user: must be true or false"),
        (chat(user("Hi."), reply("Hi.", name="a\0b")), "message 2: speaker"),
        (chat({"role": "user", "content": "Hi."}), "line 2: is not a SillyTavern message"),
        (json.dumps(CARD, indent=1).encode(), "is a character card, not a chat"),
        (b'{"punchcard_save": 1}', "is a saved story, not a chat"),
        (b"\n", "holds no chat"),
    ],
    ids=range(8),
)
def test_a_damaged_chat_names_its_place_and_writes_nothing(runtime, tmp_path, content, message):
    (tmp_path / "old.jsonl").write_bytes(content)
    with pytest.raises(AssetError, match=rf"old\.jsonl: {message}"):
        runtime.import_chat(tmp_path / "old.jsonl", CARD)
    assert runtime.sessions() == []


@pytest.mark.parametrize("limit", ["message_bytes", "save_bytes"])
def test_limits_hold_for_a_chat(limit):
    with (
        punchcard.open(embedder=None, limits={limit: 100}) as runtime,
        pytest.raises(LimitError, match=limit),
    ):
        runtime.import_chat(chat(user("灯" * 40)), CARD)


def test_a_long_import_reports_progress_and_can_be_stopped_with_nothing_left(runtime):
    file = chat(*[user("Again."), reply(update("_.add('n', 1)"))] * 125)

    def stop(done, total):
        if done >= 200:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        runtime.import_chat(file, CARD, id="long", state={"n": 50}, progress=stop)
    reports = []
    session = runtime.import_chat(
        file, CARD, id="long", state={"n": 0}, progress=lambda *told: reports.append(told)
    )
    assert reports == [(0, 250), (100, 250), (200, 250), (250, 250)]
    assert state(session) == {"n": 125}


def test_real_chats_keep_every_message(runtime, shared):
    for sample in json.loads((shared / "samples/manifest.json").read_text(encoding="utf-8")):
        if sample["kind"] == "chat":
            session = runtime.import_chat(shared / "samples" / sample["file"], CARD)
            assert len(texts(session)) == sample["expect"]["messages"]
