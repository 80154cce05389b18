"""Plays in a fresh process, and says how much memory it holds."""

import sys

import psutil

import punchcard

from . import internals
from .peers.process import serve
from .stores import SESSION
from .workloads import Saga, play

MB = 2**20


class Resident:
    def reopen(self, store, turns, more):
        story = Saga()
        story.skip_to(turns)
        with punchcard.open(store, embedder=None) as runtime:
            session = runtime.session(SESSION)
            for _ in range(more):
                play(session, story.script())
            internals.settle(runtime)
            return _resident()

    def visit(self, store, entries):
        """The memory after each session. The host keeps every handle, and closes none."""
        story, sizes = Saga(entries=entries), []
        with punchcard.open(store, embedder=None) as runtime:
            sessions = runtime.sessions()
            for session in sessions:
                play(session, story.script())
                sizes.append(_resident())
            return sizes


def _resident():
    return psutil.Process().memory_info().rss / MB


if __name__ == "__main__":
    serve(Resident(), sys.stdin, sys.stdout)
