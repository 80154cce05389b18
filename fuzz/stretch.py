"""``python -m fuzz.stretch``: looks for input whose cost grows faster than its length.

atheris keeps its inputs short, so it misses a parser that needs an hour for a megabyte. This repeats a
few characters at one place in a valid input, and compares the CPU time at two lengths.
"""

import json
import logging
import sys
import time
from contextlib import suppress
from pathlib import Path
from random import Random

from punchcard import Runtime

from .arguments import parse_arguments
from .harnesses import feed, open_runtime
from .mutation import TEXTS, places
from .seeds import seeds, words

_LENGTH = 32_000
_WORTH_A_LOOK = 0.3
# Four times the length costs 4 times as much if the parser is linear, and 16 times if it is quadratic.
_TOO_STEEP = 9


def stretched(name: str, number: int, length: int) -> bytes:
    rng = Random(number)
    seed = rng.choice(seeds(name))

    def stretch(text: str) -> str:
        at = rng.choice([0, len(text), *(rng.randint(0, len(text)) for _ in range(3))])
        own = text[at : at + rng.choice([1, 2, 3, 8, 30])]
        pieces = [own, own, " ", "\n", rng.choice(TEXTS)[:8], rng.choice(words(name))]
        piece = "".join(rng.choices(pieces, k=rng.choice([1, 1, 2]))) or "a"
        return text[:at] + piece * (length // len(piece)) + rng.choice([text[at:], text[at:], "x"])

    with suppress(ValueError, IndexError):
        if rng.random() < 0.8:
            values = [json.loads(line) for line in seed.split(b"\n")]
            parent, key = rng.choice([each for each in places(values) if not _is_container(*each)])
            parent[key] = stretch(str(parent[key]))
            return "\n".join(map(json.dumps, values)).encode()
    return stretch(seed.decode("utf-8", "surrogateescape")).encode("utf-8", "replace")


def _is_container(parent: dict[object, object], key: object) -> bool:
    return isinstance(parent[key], dict | list)


def _cost(name: str, runtime: Runtime, data: bytes) -> float:
    start = time.process_time()
    feed(name, runtime, data)
    return time.process_time() - start


def _search(name: str, seconds: int, folder: Path) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    rng, count, faults, end = Random(), 0, 0, time.process_time() + seconds
    with open_runtime() as runtime:
        while time.process_time() < end:
            number, count = rng.getrandbits(32), count + 1
            data = stretched(name, number, _LENGTH)
            # Written first, so that it is there if this hangs or fails.
            (folder / "stretched").write_bytes(data)
            if (cost := _cost(name, runtime, data)) > _WORTH_A_LOOK:
                # Another length each time, because parsed texts are cached.
                cost = min(cost, _cost(name, runtime, stretched(name, number, _LENGTH + 100)))
                if cost > _TOO_STEEP * _cost(name, runtime, stretched(name, number, _LENGTH // 4)):
                    faults += 1
                    print(
                        f"  fault: {(folder / 'stretched').replace(folder / f'steep-{number}')}: {cost:.1f} s"
                    )
    print(f"{name}: {count:,} inputs, {faults} faults", flush=True)
    return faults


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    names, seconds, folder = parse_arguments("python -m fuzz.stretch")
    sys.exit(min(sum(_search(name, seconds, folder / name) for name in names), 1))
