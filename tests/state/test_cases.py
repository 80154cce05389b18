"""The conformance cases, which are model-labelled."""

import json
from pathlib import Path

import pytest

from tests.state.playing import canonical, refusal

CASES = json.loads(Path(__file__).with_name("cases.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_the_case_holds(runtime, case):
    card = {"name": "Test", **case.get("card", {})}
    if "error" in case:
        assert refusal(runtime.create_session, card, state=case["state"]).code == case["error"]
        return
    session = runtime.create_session(card, state=case["state"])
    for step in case["steps"]:
        (check_reply if "reply" in step else check_write)(session, step)
    state, expected = session.punchcards().state, case["expect"]
    if "display" in expected:
        assert canonical(state.to_display()) == canonical(expected["display"])
    if "prompt" in expected:
        assert canonical(state.to_prompt()) == canonical(expected["prompt"])
    for source, text in expected.get("render", {}).items():
        assert session.render_string(source) == text


def check_reply(session, step):
    turn = session.append("assistant", step["reply"])
    assert [rejection.code for rejection in turn.rejected] == step.get("rejected", [])
    if "changes" in step:
        for change, expected in zip(turn.changes, step["changes"], strict=True):
            assert canonical({key: getattr(change, key) for key in expected}) == canonical(expected)


def check_write(session, step):
    def write():
        if "apply" in step:
            return session.apply(step["apply"], force=step.get("force", False))
        return session.patch(step["patch"])

    head = session.head.id
    if "error" in step:
        assert refusal(write).code == step["error"]
        assert session.head.id == head
    else:
        assert write().parent == head
