"""Where the time of a warm turn goes."""

import time
from collections import Counter
from contextlib import contextmanager
from statistics import median

import pytest

from .workloads import Plain, Saga


@contextmanager
def charged(spent, phase):
    started = time.thread_time()
    yield
    spent[phase] += time.thread_time() - started


def phases_of_a_round(player, turns):
    spent, session, scripts = Counter(), player.session, player.story.scripts(turns)
    process, thread = time.process_time(), time.thread_time()
    for script in scripts:
        with charged(spent, "append the user's message"):
            session.append("user", script.said)
        with charged(spent, "render"):
            prompt = session.render()
            assert prompt.messages
        with charged(spent, "append the reply"):
            session.append("assistant", script.replies[-1], prompt=prompt)
    player.settle()
    spent["background threads"] = time.process_time() - process - (time.thread_time() - thread)
    return spent


@pytest.mark.parametrize("kind", [Plain, Saga])
def test_the_phases_of_a_turn(stores, sizes, report, kind):
    player = stores.player(kind(), sizes.short)
    _, *rounds = (phases_of_a_round(player, sizes.round) for _ in range(sizes.rounds + 1))
    for phase in rounds[0]:
        milliseconds = 1000 * median(each[phase] for each in rounds) / sizes.round
        report.figure(f"{kind.__name__}, CPU of a turn: {phase}", "ms", milliseconds)
