"""The macros that print text: the names, the card, the chat, blanks and comments."""

import re
from collections.abc import Callable, Sequence

from .host import MacroMessage
from .parser import BadArgument, Definition, Expansion, Macro
from .values import SPACE, dedent

_TRIM = re.compile(r"\{\{trim\}\}", re.IGNORECASE | re.ASCII)
_BREAKS = re.compile(r"(?:\r?\n)*+")
_REVERSED_BREAKS = re.compile(r"(?:\n\r?)*+")
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,18}")

_START = re.compile("<START>", re.IGNORECASE | re.ASCII)
_ORIGINAL = re.compile(r"\{\{\s*+original\s*+\}\}", re.IGNORECASE)
_HIDDEN_KEY = re.compile(r"\{\{\s*+hidden_?key\s*+::?([^{}]*+)\}\}", re.IGNORECASE)
_FIELDS = {
    "description chardescription": "description",
    "personality charpersonality": "personality",
    "scenario charscenario": "scenario",
    "persona": "persona",
    "mesexamplesraw": "mes_example",
    "charprompt systemprompt": "system_prompt",
    "charinstruction": "post_history_instructions",
    "chardepthprompt": "depth_prompt",
    "creatornotes charcreatornotes": "creator_notes",
}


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
    def call(run: Expansion, count: str = "1") -> str:
        times = whole_number(count)
        if times < 0:
            raise BadArgument
        run.host.meter.charge(times)
        return character * times

    return Definition(call, 0, 1)


def _trim(run: Expansion, macro: Macro) -> str:
    for argument in macro.arguments:
        run.text(argument.nodes)
    return "{{trim}}" if macro.body is None else block_text(run.text(macro.body), macro)


def example_blocks(examples: str) -> list[str]:
    """The example chats, each without its ``<START>``."""
    if examples in ("", "<START>"):
        return []
    return [block.strip(SPACE) for block in _START.split(examples.removeprefix("<START>"))]


def example_turns(block: str, user: str, cast: Sequence[str]) -> list[tuple[str, str]]:
    """Each speaker and text. A turn ends where the user starts or stops speaking.

    Lines above the first speaker go to that one.
    """
    turns: list[tuple[str, list[str]]] = []
    lines: list[str] = []
    for line in block.split("\n"):
        speaker = next((name for name in (user, *cast) if line.startswith(f"{name}:")), None)
        if speaker is not None and (not turns or (speaker == user) != (turns[-1][0] == user)):
            lines = [] if turns else lines
            turns.append((speaker, lines))
        lines.append(line)
    return [(name, "\n".join(lines).replace(f"{name}:", "", 1).strip(SPACE)) for name, lines in turns]


def split_at_original(text: str) -> list[str]:
    return _ORIGINAL.split(text)


def hidden_keys(text: str) -> list[str]:
    """What an entry's ``{{hidden_key:…}}`` macros show to the lore scan alone."""
    return _HIDDEN_KEY.findall(text) if "{{" in text else []


def _hidden_key(run: Expansion, *keys: str) -> str:
    """It is the card specification's. In a preset it stays, as it does in SillyTavern."""
    if not run.for_cards:
        run.host.unknown("hidden_key")
        raise BadArgument
    return ""


def _field(run: Expansion, name: str, *, raw: bool = False) -> str:
    """One card field cannot quote another, so none can quote itself."""
    return "" if run.in_card else run.host.field(name, raw=raw)


def _field_macro(name: str) -> Definition:
    return Definition(lambda run: _field(run, name))


def _fixed_macro(text: str) -> Definition:
    return Definition(lambda run: text)


def _examples(run: Expansion) -> str:
    return "".join(f"<START>\n{block}\n" for block in example_blocks(_field(run, "mes_example")))


def _greeting(run: Expansion, index: str = "0") -> str:
    number = whole_number(index)
    return "" if number < 0 else _field(run, f"alternate_greetings.{number - 1}" if number else "first_mes")


def _original(run: Expansion) -> str:
    if run.original is None:
        raise BadArgument
    text, run.original = run.original, ""
    return text


def _group(run: Expansion) -> str:
    return ", ".join(run.host.group()) or run.host.char


def _not_char(run: Expansion) -> str:
    return ", ".join(name for name in run.host.group() if name != run.host.char) or run.host.user


def _last(show: Callable[[MacroMessage], str], wanted: Callable[[MacroMessage], bool]) -> Definition:
    def call(run: Expansion) -> str:
        for message in run.host.messages():
            if wanted(message):
                run.host.taint.add(message.secrets)
                return show(message)
            run.host.meter.tick()
        return ""

    return Definition(call)


DEFINITIONS = {
    "space": _repeat(" "),
    "newline br": _repeat("\n"),
    "noop else blank": Definition(lambda run: ""),
    "// comment banned": Definition(lambda run, text: "", 1, 1),
    "hidden_key hiddenkey": Definition(_hidden_key, 1, None),
    "trim": Definition(_trim, 0, 1, lazy=True),
    "reverse": Definition(lambda run, text: text[::-1], 1, 1),
    "char": Definition(lambda run: run.host.char),
    "user": Definition(lambda run: run.host.user),
    "group groupnotmuted charifnotgroup": Definition(_group),
    "notchar": Definition(_not_char),
    **{names: _field_macro(field) for names, field in _FIELDS.items()},
    "charversion char_version version": Definition(lambda run: _field(run, "character_version", raw=True)),
    "mesexamples": Definition(_examples),
    "greeting charfirstmessage": Definition(_greeting, 0, 1),
    "original": Definition(_original),
    "authorsnote": Definition(lambda run: run.host.field("note", raw=True)),
    "outlet": Definition(lambda run, name: run.host.outlet(name) if name else "", 1, 1),
    "summary": Definition(lambda run: run.host.summary()),
    "lastmessage": _last(lambda m: m.message.text, lambda m: True),
    "lastmessageid": _last(lambda message: str(message.number), lambda m: True),
    "allchatrange": _last(lambda message: f"0-{message.number}", lambda m: True),
    "lastusermessage": _last(lambda m: m.message.text, lambda m: m.message.role == "user" and not m.hidden),
    "lastcharmessage": _last(lambda m: m.message.text, lambda m: m.message.role != "user" and not m.hidden),
    "lastgenerationtype": Definition(lambda run: run.host.mode),
    "maxprompt maxprompttokens maxcontext maxcontexttokens": Definition(lambda run: str(run.host.budget)),
    "hasextension": Definition(lambda run, name: "false", 1, 1),
    # These describe a chat program's window or connection. There is none, so they answer as an idle one.
    "input model charauthorsnote defaultauthorsnote": _fixed_macro(""),
    "firstincludedmessageid firstdisplayedmessageid lastswipeid currentswipeid": _fixed_macro(""),
    "ismobile": _fixed_macro("false"),
    "maxresponse maxresponsetokens": _fixed_macro("0"),
}
