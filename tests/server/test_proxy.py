import http.client
import json
import socket
import threading
import time

import openai
import pytest

from punchcard._story.writer import Writer
from punchcard.server import Upstream
from tests.postgres import free_port
from tests.server.serving import CARD, DONE, STATE, MockModel, chunk, serving, spend
from tests.turn.pictures import ROLL, call, picture, words

GREETING = "Welcome to the mill, Kai."
PATH = "/v1/chat/completions"


@pytest.fixture(scope="module")
def api(served):
    with openai.OpenAI(base_url=f"{served[2].base_url}/v1", api_key="client-secret", max_retries=0) as api:
        yield api


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def ask(request, api, session, model):
    """Takes texts that alternate up to the user's last, and gives the reply."""

    def ask(*texts, **options):
        roles = ["user", "assistant"] * len(texts)
        messages = [{"role": role, "content": text} for role, text in zip(roles, texts[::-1], strict=False)]
        options = {"model": session.id, "messages": messages[::-1], "stream": request.param, **options}
        answer = api.chat.completions.create(**options)
        if request.param:
            return "".join(each.choices[0].delta.content or "" for each in answer)
        return answer.choices[0].message.content

    return ask


def user(content):
    return {"role": "user", "content": content}


def bot(content, **flags):
    return {"role": "assistant", "content": content, **flags}


def system(content):
    return {"role": "system", "content": content}


def shown(session):
    return [turn.display_text for turn in session.history()]


def gold(session):
    return session.punchcards().state.to_display()["gold"]


def test_the_openai_client_plays_regenerates_edits_and_deletes(ask, session, model):
    assert ask(GREETING, "Flour?") == "Reply 1."
    assert "A miller." in model.prompt
    assert ask(GREETING, "Flour?", "Reply 1.", "Salt?") == "Reply 2."
    assert gold(session) == 8
    assert ask(GREETING, "Flour?", "Reply 1.", "Salt?") == "Reply 3."
    assert "Reply 2." not in model.prompt
    assert [each.display_text for each in session.children(session.head.parent)] == ["Reply 2.", "Reply 3."]
    assert ask(GREETING, "Oats?", "Reply 1.", "Salt?", "Reply 3.", "Eggs?") == "Reply 4."
    assert shown(session) == [GREETING, "Oats?", "Reply 1.", "Salt?", "Reply 3.", "Eggs?", "Reply 4."]
    assert gold(session) == 7
    ask(GREETING, "Salt?", "Reply 3.", "Eggs?")
    assert (shown(session), gold(session)) == ([GREETING, "Salt?", "Reply 3.", "Eggs?", "Reply 5."], 8)


def test_parameters_pass_but_not_the_model_the_key_or_the_clients_prompt(ask, model):
    messages = [{"role": "system", "content": "Be a pirate."}, {"role": "user", "content": "Hi."}]
    ask(messages=messages, temperature=0.3, extra_body={"min_p": 0.1, "models": ["other"]})
    sent = model.requests[0]
    assert (sent["model"], sent["temperature"], sent["min_p"], "models" in sent) == ("real", 0.3, 0.1, False)
    assert model.headers[0]["Authorization"] == "Bearer upstream-secret"
    assert "pirate" not in model.prompt


def test_a_first_request_starts_its_session(ask, api, served, session):
    ask("Hello.", model=f"tally:{session.id}", extra_headers={"X-Punchcard-User": "Zo%C3%AB"})
    started = served[0].session(f"tally:{session.id}")
    assert [turn.speaker for turn in started.history()] == ["Tally", "Zoë", "Tally"]
    ask("Hello.", model="tally", extra_headers={"X-Punchcard-Session": session.id})
    assert session.head.display_text == "Reply 2."
    assert {started.id, "maren"} <= {each.id for each in api.models.list()}
    assert [api.models.retrieve(id).id for id in (session.id, "maren:new")] == [session.id, "maren:new"]
    with pytest.raises(openai.NotFoundError):
        api.models.retrieve("gpt-4")
    with pytest.raises(openai.NotFoundError, match="CARD:ANYTHING"):
        ask("Hello.", model="gpt-4")


@pytest.mark.parametrize(("theirs", "ours"), [(400, 400), (429, 429), (401, 502), (500, 502), (302, 502)])
def test_an_upstream_error_leaves_the_story_as_it_was(ask, session, model, theirs, ours):
    model.script.append(theirs)
    with pytest.raises(openai.APIStatusError) as raised:
        ask(GREETING, "Flour?")
    assert raised.value.status_code == ours
    assert "upstream-secret" not in raised.value.response.text
    assert shown(session) == [GREETING]
    ask(GREETING, "Flour?")
    assert len(session.children(1)) == 1


@pytest.mark.parametrize(
    "ending",
    [
        [],
        [b"data: {broken\n\n"],
        [b'data: {"error": "busy"}\n\n', DONE],
        [chunk(finish="error"), DONE],
        [b'error: {"code": 500, "message": "busy"}\n\n', DONE],
        [b'event: error\r\ndata: {"code": 503}\r\n\r\n', DONE],
        [b"event: error\n\n", DONE],
    ],
)
def test_a_broken_answer_leaves_the_story_as_it_was(ask, session, model, ending):
    model.script.append([f"Half {spend(5)} a rep", *ending])
    with pytest.raises(openai.APIError, match="no reply was stored"):
        ask(GREETING, "Flour?")
    assert (shown(session), gold(session)) == ([GREETING], 10)


@pytest.mark.parametrize(
    "members",
    [
        '"messages": [{"role": "user", "content": 5}]',
        '"messages": [{"role": "tool", "content": NaN}]',
        '"messages": [], "top_p": 1e999',
    ],
)
def test_a_malformed_request_never_reaches_the_upstream(client, session, model, members):
    body = f'{{"model": "{session.id}", {members}}}'
    response = client.post(PATH, content=body, headers={"Content-Type": "application/json"})
    assert (response.status_code, model.requests) == (422, [])


def test_an_upstream_that_is_down_is_a_bad_gateway(runtime):
    with serving(runtime, upstream=Upstream(f"http://127.0.0.1:{free_port()}", "real")) as client:
        assert client.post(PATH, json={"model": "maren", "messages": []}).status_code == 502


def test_text_streams_at_once_and_a_client_that_leaves_stores_nothing(client, session, model):
    go_on = threading.Event()
    model.script.append(["Well, <Upd", go_on, "ate", chunk(finish="stop"), DONE])
    body = {"model": session.id, "messages": [{"role": "user", "content": "Hi."}], "stream": True}
    with client.stream("POST", PATH, json=body) as response:
        assert json.loads(next(response.iter_lines())[5:])["choices"][0]["delta"] == {"content": "Well,"}
    for _ in range(6000):
        if 'outcome="abandoned"' in client.get("/metrics").text:
            break
        time.sleep(0.05)
    else:
        pytest.fail("the upstream was never let go")
    go_on.set()
    assert shown(session) == [GREETING]


def test_odd_streams_are_read_whole(api, session, model):
    model.script.append([b": waiting\r\n\r\n", "A\u2028\ud83d", "\ude00 <thi", DONE])
    stream = api.chat.completions.create(model=session.id, messages=[], stream=True)
    assert [each.choices[0].finish_reason for each in stream][-1] == "stop"
    assert session.head.text == "A\u2028😀 <thi"


def test_several_choices_become_swipes(api, session, model):
    model.script.append([chunk("One.", "stop"), chunk(f"Two. {spend(2)}", "stop", 1), DONE])
    stream = api.chat.completions.create(model=session.id, messages=[], stream=True, n=2)
    assert [each.choices[0].delta.content for each in stream] == ["One.", "Two."]
    assert (session.head.text, len(session.children(1))) == ("One.", 2)


def test_a_last_message_of_the_assistants_is_continued(ask, session, model):
    model.script += [f"It was {spend(1)}", " a dark night."]
    ask(GREETING, "Tell me.")
    messages = [{"role": "user", "content": "Tell me."}, {"role": "assistant", "content": "It was"}]
    assert ask(messages=[*messages, {"role": "system", "content": "Go on."}]) == " a dark night."
    assert (shown(session)[1:], gold(session)) == (["Tell me.", "It was a dark night."], 9)


def test_a_tool_round_is_stored_with_the_text_and_updates_that_came_with_it(client, session, model):
    called = {"role": "assistant", "content": f"She slips. {spend(3)}", "tool_calls": [call("1")]}
    model.script.append([json.dumps({"choices": [{"message": called}]}).encode()])
    body = {"model": session.id, "messages": [user("Jump!")], "tools": [ROLL]}
    body["messages"].append(client.post(PATH, json=body).json()["choices"][0]["message"])
    assert body["messages"][-1] == {**called, "content": "She slips."}
    body["messages"].append({"role": "tool", "tool_call_id": "1", "content": [words("6")]})
    for _ in range(2):
        client.post(PATH, json=body)
    assert model.requests[2]["messages"][-2:] == [
        called,
        {"role": "tool", "tool_call_id": "1", "content": "6"},
    ]
    assert model.requests[2]["tools"] == [ROLL]
    assert (shown(session), gold(session)) == ([GREETING, "Jump!", "She slips.", "", "Reply 3."], 6)
    assert len(session.children(session.head.parent)) == 2
    body["messages"] += [bot("Reply 3."), user("Again!")]
    client.post(PATH, json=body)
    assert shown(session)[2:] == ["She slips.", "", "Reply 3.", "Again!", "Reply 4."]


def test_a_streamed_call_that_the_client_drops_is_swiped(api, session, model):
    delta = {"choices": [{"index": 0, "delta": {"tool_calls": [{"index": 0, **call("1")}]}}]}
    model.script.append([f"data: {json.dumps(delta)}\n\n".encode(), chunk(finish="tool_calls"), DONE])
    stream = api.chat.completions.create(model=session.id, messages=[user("Roll.")], stream=True)
    assert next(iter(list(stream))).choices[0].delta.tool_calls[0].id == session.head.tool_calls[0]["id"]
    api.chat.completions.create(model=session.id, messages=[user("Roll.")])
    assert shown(session) == [GREETING, "Roll.", "Reply 2."]


@pytest.mark.parametrize("prompt", ["Stay in character.", "[Stay in character.]"])
@pytest.mark.parametrize("prefill", [[], [{"role": "assistant", "content": "Understood:", "prefix": True}]])
def test_a_clients_prompts_after_the_chat_are_told_apart_from_it(ask, session, model, prompt, prefill):
    chat = [bot(GREETING)]
    for number, text in enumerate(["Flour?", "Go on.", "Go on.", None, "Salt?"]):
        chat += [user(text)] if text else []
        for _ in range(1 + (number == 2)):
            reply = ask(messages=[*chat, user(prompt), *prefill])
        chat.append(bot(reply))
        sent = model.requests[-1]["messages"]
        assert (text or "Go on.") in model.prompt and (sent[-1:] == prefill or not prefill)
        # With nothing to tell it by, a bare prompt passes for the player's until it comes again.
        if number:
            assert shown(session) == [message["content"].removeprefix("Understood:") for message in chat]
            assert prompt not in model.prompt
    assert gold(session) == 5


def test_a_reply_that_the_client_has_joined_to_the_last_becomes_one_with_it(ask, session):
    ask(GREETING, "Flour?")
    ask(messages=[user("Flour?"), bot("Reply 1.")])
    assert shown(session)[-2:] == ["Reply 1.", "Reply 2."]
    ask(messages=[user("Flour?"), bot("Reply 1.\nReply 2."), user("Salt?")])
    assert [text.split() for text in shown(session)[-4:]] == [
        ["Flour?"],
        ["Reply", "1.", "Reply", "2."],
        ["Salt?"],
        ["Reply", "3."],
    ]
    assert gold(session) == 7


@pytest.mark.parametrize("role", ["system", "user"])
def test_a_reply_moved_behind_the_clients_last_prompts_is_continued(ask, session, role):
    after = {"role": role, "content": "[Be vivid.]"}
    ask(messages=[bot(GREETING), user("Flour?"), after])
    ask(messages=[bot(GREETING), user("Flour?"), after, bot("Reply 1.")])
    assert [" ".join(text.split()) for text in shown(session)] == [GREETING, "Flour?", "Reply 1. Reply 2."]
    ask(messages=[bot(GREETING), user("Flour?"), bot("Reply 1. Reply 2."), after])
    assert (len(shown(session)), gold(session)) == (4, 7)


def test_a_line_whose_reply_was_deleted_stays_the_players(ask, session):
    ask(GREETING, "Flour?")
    chat = [bot(GREETING), user("Flour?"), bot("Reply 1."), user("I knock.")]
    ask(messages=chat)
    ask(messages=[*chat, user("I go in.")])
    assert shown(session)[-3:] == ["I knock.", "I go in.", "Reply 3."]


def test_the_same_words_with_another_picture_are_another_message(ask, session, model):
    for url in ("https://example.org/cat.png", "https://example.org/dog.png", "https://example.org/dog.png"):
        parts = [{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": {"url": url}}]
        ask(messages=[bot(GREETING), user(parts)])
        assert str(model.requests[-1]).count(".png") == str(model.requests[-1]).count(url) == 1
    assert len(session.children(session.head.parent)) == 2


def test_rounds_of_tools_with_one_id_are_stored_once_each(client, session, model):
    chat = [user("Roll twice.")]
    for number in (1, 2):
        call = {"id": "call_0", "type": "function", "function": {"name": "roll", "arguments": "{}"}}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        model.script.append(
            (200, {"choices": [{"index": 0, "finish_reason": "tool_calls", "message": message}]})
        )
        client.post(PATH, json={"model": session.id, "messages": chat})
        chat += [message, {"role": "tool", "tool_call_id": "call_0", "content": str(number)}]
    client.post(PATH, json={"model": session.id, "messages": chat})
    assert [turn.text for turn in session.history()][2:-1] == ["", "1", "", "2"]


def test_two_messages_in_a_row_are_both_the_players(ask, session):
    ask(GREETING, "Flour?")
    ask(messages=[user("Flour?"), bot("Reply 1."), user("Wait."), user("[Whispers.]")])
    assert shown(session)[-3:] == ["Wait.", "[Whispers.]", "Reply 2."]


@pytest.mark.parametrize("answer", [" smiles.", "Ann looks up and smiles."])
def test_a_prefill_stays_last_with_its_flags_and_is_never_doubled(ask, session, model, answer):
    model.script.append(answer)
    prefill = bot("Ann looks up and", partial=True)
    assert ask(messages=[user("Hi."), prefill]) == " smiles."
    assert (model.requests[0]["messages"][-1], session.head.text) == (prefill, "Ann looks up and smiles.")


@pytest.mark.parametrize(
    ("ending", "joined"),
    [
        ([bot("Reply 1.")], None),
        ([bot("Reply 1."), system("Continue the story in the present tense.")], None),
        ([bot("Reply 1. ")], "Reply 1. More."),
        ([bot("Reply 1.\n\n")], "Reply 1.\n\nMore."),
        ([bot("Reply 1.", prefix=True)], "Reply 1.More."),
        ([bot("Reply 1."), system("[Continue your last message.]")], "Reply 1. More."),
    ],
)
def test_a_last_reply_is_continued_only_when_the_client_means_that(ask, session, model, ending, joined):
    model.script += [f"{spend(1)}Reply 1.", f"More. {spend(2)}"]
    ask(GREETING, "Flour?")
    assert ask(messages=[user("Flour?"), *ending]).strip() == "More."
    assert (shown(session)[2:], gold(session)) == ([joined] if joined else ["Reply 1.", "More."], 7)


def test_in_a_group_the_one_who_is_asked_answers(served, client, model):
    session = served[0].create_session([{"name": "Ann"}, {"name": "Bo"}, {"name": "Cy"}], state=STATE)
    chat = [user("Well?")]
    for nudge, speaker in (("Cy speaks now.", "Cy"), ("Bo speaks now.", "Bo"), ("Be brief.", "Ann")):
        answer = client.post(PATH, json={"model": session.id, "messages": [*chat, system(nudge)]}).json()
        chat.append(bot(f"{speaker}: {answer['choices'][0]['message']['content']}"))
        assert session.head.speaker == speaker
    assert (shown(session), gold(session)) == (["Well?", "Reply 1.", "Reply 2.", "Reply 3."], 7)


def test_a_picture_alone_is_a_message(ask, session, model):
    ask(messages=[bot(GREETING), user([picture()])])
    ask(messages=[bot(GREETING), user([picture()]), bot("Reply 1."), user("And?")])
    assert shown(session) == [GREETING, "", "Reply 1.", "And?", "Reply 2."]
    assert json.dumps(model.requests[-1]).count(picture()["image_url"]["url"]) == 1


@pytest.mark.parametrize(("mended", "coins"), [("Bo walks out of the front door.", 59), ("No.", 60)])
def test_editing_the_last_reply_replays_what_followed_it(served, client, model, mended, coins):
    session = served[0].create_session([{"name": "Ann"}, {"name": "Bo"}], state=STATE)
    model.script += [f"Bo walks out of the door. {spend(1)}", "Hm."]
    client.post(PATH, json={"model": session.id, "messages": [user("Hello.")]})
    session.apply([{"op": "increment", "path": "/gold", "value": 50}])
    session.leave("Bo")
    client.post(
        PATH, json={"model": session.id, "messages": [user("Hello."), bot(mended), user("It is 4417.")]}
    )
    assert (shown(session)[1], gold(session)) == (mended, coins) and "4417" not in session.render(
        actor="Bo"
    ).text


def test_input_goes_through_triage_once(served, client, model):
    rule = {"match": "^tips", "ops": [{"op": "increment", "path": "/gold", "value": 100}]}
    session = served[0].create_session(CARD, state=STATE, preset={"extends": "roleplay", "triage": [rule]})
    chat = [user("tips her")]
    for more in ([], [], [bot("Reply 2."), user("tips her")], [bot("Reply 3."), user("Flour?")]):
        chat += more
        client.post(PATH, json={"model": session.id, "messages": chat})
    assert (shown(session)[1:], gold(session)) == (["Reply 2.", "Reply 3.", "Flour?", "Reply 4."], 207)
    assert "tips her" in json.dumps(model.requests[2])


def test_content_as_parts_is_read_with_its_reasoning(client, session, model):
    content = [{"type": "thinking", "thinking": [words("Be brief.")]}, words("Evening.")]
    model.script.append([json.dumps({"choices": [{"message": {"content": content}}]}).encode()])
    answer = client.post(PATH, json={"model": session.id, "messages": [user("Hi.")]}).json()
    assert (answer["choices"][0]["message"]["content"], session.head.reasoning) == ("Evening.", "Be brief.")


def test_reasoning_that_reached_a_client_does_not_come_back_as_speech(ask, session, model):
    model.script.append("The code is 4417.</think>Evening.")
    ask(GREETING, "Hi.", ask(GREETING, "Hi."), "And?")
    assert shown(session)[2] == "Evening." and "4417" not in model.prompt


def test_the_operator_can_say_that_replies_begin_inside_their_reasoning(runtime):
    with (
        MockModel() as model,
        serving(runtime, upstream=Upstream(model.url, "m", reasoning="open")) as client,
    ):
        model.script.append("The code is 4417.</think>Evening.")
        assert "4417" not in client.post(PATH, json={"model": "maren", "messages": [], "stream": True}).text
    assert runtime.session("maren").head.display_text == "Evening."


@pytest.mark.parametrize(
    ("status", "body", "ours", "code"),
    [
        (
            400,
            {"error": {"message": "too long", "code": "context_length_exceeded"}},
            400,
            "context_length_exceeded",
        ),
        (
            400,
            {"error": {"code": 400, "message": "too long", "type": "exceed_context_size_error"}},
            400,
            "context_length_exceeded",
        ),
        (
            500,
            {"object": "error", "message": "too long for the maximum context length"},
            400,
            "context_length_exceeded",
        ),
        (
            429,
            {"error": {"message": "too long a queue", "code": "rate_limit_exceeded"}},
            429,
            "rate_limit_exceeded",
        ),
        (503, "loading took too long", 502, "upstream"),
    ],
)
def test_the_operator_sees_why_the_upstream_failed_and_the_client_gets_a_code(
    ask, model, caplog, status, body, ours, code
):
    model.script.append((status, body))
    with pytest.raises(openai.APIStatusError) as raised:
        ask(GREETING, "Flour?")
    assert (raised.value.status_code, raised.value.code) == (ours, code)
    assert ("too long" in raised.value.response.text) == (ours != 502)
    assert any("too long" in getattr(record, "facts", {}).get("detail", "") for record in caplog.records)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_hangs_up_before_the_answer_stops_the_upstream(runtime, stream):
    with socket.create_server(("127.0.0.1", 0)) as model:
        model.settimeout(120)
        upstream = Upstream(f"http://127.0.0.1:{model.getsockname()[1]}/v1", "m")
        with serving(runtime, upstream=upstream) as client:
            caller = http.client.HTTPConnection("127.0.0.1", client.base_url.port)
            body = json.dumps({"model": "maren", "messages": [], "stream": stream})
            caller.request("POST", PATH, body, {"Content-Type": "application/json"})
            with model.accept()[0] as call:
                call.settimeout(60)
                assert call.recv(4) == b"POST"
                caller.close()
                # Only a closed connection ends this.
                assert b"HTTP/1.1" in b"".join(iter(lambda: call.recv(65536), b""))


def test_a_loopback_upstream_is_called_directly_and_may_time_out(runtime, monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    with MockModel() as model:
        with serving(runtime, upstream=Upstream(model.url, "m")) as client:
            assert client.post(PATH, json={"model": "maren", "messages": []}).status_code == 200
        model.script.append([stalled := threading.Event()])
        with serving(runtime, upstream=Upstream(model.url, "m", timeout=0.2)) as client:
            assert client.post(PATH, json={"model": "maren", "messages": []}).status_code == 504
        stalled.set()


def test_a_clients_edits_far_back_are_prepared_with_no_lock_held(ask, session, monkeypatch):
    texts = [GREETING]
    for number in range(15):
        texts += [f"Is sack {number} full of flour?", f"Sack {number} is full to the brim."]
        session.append("user", texts[-2])
        session.append("assistant", f"{texts[-1]}\n{spend(1)}")
    add, under_the_lock = Writer.add, []

    def adding(writer, *arguments):
        under_the_lock.append(writer.timeline.db.is_writing)
        return add(writer, *arguments)

    monkeypatch.setattr(Writer, "add", adding)
    texts[3] = "Is sack 1 full of oats?"
    del texts[7:9]
    answer = ask(*texts, "More?")
    assert (shown(session), gold(session)) == ([*texts, "More?", answer], -5)
    assert sum(under_the_lock) == 2 and len(under_the_lock) > 50
