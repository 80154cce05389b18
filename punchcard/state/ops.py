"""RFC 6902 ops, ``increment``, and forced edits of ``$meta``."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import StateError
from .builder import Builder, Source
from .editor import Editor
from .meta import read_meta
from .paths import parse_pointer, pointer
from .spots import Spot, refuse_reserved
from .stored import ABSENT, META, RESERVED, is_object, meta_of, with_meta
from .story import Outcome, Scope, StoryData
from .values import json_copy
from .views import Merged, Plain, count_nodes, same_value

_OPERAND = {
    "add": "value",
    "remove": "path",
    "replace": "value",
    "move": "from",
    "copy": "from",
    "test": "value",
    "increment": "value",
}


def apply_ops(data: StoryData, ops: object, scope: Scope, *, force: bool = False) -> Outcome:
    """Run the ops in order, all or none, over the whole state: ``scope.visible`` is not asked."""
    if not isinstance(ops, Iterable) or isinstance(ops, str | bytes | Mapping):
        raise StateError("give a list of ops", code="invalid_op")
    editor = Editor(data, scope, Source.FORCED if force else Source.OP)
    for op in ops:
        editor.run(_run_host_op, op)
    return editor.ledger.outcome()


def _run_host_op(editor: Editor, op: object) -> None:
    name, op = check_op(editor, op, _OPERAND)
    path = path_text(op["path"])
    keys = parse_pointer(path)
    source = parse_pointer(path_text(op["from"])) if _OPERAND[name] == "from" else []
    value = json_copy(op["value"], editor.scope.limits) if _OPERAND[name] == "value" else None
    names_field = keys[-2:-1] == [META] and RESERVED.isdisjoint(keys[:-2] + keys[-1:])
    if editor.source is Source.FORCED and names_field and name in ("add", "replace", "remove"):
        _edit_meta(editor, name, editor.finder.find(keys[:-2]), keys[-1], value)
    else:
        run_op(editor, name, keys, value, source)


def check_op(editor: Editor, op: object, names: Iterable[str]) -> tuple[str, Mapping[str, Any]]:
    if not isinstance(op, Mapping):
        raise StateError("an op must be an object", code="invalid_op")
    if isinstance(op.get("path"), str):
        editor.blame(op["path"])
    name = op.get("op")
    if not isinstance(name, str) or name not in names:
        raise StateError(f'"op" must be one of {", ".join(names)}', code="invalid_op")
    for member in ("path", _OPERAND[name]):
        if member not in op:
            raise StateError(f'{name} needs "{member}"', code="invalid_op")
    return name, op


def path_text(path: object) -> str:
    if not isinstance(path, str):
        raise StateError("a path must be a string", code="invalid_path")
    return path


def run_op(editor: Editor, name: str, keys: list[str], value: Any, source: list[str]) -> None:
    """One well-formed op, whose value is the caller's to give away."""
    path, force, find = pointer(keys), editor.source is Source.FORCED, editor.finder.find
    if source:
        editor.blame(pointer(source))
        refuse_reserved(source, force=force)
    editor.blame(path)
    refuse_reserved(keys, force=force)
    if name == "add":
        editor.put(find(keys, adding=True, whole=True), value)
    elif name == "replace":
        spot = find(keys)
        spot.found()
        editor.put(spot, value)
    elif name == "increment":
        editor.increment(lambda: find(keys), value)
    elif name == "remove":
        editor.remove(find(keys, whole=True))
    elif name == "test":
        if not same_value(find(keys).found(), Plain(value)):
            raise StateError("the value there is different", code="test_failed")
    else:
        editor.carry(source, pointer(source), keys, path, move=name == "move")


def _edit_meta(editor: Editor, name: str, spot: Spot, field: str, value: Any) -> None:
    spot.found()
    before = spot.state
    if before is None:
        raise StateError("the state tree has no such node, so it has no $meta", code="path_not_found")
    if name != "add" and field not in before.meta:
        raise StateError(f"$meta has no field {field!r:.60}", code="path_not_found")
    meta = dict(meta_of(before.own))
    if name != "remove":
        meta.update(read_meta({field: value}, editor.scope.check_access))
    elif meta.pop(field, ABSENT) is ABSENT:
        raise StateError("the field comes from a template", code="inherited_value")

    def placed(meta: dict[str, Any]) -> Merged:
        assert before is not None
        inherited = {} if before.kind == "object" else before.value
        node = with_meta(inherited if before.own is ABSENT else before.own, meta)
        return (
            spot.parent.state.place(spot.keys[-1], node)
            if spot.parent and spot.parent.state
            else Merged(node)
        )

    if field == "template" and name != "remove" and isinstance(value, dict):
        group = placed({**meta, "template": {}})
        pairs = group.meta.get("pairs", next(spot.inherited("pairs"), None))
        meta[field] = Builder(editor.scope, Source.DECLARED).template(value, group.chain, pairs)
    after = placed(meta)
    if is_object(before.meta.get("template")) or is_object(after.meta.get("template")):
        editor.ledger.grow(count_nodes(after, editor.scope.limits, len(spot.keys)) - count_nodes(before))
        if not same_value(before, after):
            editor.ledger.record(spot.keys, before, after)
    if after.kind == "object":
        editor.ledger.store_meta(spot, meta)
    else:
        editor.ledger.store(spot, after.own)
