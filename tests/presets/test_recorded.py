import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import punchcard
from punchcard.cli.app import app
from tests.macros.recorded import load_cases, open_story

# In these Punchcard follows the card specification, gives a missing field its default, or drops a blank.
DIFFERING = ("book-import", "order-oddities", "blank-message")
CASES = load_cases(Path(__file__).with_name("cases"), differing=DIFFERING)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_a_preset_gives_the_prompt_that_sillytavern_sent(runtime, case):
    prompt = open_story(runtime, case, preset=case["preset"]).render(mode=case.get("type", "normal"))
    assert prompt.messages == case["expect"]
    assert prompt.tokens <= prompt.trace.budget


@pytest.mark.parametrize("case", CASES[::2], ids=lambda case: case["id"])
def test_an_imported_preset_gives_the_same_prompt(runtime, tmp_path, case):
    (tmp_path / "mine.json").write_text(json.dumps(case["preset"]))
    assert (
        CliRunner().invoke(app, ["import", str(tmp_path / "mine.json"), "-o", str(tmp_path)]).exit_code == 0
    )
    (tmp_path / "mine.json").unlink()
    assert not punchcard.load_preset(tmp_path / "mine.yaml").warnings
    session = open_story(runtime, case, preset=tmp_path / "mine.yaml")
    assert session.render(mode=case.get("type", "normal")).messages == case["expect"]


@pytest.mark.parametrize("mode", ["normal", "continue", "impersonate"])
@pytest.mark.parametrize("name", ["basic", "examples", "card-overrides", "injection-same-depth"])
def test_classic_is_what_a_preset_with_no_settings_gives(runtime, name, mode):
    session = open_story(runtime, next(case for case in CASES if case["id"] == name))
    classic = session.render(preset="classic", mode=mode)
    assert classic.messages == session.render(preset={"prompts": []}, mode=mode).messages
    assert not classic.trace.warnings
