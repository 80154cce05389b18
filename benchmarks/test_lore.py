"""The lore scan, against SillyTavern's own."""

import os
import shutil
from pathlib import Path

import pytest

from .peers.process import Process
from .timing import Round, alternate, timed
from .workloads import Saga

ORACLE = Path(__file__).parent / "peers" / "sillytavern" / "oracle.mjs"


@pytest.fixture
def sillytavern(full, installed):
    chromium = os.environ.get("ORACLE_CHROMIUM") or shutil.which("chromium")
    if not chromium or not shutil.which("node"):
        pytest.skip("SillyTavern needs node, and chromium or ORACLE_CHROMIUM")
    options = ("--install", installed("sillytavern"), "--chromium", chromium)
    with Process("node", ORACLE, "bench", *options) as process:
        yield process


def test_the_scan_against_sillytavern(benchmark, stores, sizes, report, sillytavern):
    """Our time is that of a whole ``render_string``, each after a new message."""
    story = Saga()
    story.name += "-no-summaries"
    story.preset["memory"]["consolidate"] = False
    player, chat = stores.player(story, 0), []
    session, book = player.session, {"entries": story.book.entries()}
    sillytavern.ask("start", char="Maren", user="Tobin", book=book, settings={"world_info_depth": 4})

    def ours():
        steps = []
        for script in story.scripts(sizes.round // 2):
            for role, text in (("user", script.said), ("assistant", script.replies[0])):
                chat.append({"role": role, "text": session.append(role, text).display_text})
                player.settle()
                steps += timed(session.render_string, ["{{ lore.before }}"]).steps
        return Round(*(sum(clock) / len(steps) for clock in zip(*steps, strict=True)), steps)

    def theirs():
        times = sillytavern.round("scan", chat=chat[-20:])
        assert sillytavern.results == sorted(entry.uid for entry in session.punchcards().lore.active)
        assert len(sillytavern.results) == 20
        return times

    series = alternate(benchmark, lambda: ours, lambda: theirs, rounds=sizes.rounds)
    report.speedup("Lore scan, 5,000 entries, against SillyTavern", *series, at_least=300)
