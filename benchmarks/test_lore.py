"""The lore scan, against SillyTavern's own, and with regex keys."""

import os
import random
import shutil
from pathlib import Path

import pytest

import punchcard

from .peers.process import Process
from .timing import Round, alternate, timed
from .workloads import Saga, key_word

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
        return _round_of(steps)

    def theirs():
        times = sillytavern.round("scan", chat=chat[-20:])
        assert sillytavern.results == sorted(entry.uid for entry in session.punchcards().lore.active)
        assert len(sillytavern.results) == 20
        return times

    series = alternate(benchmark, lambda: ours, lambda: theirs, rounds=sizes.rounds)
    report.speedup("Lore scan, 5,000 entries, against SillyTavern", *series, at_least=2000)


def test_regex_keys_against_plain_ones(benchmark, sizes, report):
    """Each message has 2,000 words of 3,000, and the keys of five entries."""
    count, words = sizes.shrunk(2_000), [key_word(-number) for number in range(1, 3_001)]

    def side(runtime, written):
        entries = {uid: {"uid": uid, "key": [written(key_word(uid))], "content": "."} for uid in range(count)}
        preset = {"extends": "roleplay", "lore": {"depth": 2}, "memory": {"consolidate": False}}
        session = runtime.create_session({"name": "Maren"}, lorebooks=[{"entries": entries}], preset=preset)
        rng = random.Random(1)
        # A pattern is compiled when it is first needed, which belongs to compiling the book.
        for start in range(0, count, 100):
            session.append("user", " ".join(map(key_word, range(start, start + 100))))
            session.render_string("{{ lore.before }}")
        session.append("user", "Well.")

        def run():
            steps, found = [], []
            for _ in range(sizes.round // 4):
                keys = map(key_word, rng.sample(range(count), 5))
                session.append("user", " ".join([*rng.choices(words, k=1_995), *keys]))
                steps += timed(session.render_string, ["{{ lore.active | length }}"], results=found).steps
            assert all(5 <= int(each) <= 10 for each in found)
            return _round_of(steps)

        return lambda: run

    with punchcard.open(embedder=None) as runtime:
        sides = [side(runtime, each) for each in (lambda key: rf"/\b(?:{key}|q{key})s?\b/i", str)]
        regex, plain = alternate(benchmark, *sides, rounds=sizes.rounds)
    report.growth(f"Lore scan, {count:,} regex keys, against plain ones", regex, plain, at_most=4)


def _round_of(steps):
    return Round(*(sum(clock) / len(steps) for clock in zip(*steps, strict=True)), steps)
