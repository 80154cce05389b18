"""The server beside the library alone, on one PostgreSQL; and the proxy on a long story."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from statistics import quantiles
from typing import NamedTuple

import httpx
import psutil
import pytest

import punchcard
from punchcard.server.proxy.matching import Matcher
from punchcard.server.proxy.messages import read_messages
from tests.postgres import Postgres
from tests.server.crowd import Client, Crowd, texts
from tests.server.serving import CARD, serve_command
from tests.server.test_cluster import play_through_failures

from . import internals
from .peers.process import Process
from .stores import SESSION
from .timing import alternate, cpu_seconds, timed
from .workloads import BUDGET, Plain

CLIENTS, SESSIONS = 50, 200
# The default settings. These stories fit in the window, so only the memory gives recall a reason to search.
STORY = {"card": CARD, "state": {"gold": 0}}
MEMORY = "The sacks are kept in the loft."


class Run(NamedTuple):
    """In seconds: each turn's, the whole run's, and the CPU of Punchcard's own processes."""

    turns: list[float]
    wall: float
    cpu: float


def cpu_of(*servers):
    pages = [httpx.get(f"{server.url}/metrics", timeout=60).text for server in servers]
    return sum(float(re.search(r"^process_cpu_seconds_total (.+)", page, re.M)[1]) for page in pages)


def library_alone(store, clients, turns):
    """The same turns from threads of one process."""
    with punchcard.open(store) as runtime:
        sessions = [runtime.create_session(**STORY) for _ in range(SESSIONS)]
        for session in sessions:
            session.memory.add(MEMORY)

        def play(first, count):
            seconds, own = [], sessions[first::clients]
            for number in range(count):
                started, session = time.perf_counter(), own[number % len(own)]
                question, answer = texts(session.id, number)
                session.append("user", question)
                session.append("assistant", answer, prompt=session.render())
                seconds.append(time.perf_counter() - started)
            return seconds

        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(partial(play, count=SESSIONS // clients), range(clients)))
            started, cpu = time.perf_counter(), time.process_time()
            runs = list(pool.map(partial(play, count=turns // clients), range(clients)))
            seconds = [each for run in runs for each in run]
            return Run(seconds, time.perf_counter() - started, time.process_time() - cpu)


def over_http(store, clients, turns):
    options = ("--store", store)
    with serve_command(*options, embeds=True) as one, serve_command(*options, embeds=True) as other:
        crowd = Crowd([one.url, other.url], clients=clients, sessions=SESSIONS, story=STORY)
        for id in crowd.acknowledged:
            crowd.clients[0].post(f"/{id}/memories", {"content": MEMORY})
        with crowd:
            crowd.wait_for(SESSIONS)
            cpu, warm, started = cpu_of(one, other), len(crowd.seconds), time.perf_counter()
            crowd.wait_for(turns)
            return Run(crowd.seconds[warm:], time.perf_counter() - started, cpu_of(one, other) - cpu)


def p99(seconds):
    return quantiles(seconds, n=100)[98] * 1000


@pytest.mark.parametrize(("clients", "turns"), [(1, 300), (CLIENTS, 1000)])
def test_two_servers_beside_the_library(full, report, clients, turns):
    with Postgres() as postgres:
        runs = [play(postgres.new_database(), clients, turns) for play in (over_http, library_alone)]
    name = f"two servers, {clients} playing, against the library"
    report.figure(f"{name}: turns a second", "", *(len(run.turns) / run.wall for run in runs))
    report.figure(f"{name}: p99 of a turn, wall", "ms", *(p99(run.turns) for run in runs))
    report.figure(f"{name}: CPU of a turn", "ms", *(1000 * run.cpu / len(run.turns) for run in runs))


class OverHttp:
    """Plain's turns on a server. A round's CPU is the server's alone."""

    def __init__(self, server, story, turns):
        self._process, self._story, self._turns = psutil.Process(server.pid), story, turns
        self.client = Client([server.url])

    def round(self):
        return partial(self._play, self._story.scripts(self._turns))

    def _play(self, scripts):
        before, times = cpu_seconds(self._process), timed(self._turn, scripts)
        return times._replace(cpu=1000 * (cpu_seconds(self._process) - before) / len(scripts))

    def _turn(self, script):
        said, reply = {"role": "user", "text": script.said}, {"role": "assistant", "text": script.replies[0]}
        self.client.post(f"/{SESSION}/turns", said)
        prompt = self.client.post(f"/{SESSION}/render", {"shape": "portable"})
        assert prompt["messages"][-1]["content"].endswith(script.said)
        self.client.post(f"/{SESSION}/turns", reply | {"prompt": prompt["receipt"]})


@pytest.fixture
def plain_over_http(stores, sizes):
    story = Plain()
    with serve_command("--store", stores.copy(story, 500)) as server:
        ours = OverHttp(server, story, 2 * sizes.round)
        with closing(ours.client):
            yield ours.round


def test_a_plain_turn_over_http_against_the_library(benchmark, plain_over_http, stores, sizes, report):
    library = stores.player(Plain(), 500).side(2 * sizes.round)
    series = alternate(benchmark, plain_over_http, library, rounds=sizes.rounds)
    report.growth("A Plain turn over HTTP, the server's CPU, against the library's", *series)


def test_a_plain_turn_over_http_against_prompt_poet(benchmark, plain_over_http, installed, sizes, report):
    story = Plain()

    def messages(turns):
        texts = ((each.said, *each.replies) for each in story.scripts(turns))
        return [
            {"role": role, "content": text}
            for pair in texts
            for role, text in zip(("user", "assistant"), pair, strict=True)
        ]

    with Process(installed("poet") / "bin" / "python", "-m", "benchmarks.peers.poet") as poet:
        poet.ask(
            "start", system=story.system, history=messages(500), budget=BUDGET, tokenizer=None, remember=False
        )

        def theirs():
            return partial(poet.round, "play", messages=messages(4), last=150)

        series = alternate(benchmark, plain_over_http, theirs, rounds=sizes.rounds)
    measure = "A Plain turn over HTTP, the server's CPU, against one render of prompt-poet's last 150, afresh"
    report.speedup(measure, *series, at_least=8)


def test_a_crowd_loses_nothing_to_a_kill_and_a_restart(full, report):
    crowd = play_through_failures(clients=CLIENTS, sessions=SESSIONS, turns=400)
    name = "a server killed and the database restarted"
    report.figure(f"{name}: turns, none lost or doubled", "", len(crowd.seconds))
    report.figure(f"{name}: requests sent again", "", sum(each.retries for each in crowd.clients))
    report.figure(f"{name}: of those, already stored", "", sum(each.replays for each in crowd.clients))
    report.figure(f"{name}: p99 of a turn, wall", "ms", p99(crowd.seconds))


def test_the_proxy_matches_a_long_story_as_fast_as_a_short_one(benchmark, report, sizes, stores):
    def side(turns):
        player = stores.player(Plain(), turns)
        session, chat = player.session, []
        turn = session.head
        while len(chat) < 200 and turn.parent is not None:
            chat.insert(0, {"role": turn.role, "content": turn.display_text})
            turn = session.turn(turn.parent)

        def step(script):
            chat.append({"role": "user", "content": script.said})
            with internals.transaction(player.runtime):
                matcher = Matcher(session)
                matcher.match(read_messages(chat[-200:], session.configuration()).said)
                matcher.input.add_to(session)
            chat.append({"role": "assistant", "content": session.append("assistant", script.replies[0]).text})

        return lambda: partial(timed, step, player.story.scripts(sizes.round), settle=player.settle)

    long, short = alternate(benchmark, side(sizes.long), side(sizes.short), rounds=sizes.rounds)
    measure = f"proxy: match 200 messages and store a turn, {sizes.long:,} turns against {sizes.short:,}"
    report.growth(measure, long, short)
