"""Stories that are hard in some other way than length, and what is paid only once."""

import os
import subprocess
import sys
import time
from functools import partial

import pytest

import punchcard

from . import internals
from .peers.process import Process
from .timing import Round, alternate, timed
from .workloads import Saga, play

HEAVY = str.split(
    "alembic fastapi mcp numpy onnxruntime openai PIL psycopg rs_bpe sentence_transformers "
    "starlette tantivy tiktoken tokenizers torch transformers usearch uvicorn"
)
FIRST_PROMPT = """
import sys, punchcard
with punchcard.open() as runtime:
    session = runtime.create_session({"name": "Maren", "description": "A ferrywoman."})
    session.append("user", "Is the river high?")
    assert session.render().to_openai()["messages"]
print(*sys.modules)
"""


def test_a_template_that_reads_one_node(benchmark, stores, sizes, report):
    def side(nodes, entries):
        story = Saga(nodes=nodes, entries=entries)
        story.preset["source"] = f"{{{{ state.{story.SHOWN}.npc0.hp }}}}"
        story.name += "-one-node"
        player = stores.player(story, 0)
        assert player.session.render().text == "100"
        return player.side(sizes.round)

    nodes, entries = sizes.shrunk(20_000), sizes.shrunk(10_000)
    large, small = alternate(benchmark, side(nodes, entries), side(200, 100), rounds=sizes.rounds)
    measure = f"A turn that reads one node, with {nodes:,} nodes and {entries:,} entries, against 200 and 100"
    report.growth(measure, large, small, at_most=1.25)


@pytest.mark.parametrize(
    ("option", "size", "label"),
    [
        ("nodes", 20_000, "{:,} state nodes"),
        ("entries", 50_000, "{:,} lore entries"),
        ("cards", 10, "a group of {:,}"),
        ("budget", 200_000, "a budget of {:,} tokens"),
    ],
)
def test_a_larger_saga(benchmark, stores, sizes, report, option, size, label):
    size = size if option == "cards" else sizes.shrunk(size)
    story = Saga(**{option: size})
    # Long enough to fill the largest budget.
    players = [
        stores.player(each, 2 * sizes.short if each is story else sizes.short) for each in (story, Saga())
    ]
    large, usual = alternate(benchmark, *(each.side(sizes.round) for each in players), rounds=sizes.rounds)
    prompt = players[0].session.render()
    assert len(prompt.punchcards.lore.active) == 20
    assert prompt.tokens > story.preset["budget"] / 2
    report.growth(f"Saga with {label.format(size)}, against the usual", large, usual)


def test_many_swipes_of_one_reply(benchmark, stores, sizes, report):
    def reroll(session, reply):
        session.swipe()
        prompt = session.render()
        session.append("assistant", reply, prompt=prompt)

    def side(swipes):
        player = stores.player(Saga(), sizes.short)
        session, reply = player.session, partial(player.story.reply, 2 * sizes.short - 1)
        with internals.transaction(player.runtime):
            for _ in range(swipes):
                session.swipe()
                session.append("assistant", reply())
        assert len(session.children(session.head.parent)) > swipes
        step = partial(reroll, session)
        return lambda: partial(timed, step, [reply() for _ in range(20)], settle=player.settle)

    swipes = sizes.shrunk(20_000)
    many, few = alternate(benchmark, side(swipes), side(0), rounds=sizes.rounds)
    report.growth(f"Saga, one more swipe after {swipes:,}, against the first ones", many, few)


def test_many_sessions_in_one_process(tmp_path, sizes, report):
    """Each has a full window, so that together they overflow every cache."""
    sessions, turns, story = sizes.shrunk(1_000), 40, Saga(entries=100)
    store = tmp_path / "many.db"
    with punchcard.open(store, embedder=None) as runtime:
        for _ in range(sessions):
            with internals.transaction(runtime):
                session = story.create(runtime)
                for script in story.scripts(turns):
                    play(session, script, render=False)
                internals.summarise(session)
    with Process(sys.executable, "-m", "benchmarks.resident") as process:
        resident = process.ask("visit", store=str(store), entries=story.book.size)
    assert len(resident) == sessions
    measure = f"Memory after a turn in each of {sessions:,} sessions, against the first {sessions // 2:,}"
    report.figure(measure, "MB", resident[-1], resident[sessions // 2 - 1])


def test_starting_a_story(benchmark, sizes, report):
    story = Saga()

    def start(script):
        with punchcard.open(embedder=None) as runtime:
            assert play(story.create(runtime), script)

    (cold,) = alternate(
        benchmark, lambda: partial(timed, start, story.scripts(1)), rounds=min(sizes.rounds, 3)
    )
    report.time("Saga, once: read the book, compile it and the templates, play a turn", cold)


def test_a_first_prompt(benchmark, sizes, report):
    printed = []

    def run(program):
        before, started = os.times(), time.perf_counter()
        printed.append(
            subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
        )
        cpu = sum(os.times()[2:4]) - sum(before[2:4])
        return Round(1000 * cpu, 1000 * (time.perf_counter() - started), [])

    sides = (partial(partial, run, each) for each in (FIRST_PROMPT, "import jinja2, sqlalchemy, pydantic"))
    ours, imports = alternate(benchmark, *sides, rounds=sizes.rounds)
    measure = "A new process's first prompt, against importing Jinja2, SQLAlchemy and pydantic"
    report.growth(measure, ours, imports, at_most=1.5)
    loaded = {*HEAVY} & {*printed[0].decode().split()}
    report.figure("  model, index and server packages loaded", "", len(loaded), at_most=0)
