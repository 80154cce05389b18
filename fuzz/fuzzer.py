"""One harness under atheris, in a process of its own: libFuzzer ends the one that it runs in."""

import logging
import math
import os
import sys
import time
import traceback
from pathlib import Path
from random import Random

import atheris

from .mutation import mutate
from .sources import ROOT, sources

_HANG_SECONDS = 20


def _other_modules(name: str) -> list[str]:
    """Coverage of the rest would only slow it down."""
    others = set(ROOT.glob("punchcard/**/*.py")) - set(sources(name))
    return [".".join(file.relative_to(ROOT).with_suffix("").parts) for file in others]


def _fuzz(name: str, seconds: int, folder: Path) -> None:
    with atheris.instrument_imports(
        include=["punchcard"], exclude=_other_modules(name), enable_loader_override=False
    ):
        from .harnesses import STORIES, feed, open_runtime
        from .seeds import seeds, words

    logging.disable(logging.WARNING)
    runtime, shortest = open_runtime(), dict[str, int]()

    count, deadline = 0, math.inf

    def try_one(data: bytes) -> None:
        nonlocal count
        if time.process_time() > deadline:
            print(f"inputs: {count}", flush=True)
            os._exit(0)
        count += 1
        try:
            feed(name, runtime, data)
        except Exception as error:
            frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
            ours = [frame for frame in frames if Path(frame.filename).is_relative_to(ROOT)][-1]
            place = f"{type(error).__name__}-{Path(ours.filename).stem}-{ours.lineno}"
            is_new = place not in shortest
            if is_new or len(data) < shortest[place]:
                shortest[place] = len(data)
                (folder / place).write_bytes(data)
            if is_new:
                traceback.print_exc(-8)
                print(f"fault: {folder / place}: {str(error)[:160]!a}", flush=True)

    def mutator(data: bytes, most: int, seed: int) -> bytes:
        rng = Random(seed)
        changed: bytes = atheris.Mutate(data, most) if rng.random() < 0.3 else mutate(data, words(name), rng)
        return changed[:most]

    for number, seed in enumerate(seeds(name)):
        (folder / "corpus" / f"seed-{number}").write_bytes(seed)
    try_one(seeds(name)[0])
    count, deadline = 0, time.process_time() + seconds
    options = {
        "timeout": _HANG_SECONDS,
        "rss_limit_mb": 2048,
        "max_len": 1 << 16 if name in STORIES else max(512, 2 * max(map(len, seeds(name)))),
        "len_control": 0,
        "artifact_prefix": f"{folder}/",
    }
    flags = [f"-{option}={value}" for option, value in options.items()]
    atheris.Setup([sys.argv[0], str(folder / "corpus"), *flags], try_one, custom_mutator=mutator)
    atheris.Fuzz()


if __name__ == "__main__":
    _fuzz(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
