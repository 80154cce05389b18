import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import punchcard
from tests.local_model import LocalModel, convert, find_server
from tests.postgres import Postgres

# Left to itself, torch spins on every core while the tests run other processes.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "quick", derandomize=True, max_examples=50, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), derandomize=False, max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A full collection of this process's heap outlasts the time limits that tests set, so it has to wait."""
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, 10**6)
    try:
        return (yield)
    finally:
        gc.set_threshold(young, middle, old)


@pytest.fixture
def runtime():
    with punchcard.open(embedder=None) as runtime:
        yield runtime


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's files, which is kept beside the project and never in it."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("other people's files are not part of the project, and ../shared is absent")
    return folder


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def local_model(tmp_path_factory):
    with LocalModel(find_server(), convert(tmp_path_factory.mktemp("model") / "smol.gguf")) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    """The address of an empty store of each kind."""
    if request.param == "sqlite":
        return tmp_path / "story.db"
    return request.getfixturevalue("postgres").new_database()
