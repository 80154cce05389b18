"""Run with HYPOTHESIS_PROFILE=thorough for a longer search."""

import pytest
import schemathesis
from hypothesis import settings
from schemathesis.specs.openapi import checks

import punchcard
from punchcard.server import Upstream, create_app
from tests.server.serving import CARD, STATE, MockModel, serving

CHECKS = [
    schemathesis.checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
with punchcard.open(embedder=None) as empty:
    schema = schemathesis.openapi.from_dict(create_app(empty).openapi())
# The walk of every boundary value takes minutes.
schema.config.phases.coverage.enabled = settings().max_examples > 50


@pytest.fixture(scope="module")
def target():
    with (
        punchcard.open(embedder=None) as runtime,
        MockModel() as model,
        serving(runtime, upstream=Upstream(model.url, "real")) as client,
    ):
        yield runtime, str(client.base_url)


@schema.parametrize()
@settings(max_examples=settings().max_examples // 10)
def test_no_request_gets_a_500_or_an_answer_that_breaks_the_schema(case, target):
    runtime, url = target
    case.call_and_validate(base_url=url, checks=CHECKS)
    # Generated ids name nothing, so the same request goes once more to things that exist.
    session = runtime.create_session(CARD, state=STATE)
    owner = session if "{session}" in case.path else runtime
    real = {"session": session.id, "turn": session.head.id, "event": session.events.add("Rain.").id}
    real["memory"] = owner.memory.add("It rains.").id
    case.path_parameters = {
        name: real.get(name, value) for name, value in (case.path_parameters or {}).items()
    }
    if isinstance(case.body, dict):
        known = {"card": "tally", "model": session.id, "expect_head": None}
        case.body = {name: known.get(name, value) for name, value in case.body.items()}
    case.headers = {name: value for name, value in (case.headers or {}).items() if name != "Idempotency-Key"}
    case.call_and_validate(base_url=url, checks=CHECKS)
