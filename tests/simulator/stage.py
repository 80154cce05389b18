"""Where stories are played: one store for many, two runtimes on it, a server and a stand-in for its model."""

import json
import logging
import shutil
import tempfile
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import punchcard
from punchcard.server import Upstream
from tests.server.serving import MockModel, serving

NOW = datetime(2030, 5, 1, 12, tzinfo=UTC)
# No time limit, so that a seed plays alike on a busy machine.
_LIMITS = {"state_bytes": 100_000, "render_seconds": 600}
# Erasing rewrites the file, so it must stay small.
_PROGRAMS_TO_A_STORE = 100


class Stage(logging.Handler):
    """It also keeps the errors that the background logs."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.errors, self.names = [], map(str, count())
        self._open, self._runtimes, self._client, self._programs = ExitStack(), {}, None, 0

    def __enter__(self):
        self._lasting = ExitStack()
        in_memory = "/dev/shm" if Path("/dev/shm").is_dir() else None
        self._folder = Path(self._lasting.enter_context(tempfile.TemporaryDirectory(dir=in_memory)))
        self.upstream = self._lasting.enter_context(MockModel())
        logging.getLogger("punchcard").addHandler(self)
        return self

    def __exit__(self, *failure):
        self.reopen()
        logging.getLogger("punchcard").removeHandler(self)
        self._lasting.close()

    def emit(self, record):
        self.errors.append(self.format(record))

    def begin(self):
        self._programs += 1
        if self._programs % _PROGRAMS_TO_A_STORE == 0:
            self.renew()
        for log in (self.errors, self.upstream.script, self.upstream.requests, self.upstream.headers):
            log.clear()

    def renew(self):
        self.reopen()
        shutil.rmtree(self._folder)
        self._folder.mkdir()

    def reopen(self):
        self._open.close()
        self._runtimes, self._client = {}, None

    def runtime(self, number):
        if number not in self._runtimes:
            runtime = punchcard.open(
                self._folder / "story.db", embedder=None, clock=lambda: NOW, limits=_LIMITS
            )
            self._runtimes[number] = self._open.enter_context(runtime)
        return self._runtimes[number]

    def request(self, method, path, body=None, **options):
        if self._client is None:
            upstream = Upstream(self.upstream.url, "stand-in")
            self._client = self._open.enter_context(serving(self.runtime(0), upstream=upstream))
        answer = self._client.request(method, f"/v1/{path}", json=body, **options)
        if answer.is_error:
            raise RuntimeError(f"{method} {path}: {answer.text}")
        return answer.text


def wire_name(actor):
    return {punchcard.NARRATOR: "@narrator", punchcard.HOST: "@host"}.get(actor, actor)


class Rest:
    """The writes of a ``Session``, through the server."""

    def __init__(self, stage, id):
        self._stage, self._id = stage, id
        self.memory = SimpleNamespace(
            add=lambda content, **fields: self._json("POST", "memories", {"content": content, **fields}),
            update=lambda id, actor, **fields: self._json("PATCH", f"memories/{id}", fields, actor=actor),
            forget=self._forget,
        )
        self.events = SimpleNamespace(
            add=lambda summary, **fields: self._json("POST", "events", {"summary": summary, **fields}),
            forget=lambda id, **options: self.call("DELETE", f"events/{id}", **options),
        )

    def call(self, method, path, body=None, **query):
        query = {name: wire_name(value) for name, value in query.items()}
        return self._stage.request(method, f"sessions/{self._id}/{path}", body, params=query)

    def _json(self, *request, **query):
        return SimpleNamespace(**json.loads(self.call(*request, **query)))

    def _forget(self, id, erase=False, **options):
        self.call(*(("POST", f"memories/{id}/erase") if erase else ("DELETE", f"memories/{id}")), **options)

    def erase(self, id):
        self.call("POST", f"turns/{id}/erase")

    def append(self, role, text, **fields):
        self.call("POST", "turns", {"role": role, "text": text, **fields})

    def apply(self, ops, force):
        self.call("POST", "ops", {"ops": ops, "force": force})

    def patch(self, patches):
        self.call("POST", "patches", {"patches": patches})

    def enter(self, name):
        self.call("POST", "enter", {"name": name})

    def leave(self, name):
        self.call("POST", "leave", {"name": name})

    def swipe(self):
        self.call("POST", "swipe")

    def checkout(self, id):
        self.call("POST", "checkout", {"turn": id})

    def edit(self, id, text, keep_updates):
        self.call("PATCH", f"turns/{id}", {"text": text, "keep_updates": keep_updates})

    def delete(self, id):
        self.call("DELETE", f"turns/{id}")
