import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from .report import Report
from .stores import Stores

_REPORT = pytest.StashKey[Report]()


@dataclass(frozen=True)
class Sizes:
    """Lengths are in turns. A round of 80 holds five scenes, three keyframes and eight swipes."""

    is_quick: bool = False
    rounds: int = 9
    round: int = 80
    short: int = 1_000
    middle: int = 10_000
    long: int = 100_000

    def shrunk(self, size):
        return size // 20 if self.is_quick else size


_QUICK = Sizes(is_quick=True, rounds=1, round=32, short=200, middle=500, long=1_000)


def pytest_addoption(parser):
    group = parser.getgroup("punchcard benchmarks")
    group.addoption("--quick", action="store_true", help="small sizes, and no model or browser")
    group.addoption("--million", action="store_true", help="also fill and play a story of 1,000,000 turns")
    group.addoption("--stores", type=Path, help="keep filled stores in this folder, and reuse those in it")
    group.addoption("--results", type=Path, default=Path(".bench"), help="the folder for figures and plot")


def pytest_configure(config):
    config.stash[_REPORT] = Report()
    # For the peers too. A model's idle threads spin, and that would count as work.
    os.environ["OMP_NUM_THREADS"] = "1"


def pytest_terminal_summary(terminalreporter, config):
    report, folder = config.stash[_REPORT], config.getoption("results")
    if report.rows:
        folder.mkdir(parents=True, exist_ok=True)
        report.write(folder / "figures.json")
        if report.curves:
            from .plot import draw

            draw(report.curves, folder / "cost.svg")
        terminalreporter.section(
            "quick sizes: a check, not a measure" if _sizes(config).is_quick else "targets"
        )
        terminalreporter.write_line(report.table())


@pytest.fixture
def report(pytestconfig):
    return pytestconfig.stash[_REPORT]


@pytest.fixture(scope="session")
def sizes(pytestconfig):
    return _sizes(pytestconfig)


@pytest.fixture(scope="session")
def full(sizes):
    if sizes.is_quick:
        pytest.skip("not part of the quick run")


@pytest.fixture
def stores(pytestconfig, tmp_path_factory):
    filled = pytestconfig.getoption("stores") or tmp_path_factory.getbasetemp() / "filled"
    stores = Stores(filled, tmp_path_factory.mktemp("copies"))
    yield stores
    stores.close()


@pytest.fixture(scope="session")
def installed(pytestconfig):
    """Finds the folder of a peer that ``make bench`` installs."""

    def find(name):
        folder = Path(os.environ.get("BENCH_PEERS", pytestconfig.rootpath / ".bench" / "peers"), name)
        if not folder.is_dir():
            pytest.skip(f"{folder} is absent; 'make bench' installs it")
        return folder.absolute()

    return find


@pytest.fixture(scope="session")
def locomo(full, pytestconfig):
    file = Path(os.environ.get("BENCH_LOCOMO", pytestconfig.rootpath.parent / "shared/locomo/dev.json"))
    if not file.is_file():
        pytest.skip("LoCoMo is not part of the project; set BENCH_LOCOMO to a file of its conversations")
    return json.loads(file.read_text(encoding="utf-8"))


def _sizes(config):
    return _QUICK if config.getoption("quick") else Sizes()
