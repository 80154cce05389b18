import subprocess
import sys


def run(*arguments, **options):
    """The command line, in a process of its own."""
    command = [sys.executable, "-m", "punchcard", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, **options)
