"""What a turn costs, counted in ways that no machine's speed or load changes."""

import sqlite3
import sys
from statistics import mean, median

import pytest

import punchcard
from benchmarks.internals import settle
from benchmarks.workloads import Plain, Saga, play


def count(turn, *arguments):
    """This thread's calls, of Python and of C, and the SQL statements among them."""
    calls = statements = 0

    def note(frame, event, function):
        nonlocal calls, statements
        calls += event in ("call", "c_call")
        if event == "c_call" and function.__name__.startswith("execute"):
            statements += isinstance(function.__self__, sqlite3.Connection | sqlite3.Cursor)

    sys.setprofile(note)
    try:
        turn(*arguments)
    finally:
        sys.setprofile(None)
    return calls, statements


# The most for the median turn, and for the mean, which includes those that swipe or follow a new scene.
@pytest.mark.parametrize(
    ("story", "calls", "statements"),
    [
        (Plain(), (1_900, 1_900), (12, 12)),
        (Saga(), (10_100, 11_100), (13, 15)),
        (Saga(recall=True), (26_000, 27_500), (42, 45)),
    ],
    ids=["plain", "saga", "recall"],
)
def test_a_warm_turn_makes_few_calls_and_runs_few_statements(story, calls, statements):
    with punchcard.open(embedder=None) as runtime:
        session, turns = story.create(runtime), []
        for number, script in enumerate(story.scripts(100)):
            if number < 60:
                play(session, script, render=number >= 56)
            else:
                turns.append(count(play, session, script))
            settle(runtime)
    for counts, (usual, average) in zip(zip(*turns, strict=True), (calls, statements), strict=True):
        assert 0 < median(counts) <= usual
        assert mean(counts) <= average
