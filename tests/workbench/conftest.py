from contextlib import ExitStack

import pytest

from tests.server.serving import MockModel
from tests.workbench.browser import Server, Workbench, chromium

FOLDER = {
    "presets/inn.yaml": "extends: rpg\ntemplate: inn.j2",
    "presets/inn.j2": '{% extends "rpg.j2" %}{% block card %}{% include "inn/sign.j2" %}{% endblock %}',
    "templates/inn/sign.j2": "The sign of the Drowned Bell, where {{ char }} drinks.",
}


@pytest.fixture(scope="package")
def upstream():
    with MockModel() as model:
        yield model


@pytest.fixture
def model(upstream):
    upstream.script.clear()
    upstream.requests.clear()
    return upstream


@pytest.fixture(scope="package")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    for name, text in FOLDER.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="package")
def server(upstream, library):
    with Server("--path", library, "--upstream", upstream.url, "--upstream-model", "stand-in") as started:
        yield started


# Playwright keeps an event loop running in this thread, which must not outlast these tests.
@pytest.fixture(scope="package")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def open_bench(browser):
    """Opens the page in a new profile. An uncaught error or a breach of its policy fails the test."""
    faults = []
    with ExitStack() as contexts:

        def open_bench(server, query=""):
            context = contexts.enter_context(browser.new_context(viewport={"width": 1440, "height": 900}))
            bench = Workbench(context.new_page(), server.url, faults)
            bench.visit(query)
            return bench

        yield open_bench
        assert faults == []


@pytest.fixture
def bench(open_bench, server, model):
    """The page on its example."""
    return open_bench(server)
