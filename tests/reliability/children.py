"""Child processes that start at once, because they are forked from one that has done the imports."""

import multiprocessing
import traceback

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "pytest",
        "alembic.command",
        "psycopg",
        "punchcard.cli.upkeep",
        "punchcard._memory.search.find",
        "punchcard._memory.search.index",
        "punchcard._memory.consolidate.phases",
        "punchcard._memory.consolidate.story",
        "punchcard._memory.sieve",
        "tests.reliability.warm",
    ]
)
_PATIENCE_SECONDS = 240


class Child:
    """Runs ``function(pipe, *arguments)``. Leaving the block kills it."""

    def __init__(self, function, *arguments):
        self.pipe, theirs = _context.Pipe()
        self._process = _context.Process(target=_run, args=(function, theirs, arguments))
        self._process.start()
        theirs.close()

    def receive(self):
        assert self.pipe.poll(_PATIENCE_SECONDS), "the child hangs"
        message = self.pipe.recv()
        if isinstance(message, AssertionError):
            raise message
        return message

    def kill(self):
        """SIGKILL. Gives what it had sent, and that was not yet received."""
        self._process.kill()
        self._process.join()
        unread = []
        try:
            while True:
                unread.append(self.receive())
        except (EOFError, ConnectionResetError):
            return unread

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self._process.kill()
        self._process.join()
        self.pipe.close()


def in_child(function, *arguments):
    """The result of ``function(*arguments)``, which is free to patch, cap or demote its process."""
    with Child(_call, function, arguments) as child:
        return child.receive()


def _call(pipe, function, arguments):
    return function(*arguments)


def _run(function, pipe, arguments):
    try:
        pipe.send(function(pipe, *arguments))
    except BaseException:
        pipe.send(AssertionError(f"in the child:\n{traceback.format_exc()}"))
