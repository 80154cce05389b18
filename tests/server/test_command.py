import json
import logging
import os
import signal
import sys
import threading
import time
from urllib.parse import urlsplit

import httpx
import pytest
from typer.testing import CliRunner

import punchcard
from punchcard._api.session import Session
from punchcard.cli.app import app
from punchcard.server.telemetry import JsonLines
from tests.postgres import is_listening
from tests.server.serving import DONE, MockModel, chunk, serve_command


def run(*arguments):
    """What the command prints. It runs in this process, which saves a start-up."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_a_public_address_needs_a_key(monkeypatch):
    monkeypatch.setattr("punchcard.server.running.listen", lambda *address: pytest.fail("it listened"))
    with pytest.raises(punchcard.UsageError, match="punchcard keys add"):
        run("serve", "--host", "0.0.0.0", "--port", 0, "--embedder", "none")


def test_keys_are_made_listed_and_revoked_but_never_stored(tmp_path):
    store = tmp_path / "story.db"
    key = run("keys", "add", "ann", "--store", store).strip()
    _, id, secret = key.split("-")
    assert not any(secret.encode() in file.read_bytes() for file in tmp_path.iterdir())
    run("keys", "revoke", id, "--store", store)
    assert run("keys", "list", "--store", store).split()[::2] == [id, "revoked"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")
@pytest.mark.parametrize("workers", [1, 2])
def test_a_stop_lets_a_stream_end_and_the_log_holds_no_text_or_key(tmp_path, workers):
    store, go_on = tmp_path / "story.db", threading.Event()
    key = run("keys", "add", "ann", "--store", store).strip()
    body = {"model": "tally:zanzibar", "stream": True, "messages": [{"role": "user", "content": "zanzibar"}]}
    environment = os.environ | {"PUNCHCARD_UPSTREAM_KEY": "zanzibar"}
    with MockModel() as model, (tmp_path / "log").open("w") as log:
        model.script += [401, ["Off to", go_on, " zanzibar.", chunk(finish="stop"), DONE]]
        options = ("--store", store, "--upstream", model.url, "--upstream-model", "real", "--grace", 600)
        with (
            serve_command(*options, "--workers", workers, log=log, env=environment) as server,
            httpx.Client(
                base_url=server.url, headers={"Authorization": f"Bearer {key}"}, timeout=600
            ) as client,
        ):
            assert client.post("/v1/chat/completions?q=zanzibar", json=body).status_code == 502
            assert client.get("/").status_code == 404
            metrics = client.get("/metrics").text
            with client.stream("POST", "/v1/chat/completions", json=body) as response:
                server.send_signal(signal.SIGTERM)
                while is_listening(urlsplit(server.url).port):
                    time.sleep(0.05)
                go_on.set()
                assert response.read().endswith(DONE)
            assert server.wait(600) == 0
    assert 'punchcard_requests_total{method="POST",route="/v1/chat/completions",status="502"} 1' in metrics
    with punchcard.open(store, embedder=None) as runtime:
        assert runtime.tenant("ann").session("tally:zanzibar").head.text == "Off to zanzibar."
    text = (tmp_path / "log").read_text()
    lines = [json.loads(line) for line in text.splitlines()]
    assert [line["status"] for line in lines if line.get("tenant") == "ann"] == [502, 404, 200, 200]
    assert lines[-1]["event"] == "stopped"
    assert "zanzibar" not in text + metrics and key not in text


def test_a_fault_is_logged_by_its_place_and_not_its_text(client, story, monkeypatch, caplog):
    def fail(self, role, text, **fields):
        raise KeyError(text)

    monkeypatch.setattr(Session, "append", fail)
    response = client.post(f"{story}/turns", json={"role": "user", "text": "zanzibar"})
    assert (response.status_code, response.headers["content-type"]) == (500, "application/problem+json")
    line = JsonLines().format(next(record for record in caplog.records if record.exc_info))
    assert "KeyError" in line and "test_command.py" in line
    assert "zanzibar" not in line + response.text


def test_a_warning_is_logged_by_its_place_and_not_its_arguments():
    record = logging.LogRecord("punchcard", logging.WARNING, "a.py", 7, "%s is left out", ("zanzibar",), None)
    line = json.loads(JsonLines().format(record))
    assert (line["event"], line["at"]) == ("... is left out", "a.py:7")
