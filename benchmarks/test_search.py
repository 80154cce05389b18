"""Recall in a long story, and memory search against mem0."""

from functools import partial
from statistics import mean

import numpy as np
import pytest

import punchcard

from . import internals
from .locomo import Conversation, evidence_found
from .peers.process import Process
from .timing import alternate, timed
from .vectors import Rehearsed
from .workloads import Saga

QUESTIONS_PER_ROUND = 12


@pytest.fixture(scope="module")
def embedder(full):
    return Rehearsed()


def recalling(stores, turns, embedder):
    return stores.player(Saga(cards=3, recall=True), turns, embedder=embedder)


def test_a_turn_with_recall(benchmark, stores, sizes, report, embedder):
    def side(player):
        assert not embedder.unasked, "a query was not embedded by the model"
        run = player.round(sizes.round)
        embedder.rehearse([script.said for script in player.scripts])
        return run

    players = [recalling(stores, turns, embedder) for turns in (sizes.long, sizes.short)]
    long, short = alternate(
        benchmark, *(partial(side, each) for each in players), rounds=min(sizes.rounds, 5)
    )
    assert all("recall" in each.session.render().trace.labels for each in players)
    measure = f"Saga with recall, one turn at {sizes.long:,}, against {sizes.short:,}; no embedding"
    report.growth(measure, long, short, at_most=1.5)


def test_the_approximate_index(stores, sizes, report, embedder):
    """As a search uses it: the best 40 are asked for, and scored again exactly."""
    player = recalling(stores, sizes.long, embedder)
    player.session.memory.reindex()
    vectors, size = internals.message_vectors(player.session)
    assert len(vectors.loose) < size / 100, "the rows are not in the graph"
    rows, mask, shares = np.arange(size), np.ones(size, dtype=bool), []
    for query in embedder.real([script.said for script in player.story.scripts(100)]):
        exact = np.argsort(vectors.cosines(query, rows))[-10:]
        shares.append(float(np.isin(exact, vectors.search(query, rows, mask, 40)).mean()))
    report.figure(
        f"  the exact top 10 of {size:,} vectors that it finds", "%", 100 * mean(shares), at_least=95
    )


def test_search_against_mem0(benchmark, sizes, report, installed, locomo, tmp_path):
    conversation = max(locomo, key=lambda each: len(each["questions"]))
    questions, asked, found = iter(conversation["questions"]), [], {"ours": [], "mem0": []}
    python, model = installed("mem0") / "bin" / "python", internals.default_embedder()
    with (
        punchcard.open(tmp_path / "story.db", embedder=model) as runtime,
        Process(python, "-m", "benchmarks.peers.memory") as mem0,
    ):
        mem0.ask("start", folder=str(tmp_path), model=model, turns=conversation["turns"])
        search, settle = Conversation(runtime, conversation).search, partial(internals.settle, runtime)

        def ours():
            asked.extend(next(questions) for _ in range(QUESTIONS_PER_ROUND))
            return partial(timed, search, asked[-QUESTIONS_PER_ROUND:], settle=settle, results=found["ours"])

        def theirs():
            times = mem0.round("search", questions=[each["q"] for each in asked[-QUESTIONS_PER_ROUND:]])
            found["mem0"] += mem0.results
            return times

        series = alternate(benchmark, ours, lambda: theirs, rounds=sizes.rounds)
        mem0.ask("stop")
    assert all(len(hits) == 10 for rankings in found.values() for hits in rankings)
    report.speedup(
        "Memory search on a LoCoMo conversation, against mem0; our default model", *series, at_least=10
    )
    recalls = (100 * mean(map(evidence_found, asked, rankings)) for rankings in found.values())
    report.figure(f"  evidence in the top 10, on these {len(asked)} questions", "%", *recalls)
