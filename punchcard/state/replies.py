"""Running the updates in a reply. A bad command drops only itself."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ..errors import StateError
from ..names import replace_names
from .blocks import read_block
from .builder import Builder, Source
from .editor import Editor
from .initvar import merge_initvar
from .literals import unreadable
from .ops import check_op, path_text, run_op
from .paths import parse_path, parse_pointer, pointer
from .scanner import Call, PatchBlock, Scan, Unreadable, has_markup
from .spots import Spot, not_a_container, refuse_reserved
from .stored import META, VALUE
from .story import Outcome, Rejection, Scope, StoryData
from .values import is_number, json_copy, map_strings
from .views import Plain, display, same_value

_OPS = ("add", "replace", "remove", "move", "increment")
_OP_ALIASES = {"insert": "add", "delta": "increment"}


@dataclass(slots=True)
class _Command:
    run: Callable[[Editor, Any], None]
    argument: Any
    text: str | None = None  # None for an element of a block, which is printed only if it is rejected


def apply_reply(data: StoryData, text: str, scope: Scope, *, greeting: bool = False) -> Outcome:
    """Raises only a ``LimitError``, for too many commands. ``greeting`` also merges ``<initvar>`` blocks."""
    scan = Scan(text, keep=scope.limits.reply_commands + 1) if has_markup(text) else None
    if scan is None or not (scan.updates or (greeting and scan.initvars)):
        return Outcome(data, [], [], [], [])
    commands = [_Command(_run_initvar, block, block) for block in scan.initvars if greeting]
    commands += islice(_commands(scan), scope.limits.reply_commands + 1)
    count = max(len(commands), len(scan.updates))
    scope.limits.check("reply_commands", count, "the number of commands in the reply")
    editor, rejected = Editor(data, scope, Source.REPLY), []
    for command in commands:
        mark = editor.ledger.mark()
        try:
            editor.run(command.run, command.argument)
        except StateError as error:
            editor.ledger.restore(mark)
            source = command.text or json.dumps(command.argument, ensure_ascii=False)
            rejected.append(Rejection(error.code, error.path, source, error.cause))
    return editor.ledger.outcome(rejected)


def _commands(scan: Scan) -> Iterator[_Command]:
    for update in scan.updates:
        if isinstance(update, Call):
            yield _Command(_run_call, update, update.text)
        elif isinstance(update, Unreadable):
            yield _Command(_refuse, update.cause, update.text)
        else:
            yield from _block_commands(update)


def _block_commands(block: PatchBlock) -> Iterator[_Command]:
    try:
        elements = read_block(block.body)
    except StateError as error:
        yield _Command(_refuse, error.cause, block.text)
    else:
        yield from (_Command(_run_element, element) for element in elements)


def _refuse(editor: Editor, cause: str) -> None:
    raise unreadable(cause)


def _run_initvar(editor: Editor, text: str) -> None:
    merge_initvar(editor.ledger, text, editor.scope)


def _named(editor: Editor, value: Any) -> Any:
    scope = editor.scope
    return map_strings(value, lambda text: replace_names(text, scope.char, scope.user))


def _run_element(editor: Editor, element: Any) -> None:
    if isinstance(element, dict):
        element = dict(element)
        if isinstance(element.get("op"), str):
            element["op"] = _OP_ALIASES.get(element["op"], element["op"])
        if element.get("op") == "move" and "to" in element:
            element.setdefault("path", element["to"])
    name, op = check_op(editor, element, _OPS)
    editor.reason = op["reason"] if isinstance(op.get("reason"), str) else ""
    keys = _block_path(editor, op["path"])
    source = _block_path(editor, op["from"]) if name == "move" else []
    value = (
        None if name in ("move", "remove") else _named(editor, json_copy(op["value"], editor.scope.limits))
    )
    run_op(editor, name, keys, value, source)


def _block_path(editor: Editor, path: object) -> list[str]:
    text = path_text(path)
    keys = parse_pointer("/" + text.removeprefix("/")) if "/" in text else parse_path(text)
    return list(_named(editor, keys))


def _run_call(editor: Editor, call: Call) -> None:
    editor.reason = call.reason
    path, *arguments = call.arguments
    keys = _named(editor, parse_path(str(path) if is_number(path) else path_text(path)))
    arguments = _named(editor, arguments)
    if call.verb in ("set", "add"):
        run_op(editor, "replace" if call.verb == "set" else "increment", keys, arguments[0], [])
    elif not arguments:
        run_op(editor, "remove", keys, None, [])
    else:
        editor.blame(pointer(keys))
        refuse_reserved(keys)
        spot = editor.finder.open(editor.finder.find(keys))
        if spot.found().kind == "scalar":
            raise not_a_container(spot.found())
        (_insert if call.verb == "insert" else _remove_from)(editor, spot, keys, *arguments)


def _step(editor: Editor, spot: Spot, keys: list[str], key: Any, *, adding: bool = False) -> Spot:
    """To a key or an index that is meant literally."""
    if not isinstance(key, str) and not is_number(key):
        raise StateError("a key must be a string or a number", code="invalid_path")
    editor.blame(pointer((*keys, str(key))))
    refuse_reserved([str(key)])
    return editor.finder.step(spot, str(key), adding=adding)


def _insert(editor: Editor, spot: Spot, keys: list[str], *arguments: Any) -> None:
    if len(arguments) == 2 or spot.found().kind == "list":
        key = arguments[0] if len(arguments) == 2 else "-"
        editor.put(_step(editor, spot, keys, key, adding=True), arguments[-1])
    elif (members := _members(arguments[0])) is not None:
        _merge(editor, spot, keys, members)
    else:
        raise StateError("only an object can be merged into an object: give a key too", code="type_mismatch")


def _members(written: Any) -> dict[str, Any] | None:
    """The object that a value stands for, if it does."""
    while isinstance(written, dict) and VALUE in written and written.keys() <= {VALUE, META}:
        written = written[VALUE]
    return written if isinstance(written, dict) else None


def _merge(editor: Editor, spot: Spot, keys: list[str], members: dict[str, Any]) -> None:
    builder = Builder(editor.scope, Source.REPLY, literal=spot.state is None)
    for key, written in members.items():
        if key == META:
            continue
        child = _step(editor, editor.finder.again(spot), keys, key)
        inner = None
        if child.view and child.view.kind == "object":
            paired = builder.is_pair(written, child.view, next(child.inherited("pairs"), None))
            inner = _members(written[0] if paired else written)
        if inner is None:
            editor.put(child, written)
        else:
            _merge(editor, child, [*keys, key], inner)


def _remove_from(editor: Editor, spot: Spot, keys: list[str], wanted: Any) -> None:
    view, visible = spot.found(), editor.finder.visible
    if view.kind == "object" and not isinstance(wanted, str) and not is_number(wanted):
        raise StateError("to remove from an object, give a key", code="type_mismatch")
    if view.kind == "object" or type(wanted) is int:
        editor.remove(_step(editor, spot, keys, wanted))
        return
    sought = Plain(wanted)
    for index, item in view.children():
        if item.kind != sought.kind or item.is_hidden(visible):
            continue
        if same_value(item if item.kind == "scalar" else Plain(display(item, visible)), sought):
            editor.remove(editor.finder.child(spot, index))
            return
    raise StateError("the list has no such item", code="path_not_found")
