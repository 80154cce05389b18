"""The two ways to change the state: a host's ops, all or none, and a reply's commands, one by one."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from .._base.message import replace_names
from .._lang.reply.literals import unreadable
from .._lang.reply.patch_block import REPAIRED_PER_REPLY, Unreadable
from .._lang.reply.reader import Call, ParsedReply, PatchBlock, read_block
from ..errors import LimitError, StateError
from .builder import Builder, WriteOrigin, is_number, json_copy, map_strings, read_meta
from .editor import Editor
from .initvar import merge_initvar
from .locate import Location, in_any_case, not_a_container, refuse_reserved
from .nodes import Merged, Plain, check_size, display, same_value, size_of
from .projection import entity_node
from .tree import (
    ABSENT,
    META,
    RESERVED,
    VALUE,
    Change,
    Outcome,
    Rejection,
    Scope,
    Size,
    StoryData,
    bytes_of,
    meta_of,
    parse_path,
    parse_pointer,
    pointer,
    with_meta,
)
from .zod import is_new_item, make_parents, refuse_read_only, zod_path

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
    editor = Editor(data, scope, WriteOrigin.FORCED if force else WriteOrigin.OP)
    for op in ops:
        editor.run(_run_host_op, op)
    return editor.writes.outcome()


def _run_host_op(editor: Editor, op: object) -> None:
    name, op = check_op(editor, op, _OPERAND)
    path = path_text(op["path"])
    keys = parse_pointer(path)
    source = parse_pointer(path_text(op["from"])) if _OPERAND[name] == "from" else []
    value = json_copy(op["value"], editor.scope.limits) if _OPERAND[name] == "value" else None
    names_field = keys[-2:-1] == [META] and RESERVED.isdisjoint(keys[:-2] + keys[-1:])
    if editor.source is WriteOrigin.FORCED and names_field and name in ("add", "replace", "remove"):
        _edit_meta(editor, name, editor.resolver.find(keys[:-2]), keys[-1], value)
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
    path, force, find = pointer(keys), editor.source is WriteOrigin.FORCED, editor.resolver.find
    if source:
        editor.blame(pointer(source))
        refuse_reserved(source, force=force)
    editor.blame(path)
    refuse_reserved(keys, force=force)
    if name == "add":
        editor.put(find(keys, adding=True, whole=True), value)
    elif name == "replace":
        location = find(keys)
        location.found()
        editor.put(location, value)
    elif name == "increment":
        editor.increment(lambda: find(keys), value)
    elif name == "remove":
        editor.remove(find(keys, whole=True))
    elif name == "test":
        if not same_value(find(keys).found(), Plain(value)):
            raise StateError("the value there is different", code="test_failed")
    else:
        editor.carry(source, pointer(source), keys, path, move=name == "move")


def _edit_meta(editor: Editor, name: str, location: Location, field: str, value: Any) -> None:
    location.found()
    before = location.state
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
            location.parent.state.place(location.keys[-1], node)
            if location.parent and location.parent.state
            else Merged(node)
        )

    if field == "template" and name != "remove" and isinstance(value, dict):
        group = placed({**meta, "template": {}})
        pairs = group.meta.get("pairs", next(location.inherited("pairs"), None))
        meta[field] = Builder(editor.scope, WriteOrigin.DECLARED).template(value, group.chain, pairs)
    after = placed(meta)
    if field == "template":
        editor.writes.grow(size_of(after, editor.scope.limits, len(location.keys)) - size_of(before))
        if not same_value(before, after):
            editor.writes.record(location.keys, before, after)
    else:
        editor.writes.grow(Size(0, bytes_of(after.meta) - bytes_of(before.meta)))
    if after.kind == "object":
        editor.writes.store_meta(location, meta)
    else:
        editor.writes.store(location, after.own)


_OPS = ("add", "replace", "remove", "move", "increment")
_INSTRUCTIONS = (("system_prompt",), ("post_history_instructions",), ("extensions", "depth_prompt"))
_NEEDS_A_KEY = "only an object can be merged into an object: give a key too"
# Names in place of {{user}} can make a path far longer than its reply.
_LONGEST_PATH = 10_000
_OP_ALIASES = {"insert": "add", "delta": "increment"}


@dataclass(slots=True)
class Command:
    run: Callable[[Editor, Any], None]
    argument: Any
    text: str | None = None  # None for an element of a block, which is printed only if it is rejected

    def rejection(self, error: StateError) -> Rejection:
        source = self.text or json.dumps(self.argument, ensure_ascii=False)
        return Rejection(error.code, error.path[:_LONGEST_PATH], source, error.cause)


def apply_reply(data: StoryData, reply: ParsedReply, scope: Scope, *, greeting: bool = False) -> Outcome:
    """Raises only a ``LimitError``, for too many commands. ``greeting`` also merges ``<initvar>`` blocks."""
    if not (reply.updates or (greeting and reply.initvars)):
        return Outcome(data, [], [], [], [])
    editor, rejected = Editor(data, scope, WriteOrigin.REPLY), []
    commands = commands_of(reply, scope, greeting=greeting)
    for command in commands:
        try:
            run_command(editor, command, may_instruct=greeting)
        except StateError as error:
            rejected.append(command.rejection(error))
        except LimitError as error:
            return all_rejected(data, commands, error)
    return editor.writes.outcome(rejected)


def all_rejected(data: StoryData, commands: list[Command], error: LimitError) -> Outcome:
    """For a reply that ran out of time. Were the first commands kept, the machine's speed would pick them."""
    cause = StateError(str(error), code="invalid_value")
    return Outcome(data, [], [], [], [command.rejection(cause) for command in commands])


def commands_of(reply: ParsedReply, scope: Scope, *, greeting: bool) -> list[Command]:
    commands = [
        Command(_run_initvar, (block, index == 0), block)
        for index, block in enumerate(reply.initvars if greeting else ())
    ]
    commands += islice(_commands(reply), scope.limits.reply_commands + 1)
    count = max(len(commands), len(reply.updates))
    scope.limits.check("reply_commands", count, "the number of commands in the reply")
    return commands


def run_command(editor: Editor, command: Command, *, may_instruct: bool, any_case: bool = False) -> None:
    """Whole or not at all. A key or an item that is not there is looked for again in any letter case."""
    mark, known, editor.resolver.any_case = editor.writes.mark(), len(editor.writes.changes), any_case
    try:
        editor.run(command.run, command.argument)
        if not may_instruct:
            _keep_instructions(editor, editor.writes.changes[known:])
    except StateError as error:
        editor.writes.restore(mark)
        if editor.resolver.any_case or error.code != "path_not_found":
            raise
        run_command(editor, command, may_instruct=may_instruct, any_case=True)


def _keep_instructions(editor: Editor, changes: list[Change]) -> None:
    """A card's instructions change only where the state declares them, or says ``updatable: true``."""
    scope, before = editor.scope, editor.before
    if not any(change.path == "" or change.path.startswith(("/character", "/cast")) for change in changes):
        return
    after = StoryData(editor.writes.tree.document, editor.writes.patches.document)
    for card in scope.cards:
        home, new_home = (Merged(data.tree).find(scope.home(card), None) for data in (before, after))
        for keys in _INSTRUCTIONS:
            if home and (home.meta.get("updatable") is True or home.find(keys, None)):
                continue
            old, new = (
                entity_node(data, replace(scope, visible=None), card).find(keys, None)
                for data in (before, after)
            )
            if (old and display(old)) != (new and display(new)) or (new_home and new_home.find(keys, None)):
                cause = f"a reply cannot change a card's {keys[-1]}"
                raise StateError(cause, code="not_updatable", path=pointer((*scope.home(card), *keys)))


def _commands(reply: ParsedReply) -> Iterator[Command]:
    size = 0
    for update in reply.updates:
        if isinstance(update, Call):
            yield Command(run_call, update, update.text)
        elif isinstance(update, Unreadable):
            yield Command(_refuse, update.cause, update.text)
        else:
            size += len(update.body)
            yield from _block_commands(update, repair=size <= REPAIRED_PER_REPLY)


def _block_commands(block: PatchBlock, *, repair: bool) -> Iterator[Command]:
    try:
        elements = read_block(block.body, repair=repair)
    except StateError as error:
        yield Command(_refuse, error.cause, block.text)
    else:
        for element in elements:
            is_lost = isinstance(element, Unreadable)
            yield (
                Command(_refuse, element.cause, element.text) if is_lost else Command(run_element, element)
            )


def _refuse(editor: Editor, cause: str) -> None:
    raise unreadable(cause)


def _run_initvar(editor: Editor, block: tuple[str, bool]) -> None:
    text, is_first = block
    merge_initvar(editor.writes, text, editor.scope, replacing=is_first and editor.scope.dialect != "plain")


def _named(editor: Editor, value: Any) -> Any:
    scope = editor.scope
    return map_strings(value, lambda text: replace_names(text, scope.char, scope.user))


def run_element(editor: Editor, element: Any) -> None:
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
    _run_reply_op(editor, name, keys, value, source)


def _run_reply_op(editor: Editor, name: str, keys: list[str], value: Any, source: list[str]) -> None:
    if editor.scope.dialect == "zod" and name in ("add", "replace", "move"):
        editor.blame(pointer(keys))
        refuse_reserved(keys)
        check_size(editor.scope.limits, depth=len(keys))
        ending = keys[-1:]
        keys = make_parents(editor, keys, is_insert=name == "add")
        if name == "move":  # Its list may be one shorter by then.
            keys = [*keys[:-1], *ending]
        elif name == "replace" and (is_new_item(editor, keys) or not editor.resolver.find(keys).view):
            name = "add"
    run_op(editor, name, keys, value, source)


def _reply_path(editor: Editor, written: list[str]) -> list[str]:
    char, user = editor.scope.char, editor.scope.user
    keys = [replace_names(key, char, user) for key in written]
    return zod_path(editor, keys) if editor.scope.dialect == "zod" else keys


def _block_path(editor: Editor, path: object) -> list[str]:
    text = path_text(path)
    keys = parse_pointer("/" + text.removeprefix("/")) if "/" in text else parse_path(text)
    return _reply_path(editor, keys)


def run_call(editor: Editor, call: Call) -> None:
    editor.reason = call.reason
    path, *arguments = call.arguments
    keys = _reply_path(editor, parse_path(str(path) if is_number(path) else path_text(path)))
    arguments = _named(editor, arguments)
    if call.verb in ("set", "add"):
        _run_reply_op(editor, "replace" if call.verb == "set" else "increment", keys, arguments[0], [])
    elif not arguments:
        run_op(editor, "remove", keys, None, [])
    else:
        editor.blame(pointer(keys))
        refuse_reserved(keys)
        if call.verb == "insert" and editor.scope.dialect == "zod":
            _insert_as_ops(editor, keys, *arguments)
            return
        if editor.scope.dialect == "zod":
            refuse_read_only([*keys, str(arguments[0])])
        location = editor.resolver.open(editor.resolver.find(keys))
        if location.found().kind == "scalar":
            raise not_a_container(location.found())
        (_insert if call.verb == "insert" else _remove_from)(editor, location, keys, *arguments)


def _insert_as_ops(editor: Editor, keys: list[str], *arguments: Any) -> None:
    """With a schema, an object's members replace those that are there, and are not merged into them."""
    *given, value = arguments
    there = Merged(editor.writes.tree.document).find(keys, editor.resolver.visible)
    if given or not isinstance(value, dict) or (there and there.kind == "list"):
        if not given and there and there.kind == "object":
            raise StateError(_NEEDS_A_KEY, code="type_mismatch")
        value = {_key_text(given[0]) if given else "-": value}
    for key, member in value.items():
        refuse_read_only([*keys, key])
        _run_reply_op(editor, "add", [*keys, key], member, [])


def _key_text(key: object) -> str:
    if not isinstance(key, str) and not is_number(key):
        raise StateError("a key must be a string or a number", code="invalid_path")
    return str(key)


def _step(editor: Editor, location: Location, keys: list[str], key: Any, *, adding: bool = False) -> Location:
    """To a key or an index that is meant literally."""
    editor.blame(pointer((*keys, _key_text(key))))
    refuse_reserved([str(key)])
    return editor.resolver.step(location, str(key), adding=adding)


def _insert(editor: Editor, location: Location, keys: list[str], *arguments: Any) -> None:
    if len(arguments) == 2 or location.found().kind == "list":
        key = arguments[0] if len(arguments) == 2 else "-"
        editor.put(_step(editor, location, keys, key, adding=True), arguments[-1])
    elif (members := _members(arguments[0])) is not None:
        _merge(editor, location, keys, members)
    else:
        raise StateError(_NEEDS_A_KEY, code="type_mismatch")


def _members(written: Any) -> dict[str, Any] | None:
    """The object that a value stands for, if it does."""
    while isinstance(written, dict) and VALUE in written and written.keys() <= {VALUE, META}:
        written = written[VALUE]
    return written if isinstance(written, dict) else None


def _merge(editor: Editor, location: Location, keys: list[str], members: dict[str, Any]) -> None:
    builder = Builder(editor.scope, WriteOrigin.REPLY, literal=location.state is None)
    for key, written in members.items():
        if key == META:
            continue
        child = _step(editor, editor.resolver.again(location), keys, key)
        inner = None
        if child.view and child.view.kind == "object":
            paired = builder.is_pair(written, child.view, next(child.inherited("pairs"), None))
            inner = _members(written[0] if paired else written)
        if inner is None:
            editor.put(child, written)
        else:
            _merge(editor, child, [*keys, key], inner)


def _remove_from(editor: Editor, location: Location, keys: list[str], wanted: Any) -> None:
    view, visible = location.found(), editor.resolver.visible
    if view.kind == "object" and not isinstance(wanted, str) and not is_number(wanted):
        raise StateError("to remove from an object, give a key", code="type_mismatch")
    if view.kind == "object" or type(wanted) is int:
        editor.remove(_step(editor, location, keys, wanted))
        return
    sought, alike = Plain(wanted), view.indexes_like(wanted)
    items = [(index, item) for index in alike if (item := view.child(index))]
    for index, item in items:
        if item.kind != sought.kind or item.is_hidden(visible):
            continue
        if same_value(item if item.kind == "scalar" else Plain(display(item, visible)), sought):
            editor.remove(editor.resolver.child(location, index))
            return
    editor.resolver.any_case = True  # The path was right, so a second try would find nothing more.
    if isinstance(wanted, str):
        texts = {
            item.value: index
            for index, item in reversed(items)
            if isinstance(item.value, str) and not item.is_hidden(visible)
        }
        if (text := in_any_case(wanted, texts)) in texts:
            editor.remove(editor.resolver.child(location, texts[text]))
            return
    raise StateError("the list has no such item", code="path_not_found")
