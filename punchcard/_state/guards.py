"""What is left of a write that is deleted, or no longer fits after an edit: the access that it gave.

Later turns wrote their secrets trusting it, so it must hold though its values are gone.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .._base.misspelling import misspelt_access
from ..errors import PunchcardError, StateError
from .builder import holds_access
from .changes import WriteSet
from .nodes import Merged
from .patches import KEPT_ACCESS, access_in, keep_lore_access, lore_access
from .projection import branch_at, nodes_along
from .tree import (
    META,
    VALUE,
    Oplog,
    Outcome,
    Scope,
    StoryData,
    meta_of,
    parse_path,
    parse_pointer,
    pointer,
    value_of,
)
from .updates import apply_ops

# A path, and the fields of ``$meta`` that hide what is there.
_Guard = tuple[list[str], dict[str, Any]]
# In place of those fields: the access of a lore entry.
_ENTRY = "entry"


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
            access = access_in(value) or (isinstance(value, dict) and value.get(KEPT_ACCESS))
            if home == "lore" and keys and isinstance(access, dict) and "scope" in access:
                keep_lore_access(writes, keys[0], access)
    return writes.outcome()


def with_kept_access(patch: Mapping[str, Any], data: StoryData) -> dict[str, Any]:
    """The patch, naming the access that its entries kept, so that it holds where their book is gone."""
    whole = dict(patch)
    for home, name, *_ in map(parse_path, patch):
        kept = branch_at(data.patches, (home, name, KEPT_ACCESS)).get("value")
        if home == "lore" and kept:
            whole[_entry_path(name, KEPT_ACCESS)] = kept
    return whole


def _entry_path(name: str, field: str) -> str:
    return f"lore[{json.dumps(name, ensure_ascii=False)}].{field}"


def lost_guards(
    was: StoryData, now: StoryData, scope: Scope, later: Iterable[Sequence[Any]], old_scope: Scope | None
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The forced ops and the patches that hide in ``now`` what ``was`` hid, where a later change writes.

    ``later`` has the Change Log's rows, and is read only if some access may be lost. ``old_scope`` is given
    if ``was`` had other cards or books.
    """
    lost = list(_lost_in(was.tree, now.tree, []))
    if not lost and old_scope is None and _lore_of(was) == _lore_of(now):
        return [], {}
    written = [(parse_pointer(path), new) for op, path, _, new, _ in later if op != "remove"]
    for name in dict.fromkeys(keys[1] for keys, _ in written if keys[:1] == ["lore"] and keys[1:]):
        old = lore_access(WriteSet(was, scope), old_scope or scope, name)
        new = lore_access(WriteSet(now, scope), scope, name)
        with suppress(PunchcardError):
            if (both := scope.narrowest([new, old])) != scope.narrowest([new]):
                lost.append((["lore", name], {_ENTRY: both}))
    ops, patch = list[dict[str, Any]](), dict[str, Any]()
    for keys, meta in lost:
        if not any(_reaches(path, new, keys) for path, new in written):
            continue
        if _ENTRY in meta:
            patch[_entry_path(keys[1], "access")] = meta[_ENTRY]
            continue
        with suppress(StateError):
            hiding = _hiding(now, keys, meta, scope)
            now = apply_ops(now, hiding, scope, force=True).data
            ops += hiding
    return ops, patch


def _lost_in(was: Any, now: Any, keys: list[str]) -> Iterator[_Guard]:
    if was is now:
        return
    lost = {field: each for field, each in _hiding_fields(was).items() if meta_of(now).get(field) != each}
    if lost:
        yield keys, lost
    was, now = value_of(was), value_of(now)
    if isinstance(was, dict):
        for key in (key for key in was if key != META):
            yield from _lost_in(was[key], now.get(key) if isinstance(now, dict) else None, [*keys, key])
    elif isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        for index, pair in enumerate(zip(was, now, strict=True)):
            yield from _lost_in(*pair, [*keys, str(index)])


def _lore_of(data: StoryData) -> Any:
    return branch_at(data.patches, ("lore",))


def _reaches(path: list[str], value: Any, keys: list[str]) -> bool:
    """Whether writing the value at ``path`` writes at or below ``keys``."""
    if path[: len(keys)] != keys[: len(path)]:
        return False
    for key in keys[len(path) :]:
        members = {str(at): each for at, each in enumerate(value)} if isinstance(value, list) else value
        if not isinstance(members, dict) or key not in members:
            return False
        value = members[key]
    return True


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
    if hiding := _hiding_fields(node):
        yield keys, hiding
    for key, child in node.items():
        if key != META:
            yield from _guards_in(child, keys if key == VALUE else [*keys, key])


def _hiding_fields(node: Any) -> dict[str, Any]:
    meta = meta_of(node)
    if not isinstance(meta, dict):
        return {}
    name = "access" if "access" in meta else misspelt_access(meta, meta)
    hiding = {} if name is None else {"access": meta[name]}
    return {**hiding, "template": meta["template"]} if holds_access(meta.get("template")) else hiding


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
