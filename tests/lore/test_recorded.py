"""Scans recorded from SillyTavern 1.19.0."""

import json

import pytest

import punchcard
from tests.lore.stories import play, recorded

BLANK_KEYS = {"key-blank-whole-words", "key-blank-substring"}
CASES = recorded("features") + recorded("random")


@pytest.fixture(scope="module")
def runtime():
    with punchcard.open(embedder=None) as runtime:
        yield runtime


@pytest.mark.parametrize(
    "case", [case for case in CASES if case["id"] not in BLANK_KEYS], ids=lambda case: case["id"]
)
def test_a_scan_gives_what_sillytavern_gave(runtime, case):
    for (session, prompt), wanted in zip(play(runtime, case), case["scans"], strict=True):
        lore = prompt.punchcards.lore
        got = {
            "active": sorted(entry.uid for entry in lore.active),
            "before": lore.before,
            "after_char": lore.after,
            "depth": [{"depth": each.depth, "role": each.role, "text": each.text} for each in lore.at_depth],
            "an_top": list(lore.note_top),
            "an_bottom": list(lore.note_bottom),
            "em_top": list(lore.examples_top),
            "em_bottom": list(lore.examples_bottom),
        }
        assert got == {key: wanted.get(key, []) for key in got}
        for name, text in wanted.get("outlets", {}).items():
            assert lore.outlet(name) == text
        assert sorted(each.uid for each in prompt.trace.lore if each.active) == wanted["active"]
        if "vars" in wanted:
            session.append("assistant", "Mm.", prompt=prompt)
            variables = json.loads(session.render_string("{{ vars | tojson }}"))
            session.swipe()
            assert as_text(variables) == as_text(wanted["vars"])


@pytest.mark.parametrize(
    "case", [case for case in CASES if case["id"] in BLANK_KEYS], ids=lambda case: case["id"]
)
def test_a_blank_key_matches_nothing_although_it_does_in_sillytavern(runtime, case):
    assert [prompt.punchcards.lore.active for _, prompt in play(runtime, case)] == [()] * len(case["scans"])


def as_text(variables):
    return {name: str(value) for name, value in variables.items()}
