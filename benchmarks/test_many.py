"""What the number of stories, and long work in one of them, must not change."""

import json
import random
import shutil
import time
import zlib
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import cycle, islice
from multiprocessing import get_context
from statistics import median, quantiles

import numpy as np
import psutil
import pytest

import punchcard
from tests.lifecycle.stories import eventually
from tests.postgres import Postgres
from tests.server.crowd import STORY, Client, Crowd
from tests.server.serving import CARD, serve_command, spend

from . import internals
from .stores import fill
from .timing import alternate, cpu_seconds, timed
from .workloads import Plain, Saga, play, prose

MB = 2**20
LONG, EDITED = "long", 3


def random_vectors(texts):
    """A model would add the same time to both sides, and so flatter their ratio."""
    return [np.random.default_rng(zlib.crc32(text.encode())).standard_normal(384) for text in texts]


def saga():
    return Saga(cards=3, recall=True)


def _fill_many(store, stories, originals, turns):
    """Copies of a few that were played. Their lengths differ, or all would end a scene in the same round."""
    story = saga()
    book = punchcard.load_lorebook({"entries": story.book.entries()})
    with punchcard.open(store, embedder=random_vectors) as runtime:
        for number in range(originals):
            story.skip_to(2 * number * turns)
            with fill(runtime, story, story.create(runtime, book, id=str(number)), turns + number) as session:
                session.memory.search("lantern")
                internals.settle(runtime)
        internals.settle(runtime)
        for number in range(originals, stories):
            original = runtime.session(str(number % originals))
            internals.copy_story(original, str(number), partial(_marked, number))


def _marked(number, text):
    """Each story needs texts of its own, or the caches that go by text would serve them all."""
    return f"{number:04}{text[4:]}"


def _rotate(store, stories, turns):
    """In a process of its own. Gives a round after a short warm-up, and the megabytes then resident."""
    story = saga()
    story.skip_to(10**6)
    with punchcard.open(store, embedder=random_vectors) as runtime:
        ids = cycle(map(str, range(stories)))

        def step(script):
            return play(runtime.session(next(ids)), script)

        settle = partial(internals.settle, runtime)
        timed(step, story.scripts(min(stories, 100)), settle=settle)
        times = timed(step, story.scripts(turns), settle=settle)
        resident = psutil.Process().memory_info().rss / MB
        last = runtime.session(str(stories - 1))
        last.append("user", story.script().said)
        assert {"history", "lore", "state", "facts", "recall"} <= set(last.render().trace.labels)
        return times, resident


def test_stories_in_rotation(sizes, report, tmp_path):
    many, few, turns = (6, 2, 80) if sizes.is_quick else (2000, 20, 250)
    store, runs = tmp_path / "many" / "story.db", []
    store.parent.mkdir()
    _fill_many(store, many, few, turns)
    # Fewer turns among the few, so that their stories stay near their length.
    for stories, played in ((few, 20 * few), (many, 2 * many)):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            runs.append(process.submit(_rotate, store, stories, played).result())
    shutil.rmtree(store.parent)
    (among_few, _), (among_many, resident) = runs
    measure = f"Saga with recall, embedding left out, one turn among {many:,} stories, against {few}"
    report.figure(measure, "ms", among_many.cpu, among_few.cpu, at_most=2)
    report.figure("  resident, with no model", "MB", resident, at_most=1024)


def chat(turns):
    dice = random.Random(turns)
    lines = (
        {"name": "Ann", "is_user": is_user, "mes": prose(dice, 60) + ("" if is_user else spend(1))}
        for _ in range(turns)
        for is_user in (True, False)
    )
    return "\n".join(map(json.dumps, lines)).encode()


def test_the_first_turn_after_an_import(sizes, report, tmp_path):
    preset, firsts = {"extends": "roleplay", "memory": {"consolidate": False}}, []
    for turns in (sizes.middle, sizes.short):
        with punchcard.open(tmp_path / f"{turns}.db", embedder=None) as runtime:
            story = Plain()
            play(runtime.import_chat(chat(100), CARD, preset=preset, state=STORY["state"]), story.script())
            session = runtime.import_chat(chat(turns), CARD, preset=preset, state=STORY["state"])
            firsts.append(timed(partial(play, session), story.scripts(1)).wall)
    report.figure(
        f"The first turn after importing {sizes.middle:,}, against {sizes.short:,}, wall", "ms", *firsts
    )


def add_long_story(runtime, turns):
    return runtime.import_chat(chat(turns), **STORY, id=LONG)


def test_a_turn_beside_an_edit_in_another_thread(sizes, report, tmp_path):
    with punchcard.open(tmp_path / "story.db", embedder=None) as runtime, ThreadPoolExecutor(1) as thread:
        long, story = add_long_story(runtime, sizes.middle), Plain()
        step = partial(play, story.create(runtime))
        alone = [wall for _, wall in timed(step, story.scripts(2 * sizes.round)).steps[sizes.round :]]
        edit, beside = thread.submit(long.edit, EDITED, "Changed."), []
        while not edit.done():
            beside.append(timed(step, story.scripts(1)).wall)
        edit.result()
    measure = f"A turn beside an edit of {sizes.middle:,} turns in another thread, wall"
    report.figure(measure, "ms", median(beside), median(alone), at_most=2)
    report.figure("  the longest", "ms", max(beside))


@contextmanager
def crowded(database, sizes, folder, workers, *, has_long_story=True):
    """A server whose clients have played each story once, with the default settings."""
    with ExitStack() as stack:
        postgres, store = None, folder / f"{workers}.db"
        if database != "sqlite":
            postgres = stack.enter_context(Postgres())
            store = postgres.create_database()
        if database == "pgbouncer":
            store = stack.enter_context(postgres.behind_pgbouncer(store))
        if has_long_story:
            with punchcard.open(store, embedder=None) as runtime:
                add_long_story(runtime, sizes.middle)
        clients, stories = (4, 12) if sizes.is_quick else (64, 2000)
        story = {"card": CARD, "state": STORY["state"]}
        with (
            serve_command("--store", store, "--workers", workers) as server,
            Crowd([server.url], clients=clients, sessions=stories, story=story) as crowd,
        ):
            crowd.wait_for_every_story()
            yield server, crowd, postgres
        with punchcard.open(store, embedder=None) as runtime:
            check_crowd(runtime, crowd)
            if has_long_story:
                check_edit(runtime.session(LONG), sizes.middle)


def edit(client):
    with closing(client):
        client.post(f"/{LONG}/turns/{EDITED}", {"text": "Changed."}, key="edit", method="PATCH")


def check_crowd(runtime, crowd):
    """Nothing was lost or doubled, on any branch."""
    for id, acknowledged in crowd.acknowledged.items():
        session = runtime.session(id)
        # After the root and the greeting.
        assert [(turn.id, turn.text) for turn in session.tree.page(limit=1000).items][2:] == acknowledged
        assert session.head.id == len(acknowledged) + 1
        assert session.punchcards().state.gold == -len(acknowledged) // 2


def check_edit(long, turns):
    assert [turn.text for turn in islice(long.history(), EDITED)][-1] == "Changed."
    assert (long.head.id, long.punchcards().state.gold) == (4 * turns - EDITED + 1, -turns)


def processes_of(server):
    parent = psutil.Process(server.pid)
    return [parent, *parent.children()]


def process_serving(server, client):
    for process in processes_of(server):
        if client.ports & {each.raddr.port for each in process.net_connections() if each.raddr}:
            return process
    return None


def p99(seconds):
    return quantiles(seconds, n=100, method="inclusive")[98] * 1000


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_crowd_during_a_long_edit(sizes, report, tmp_path, database):
    with crowded(database, sizes, tmp_path, workers=1) as (server, crowd, _):
        warm = len(crowd.seconds)
        crowd.wait_for(max(len(crowd.acknowledged), 100))
        begun, started = len(crowd.seconds), time.perf_counter()
        edit(Client([server.url], patience=3600))
        seconds = time.perf_counter() - started
        # With those that were under way as it was stored.
        crowd.wait_for(len(crowd.clients))
        without, during = crowd.seconds[warm:begun], crowd.seconds[begun:]
    measure = (
        f"p99 of {len(crowd.clients)} clients' turns during an edit of {sizes.middle:,} turns, {database}"
    )
    report.figure(measure, "ms", p99(during), p99(without), at_most=2)
    report.figure("  the longest", "ms", 1000 * max(during), 1000 * max(without))
    report.figure("  the edit, wall", "s", seconds)


@pytest.mark.parametrize("database", ["sqlite", "postgresql", "pgbouncer"])
def test_a_crowd_and_an_edit_lose_nothing_to_a_kill_and_a_restart(sizes, report, tmp_path, database):
    with (
        crowded(database, sizes, tmp_path, workers=2) as (server, crowd, postgres),
        ThreadPoolExecutor(1) as thread,
    ):
        editor, played = Client([server.url], patience=3600), len(crowd.clients)
        editing = thread.submit(edit, editor)
        worker = eventually(lambda: process_serving(server, editor))
        # The short edit of a quick run might be over by then.
        if not sizes.is_quick:
            crowd.wait_for(played)
        worker.kill()
        crowd.wait_for(2 * played)
        eventually(lambda: editor.retries or editing.done())
        assert editor.retries, "the kill missed the edit"
        if postgres is not None:
            assert sizes.is_quick or not editing.done(), "the restart would miss the edit"
            crowd.play_through(postgres.restart, 2 * played)
        editing.result()
    name = "a worker killed" + ("" if postgres is None else " and the database restarted")
    report.figure(f"{name}, {database}: turns, none lost or doubled", "", len(crowd.seconds))
    report.figure("  requests sent again", "", crowd.retries)
    report.figure("  of those, already stored", "", sum(client.replays for client in crowd.clients))


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_two_workers_against_one(sizes, report, tmp_path, database):
    """The clients share the cores, so the rate is by the busiest worker's CPU: as if each had a core."""
    by_cpu, by_wall = [], []
    for workers in (2, 1):
        with crowded(database, sizes, tmp_path, workers, has_long_story=False) as (server, crowd, _):
            processes = processes_of(server)
            before, done, started = list(map(cpu_seconds, processes)), len(crowd.seconds), time.perf_counter()
            crowd.wait_for(max(2 * len(crowd.acknowledged), 100))
            busiest = max(cpu_seconds(each) - cpu for each, cpu in zip(processes, before, strict=True))
            turns = len(crowd.seconds) - done
            by_cpu.append(turns / busiest)
            by_wall.append(turns / (time.perf_counter() - started))
    measure = f"Turns a second of the busiest worker's CPU, 2 workers against 1, {database}"
    report.figure(measure, "", *by_cpu, at_least=1.8)
    report.figure("  by the wall clock", "", *by_wall)


def test_a_story_of_a_million_turns(benchmark, stores, sizes, report, pytestconfig):
    if not pytestconfig.getoption("million"):
        pytest.skip("its store takes long to fill: ask for it with --million")
    turns = sizes.middle if sizes.is_quick else 1_000_000
    players = [stores.player(Saga(), each) for each in (turns, sizes.short)]
    first = players[0].round(1)().cpu
    long, short = alternate(benchmark, *(each.side(sizes.round) for each in players), rounds=sizes.rounds)
    assert {"history", "lore", "state", "summaries"} <= set(players[0].session.render().trace.labels)
    report.growth(f"Saga, one turn at {turns:,}, against {sizes.short:,}", long, short, at_most=1.25)
    report.figure(
        "  its p99 against its median", "ms", *(long.percentile(n, "cpu") for n in (99, 50)), at_most=4
    )
    report.figure("  the first turn after opening it", "ms", first)
