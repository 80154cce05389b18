import argparse
from pathlib import Path

from .harnesses import HARNESSES


def parse_arguments(program: str) -> tuple[list[str], int, Path]:
    parser = argparse.ArgumentParser(prog=program)
    parser.add_argument("harnesses", nargs="*", help=f"any of {', '.join(HARNESSES)}; all if none is named")
    parser.add_argument("--seconds", type=int, default=60, help="of CPU time, for each harness")
    parser.add_argument("--folder", type=Path, default=Path(".fuzz"), help="for the corpus and the faults")
    given = parser.parse_args()
    if unknown := set(given.harnesses) - set(HARNESSES):
        parser.error(f"there is no harness named {min(unknown)!r}")
    return given.harnesses or list(HARNESSES), given.seconds, given.folder
