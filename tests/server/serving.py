"""Real servers on loopback: Punchcard in a thread or a process, and a stand-in for a model's API."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import uvicorn

from punchcard.server import Settings, create_app
from punchcard.server.running import listen, make_config

CARD = {"name": "Ann", "description": "A miller.", "first_mes": "Welcome to the mill, {{user}}."}
STATE = {"gold": [10, "Coins in the purse"]}


def spend(coins):
    return f"<UpdateVariable>\n_.add('gold', {-coins}); // paid\n</UpdateVariable>"


def add_key(runtime, tenant):
    return {"Authorization": f"Bearer {runtime.admin.add_key(tenant)}"}


@contextmanager
def serving(runtime, **settings):
    """Gives a client of the server."""
    app = create_app(runtime, Settings(**settings))
    server = uvicorn.Server(make_config(app, grace=600))
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
                client.app = app
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def serve_command(*arguments, log=subprocess.DEVNULL, embeds=False, **options):
    """Gives the process of ``punchcard serve``, with its ``url``."""
    command = [sys.executable, "-m", "punchcard", "serve", "--port", "0"]
    command += [] if embeds else ["--embedder", "none"]
    with subprocess.Popen(
        [*command, *map(str, arguments)], stdout=subprocess.PIPE, stderr=log, text=True, **options
    ) as process:
        try:
            process.url = process.stdout.readline().strip()
            assert process.url.startswith("http://"), "the server did not start"
            yield process
        finally:
            process.kill()


class MockModel(ThreadingHTTPServer):
    """Answers with what is in ``script``, or else with a numbered reply that spends a coin.

    An entry is a text, a status, a status with a body, or a list of stream items: bytes to send as they
    are, text for a chunk, or an event to wait for.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.requests, self.headers = [], [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *failure):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Some tests hang up on it."""

    @property
    def prompt(self):
        return "\n".join(message.get("content") or "" for message in self.requests[-1]["messages"])


def chunk(text=None, finish=None, index=0):
    choice = {"index": index, "delta": {} if text is None else {"content": text}, "finish_reason": finish}
    body = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "real", "choices": [choice]}
    return f"data: {json.dumps(body, ensure_ascii=False)}\n\n".encode("utf-8", "backslashreplace")


DONE = b"data: [DONE]\n\n"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model.requests.append(request)
        model.headers.append(self.headers)
        answer = model.script.pop(0) if model.script else f"Reply {len(model.requests)}.\n\n{spend(1)}"
        status = answer if isinstance(answer, int) else 200
        if isinstance(answer, tuple):
            status, answer = (
                answer[0],
                [(answer[1] if isinstance(answer[1], str) else json.dumps(answer[1])).encode()],
            )
        self.send_response(status)
        self.end_headers()
        for item in self._items(request, answer):
            if isinstance(item, threading.Event):
                item.wait(600)
            else:
                self.wfile.write(item if isinstance(item, bytes) else chunk(item))

    def _items(self, request, answer):
        if isinstance(answer, list):
            return answer
        if isinstance(answer, int):
            error = {"message": f"no, {self.headers['Authorization']}"}
            return [json.dumps({"error": error}).encode()]
        if request.get("stream"):
            return [*(answer[at : at + 3] for at in range(0, len(answer), 3)), chunk(finish="stop"), DONE]
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": answer}}
        body = {"id": "c", "object": "chat.completion", "created": 1, "model": "real", "choices": [choice]}
        return [json.dumps(body).encode()]

    def log_message(self, *arguments):
        pass
