"""Names, fields, options and blocks that a template uses and that do not exist."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from jinja2 import nodes

from ..._assets.card.model import Card
from ..._lang.jinja.builtins import FUNCTIONS
from ..._render.history import RouteView
from ..._render.lore import LoreView
from ..._render.names import BUILDERS, UserName
from ..._state.nodes import Merged
from ...errors import did_you_mean, nearest
from .findings import Finding, Spot
from .templates import Read, Template, Templates, bound_names, constant, reads
from .texts import missing_path

_JINJA_NAMES = ("loop", "self", "super", "caller", "varargs", "kwargs")
_FIELDS: Mapping[str, Collection[str]] = {
    "lore": LoreView.template_names,
    "user": UserName.template_names,
    "route": RouteView.template_names,
    "note": ("text", "depth", "role"),
    "char": (),
}


def check_names(templates: Templates, states: Sequence[Merged], given: Collection[str]) -> Iterator[Finding]:
    """A name counts as defined if any of the templates sets it, since an included one sees its includer's."""
    known = {*BUILDERS, *FUNCTIONS, *_JINJA_NAMES, *given}.union(
        *(bound_names(each.tree) for each in templates)
    )
    for template in templates:
        own = bound_names(template.tree)
        for read in reads(template.tree):
            root = read.keys[0]
            if root not in known:
                remedy = _name_remedy(root, known, states)
                yield template.found(read.line, "unknown-name", f"{root!r} is not defined", remedy)
            elif root not in own and read.keys[1:] and (problem := _below(read, states)):
                yield template.found(read.line, *problem)
        yield from _check_blocks(template, templates)


def check_options(templates: Templates, options: Mapping[str, Any], spot: Spot) -> Iterator[Finding]:
    wanted = [
        (template, read)
        for template in templates
        if "options" not in bound_names(template.tree)
        for read in reads(template.tree)
        if read.keys[0] == "options"
    ]
    for template, read in wanted:
        node, depth = _descend(options, read.keys[1:])
        if not isinstance(node, Mapping) or depth == len(read.keys) - 1:
            continue
        hint = did_you_mean(read.keys[depth + 1], node)
        if template.is_shipped and not read.guarded:
            yield spot.lacks_options()
        elif not template.is_shipped and (hint or not read.guarded):
            message = f"{spot.file.name} does not set {'.'.join(read.keys[: depth + 2])}"
            yield template.found(read.line, "unknown-field", message, hint or "Set it under options.")
    yield from _misspelt_options(options, [read.keys[1:] for _, read in wanted], spot.at("options"))


def _name_remedy(name: str, known: Collection[str], states: Sequence[Merged]) -> str:
    if name in Card.model_fields:
        return f"Did you mean character.{name}?"
    if any(state.child(name) for state in states):
        return f"Did you mean state.{name}?"
    return did_you_mean(name, filter(str.isidentifier, known)) or "Define it with {% set %}, or remove it."


def _below(read: Read, states: Sequence[Merged]) -> tuple[str, str, str] | None:
    root, field = read.keys[:2]
    if root == "state":
        miss = missing_path(states, read.keys[1:], guarded=read.guarded)
        return miss and ("unknown-state-path", *miss)
    if root in _FIELDS and field not in _FIELDS[root] and not field.lstrip("-").isdigit():
        listed = (
            f"It has {', '.join(sorted(_FIELDS[root]))}." if _FIELDS[root] else "Use character for the card."
        )
        return "unknown-name", f"{root} has no {field!r}", did_you_mean(field, _FIELDS[root]) or listed
    # A card or the state may add any field, so only a near miss is reported.
    if root == "character" and field not in Card.model_fields:
        is_state = any((node := state.child("character")) and node.child(field) for state in states)
        if not is_state and (near := nearest(field, Card.model_fields, cutoff=0.85)):
            return "unknown-field", f"a card has no field {field!r}", f"Did you mean character.{near}?"
    return None


def _check_blocks(template: Template, templates: Templates) -> Iterator[Finding]:
    parents: list[Template] = []
    child = template
    while (extends := child.tree.find(nodes.Extends)) and len(parents) <= len(templates.named):
        parent = templates.named.get(str(constant(extends.template)))
        if parent is None:
            return
        parents.append(child := parent)
    if not parents:
        return
    offered = {block.name for parent in parents for block in parent.tree.find_all(nodes.Block)}
    called = {node.attr for each in templates for node in each.tree.find_all(nodes.Getattr)}
    for block in template.tree.body:
        if isinstance(block, nodes.Block) and block.name not in offered | called:
            message = f"{parents[0].source.file} has no block {block.name!r}, so this is never printed"
            remedy = did_you_mean(block.name, offered) or f"It has {', '.join(sorted(offered))}."
            yield template.found(block.lineno, "unknown-name", message, remedy)


def _descend(node: Any, keys: Sequence[str]) -> tuple[Any, int]:
    """The last node that is there, and the number of keys that led to it."""
    depth = 0
    while depth < len(keys) and isinstance(node, Mapping) and keys[depth] in node:
        node, depth = node[keys[depth]], depth + 1
    return node, depth


def _misspelt_options(
    options: Mapping[str, Any], paths: list[tuple[str, ...]], spot: Spot
) -> Iterator[Finding]:
    read = {path[0] for path in paths if path}
    for key, value in options.items() if () not in paths else ():
        if key in read and isinstance(value, Mapping):
            yield from _misspelt_options(value, [path[1:] for path in paths if path[0] == key], spot.at(key))
        elif key not in read and spot.places.first((*spot.keys, key)) and (near := nearest(key, read, 0.8)):
            message = f"no template reads {'.'.join((*spot.keys, key))}"
            yield spot.at(key).found("unknown-field", message, f"Did you mean {near!r}?")
