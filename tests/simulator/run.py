"""Plays a program, and shrinks one that fails."""

import traceback

from .checks import Failure, Tally
from .player import Player

_NEEDED = {
    "do",
    "n",
    "pick",
    "cards",
    "preset",
    "speaker",
    "actor",
    "mode",
    "op",
    "name",
    "box",
    "key",
    "what",
    "how",
    "tag",
    "value",
}


def play(stage, program, tally=None):
    """Gives the ``Failure``, or ``None``."""
    try:
        Player(stage, tally or Tally()).play(program)
    except Failure as failure:
        return failure
    except Exception as error:
        return Failure("crash", type(error).__name__, "".join(traceback.format_exception(error, limit=-4)))
    return None


def shrink(stage, program, failure):
    """Delta debugging: drop runs of steps, then options, for as long as it fails in the same way."""

    def fails(candidate):
        nonlocal program, failure
        found = play(stage, candidate)
        if found is None or found.kind != failure.kind:
            return False
        program, failure = candidate, found
        return True

    size = len(program) // 2
    while size:
        before, end = program, len(program)
        while end > 0:
            start = max(end - size, 0)
            fails(program[:start] + program[end:])
            end = start
        if size > 1 or program is before:
            size //= 2
    for place in range(len(program)):
        while any(
            fails([*program[:place], step, *program[place + 1 :]]) for step in _simpler(program[place])
        ):
            pass
    return program, failure


def _simpler(step):
    for name, value in step.items():
        if name == "books" and len(value) > 1:
            yield from ({**step, name: [each for each in value if each != book]} for book in value)
        elif name not in _NEEDED and not (name == "access" and step["do"] == "apply"):
            yield {key: each for key, each in step.items() if key != name}
