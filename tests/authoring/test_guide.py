import re
import shlex
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs" / "guide.md"
STEP = re.compile(
    r"Save this as `(.+?)`[^\n]*\n\n```\w+\n(.*?)```|```console\n\$ punchcard ([^\n]*)\n(.*?)```", re.S
)


def test_the_guide_works_word_for_word_in_an_empty_folder(cli, write):
    steps = STEP.findall(GUIDE.read_text(encoding="utf-8"))
    assert len(steps) == 16
    for file, text, command, shown in steps:
        if file:
            write(file, text)
            continue
        result = cli(*shlex.split(command))
        assert re.fullmatch(".*".join(map(re.escape, shown.split("..."))), result.out, re.S), result.out
        assert result.status == ("FAIL" in shown)
