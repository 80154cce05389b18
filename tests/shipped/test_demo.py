import os
import re
import subprocess
import sys


def test_the_demo_shows_a_prompt_a_change_a_swipe_and_what_was_skipped(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "punchcard", "demo"],
        cwd=tmp_path,
        env={**os.environ, "COLUMNS": "80"},
        capture_output=True,
        encoding="utf-8",
    )
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (0, "", [])
    assert re.search(r"instructions +system +You run a game for Kai", done.stdout)
    assert re.search(r"/traveller/health +10 +7 +the quicksand", done.stdout)
    assert "Rejected (path_not_found)" in done.stdout
    assert re.search(r"\n +traveller\.health +10 +7 +10 +10", done.stdout)
    assert re.search(r"Never computed .*lore, .*state\.place", done.stdout, re.DOTALL)
