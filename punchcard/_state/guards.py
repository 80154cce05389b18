"""What is left of a write that no longer fits after an edit: the access that it gave.

Later turns wrote their secrets trusting it, so it must hold though its values are rejected.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..errors import StateError
from .builder import holds_access
from .changes import WriteSet
from .nodes import Merged
from .patches import access_in, keep_lore_access
from .projection import nodes_along
from .tree import META, VALUE, Oplog, Outcome, Scope, StoryData, meta_of, parse_path, parse_pointer, pointer
from .updates import apply_ops

# A path, and the fields of ``$meta`` that hide what is there.
_Guard = tuple[list[str], dict[str, Any]]


def guard_ops(data: StoryData, ops: Sequence[Any], scope: Scope) -> Outcome:
    """A node that is missing is made, empty, so that nothing public can take its place."""
    guards: list[_Guard] = []
    for op in ops:
        with suppress(StateError):
            guards += _guards_of(op, data, scope)
    oplog: Oplog = []
    patch_oplog: Oplog = []
    for keys, meta in guards:
        with suppress(StateError):
            outcome = apply_ops(data, _hiding(data, keys, meta, scope), scope, force=True)
            data = outcome.data
            oplog += outcome.oplog
            patch_oplog += outcome.patch_oplog
    return Outcome(data, oplog, patch_oplog, [], [])


def guard_patch(data: StoryData, patch: Mapping[str, Any], scope: Scope) -> Outcome:
    writes = WriteSet(data, scope)
    for path, value in patch.items():
        with suppress(StateError):
            home, *keys = parse_path(path) or [""]
            for key in reversed(keys[1:]):
                value = {key: value}
            if home == "lore" and keys and isinstance(access := access_in(value), dict) and "scope" in access:
                keep_lore_access(writes, keys[0], access)
    return writes.outcome()


def _guards_of(op: Mapping[str, Any], data: StoryData, scope: Scope) -> Iterator[_Guard]:
    keys, value = parse_pointer(str(op.get("path"))), op.get("value")
    if op.get("op") in ("move", "copy"):
        source = parse_pointer(str(op.get("from")))
        nodes = nodes_along(data, scope, source)
        yield from ((keys, {"access": node.meta["access"]}) for node in nodes if "access" in node.meta)
        if len(nodes) > len(source) and isinstance(nodes[-1], Merged):
            yield from _guards_in(nodes[-1].own, keys)
    elif op.get("op") in ("add", "replace"):
        is_field = keys[-2:-1] == [META]
        yield from _guards_in({META: {keys[-1]: value}}, keys[:-2]) if is_field else _guards_in(value, keys)


def _guards_in(node: Any, keys: list[str]) -> Iterator[_Guard]:
    if not isinstance(node, dict):
        return
    meta = meta_of(node)
    hiding = {
        field: value
        for field, value in (meta.items() if isinstance(meta, dict) else ())
        if field == "access" or (field == "template" and holds_access(value))
    }
    if hiding:
        yield keys, hiding
    for key, child in node.items():
        if key != META:
            yield from _guards_in(child, keys if key == VALUE else [*keys, key])


def _hiding(data: StoryData, keys: list[str], meta: dict[str, Any], scope: Scope) -> list[dict[str, Any]]:
    nodes = nodes_along(data, replace(scope, cards={}), keys)
    if len(nodes) > len(keys):
        if "access" in meta:
            meta = {**meta, "access": scope.narrowest([nodes[-1].meta.get("access"), meta["access"]])}
        return [{"op": "add", "path": pointer([*keys, META, field]), "value": meta[field]} for field in meta]
    empty: dict[str, Any] = {META: meta}
    for key in reversed(keys[len(nodes) :]):
        empty = {key: empty}
    return [{"op": "add", "path": pointer(keys[: len(nodes)]), "value": empty}] * (nodes[-1].kind == "object")
