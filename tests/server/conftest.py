import uuid

import pytest

import punchcard
from punchcard.server import Upstream
from tests.server.serving import CARD, STATE, MockModel, serving


@pytest.fixture(scope="module")
def served():
    """One server for a whole file, without keys."""
    with (
        punchcard.open(embedder=None) as runtime,
        MockModel() as model,
        serving(runtime, upstream=Upstream(model.url, "real", "upstream-secret")) as client,
    ):
        yield runtime, model, client


@pytest.fixture
def client(served):
    return served[2]


@pytest.fixture
def model(served):
    for log in (served[1].script, served[1].requests, served[1].headers):
        log.clear()
    return served[1]


@pytest.fixture
def session(served):
    return served[0].create_session(CARD, id=uuid.uuid4().hex, user="Kai", state=STATE)


@pytest.fixture
def story(session):
    """The path of the session."""
    return f"/v1/sessions/{session.id}"
