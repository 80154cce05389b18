"""Edits to a card, the note or a lore entry that hold in one story only, and what recasting does to them."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._base.message import ROLES
from .._base.meter import check_write_time
from ..errors import StateError
from .builder import invalid, json_copy, restricted
from .changes import WriteSet
from .locate import not_a_container, refuse_reserved
from .moves import Home, following
from .nodes import Merged, Node, Plain, check_size, display, export, same_value, size_of
from .projection import Patched, branch_at, project
from .tree import (
    RESERVED,
    Key,
    Outcome,
    Scope,
    StoryData,
    is_object,
    list_index,
    merge,
    meta_of,
    parse_path,
    with_meta,
)

# A field of a lore entry's patches: the access that the entry had. It holds until a patch names another.
KEPT_ACCESS = "kept_access"


def apply_patch(data: StoryData, mapping: object, scope: Scope) -> Outcome:
    """Apply the entries in order, all or none. ``character`` is the card of ``scope.speaker``."""
    if not isinstance(mapping, Mapping):
        raise StateError("give a mapping from dotted path to value", code="invalid_op")
    writes = WriteSet(data, scope)
    for path, value in mapping.items():
        if not isinstance(path, str):
            raise StateError("a path must be a string", code="invalid_path")
        try:
            _apply_entry(writes, scope, parse_path(path), value)
        except StateError as error:
            raise error._restated(path) from None
    return writes.outcome()


def _apply_entry(writes: WriteSet, scope: Scope, written: list[str], value: Any) -> None:
    check_write_time()
    home, keys = _split(written, scope)
    refuse_reserved(keys)
    check_size(scope.limits, depth=len(written))
    value = json_copy(value, scope.limits)
    _refuse_reserved_inside(value)
    action = _action(value)

    def look() -> Node | None:
        return _view_at(_root(writes, scope, home, keys[0]), keys)

    before = look()
    access = lore_access(writes, scope, keys[0]) if home == ("lore",) else None
    if action == "$reset":
        writes.withdraw((*home, *keys))
    else:
        parent, index = _parent(_root(writes, scope, home, keys[0]), keys)
        if action == "$delete" and before is None:
            raise StateError("there is nothing there to delete", code="path_not_found")
        if action == "$delete" and parent and index is not None:
            writes.record((*home, *keys), before, None)
            writes.patch_list((*home, *keys[:-1]), parent, index)
            return
        if action == "$delete":
            _delete(writes, scope, home, keys)
        else:
            size_of(Plain(value), scope.limits, len(home) + len(keys))
            _check_fields(home, keys, value)
            writes.patch((*home, *keys), {"value": _keeping_access(value, before, writes, (*home, *keys))})
    after = look()
    if (before or after) and not (before and after and same_value(before, after)):
        writes.record((*home, *keys), before, after)
    if access is not None and not (action and len(keys) == 1):
        keep_lore_access(writes, keys[0], access)


def lore_access(writes: WriteSet, scope: Scope, name: str) -> Any:
    """The book's own entry counts too, as an actor who does not read that book gets the patches alone."""
    patched = _view_at(_root(writes, scope, ("lore",), name), [name])
    fields = display(patched) if patched else {}
    own = (scope.lore_entry(name) or {}).get("extensions", {})
    return access_in(fields) or fields.get(KEPT_ACCESS) or own.get("access")


def access_in(fields: Any) -> Any:
    """What a lore entry's fields give as its access, if anything."""
    if not isinstance(fields, dict):
        return None
    return fields.get("access") or access_in(fields.get("extensions"))


def keep_lore_access(writes: WriteSet, name: str, access: Any) -> None:
    if branch_at(writes.patches.document, ("lore", name, KEPT_ACCESS)).get("value") != access:
        writes.patch(("lore", name, KEPT_ACCESS), {"value": access})


def _split(keys: list[str], scope: Scope) -> tuple[tuple[str, ...], list[str]]:
    """Whose patch this is, and the path below that."""
    if len(keys) > 1 and keys[0] == "character":
        return scope.home(scope.char), keys[1:]
    if len(keys) > 2 and keys[0] == "cast" and keys[1] in scope.cards:
        return scope.home(keys[1]), keys[2:]
    if len(keys) > 1 and keys[0] in ("note", "lore"):
        return (keys[0],), keys[1:]
    cause = "the path must lie below character, cast.<a card's name>, note or lore; use apply() for the state"
    raise StateError(cause, code="invalid_path")


def _action(value: Any) -> str | None:
    for action in ("$delete", "$reset"):
        if isinstance(value, dict) and action in value:
            if len(value) > 1 or value[action] is not True:
                raise invalid(f'write exactly {{"{action}": true}}')
            return action
    return None


def _refuse_reserved_inside(value: Any) -> None:
    if isinstance(value, dict) and not RESERVED.isdisjoint(value):
        raise StateError("the value holds a reserved key", code="meta_forbidden")
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            _refuse_reserved_inside(child)


def _check_fields(home: tuple[str, ...], keys: list[str], value: Any) -> None:
    if len(keys) > 1:
        return
    if home == ("lore",) and not isinstance(value, dict):
        raise invalid("a lore entry must be an object")
    if home == ("note",):
        if keys == ["text"] and not isinstance(value, str):
            raise invalid("the note's text must be a string")
        if keys == ["depth"] and (type(value) is not int or value < 0):
            raise invalid("the note's depth must be a whole number, 0 or more")
        if keys == ["role"] and value not in ROLES:
            raise invalid(f"the note's role must be one of {', '.join(ROLES)}")


def _root(writes: WriteSet, scope: Scope, home: tuple[str, ...], key: str) -> Node:
    """What the patches lie over, with them applied. Of the lore, only the entry ``key`` is looked up."""
    branch = branch_at(writes.patches.document, home)
    if home == ("note",):
        return Patched(Plain(scope.note), branch.get("below", {}))
    if home == ("lore",):
        entry = scope.lore_entry(key)
        return Patched(Plain({} if entry is None else {key: entry}), branch.get("below", {}))
    card = scope.cards[scope.first if home == ("character",) else home[1]]
    return project(card, _view_at(Merged(writes.tree.document), list(home)), branch)


def _view_at(root: Node, keys: list[str]) -> Node | None:
    try:
        parent, index = _parent(root, keys)
    except StateError:
        return None
    return parent and parent.child(keys[-1] if index is None else index)


def _parent(view: Node, keys: list[str]) -> tuple[Node | None, int | None]:
    """The container of the last key, if there is one yet, and that key as an index if it is a list."""
    for position, key in enumerate(keys, 1):
        if view.kind == "scalar":
            raise not_a_container(view)
        index = list_index(key) if view.kind == "list" else None
        child = view.child(key if index is None else index)
        if child is None and index is not None:
            raise StateError(f"the list has {len(view.keys())} items", code="path_not_found")
        if position == len(keys):
            return view, index
        if child is None:
            break
        view = child
    return None, None


def _delete(writes: WriteSet, scope: Scope, home: tuple[str, ...], keys: list[str]) -> None:
    writes.patch((*home, *keys), {"delete": True})
    if len(keys) > 1 and _view_at(_root(writes, scope, home, keys[0]), keys[:-1]) is None:
        writes.patch((*home, *keys[:-1]), {"value": {}})  # It only existed for the sake of what is gone.


def _keeping_access(value: Any, before: Node | None, writes: WriteSet, keys: tuple[Key, ...]) -> Any:
    """An ``access`` that came with a captured move lives in the patches that this one discards."""
    if before is None or not branch_at(writes.patches.document, keys):
        return value
    state = _view_at(Merged(writes.tree.document), [str(key) for key in keys])
    return _stamped(value, export(before, descriptions=False, over=state))


def _stamped(value: Any, old: Any) -> Any:
    if isinstance(value, dict) and isinstance(old, dict):
        value = {key: _stamped(child, old.get(key)) for key, child in value.items()}
    return with_meta(value, meta_of(old))


def recast(data: StoryData, scope: Scope, cards: Sequence[str], *, new_note: bool) -> Outcome:
    """``scope`` is the story as it was, and ``cards`` the names from now on.

    Each card keeps what is its own when another comes first. A newcomer in the place of a first card
    that is gone is taken for that card's next version, and inherits it.
    """
    writes = WriteSet(data, scope)
    if new_note:
        writes.withdraw(("note",))
    old, new = scope.first, cards[0]
    if old != new and (old in cards or new in scope.cards):
        _exchange_nodes(writes, scope, old, new)
        _exchange_patches(writes, old, new)
    return writes.outcome()


def as_own(data: StoryData, card: str, scope: Scope) -> StoryData:
    """For reading only: a later card's node stands at ``character`` too, and the first's in ``cast``."""
    tree = {key: node for key, node in data.tree.items() if key != "character"}
    if is_object(cast := tree.get("cast", {})) and card in cast:
        tree["character"] = _out_of(cast, card, scope)
        if "character" in data.tree:
            tree["cast"] = {**cast, scope.first: data.tree["character"]}
    return StoryData(tree, data.patches)


def as_scripts_read(data: StoryData, card: str, scope: Scope) -> StoryData:
    """As ``as_own``, but a card with no node keeps the story's ``character``, which may be a book's."""
    has_node = card != scope.first and is_object(cast := data.tree.get("cast", {})) and card in cast
    return as_own(data, card, scope) if has_node else data


def _exchange_nodes(writes: WriteSet, scope: Scope, old: str, new: str) -> None:
    before = writes.tree.document
    cast = before.get("cast", {})
    if not is_object(cast):
        return
    if new in cast:
        writes.tree.write("remove", ("cast", new))
        writes.tree.write("add", ("character",), _out_of(cast, new, scope))
    elif "character" in before:
        writes.tree.write("remove", ("character",))
    if "character" in before:
        if "cast" not in before:
            writes.tree.write("add", ("cast",), {})
        writes.tree.write("add", ("cast", old), before["character"])
    moved = [key for key in ("character", "cast") if before.get(key) is not writes.tree.document.get(key)]
    for key, node in following(writes.tree.document, _moves(old, new)).items():
        if key not in RESERVED and node != writes.tree.document[key]:
            writes.tree.write("add", (key,), node)
    was, now = Merged(before), Merged(writes.tree.document)
    writes.grow(size_of(now) - size_of(was))
    for key in moved:
        writes.record((key,), was.child(key), now.child(key))


def _moves(old: str, new: str) -> dict[Home, Home]:
    return {("character",): ("cast", old), ("cast", new): ("character",)}


def _out_of(cast: dict[str, Any], name: str, scope: Scope) -> Any:
    """A node, with what it has only for as long as it lies in ``cast``."""
    meta = meta_of(cast)
    node = merge(meta.get("template", {}), cast[name])
    return restricted(node, [meta["access"]] if "access" in meta else [], scope)


def _exchange_patches(writes: WriteSet, old: str, new: str) -> None:
    patches = writes.patches.document
    moves = _moves(old, new)
    for source in moves:
        writes.withdraw(source)
    for source, target in moves.items():
        if branch := branch_at(patches, source):
            writes.patch(target, branch)
