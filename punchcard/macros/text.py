"""The macros that shape text: blanks, comments and ``trim``."""

import re

from .syntax import BadArgument, Definition, Macro, Run
from .values import SPACE, dedent

_TRIM = re.compile(r"\{\{trim\}\}", re.IGNORECASE | re.ASCII)
_BREAKS = re.compile(r"(?:\r?\n)*+")
_REVERSED_BREAKS = re.compile(r"(?:\n\r?)*+")
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,18}")


def finish(text: str) -> str:
    """Unescape braces, and let each ``{{trim}}`` take the line breaks that ended up around it."""
    if "\\" in text:
        text = text.replace("\\{", "{").replace("\\}", "}")
    if "{{" not in text:
        return text
    pieces = _TRIM.split(text)
    for index in range(1, len(pieces)):
        pieces[index - 1] = _without(_REVERSED_BREAKS, pieces[index - 1][::-1])[::-1]
        pieces[index] = _without(_BREAKS, pieces[index])
    return "".join(pieces)


def _without(start: re.Pattern[str], text: str) -> str:
    found = start.match(text)
    return text[found.end() :] if found else text


def block_text(text: str, macro: Macro) -> str:
    """A ``#`` before the name keeps a block's indent and outer blanks."""
    return text if "#" in macro.flags else dedent(text)


def whole_number(text: str) -> int:
    if not _WHOLE_NUMBER.fullmatch(text.strip(SPACE)):
        raise BadArgument
    return int(text.strip(SPACE))


def _repeat(character: str) -> Definition:
    def call(run: Run, count: str = "1") -> str:
        times = whole_number(count)
        if times < 0:
            raise BadArgument
        run.host.meter.charge(times)
        return character * times

    return Definition(call, 0, 1)


def _trim(run: Run, macro: Macro) -> str:
    for argument in macro.arguments:
        run.text(argument.nodes)
    return "{{trim}}" if macro.body is None else block_text(run.text(macro.body), macro)


DEFINITIONS = {
    "space": _repeat(" "),
    "newline": _repeat("\n"),
    **dict.fromkeys(["noop", "else"], Definition(lambda run: "")),
    **dict.fromkeys(["//", "comment", "banned"], Definition(lambda run, text: "", 1, 1)),
    "trim": Definition(_trim, 0, 1, lazy=True),
    "reverse": Definition(lambda run, text: text[::-1], 1, 1),
}
