"""A peer in a process and an environment of its own. It times itself, and speaks one JSON value a line."""

import json
import subprocess
from pathlib import Path

from ..timing import Round

ROOT = Path(__file__).parents[2]


class Process:
    def __init__(self, *command):
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8", cwd=ROOT
        )
        self.results = None

    def ask(self, verb, **arguments):
        print(json.dumps([verb, arguments]), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        assert line, f"the peer ended with status {self._process.wait()}"
        return json.loads(line)

    def round(self, verb, **arguments):
        """Leaves what the peer made in ``results``."""
        times, self.results = self.ask(verb, **arguments)
        return Round(*times)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self._process.communicate()


def serve(peer, requests, answers):
    """The other end, for a peer in Python."""
    for line in requests:
        verb, arguments = json.loads(line)
        print(json.dumps(getattr(peer, verb)(**arguments)), file=answers, flush=True)
