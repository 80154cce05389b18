import threading
import time
from contextlib import closing, nullcontext

import pytest

import punchcard
from tests.postgres import Postgres
from tests.server.crowd import Client, Crowd
from tests.server.serving import CARD, MockModel, serve_command


def play_through_failures(*, clients, sessions, turns, pooled=False):
    """Kills a server, replaces it and crashes the database, with ``turns`` played around each."""
    with (
        Postgres() as postgres,
        (postgres.behind_pgbouncer if pooled else nullcontext)(postgres.create_database()) as store,
    ):
        with serve_command("--store", store) as doomed, serve_command("--store", store) as steady:
            crowd = Crowd([doomed.url, steady.url], clients=clients, sessions=sessions)
            with serve_command("--store", store) as replacement:
                with crowd:
                    crowd.wait_for(turns)
                    doomed.kill()
                    crowd.urls[0] = replacement.url
                    crowd.wait_for(turns)
                    crowd.play_through(postgres.restart, turns)
                with closing(Client([steady.url])) as one, closing(Client([replacement.url])) as other:
                    for id in crowd.acknowledged:
                        assert one.post(f"/{id}/render", {}) == other.post(f"/{id}/render", {})
        with punchcard.open(store, embedder=None) as runtime:
            for id, acknowledged in crowd.acknowledged.items():
                session = runtime.session(id)
                assert [(turn.id, turn.text) for turn in session.history()][1:] == acknowledged
                assert session.head.id == len(acknowledged) + 1
                assert session.punchcards().state.gold == -len(acknowledged) // 2
    assert len(crowd.seconds) >= 3 * turns
    return crowd


def test_only_one_server_at_a_time_asks_the_model_about_a_story(store):
    def play(runtime):
        for number in range(8):
            runtime.session("s").append(
                "user", f"Yesterday Osric told Maren about debt {number} at Saltmere."
            )

    go_on = threading.Event()
    with MockModel() as model:
        options = {"embedder": None, "llm": punchcard.LLM(model.url, "real", retries=0)}
        model.script += [[go_on], *[400] * 100]
        with punchcard.open(store, **options) as first, punchcard.open(store, **options) as second:
            first.create_session(CARD, id="s", preset={"memory": {"buffer": 4}})
            play(first)
            deadline = time.monotonic() + 600
            while not model.requests and time.monotonic() < deadline:
                time.sleep(0.01)
            play(second)
            second._engine.consolidator._worker.wait()
            asked = len(model.requests)
            go_on.set()
    assert asked == 1


@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pgbouncer"])
def test_no_turn_is_lost_or_doubled_when_a_server_dies_and_the_database_restarts(pooled):
    play_through_failures(clients=6, sessions=6, turns=12, pooled=pooled)
