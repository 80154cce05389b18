import pytest

import punchcard
from punchcard import PresetDraft


def test_a_render_error_is_told_as_it_is(runtime):
    with PresetDraft(runtime, "a.yaml", {"a.yaml": "extends: rpg\nbudget: 50"}) as draft:
        with pytest.raises(punchcard.BudgetError) as caught:
            runtime.create_session("maren").render(preset=draft.read())
        assert draft.locate(caught.value).message == str(caught.value)


def test_its_own_files_give_the_same_preset_in_another_folder(write, tmp_path):
    write("lib/presets/mine.yaml", "extends: [rpg, terse]\ntemplate: mine.j2")
    write("lib/presets/terse.yaml", "options: {post_history: Be brief.}")
    write("lib/presets/mine.j2", '{% extends "rpg.j2" %}{% block card %}{% include "sign" %}{% endblock %}')
    write("lib/templates/sign.txt", "A sign.")
    write("lib/templates/parts/state.j2", "")
    wanted = punchcard.load_preset(tmp_path / "lib/presets/mine.yaml")
    with (
        punchcard.open(embedder=None, paths=["lib"]) as runtime,
        PresetDraft(runtime, "mine.yaml", {}) as draft,
    ):
        assert draft.read() == wanted
        files = draft.own_files()
    assert sorted(files) == ["mine.j2", "mine.yaml", "parts/state.j2", "sign.txt", "terse.yaml"]
    for name, text in files.items():
        write(f"elsewhere/{name}", text)
    assert punchcard.load_preset(tmp_path / "elsewhere/mine.yaml") == wanted


def test_lint_names_the_drafts_files_and_knows_the_storys_state(runtime):
    session = runtime.create_session("maren")
    text = '{% message "system" %}\n{{ charcter.name }}\n{{ state.traveler.coins }}{% endmessage %}'
    with PresetDraft(runtime, "rpg.yaml", {"parts/state.j2": text}) as draft:
        found = [(each.file, each.line, each.rule) for each in draft.lint(session)]
    assert found == [("parts/state.j2", 2, "unknown-name"), ("parts/state.j2", 3, "unknown-state-path")]
    with PresetDraft(runtime, "rpg.yaml", {}) as draft:
        assert draft.lint(session) == []
