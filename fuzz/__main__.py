"""``python -m fuzz``: runs atheris on each harness in turn. It needs ``pip install atheris``."""

import re
import subprocess
import sys
from pathlib import Path

from .arguments import parse_arguments


def _supervise(name: str, seconds: int, folder: Path) -> int:
    """Gives the number of faults."""
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "fuzz.fuzzer", name, str(seconds), str(folder)]
    with (folder / "log").open("wb") as stream:
        status = subprocess.run(command, stdout=stream, stderr=stream).returncode
    log = (folder / "log").read_text("utf-8", "replace")
    faults = re.findall(r"^fault: .*", log, re.MULTILINE)
    if status:
        faults.append(f"fault: it hung, ran out of memory or did not start: see {folder / 'log'}")
    runs = re.search(r"^inputs: (\d+)", log, re.MULTILINE)
    print(
        f"{name}: {int(runs[1]) if runs else 0:,} inputs, {len(faults)} faults",
        *faults,
        sep="\n  ",
        flush=True,
    )
    return len(faults)


if __name__ == "__main__":
    names, seconds, folder = parse_arguments("python -m fuzz")
    sys.exit(min(sum(_supervise(name, seconds, folder / name) for name in names), 1))
