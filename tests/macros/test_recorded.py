from pathlib import Path

import pytest

from tests.macros.recorded import expand, load_cases, open_story, preset_of, variables

# In these SillyTavern loses text, leaves stray braces, or lacks a macro that Punchcard has.
DIFFERING = ("unknown-block", "handlebars", "not-shorthands", *(f"malformed-{n}" for n in (1, 6, 8, 11, 27)))
CASES = load_cases(Path(__file__).with_name("cases"), differing=DIFFERING)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_a_text_expands_as_it_did_in_sillytavern(runtime, case):
    session = open_story(runtime, case)
    assert expand(session, case["text"]) == case["expect"]
    session.append("assistant", "Mm.", prompt=session.render(preset=preset_of(case["text"])))
    assert variables(session) == case.get("expect_vars", case.get("vars", {}))
