"""Text to nodes, in one pass. Whatever is not a whole macro is text, so there are no syntax errors."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple, Protocol, TypeAlias

from ..._base.meter import Meter
from ...errors import LimitError
from .host import MacroHost, Secrets, Variables
from .values import SPACE

Nodes: TypeAlias = "tuple[str | Macro, ...]"

MAX_DEPTH = 64
VARIABLE_NAME = r"[a-zA-Z](?:[a-zA-Z0-9_-]*[a-zA-Z0-9_])?"

_BLANK = f"[{SPACE}]"
_ANGLE = r"<(?i:user|bot|char|group|charifnotgroup)>"
_ANY_ANGLE = re.compile(_ANGLE, re.ASCII)
_TOKEN = re.compile(
    rf"""
    (?P<close>\}}\}}) | (?P<separator>::) | (?P<angle>{_ANGLE})
    | \{{\{{(?:
        (?P<fixed>/|:else|(?i:time_(?P<zone>UTC[+-][0-9]++)))\}}\}}
      | (?P<sum>\?)(?={_BLANK}*+(?:[-(0-9]|\{{\{{) | {_BLANK}++[!$])
      | (?P<flags>(?:[!?~\#>{SPACE}]|/(?!/))*+)(?:
            (?P<sign>[.$]){_BLANK}*+(?P<variable>(?>{VARIABLE_NAME})){_BLANK}*+
            (?P<operator>(?:\+\+|--|)(?={_BLANK}*+\}}\}}) | \?\?=? | \|\|=? | [-+=!<>]= | [<>=])
          | (?P<name>//|[a-zA-Z][\w-]*+)(?:(?<=/)|[^{SPACE}:|{{}}]*+(?=[{SPACE}:|}}]))
            {_BLANK}*+(?P<colons>:{{0,2}})
        )
    )""",
    re.VERBOSE | re.ASCII,
)


class Argument(NamedTuple):
    nodes: Nodes
    start: int
    end: int


class Macro(NamedTuple):
    """``name`` is in lower case. A shorthand is named for its sign and operator: ``.+=``, ``$??``."""

    name: str
    start: int
    end: int
    arguments: tuple[Argument, ...] = ()
    flags: str = ""
    body: "Nodes | None" = None
    depth: int = 1


class Expansion(Protocol):
    """One expansion of one text."""

    host: MacroHost
    variables: Variables
    globals: Variables
    rng: Random
    in_card: bool
    for_cards: bool
    original: str | None
    source: str
    # RisuAI's temporary variables, and the items of the loops that are running.
    temporary: dict[str, tuple[str, Secrets]]
    slots: Mapping[str, str]

    def text(self, nodes: Nodes) -> str: ...

    def lasting_rng(self, macro: Macro) -> Random:
        """Draws the same whenever this place in this text is expanded in this story."""


class BadArgument(Exception):
    """The macro stays as it was written."""


@dataclass(frozen=True, slots=True)
class Definition:
    """``call`` takes the run, then the arguments as text; if ``lazy``, the run and the ``Macro`` itself."""

    call: Callable[..., str]
    least: int = 0
    most: int | None = 0
    lazy: bool = False
    # For a block of RisuAI's, written only as ``{{#name}}…{{/}}``: whether these arguments open one.
    opens: "Callable[[tuple[Argument, ...]], bool] | None" = None

    def accepts(self, count: int) -> bool:
        return count >= self.least and (self.most is None or count <= self.most)


def has_macros(text: str) -> bool:
    """False means that expanding the text would leave it as it is."""
    if "{{" in text or ("\\" in text and ("\\{" in text or "\\}" in text)):
        return True
    return "<" in text and _ANY_ANGLE.search(text) is not None


@dataclass(slots=True)
class _Opening:
    token: re.Match[str]
    first_child: int
    separators: list[tuple[int, int]] = field(default_factory=list)  # The offset, and the next child.


class Parser:
    def __init__(self, text: str, definitions: Mapping[str, Definition], meter: Meter) -> None:
        self._text, self._definitions, self._meter = text, definitions, meter

    def parse(self) -> Nodes:
        # An opening that is never closed leaves its children in `macros`, where they belong to the text.
        macros: list[Macro] = []
        openings: list[_Opening] = []
        for token in _TOKEN.finditer(self._text):
            self._meter.tick()
            if token["close"]:
                if openings:
                    macros.append(self._close(openings.pop(), token.end(), macros))
            elif token["separator"]:
                if openings and openings[-1].token["colons"] == "::":
                    openings[-1].separators.append((token.start(), len(macros)))
            elif token["angle"] or token["fixed"]:
                macros.append(_whole_macro(token))
            else:
                openings.append(_Opening(token, len(macros)))
        return self._sequence(macros, 0, len(self._text))

    def _close(self, opening: _Opening, end: int, macros: list[Macro]) -> Macro:
        token, start, child = opening.token, opening.token.end(), opening.first_child
        arguments = []
        for stop, next_child in [*opening.separators, (end - 2, len(macros))]:
            arguments.append(self._argument(macros[child:next_child], start, stop))
            start, child = stop + 2, next_child
        del macros[opening.first_child :]
        if not token["colons"] and not arguments[0].nodes and not token["sign"]:
            arguments = []
        name, flags = (token["name"] or "?").lower(), token["flags"] or ""
        if token["sign"]:
            name, flags = token["sign"] + token["operator"], ""
            arguments.insert(0, Argument((token["variable"],), *token.span("variable")))
        elif name == "//" and arguments and self._text.startswith("/", arguments[0].start):
            flags += "/"
        depth = _depth_around(*(argument.nodes for argument in arguments))
        return Macro(name, token.start(), end, tuple(arguments), flags, None, depth)

    def _argument(self, macros: list[Macro], start: int, end: int) -> Argument:
        written = self._text[start:end].rstrip(SPACE)
        end = start + len(written)
        start = end - len(written.lstrip(SPACE))
        return Argument(self._sequence(macros, start, end), start, end)

    def _sequence(self, macros: list[Macro], start: int, end: int) -> Nodes:
        if not macros:
            return (self._text[start:end],) if end > start else ()
        return self._nest(macros, self._pair(macros), range(len(macros)), start, end, 0)

    def _pair(self, macros: list[Macro]) -> dict[int, int]:
        """The closing tag of each macro that has one, by index."""
        pairs: dict[int, int] = {}
        if not any("/" in macro.flags for macro in macros):
            return pairs
        blocks: dict[str, list[int]] = defaultdict(list)
        complete: dict[str, deque[int]] = defaultdict(deque)
        for index, macro in enumerate(macros):
            definition = self._definitions.get(macro.name)
            if definition is None:
                continue
            # RisuAI's blocks nest with ``if``, whose closing tags close any of them.
            name = "if" if macro.name == "if_pure" or definition.opens else macro.name
            if definition.opens and not self._is_paired(macro, [macros[each] for each in blocks[name][-1:]]):
                continue
            if "/" not in macro.flags:
                (blocks if self._takes_body(macro) else complete)[name].append(index)
            elif blocks[name]:
                pairs[blocks[name].pop()] = index
            elif complete[name]:
                pairs[complete[name].popleft()] = index
        return pairs

    def _is_paired(self, tag: Macro, innermost: list[Macro]) -> bool:
        if "/" in tag.flags:
            return any(block.name == tag.name for block in innermost)
        return self._takes_body(tag)

    def _takes_body(self, macro: Macro) -> bool:
        definition = self._definitions[macro.name]
        if definition.opens:
            return "#" in macro.flags and definition.opens(macro.arguments)
        return definition.most is not None and definition.accepts(len(macro.arguments) + 1)

    def _nest(
        self, macros: list[Macro], pairs: dict[int, int], span: range, start: int, end: int, level: int
    ) -> Nodes:
        _check_depth(level)
        nodes: list[str | Macro] = []
        index = span.start
        while index < span.stop:
            macro, closer = macros[index], pairs.get(index, span.stop)
            index += 1
            if closer < span.stop and self._takes_body(macro):
                closing = macros[closer]
                body = self._nest(macros, pairs, range(index, closer), macro.end, closing.start, level + 1)
                macro = macro._replace(
                    end=closing.end, body=body, depth=max(macro.depth, _depth_around(body))
                )
                index = closer + 1
            elif closer < span.stop or "/" in macro.flags:
                continue
            if macro.start > start:
                nodes.append(self._text[start : macro.start])
            nodes.append(macro)
            start = macro.end
        if end > start:
            nodes.append(self._text[start:end])
        return tuple(nodes)


def _whole_macro(token: re.Match[str]) -> Macro:
    start, end = token.span()
    if token["angle"]:
        name = token["angle"][1:-1].lower()
        return Macro("char" if name == "bot" else name, start, end)
    if token["zone"]:
        return Macro("time", start, end, (Argument((token["zone"],), *token.span("zone")),))
    return Macro("if", start, end, flags="/") if token["fixed"] == "/" else Macro("else", start, end)


def _depth_around(*groups: Nodes) -> int:
    depths = (node.depth for nodes in groups for node in nodes if not isinstance(node, str))
    return _check_depth(1 + max(depths, default=0))


def _check_depth(depth: int) -> int:
    if depth > MAX_DEPTH:
        raise LimitError(f"macros are nested past the limit of {MAX_DEPTH} levels")
    return depth
