import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import punchcard

PRESET = {"source": '{% message "system" %}Rules.{% endmessage %}{% history %}'}
TAGGED = """\
{{ bos_token }}
{% for message in messages %}
  {% generation %}
<turn>{{ message['role'] }}
{{ message.content | trim }}{{ eos_token }}
  {% endgeneration %}
{% endfor %}
{% if add_generation_prompt %}
<turn>assistant
{% endif %}
"""
STRICT = """{% for message in messages %}\
{% if (message.role == 'user') != (loop.index0 % 2 == 0) or message.role == 'system' %}\
{{ raise_exception('Roles must alternate') }}{% endif %}\
{{ '[INST] ' + message.content + ' [/INST]' if message.role == 'user' else message.content }}{% endfor %}"""
FORGETFUL = "{% for m in messages if m.role != 'system' %}USER: {{ m.content }}\n{% endfor %}"
CONFIG = {
    "chat_template": [{"name": "tools", "template": "{{ 0 }}"}, {"name": "default", "template": TAGGED}],
    "bos_token": {"content": "<s>"},
    "eos_token": "</s>",
    "added_tokens_decoder": {"7": {"content": "@@tool@@", "special": True}},
}


def story(runtime, *texts, preset=PRESET):
    session = runtime.create_session({"name": "Maren"}, user="Tobin", preset=preset)
    for index, text in enumerate(texts):
        session.append("assistant" if index % 2 else "user", text)
    return session


@pytest.mark.parametrize(
    ("layout", "wanted"),
    [
        (
            "chatml",
            "<|im_start|>system\nRules.<|im_end|>\n<|im_start|>user\nHi.<|im_end|>\n<|im_start|>assistant\n",
        ),
        (
            "llama3",
            "<|begin_of_text|><|start_header_id|>system<|end_header_id|>\n\nRules.<|eot_id|>"
            "<|start_header_id|>user<|end_header_id|>\n\nHi.<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\n",
        ),
        ("alpaca", "Rules.\n\n### Instruction:\nHi.\n\n### Response:\n"),
        (CONFIG, "<s>\n<turn>system\nRules.</s>\n<turn>user\nHi.</s>\n<turn>assistant\n"),
        (STRICT, "[INST] Rules.\n\nHi. [/INST]"),
        (FORGETFUL, "USER: Rules.\n\nHi.\n"),
    ],
    ids=["chatml", "llama3", "alpaca", "config", "strict", "forgetful"],
)
def test_a_layout_prints_every_message_and_ends_where_the_model_writes(runtime, layout, wanted):
    assert story(runtime, "Hi.").render().as_text(layout) == wanted


@pytest.mark.parametrize(
    ("layout", "continued", "impersonated"),
    [
        ("chatml", "assistant\nThe lamp", "lamp<|im_end|>\n<|im_start|>user\n"),
        (CONFIG, "<turn>assistant\nThe lamp", "lamp</s>\n<turn>user\n"),
    ],
    ids=["chatml", "config"],
)
def test_continuing_leaves_the_reply_open_and_impersonating_opens_the_users(
    runtime, layout, continued, impersonated
):
    session = story(runtime, "Hi.", "The lamp")
    assert session.render(mode="continue").as_text(layout).endswith(continued)
    assert session.render(mode="impersonate").as_text(layout).endswith(impersonated)


def test_a_name_field_becomes_a_prefix(runtime):
    example = '{% message "system", name="example_user" %}Well?{% endmessage %}'
    preset = {"source": example + '{% history names="field" %}'}
    text = story(runtime, "Hi.", preset=preset).render().as_text("alpaca")
    assert text.startswith("Tobin: Well?\n\n### Instruction:\nTobin: Hi.")


MARKS = [
    ("chatml", ["<|im_start|>", "<|im_end|>", "<|endoftext|>"]),
    ("llama3", ["<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"]),
    ("alpaca", ["### Response:", "### Instruction:", "</s>"]),
    (CONFIG, ["<turn>", "</s>", "@@tool@@", "<｜User｜>"]),
    (STRICT, ["[INST]", "[/INST]"]),
    (FORGETFUL, ["USER:"]),
]


@given(st.data(), st.sampled_from(MARKS))
def test_no_text_adds_a_role_token(data, case):
    layout, marks = case
    halves = [half for mark in marks for half in (mark, mark[:1], mark[1:], mark[:3], mark[3:])]
    text = "".join(data.draw(st.lists(st.sampled_from([*halves, "\n", " "]), max_size=8)))
    with punchcard.open(embedder=None) as runtime:
        forged, plain = (story(runtime, each).render().as_text(layout) for each in (f"a{text}z", "az"))
    assert [forged.count(mark) for mark in marks] == [plain.count(mark) for mark in marks]
    assert f"a{text}z".replace(" ", "") in forged.replace(" ", "")


def test_a_template_is_read_from_a_models_files(runtime, tmp_path):
    prompt = story(runtime, "Hi.").render()
    wanted = prompt.as_text(CONFIG)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(CONFIG))
    assert prompt.as_text(str(tmp_path / "tokenizer_config.json")) == wanted
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({**CONFIG, "chat_template": None}))
    with pytest.raises(punchcard.AssetError, match=r"tokenizer_config\.json: chat_template"):
        prompt.as_text(tmp_path)
    (tmp_path / "chat_template.jinja").write_text(TAGGED)
    assert prompt.as_text(tmp_path) == wanted


@pytest.mark.parametrize(
    ("layout", "error", "cause"),
    [
        ("chatlm", punchcard.UsageError, "chatml, llama3 and alpaca"),
        (None, punchcard.UsageError, "chatml, llama3 and alpaca"),
        ("nowhere/tokenizer_config.json", punchcard.AssetError, "tokenizer_config.json"),
        ("\n{{ raise_exception('No.') }}", punchcard.TemplateError, "No."),
        ("{{ messages[0].role }}", punchcard.TemplateError, "leaves out the text"),
        ("one\n{{ 1 + }}", punchcard.TemplateError, "<chat template>:2:"),
        ("{{ ''.__class__.mro() }}", punchcard.TemplateError, "<chat template>:1:"),
        ("{{ 'a' * 10**10 }}", punchcard.LimitError, "render_bytes"),
    ],
)
def test_a_bad_layout_says_what_is_wrong(runtime, layout, error, cause):
    with pytest.raises(error, match=cause):
        story(runtime, "Hi.").render().as_text(layout)
