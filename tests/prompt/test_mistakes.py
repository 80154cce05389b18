"""What a newcomer gets wrong is put right, or explained."""

import copy
from datetime import UTC, datetime

import pytest

import punchcard

ANN = {"name": "Ann"}


@pytest.mark.parametrize(
    "arguments",
    [
        {"paths": [5]},
        {"paths": 5},
        {"clock": datetime(2020, 1, 1, tzinfo=UTC)},
        {"limits": {"render_seconds": "5"}},
        {"tokenizer": str.split},
    ],
)
def test_a_wrong_argument_of_open_is_named(arguments):
    with (
        pytest.raises(punchcard.UsageError, match=f"^{next(iter(arguments))}: "),
        punchcard.open(embedder=None, **arguments) as runtime,
    ):
        runtime.create_session(ANN).render()


def test_an_estimate_of_tokens_is_rounded_up():
    with punchcard.open(embedder=None, paths=None, tokenizer=lambda text: len(text) / 4) as runtime:
        assert runtime.create_session(ANN, preset={"source": "12345"}).render().tokens == 2 + 4


@pytest.mark.parametrize("name", ["~\ud800", "a\0b"])
def test_a_name_that_no_file_can_have_is_not_found(name):
    with pytest.raises(punchcard.NotFoundError):
        punchcard.load_card(name)


@pytest.mark.parametrize(
    ("preset", "name"),
    [({"template": "roleplay"}, "roleplay"), ({"source": "{% extends 'rpg.j2' %}"}, "rpg")],
)
def test_a_shipped_template_without_its_preset_is_warned_of(preset, name):
    (warning,) = punchcard.load_preset(preset).warnings
    assert warning.endswith(f"add 'extends: {name}'")
    assert not punchcard.load_preset({**preset, "extends": name}).warnings
    assert not punchcard.load_preset({"source": "{% include options.which %}"}).warnings


def test_a_template_is_not_taken_for_broken_json(tmp_path):
    (tmp_path / "mine.j2").write_text("{% history %}")
    with pytest.raises(punchcard.AssetError, match="is a template, not a preset"):
        punchcard.load_preset(tmp_path / "mine.j2")


@pytest.mark.parametrize("key", ["dept", "world_info_depth"])
def test_a_misspelt_setting_gets_a_hint(key):
    with pytest.raises(punchcard.AssetError, match="did you mean 'depth'"):
        punchcard.load_preset({"lore": {key: 3}})


def test_a_bad_roll_gives_its_line_and_a_pick_of_nothing_prints_nothing(runtime):
    session = runtime.create_session(ANN)
    assert session.render_string("{{ pick(state.missing) }}") == ""
    with pytest.raises(punchcard.TemplateError, match=":2: 'x' is not a dice formula"):
        session.render_string("\n{{ roll('x') }}")


def test_a_user_with_the_cards_name_is_not_impersonated(runtime):
    session = runtime.create_session(ANN, user="Ann")
    session.append("user", "Hello.")
    assert session.render().messages[-1] == {"role": "user", "content": "Hello."}
    assert copy.deepcopy(session.punchcards().user) == "Ann"


@pytest.mark.parametrize("step", ["none", 1, 3])
def test_an_empty_reply_does_not_cost_the_message_before_it_its_place(runtime, step):
    source = "{% message 'system', priority=1 %}{{ 'filler ' * 60 }}{% endmessage %}{% history step=STEP %}"
    session = runtime.create_session(ANN, preset={"source": source.replace("STEP", str(step))})
    session.append("user", "old " * 60)
    session.append("user", "new " * 60)
    session.append("assistant", "")
    assert session.render(budget=100).text == "new " * 60
    with pytest.raises(punchcard.BudgetError, match="the newest message"):
        session.render(budget=50)


@pytest.mark.parametrize(
    ("data", "what"),
    [
        ({"first_mes": "Hi."}, "card"),
        ({"entries": {}}, "lorebook"),
        ({"temp": 1, "rep_pen": 1}, "sampler settings"),
    ],
)
def test_another_kind_of_file_given_as_the_preset_is_named(data, what):
    with pytest.raises(punchcard.AssetError, match=what):
        punchcard.load_preset(data)


@pytest.mark.parametrize(("style", "place"), [("|", ("p.yaml", 5)), (">", ("p.yaml (source)", 2))])
def test_a_folded_source_does_not_claim_the_lines_of_its_file(runtime, tmp_path, style, place):
    (tmp_path / "p.yaml").write_text(f"budget: 900\nsource: {style}\n  a\n\n  {{{{ 1 + }}}}\n")
    with pytest.raises(punchcard.TemplateError) as raised:
        runtime.create_session(ANN, preset=tmp_path / "p.yaml").render()
    assert (raised.value.file, raised.value.line) == place


def test_a_misspelt_field_of_meta_is_warned_of(runtime, caplog):
    meta = {"acess": {"scope": "private", "owner": "Bo"}, "colour": "red"}
    runtime.create_session(ANN, state={"vault": [{"$meta": meta, "code": 1}]})
    assert caplog.messages == ["$meta.acess is not a field, and is read as 'access'"]
