"""A server that is kept waiting, and one of several processes."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

import punchcard
from punchcard._memory.search.corpus import SCAN_ROWS
from punchcard._turn import retell
from punchcard.server import Upstream
from punchcard.server.running import listen
from tests.lifecycle.stories import eventually
from tests.postgres import is_listening
from tests.server.crowd import Crowd
from tests.server.serving import CARD, MockModel, add_key, serve_command, serving
from tests.server.test_command import run

HELLO = {"role": "user", "text": "Hello."}
# More than the server has threads or connections.
MANY = 45


def open_requests(client):
    return client.app.state.metrics.registry.get_sample_value("punchcard_requests_open")


def test_healthz_answers_while_every_thread_and_connection_is_busy(store):
    with punchcard.open(store, embedder=None) as runtime, serving(runtime) as client:
        sessions = [runtime.create_session(CARD) for _ in range(MANY)]
        client.get("/v1/sessions").raise_for_status()
        with ThreadPoolExecutor(MANY) as pool, ExitStack() as held:
            for session in sessions:
                held.enter_context(session.transaction())
            waiting = [
                pool.submit(client.post, f"/v1/sessions/{each.id}/turns", json=HELLO) for each in sessions
            ]
            eventually(lambda: open_requests(client) == MANY)
            assert client.get("/healthz").status_code == 200
            assert not any(each.done() for each in waiting)
        assert {each.result().status_code for each in waiting} == {201}


def test_healthz_is_a_503_when_the_store_fails_or_hangs(monkeypatch):
    go_on = threading.Event()
    monkeypatch.setattr("punchcard.server.routes.health._PATIENCE_SECONDS", 0.05)
    with punchcard.open(embedder=None) as runtime, serving(runtime) as client:
        with monkeypatch.context() as patch:
            patch.setattr(punchcard.Admin, "ping", lambda self: go_on.wait(120))
            assert client.get("/healthz").status_code == 503
            go_on.set()
        eventually(lambda: client.get("/healthz").status_code == 200)
        runtime.close()
        assert client.get("/healthz").status_code == 503


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("turns", HELLO),
        ("ingest", {"text": "Hello."}),
        ("reply", {"text": "Hello."}),
        ("archive", {"through": 0}),
    ],
)
def test_writers_that_wait_for_one_story_leave_the_server_to_the_others(postgres, route, body):
    with (
        punchcard.open(postgres.new_database(), embedder=None) as runtime,
        MockModel() as model,
        serving(runtime, upstream=Upstream(model.url, "real")) as client,
    ):
        busy, _ = (runtime.create_session(CARD, id=id) for id in ("busy", "other"))
        with ThreadPoolExecutor(MANY) as pool, busy.transaction():
            waiting = [pool.submit(client.post, f"/v1/sessions/busy/{route}", json=body) for _ in range(MANY)]
            eventually(lambda: open_requests(client) == MANY)
            assert client.post("/v1/sessions/other/turns", json=HELLO).status_code == 201
            assert not any(each.done() for each in waiting)
        assert all(each.result().is_success for each in waiting)


def test_a_story_is_played_on_while_it_is_being_retold(monkeypatch):
    begun, go_on, opening_of = threading.Event(), threading.Event(), retell.opening_of
    monkeypatch.setattr(retell, "opening_of", lambda old: (begun.set(), go_on.wait(120), opening_of(old))[2])
    with punchcard.open(embedder=None) as runtime, serving(runtime) as client, ThreadPoolExecutor(1) as pool:
        runtime.create_session(CARD, id="s")
        retelling = pool.submit(client.post, "/v1/sessions/s/retell", json={"card": CARD})
        try:
            assert begun.wait(120)
            assert client.post("/v1/sessions/s/turns", json=HELLO, timeout=60).status_code == 201
        finally:
            go_on.set()
        assert retelling.result().json()["messages"] == 1


class Workers:
    """``punchcard serve --workers 2``, and its log."""

    def __init__(self, server, log):
        self.url, self.process, self._log = server.url, server, log

    def lines(self):
        return [json.loads(line) for line in self._log.read_text().split("\n")[:-1]]

    def pids(self):
        return [line["worker"] for line in self.lines() if line["event"] == "a worker started"]

    def get(self, path, **options):
        return httpx.get(self.url + path, trust_env=False, timeout=120, **options)


@pytest.fixture
def workers(tmp_path):
    with ExitStack() as stack:

        def start(*arguments):
            log = stack.enter_context((tmp_path / "log").open("w"))
            options = {"log": log, "env": os.environ | {"TMPDIR": str(tmp_path)}}
            command = serve_command("--workers", 2, "--store", tmp_path / "story.db", *arguments, **options)
            server = Workers(stack.enter_context(command), tmp_path / "log")
            eventually(lambda: len(server.pids()) == 2)
            return server

        yield start


@contextmanager
def resting(worker):
    """Meanwhile the other one takes every new connection."""
    worker.suspend()
    try:
        eventually(lambda: worker.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        worker.resume()


def test_workers_share_a_rate_and_their_metrics_and_end_with_their_parent(workers, tmp_path):
    with punchcard.open(tmp_path / "story.db", embedder=None) as runtime:
        hers, his, bos, operators = (add_key(runtime, tenant) for tenant in ("ann", "eve", "bo", "operator"))
    server = workers("--rate", 0.0001)
    first, second = map(psutil.Process, server.pids())
    statuses = []
    for key, worker in ((hers, first), (hers, second), (his, second)):
        with resting(worker):
            statuses.append(server.get("/v1/sessions", headers=key).status_code)
            eventually(lambda: sum(line["event"] == "request" for line in server.lines()) == len(statuses))
    assert statuses == [200, 429, 200]
    # It dies with a request open, which must not stay in the count.
    address = ("127.0.0.1", urlsplit(server.url).port)
    with resting(second), socket.create_connection(address, timeout=120) as stuck:
        stuck.sendall(
            f"PUT /v1/assets/card/a HTTP/1.1\r\nHost: a\r\nAuthorization: {bos['Authorization']}\r\n"
            "Content-Length: 9\r\nExpect: 100-continue\r\n\r\n".encode()
        )
        assert b" 100 " in stuck.recv(100)
        first.kill()
        eventually(lambda: len(server.pids()) == 3)
    metrics = server.get("/metrics", headers=operators).text
    assert 'punchcard_requests_total{method="GET",route="/v1/sessions",status="200"} 2.0' in metrics
    assert "punchcard_requests_open 1.0" in metrics
    if sys.platform == "linux":
        living = re.findall(r'process_cpu_seconds_total\{worker="(\d+)"', metrics)
        assert sorted(map(int, living)) == sorted(server.pids()[1:])
    server.process.kill()
    eventually(lambda: not is_listening(urlsplit(server.url).port))


def test_a_killed_worker_is_replaced_and_no_turn_is_lost_or_doubled(workers, tmp_path):
    server = workers()
    crowd = Crowd([server.url], clients=6, sessions=6)
    with crowd:
        crowd.wait_for(12)
        for pid in server.pids():
            psutil.Process(pid).kill()
        crowd.wait_for(18)
    assert len(server.pids()) >= 3 and sum(client.retries for client in crowd.clients) > 0
    with punchcard.open(tmp_path / "story.db", embedder=None) as runtime:
        for id, acknowledged in crowd.acknowledged.items():
            assert [(turn.id, turn.text) for turn in runtime.session(id).history()][1:] == acknowledged


def test_workers_index_and_summarise_one_story_together(workers, tmp_path):
    with punchcard.open(tmp_path / "story.db", embedder=None) as runtime:
        chat = "\n".join(json.dumps({"name": "Ann", "mes": f"Sack {number}."}) for number in range(SCAN_ROWS))
        runtime.import_chat(chat.encode(), CARD, id="s", preset={"memory": {"buffer": 4}})
    server = workers()

    def play(number):
        post = partial(httpx.post, trust_env=False, timeout=120)
        text = f"Osric owes Maren for debt{number}."
        post(f"{server.url}/v1/sessions/s/turns", json={"role": "user", "text": text}).raise_for_status()
        found = post(f"{server.url}/v1/sessions/s/search", json={"query": f"debt{number}", "k": 3})
        assert text in found.text

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(play, range(24)))
    eventually(lambda: list(tmp_path.glob("story.db.index/*/*/manifest")))
    server.process.terminate()
    assert server.process.wait(120) == 0
    assert [line for line in server.lines() if line["level"] != "info"] == []
    with punchcard.open(tmp_path / "story.db", embedder=None) as runtime:
        session = runtime.session("s")
        assert "debt7." in session.memory.search("debt7", k=1)[0].content
        scenes = [
            item["since"] for item in json.loads(session.export_save())["items"] if item["kind"] == "scene"
        ]
        assert len(scenes) == len(set(scenes)) > 0


def test_workers_need_a_store_that_they_can_share():
    with pytest.raises(punchcard.UsageError, match="--store"):
        run("serve", "--workers", 2, "--port", 0)


@pytest.mark.skipif(sys.platform == "win32", reason="uvicorn takes no descriptor there")
def test_another_server_can_run_the_factory_which_asks_for_keys(tmp_path):
    store = tmp_path / "story.db"
    with listen("127.0.0.1", 0) as listener:
        url, fd = f"http://127.0.0.1:{listener.getsockname()[1]}/v1/sessions", listener.fileno()
        command = [sys.executable, "-m", "uvicorn", "--factory", "punchcard.server:open_app", "--fd", str(fd)]
        with subprocess.Popen(
            command, pass_fds=[fd], env=os.environ | {"PUNCHCARD_STORE": str(store)}
        ) as server:
            try:
                assert httpx.get(url, trust_env=False, timeout=120).status_code == 401
                with punchcard.open(store, embedder=None) as runtime:
                    key = add_key(runtime, "ann")
                assert httpx.get(url, headers=key, trust_env=False, timeout=120).status_code == 200
            finally:
                server.terminate()
    assert not store.with_name("story.db-wal").exists()


def test_headers_that_never_end_are_refused():
    with serve_command() as server:
        with socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=120) as client:
            client.sendall(b"GET /healthz HTTP/1.1\r\nCookie: " + b"a" * 2**16)
            assert b" 400 " in client.recv(100)
        card = {**CARD, "description": "a" * 2**20}
        assert httpx.post(
            f"{server.url}/v1/sessions", json={"card": card}, trust_env=False, timeout=120
        ).is_success
