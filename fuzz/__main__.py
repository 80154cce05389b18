"""``python -m fuzz [HARNESS ...] [--seconds N]``. It needs ``pip install atheris``."""

import argparse
import logging
import re
import subprocess
import sys
import traceback
from pathlib import Path
from random import Random

_HANG_SECONDS = 20


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description="Fuzz the parsers, one at a time.")
    parser.add_argument("harnesses", nargs="*", help="all of them, unless some are named")
    parser.add_argument("--seconds", type=int, default=60, help="for each")
    parser.add_argument("--folder", type=Path, default=Path(".fuzz"), help="for the corpus and the faults")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        _fuzz(arguments.harnesses[0], arguments.seconds, arguments.folder)
    from .harnesses import HARNESSES

    if unknown := set(arguments.harnesses) - set(HARNESSES):
        parser.error(f"there is no harness {min(unknown)!r}; choose from {', '.join(HARNESSES)}")
    names = arguments.harnesses or HARNESSES
    return min(sum(_supervise(name, arguments.seconds, arguments.folder / name) for name in names), 1)


def _supervise(name: str, seconds: int, folder: Path) -> int:
    """libFuzzer ends the process that it runs in, so each harness gets its own. Gives the number of faults."""
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "fuzz", name, "--child", f"--seconds={seconds}", f"--folder={folder}"]
    with (folder / "log").open("wb") as stream:
        status = subprocess.run(command, stdout=stream, stderr=stream).returncode
    log = (folder / "log").read_text("utf-8", "replace")
    faults = re.findall(r"^fault: .*", log, re.MULTILINE)
    if status:
        faults.append(f"fault: it hung, ran out of memory or did not start: see {folder / 'log'}")
    runs = re.search(r"number_of_executed_units: (\d+)", log)
    print(
        f"{name}: {int(runs[1]) if runs else 0:,} inputs, {len(faults)} faults",
        *faults,
        sep="\n  ",
        flush=True,
    )
    return len(faults)


def _fuzz(name: str, seconds: int, folder: Path) -> None:
    import atheris  # type: ignore[import-not-found,import-untyped,unused-ignore]

    from .mutation import mutate

    with atheris.instrument_imports(include=["punchcard"], enable_loader_override=False):
        from .harnesses import HARNESSES, feed, open_runtime
        from .seeds import seeds, words

    logging.disable(logging.WARNING)
    runtime, seen = open_runtime(), set()

    def try_one(data: bytes) -> None:
        try:
            feed(HARNESSES[name], runtime, data)
        except Exception as error:
            frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
            ours = [frame for frame in frames if "site-packages" not in frame.filename][-1]
            place = f"{type(error).__name__}-{Path(ours.filename).stem}-{ours.lineno}"
            if place not in seen:
                seen.add(place)
                (folder / place).write_bytes(data)
                traceback.print_exc(-8)
                print(f"fault: {folder / place}: {str(error)[:160]!a}", flush=True)

    def mutator(data: bytes, most: int, seed: int) -> bytes:
        rng = Random(seed)
        changed: bytes = atheris.Mutate(data, most) if rng.random() < 0.3 else mutate(data, words(name), rng)
        return changed[:most]

    for number, seed in enumerate(seeds(name)):
        (folder / "corpus" / f"seed-{number}").write_bytes(seed)
    try_one(seeds(name)[0])
    options = {
        "max_total_time": seconds,
        "timeout": _HANG_SECONDS,
        "rss_limit_mb": 2048,
        "max_len": 1 << 16,
        "len_control": 0,
        "artifact_prefix": f"{folder}/",
        "print_final_stats": 1,
    }
    flags = [f"-{option}={value}" for option, value in options.items()]
    atheris.Setup([sys.argv[0], str(folder / "corpus"), *flags], try_one, custom_mutator=mutator)
    atheris.Fuzz()


if __name__ == "__main__":
    sys.exit(main())
