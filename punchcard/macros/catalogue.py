"""Every macro by name, and ``if``, whose condition may name any of them."""

import re
from collections.abc import Mapping

from . import arithmetic, chance, clock, storage, story, text
from .parser import VARIABLE_NAME
from .syntax import Definition, Macro, Nodes, Run
from .values import SPACE, is_true

_VARIABLE = re.compile(rf"([.$])({VARIABLE_NAME})")


def _holds(run: Run, macro: Macro) -> bool:
    nodes, negated = macro.arguments[0].nodes, False
    if nodes and isinstance(nodes[0], str) and nodes[0].startswith("!"):
        nodes, negated = (nodes[0][1:].lstrip(SPACE), *nodes[1:]), True
    condition = text.finish(run.text(nodes))
    name = condition.strip(SPACE).lower()
    if found := _VARIABLE.fullmatch(condition):
        condition = storage.SCOPES[found[1]].get(run, found[2])
    elif name in DEFINITIONS and DEFINITIONS[name].accepts(0):
        condition = text.finish(run.text((Macro(name, macro.start, macro.end),)))
    return is_true(condition) != negated


def _branches(nodes: Nodes) -> tuple[Nodes, Nodes]:
    for index, node in enumerate(nodes):
        if isinstance(node, Macro) and node.name == "else":
            return nodes[:index], nodes[index + 1 :]
    return nodes, ()


def _if(run: Run, macro: Macro) -> str:
    then, otherwise = _branches(macro.arguments[1].nodes if macro.body is None else macro.body)
    return text.block_text(text.finish(run.text(then if _holds(run, macro) else otherwise)), macro)


DEFINITIONS: Mapping[str, Definition] = {
    **dict.fromkeys(["if", "if_pure"], Definition(_if, 2, 2, lazy=True)),
    **arithmetic.DEFINITIONS,
    **chance.DEFINITIONS,
    **clock.DEFINITIONS,
    **storage.DEFINITIONS,
    **story.DEFINITIONS,
    **text.DEFINITIONS,
}
