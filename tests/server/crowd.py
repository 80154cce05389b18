"""Many clients that play on several servers, and send again whatever was not answered."""

import http.client
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

from tests.server.serving import CARD, spend

# Recall's ranking may differ between two indexes, and summaries are written in the background.
STORY = {"card": CARD, "state": {"gold": 0}, "preset": {"memory": {"recall": False, "consolidate": False}}}


class Client:
    """Built on http.client, whose cost is small beside a server's on the same cores."""

    def __init__(self, urls, seed=0, patience=120):
        self.retries = self.replays = 0
        self._patience = patience
        self._urls, self._connections, self._random = urls, {}, random.Random(seed)

    def post(self, path, body, key=None, method="POST"):
        headers = {"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {})
        deadline = time.monotonic() + self._patience
        while time.monotonic() < deadline:
            url = self._random.choice(self._urls)
            if url not in self._connections:
                self._connections[url] = http.client.HTTPConnection(
                    urlsplit(url).netloc, timeout=self._patience / 2
                )
            try:
                self._connections[url].request(
                    method, f"/v1/sessions{path}", json.dumps(body).encode(), headers
                )
                response = self._connections[url].getresponse()
                answer = json.loads(response.read())
                if response.status != 503:
                    assert response.status < 300, answer
                    self.replays += bool(response.getheader("Idempotent-Replayed"))
                    return answer
            except (OSError, http.client.HTTPException):
                self._connections.pop(url).close()
            self.retries += 1
            time.sleep(0.05)
        raise TimeoutError(f"no server answered {path}")

    @property
    def ports(self):
        """Its own ends of the connections that it has open."""
        return {each.sock.getsockname()[1] for each in list(self._connections.values()) if each.sock}

    def close(self):
        for connection in self._connections.values():
            connection.close()


def texts(id, number):
    return f"Sack {number} for {id}, please.", f"Here is sack {number}. {spend(1)}"


class Crowd:
    """A turn is a message, a render and a reply. ``urls`` may be changed while it plays."""

    def __init__(self, urls, *, clients, sessions, story=STORY):
        self.urls = urls
        self.acknowledged = {f"story-{number}": [] for number in range(sessions)}
        self.seconds = []
        self.clients = [Client(urls, seed) for seed in range(clients)]
        self._is_stopping = False
        self._pool = ThreadPoolExecutor(clients)
        with closing(Client(urls)) as client:
            for id in self.acknowledged:
                client.post("", {**story, "id": id}, key=id)

    def __enter__(self):
        ids, count = list(self.acknowledged), len(self.clients)
        self._players = [
            self._pool.submit(self._play, each, ids[at::count]) for at, each in enumerate(self.clients)
        ]
        return self

    def __exit__(self, *failure):
        self._is_stopping = True
        self._pool.shutdown()
        for player in self._players:
            player.result()

    def wait_for(self, turns):
        goal = len(self.seconds) + turns
        while len(self.seconds) < goal and not any(player.done() for player in self._players):
            time.sleep(0.02)

    def wait_for_every_story(self):
        while min(map(len, self.acknowledged.values())) < 2 and not any(
            each.done() for each in self._players
        ):
            time.sleep(0.1)

    def play_through(self, crash, turns):
        """Crashes until a request fails: PgBouncer hides a crash that finds no transaction open."""
        for _ in range(10):
            before = self.retries
            crash()
            self.wait_for(turns)
            if self.retries > before:
                return
        raise AssertionError("every crash missed the crowd")

    @property
    def retries(self):
        return sum(client.retries for client in self.clients)

    def _play(self, client, ids):
        with closing(client):
            while True:
                for id in ids:
                    if self._is_stopping:
                        return
                    started, done = time.perf_counter(), self.acknowledged[id]
                    question, answer = texts(id, len(done))
                    self._say(client, id, {"role": "user", "text": question})
                    receipt = client.post(f"/{id}/render", {})["receipt"]
                    self._say(client, id, {"role": "assistant", "text": answer, "prompt": receipt})
                    self.seconds.append(time.perf_counter() - started)

    def _say(self, client, id, message):
        # With no expect_head, only the key stands between a lost answer and a doubled turn.
        done = self.acknowledged[id]
        turn = client.post(f"/{id}/turns", message, key=f"{id}-{len(done)}")
        done.append((turn["id"], message["text"]))
