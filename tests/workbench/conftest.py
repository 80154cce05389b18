import pytest

from tests.server.serving import serve_command
from tests.workbench.browser import Workbench, chromium


@pytest.fixture(scope="session")
def workbench_url():
    with serve_command() as process:
        yield process.url


# Playwright keeps an event loop running in this thread, which must not outlast these tests.
@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def bench(browser, workbench_url):
    """The page on its example. An uncaught error or a breach of its policy fails the test."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        bench = Workbench(context.new_page(), workbench_url)
        bench.visit()
        yield bench
        assert bench.faults == []
