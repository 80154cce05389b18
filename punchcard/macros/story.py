"""The macros that read the names, the card and the chat."""

import re
from collections.abc import Callable

from .host import MacroMessage
from .syntax import BadArgument, Definition, Run
from .text import whole_number
from .values import SPACE

_START = re.compile("<START>", re.IGNORECASE | re.ASCII)
_FIELDS = {
    "description": ("description", "chardescription"),
    "personality": ("personality", "charpersonality"),
    "scenario": ("scenario", "charscenario"),
    "persona": ("persona",),
    "mes_example": ("mesexamplesraw",),
    "system_prompt": ("charprompt", "systemprompt"),
    "post_history_instructions": ("charinstruction",),
    "depth_prompt": ("chardepthprompt",),
    "creator_notes": ("creatornotes", "charcreatornotes"),
}
# These describe a chat program's window or connection. There is none, so they give what an idle one would.
_FIXED = {
    **dict.fromkeys(["input", "model", "charauthorsnote", "defaultauthorsnote"], ""),
    **dict.fromkeys(
        ["firstincludedmessageid", "firstdisplayedmessageid", "lastswipeid", "currentswipeid"], ""
    ),
    "ismobile": "false",
    "maxresponse": "0",
    "maxresponsetokens": "0",
}


def example_blocks(examples: str) -> list[str]:
    """The example chats, each without its ``<START>``."""
    if examples in ("", "<START>"):
        return []
    return [block.strip(SPACE) for block in _START.split(examples.removeprefix("<START>"))]


def _field(run: Run, name: str, *, raw: bool = False) -> str:
    """One card field cannot quote another, so none can quote itself."""
    return "" if run.in_card else run.host.field(name, raw=raw)


def _field_macro(name: str) -> Definition:
    return Definition(lambda run: _field(run, name))


def _fixed_macro(text: str) -> Definition:
    return Definition(lambda run: text)


def _examples(run: Run) -> str:
    return "".join(f"<START>\n{block}\n" for block in example_blocks(_field(run, "mes_example")))


def _greeting(run: Run, index: str = "0") -> str:
    number = whole_number(index)
    return "" if number < 0 else _field(run, f"alternate_greetings.{number - 1}" if number else "first_mes")


def _original(run: Run) -> str:
    if run.original is None:
        raise BadArgument
    text, run.original = run.original, ""
    return text


def _group(run: Run) -> str:
    return ", ".join(run.host.group()) or run.host.char


def _not_char(run: Run) -> str:
    return ", ".join(name for name in run.host.group() if name != run.host.char) or run.host.user


def _last(show: Callable[[MacroMessage], str], wanted: Callable[[MacroMessage], bool]) -> Definition:
    def call(run: Run) -> str:
        for message in run.host.messages():
            if wanted(message):
                return show(message)
            run.host.meter.tick()
        return ""

    return Definition(call)


DEFINITIONS = {
    "char": Definition(lambda run: run.host.char),
    "user": Definition(lambda run: run.host.user),
    **dict.fromkeys(["group", "groupnotmuted", "charifnotgroup"], Definition(_group)),
    "notchar": Definition(_not_char),
    **{name: _field_macro(field) for field, names in _FIELDS.items() for name in names},
    **dict.fromkeys(
        ["charversion", "char_version", "version"],
        Definition(lambda run: _field(run, "character_version", raw=True)),
    ),
    "mesexamples": Definition(_examples),
    **dict.fromkeys(["greeting", "charfirstmessage"], Definition(_greeting, 0, 1)),
    "original": Definition(_original),
    "authorsnote": Definition(lambda run: run.host.field("note", raw=True)),
    "outlet": Definition(lambda run, name: run.host.outlet(name) if name else "", 1, 1),
    "summary": Definition(lambda run: run.host.summary()),
    "lastmessage": _last(lambda message: message.text, lambda message: True),
    "lastmessageid": _last(lambda message: str(message.number), lambda message: True),
    "allchatrange": _last(lambda message: f"0-{message.number}", lambda message: True),
    "lastusermessage": _last(lambda message: message.text, lambda m: m.role == "user" and not m.hidden),
    "lastcharmessage": _last(lambda message: message.text, lambda m: m.role != "user" and not m.hidden),
    "lastgenerationtype": Definition(lambda run: run.host.mode),
    **dict.fromkeys(
        ["maxprompt", "maxprompttokens", "maxcontext", "maxcontexttokens"],
        Definition(lambda run: str(run.host.budget)),
    ),
    "hasextension": Definition(lambda run, name: "false", 1, 1),
    **{name: _fixed_macro(text) for name, text in _FIXED.items()},
}
