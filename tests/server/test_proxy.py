import json
import threading
import time

import openai
import pytest

from punchcard.server import Upstream
from tests.postgres import free_port
from tests.server.serving import DONE, chunk, serving, spend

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
    [[], [b"data: {broken\n\n"], [b'data: {"error": "busy"}\n\n', DONE], [chunk(finish="error"), DONE]],
)
def test_a_broken_answer_leaves_the_story_as_it_was(ask, session, model, ending):
    model.script.append([f"Half {spend(5)} a rep", *ending])
    with pytest.raises(openai.APIError, match="nothing was stored"):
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


def test_a_tool_call_is_passed_on_and_only_the_reply_is_stored(client, session, model):
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "type": "function"}]}
    model.script.append([json.dumps({"choices": [{"message": call}]}).encode()])
    messages = [{"role": "user", "content": "Roll."}]
    messages.append(
        client.post(PATH, json={"model": session.id, "messages": messages}).json()["choices"][0]["message"]
    )
    assert shown(session) == [GREETING]
    messages.append({"role": "tool", "tool_call_id": "1", "content": "6"})
    client.post(PATH, json={"model": session.id, "messages": messages})
    assert model.requests[1]["messages"][-2:] == [call, messages[-1]]
    assert shown(session) == [GREETING, "Roll.", "Reply 2."]
