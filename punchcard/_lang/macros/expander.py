"""Runs parsed text: once, left to right, inner macros first. No result is read as a macro again."""

import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from random import Random

from ..._base.cache import MACROS, Cache, cached_property
from ..._base.meter import Meter
from . import arithmetic, blocks, chance, clock, lists, message_variables, story, variables
from .host import MacroHost, Secrets, Variables
from .parser import VARIABLE_NAME, BadArgument, Definition, Expansion, Macro, Nodes, Parser, has_macros
from .story import block_text, finish
from .values import SPACE, is_true

_VARIABLE = re.compile(rf"([.$])({VARIABLE_NAME})")

_NAME = re.compile(r"[a-zA-Z][\w-]*", re.ASCII)
_BYTES_PER_MACRO = 400
_parsed: Cache[str, Nodes] = Cache(MACROS)


def _holds(run: Expansion, macro: Macro) -> bool:
    nodes, negated = macro.arguments[0].nodes, False
    if nodes and isinstance(nodes[0], str) and nodes[0].startswith("!"):
        nodes, negated = (nodes[0][1:].lstrip(SPACE), *nodes[1:]), True
    condition = finish(run.text(nodes))
    name = condition.strip(SPACE).lower()
    if found := _VARIABLE.fullmatch(condition):
        condition = variables.SCOPES[found[1]].get(run, found[2])
    elif name in DEFINITIONS and DEFINITIONS[name].accepts(0):
        condition = finish(run.text((Macro(name, macro.start, macro.end),)))
    return is_true(condition) != negated


def _if(run: Expansion, macro: Macro) -> str:
    then, otherwise = blocks.branches(macro.arguments[1].nodes if macro.body is None else macro.body)
    return block_text(finish(run.text(then if _holds(run, macro) else otherwise)), macro)


# A key of these tables lists one macro's names, with spaces between.
DEFINITIONS: Mapping[str, Definition] = {
    name: definition
    for table in (
        {"if if_pure": Definition(_if, 2, 2, lazy=True)},
        *(
            module.DEFINITIONS
            for module in (arithmetic, blocks, chance, clock, lists, message_variables, variables, story)
        ),
    )
    for names, definition in table.items()
    for name in names.split()
}


def _parse(text: str, meter: Meter) -> Nodes:
    nodes = _parsed.get(text)
    if nodes is None:
        weight = 2 * len(text) + _BYTES_PER_MACRO * (
            1 + text.count("{{") + text.count("<") + text.count("::")
        )
        nodes = _parsed.put(text, Parser(text, DEFINITIONS, meter).parse(), weight)
    return nodes


def macro_names(text: str) -> list[tuple[str, int, bool]]:
    """Each macro's name, its offset, and whether it is known, in order. Nothing is run."""
    return [
        (macro.name, macro.start, True)
        if macro.name in DEFINITIONS and not (DEFINITIONS[macro.name].opens and macro.body is None)
        else (_written_name(text, macro), macro.start, False)
        for macro in _walk(_parse(text, Meter()))
    ]


def _walk(nodes: Nodes) -> Iterator[Macro]:
    for node in nodes:
        if isinstance(node, Macro):
            yield node
            for argument in node.arguments:
                yield from _walk(argument.nodes)
            yield from _walk(node.body or ())


def _written_name(text: str, macro: Macro) -> str:
    found = _NAME.search(text, macro.start)
    return found[0] if found else macro.name


class Expander:
    """Expands the texts of one render. ``pick_seed`` must be the same for the whole story."""

    def __init__(
        self, host: MacroHost, *, variables: Variables, globals: Variables, rng: Random, pick_seed: str
    ) -> None:
        self.host, self.variables, self.globals = host, variables, globals
        self.rng, self.pick_seed = rng, pick_seed
        # Whether its texts are a card's or a book's, and not a preset's.
        self.for_cards = True

    def expand(
        self,
        text: str,
        *,
        original: str | None = None,
        in_card: bool = False,
        extra: Mapping[str, str] | None = None,
        escape: Callable[[str], str] | None = None,
    ) -> str:
        """``extra`` holds more macros, by lower-case name; ``escape`` is applied to what each macro gives."""
        if not has_macros(text):
            return text
        run = _Expansion(self, text, original, in_card, extra or {})
        nodes = _parse(text, self.host.meter)
        taint = self.host.taint
        return finish(
            run.text(nodes, escape) if taint.is_tracing else taint.trace(partial(run.text, nodes, escape))[0]
        )


class _Expansion:
    def __init__(
        self, expander: Expander, source: str, original: str | None, in_card: bool, extra: Mapping[str, str]
    ) -> None:
        self.host, self.rng = expander.host, expander.rng
        self.variables, self.globals = expander.variables, expander.globals
        self.original, self.in_card = original, in_card
        self.source, self._extra, self._pick_seed = source, extra, expander.pick_seed
        self.for_cards = expander.for_cards
        self.temporary: dict[str, tuple[str, Secrets]] = {}
        self.slots: Mapping[str, str] = {}
        self._charge = expander.host.meter.charge

    def text(self, nodes: Nodes, escape: Callable[[str], str] | None = None) -> str:
        """A macro has the secrets of what encloses it, but not those of the macros beside it."""
        pieces: list[str] = []
        taint = self.host.taint
        around = gathered = taint.now
        for node in nodes:
            piece = node if isinstance(node, str) else self._run(node)
            if taint.now is not around:
                gathered, taint.now = gathered | taint.now, around
            if escape and not isinstance(node, str):
                piece = escape(piece)
            elif not isinstance(node, str) and node.name == message_variables.INDENTED and "\n" in piece:
                column = len(finish("".join(pieces)).rpartition("\n")[2])
                self._charge(column * piece.count("\n"))
                piece = piece.replace("\n", "\n" + " " * column)
            pieces.append(piece)
        taint.now = gathered
        return "".join(pieces)

    def lasting_rng(self, macro: Macro) -> Random:
        return Random(f"{self._pick_seed!a} {self._checksum} {macro.start}")

    @cached_property
    def _checksum(self) -> int:
        return zlib.crc32(self.source.encode("utf-8", "surrogatepass"))

    def _run(self, macro: Macro) -> str:
        result = self._result(macro)
        self._charge(len(result))
        return result

    def _result(self, macro: Macro) -> str:
        if macro.name in self._extra and not macro.arguments:
            return self._extra[macro.name]
        definition = DEFINITIONS.get(macro.name)
        if definition and definition.opens and macro.body is None:
            definition = None
        count = len(macro.arguments) + (macro.body is not None)
        if definition and definition.lazy:
            if definition.accepts(count):
                return definition.call(self, macro)
            return self.source[macro.start : macro.end]
        values = [self.text(argument.nodes) for argument in macro.arguments]
        if macro.body is not None:
            values.append(block_text(self.text(macro.body), macro))
        if definition is None:
            self.host.unknown(_written_name(self.source, macro))
        elif definition.accepts(count):
            try:
                return definition.call(self, *values)
            except BadArgument:
                return self._as_written(macro, values)
        return self._as_written(macro, values)

    def _as_written(self, macro: Macro, values: list[str]) -> str:
        if macro.body is not None:
            return self.source[macro.start : macro.end]
        pieces, done = [], macro.start
        for argument, value in zip(macro.arguments, values, strict=True):
            pieces += [self.source[done : argument.start], value]
            done = argument.end
        return "".join([*pieces, self.source[done : macro.end]])
