"""A reply's commands under a card's scripts, and the writes of scripts themselves.

A script works on plain JSON: the state as the speaker sees it. Its differences are then written as a
reply's would be, so every ``$meta`` rule holds for them too.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from .._base.meter import check_write_time
from .._lang.reply.literals import read_json5
from .._lang.reply.reader import Call, ParsedReply
from ..errors import LimitError, StateError
from .builder import WriteOrigin, invalid, is_number, json_copy
from .editor import Editor
from .locate import refuse_reserved
from .nodes import Merged, Plain, display, same_value
from .patches import as_scripts_read
from .projection import state_node
from .tree import ABSENT, Change, Outcome, Rejection, Scope, StoryData, parse_pointer, pointer
from .updates import Command, commands_of, run_call, run_command, run_element

_INITIALIZED = "mag_variable_initialized"
_STARTED = "mag_variable_update_started"
_PARSED = "mag_command_parsed"
_UPDATED = "mag_variable_updated"
_ENDED = "mag_variable_update_ended"
_TYPES = {"replace": "set", "delta": "add", "increment": "add", "remove": "delete", "move": "move"}
_VERBS = {"set": "set", "add": "add", "insert": "insert", "delete": "remove"}
_MOST_ISSUES = 3


class CardScripts(Protocol):
    """Those that fail change nothing."""

    @property
    def has_schema(self) -> bool: ...

    def listens(self, event: str) -> bool: ...

    def check(self, state: Any) -> tuple[Any, list[str]]:
        """What the schema makes of a state, and its objections."""

    def warn_of(self, issues: list[str]) -> None:
        """The state had these faults before the command."""

    def emit(self, event: str, state: Any, given: list[Any]) -> tuple[Any, list[Any]]:
        """The state and the arguments as the hooks left them."""


def apply_script_writes(data: StoryData, writes: Sequence[Mapping[str, Any]], scope: Scope) -> Outcome:
    """Each has a ``path`` and, unless it deletes, a ``value``."""
    run = _Run(data, scope)
    before = after = run.state(as_scripts_read(data, scope.char, scope).tree)
    try:
        for write in writes:
            check_write_time()
            after = _written(after, write["path"], write.get("value", ABSENT))
        run.rejected += run.adopt(before, after)
    except LimitError as error:
        return Outcome(data, [], [], [], [Rejection("invalid_value", "", "a script's write", str(error))])
    return run.outcome()


def narrowed(writes: Sequence[Mapping[str, Any]], state: Any) -> Iterator[dict[str, Any]]:
    """An object written over an object, as the members that differ from ``state``.

    A write is replayed after an edit, when the members that the script only passed on may have changed.
    """
    for write in writes:
        path, value, old = write["path"], write.get("value", ABSENT), state
        for key in path:
            members = {str(at): each for at, each in enumerate(old)} if isinstance(old, list) else old
            old = members.get(key, ABSENT) if isinstance(members, dict) else ABSENT
        are_objects = isinstance(old, dict) and isinstance(value, dict)
        for keys, new in _differences(old, value, path) if are_objects else [(path, value)]:
            yield {"path": keys} if new is ABSENT else {"path": keys, "value": new}
        state = _written(state, path, value)


def initialise(data: StoryData, scope: Scope, scripts: CardScripts) -> Outcome:
    """The schema's defaults, then the hooks on a new state. ``rejected`` has the schema's objections."""
    run = _ScriptedRun(data, scope, scripts)
    run.rejected += [Rejection("invalid_state", "", "", issue) for issue in run.initialise()]
    return run.outcome()


def apply_scripted_reply(
    data: StoryData, reply: ParsedReply, scope: Scope, scripts: CardScripts, *, greeting: bool, text: str
) -> Outcome:
    run, commands = _ScriptedRun(data, scope, scripts), commands_of(reply, scope, greeting=greeting)
    initvars = len(reply.initvars) if greeting else 0
    for command in commands[:initvars]:
        run.attempt(command, may_instruct=True, checked=False)
    if initvars:
        run.initialise()
    if greeting and len(commands) == initvars:
        return run.outcome()
    before = run.state() if scripts.listens(_ENDED) else None
    run.emit(_STARTED)
    for command in run.parsed(commands[initvars:], text):
        run.attempt(command, may_instruct=greeting, checked=True)
    run.emit(_ENDED, {"stat_data": before})
    return run.outcome()


class _Run:
    def __init__(self, data: StoryData, scope: Scope) -> None:
        self.editor, self.scope = Editor(data, scope, WriteOrigin.REPLY), scope
        self.rejected: list[Rejection] = []

    def outcome(self) -> Outcome:
        return self.editor.writes.outcome(self.rejected)

    def state(self, document: dict[str, Any] | None = None) -> Any:
        data = StoryData(self.editor.writes.tree.document if document is None else document, {})
        visible = self.scope.visible
        return display(state_node(data, visible), visible, pairs=self.scope.dialect != "zod")

    def adopt(self, before: Any, after: Any, reason: str = "script") -> list[Rejection]:
        """Write the differences, and give those that a rule refused."""
        refused, self.editor.reason = [], reason
        try:
            after = json_copy(after, self.scope.limits)
            if not isinstance(after, dict):
                raise StateError("the root must stay an object", code="type_mismatch")
        except StateError as error:
            return [Rejection(error.code, "", "a script's write", error.cause)]
        for difference in _differences(before, after, []):
            try:
                run_command(self.editor, Command(_write, difference), may_instruct=False)
            except StateError as error:
                refused.append(Rejection(error.code, error.path, "a script's write", error.cause))
        self.editor.reason = ""
        return refused


class _ScriptedRun(_Run):
    def __init__(self, data: StoryData, scope: Scope, scripts: CardScripts) -> None:
        super().__init__(data, scope)
        self._scripts = scripts

    def initialise(self) -> list[str]:
        """As with any initial state, no change is listed."""
        changes, issues = self.editor.writes.changes, list[str]()
        known = len(changes)
        if self._scripts.has_schema:
            state = self.state()
            parsed, issues = self._scripts.check(state)
            self.adopt(state, parsed)
        self.emit(_INITIALIZED, 0)
        del changes[known:]
        return issues

    def emit(self, event: str, *given: Any) -> list[Any]:
        if not self._scripts.listens(event):
            return list(given)
        before = self.state()
        after, returned = self._scripts.emit(event, before, list(given))
        self.rejected += self.adopt(before, after)
        return returned

    def parsed(self, commands: list[Command], text: str) -> list[Command]:
        """The commands as a hook leaves them. Those that it does not touch stay as they were read."""
        if not self._scripts.listens(_PARSED):
            return commands
        described = {index: found for index, each in enumerate(commands) if (found := _described(each))}
        shown = [{**each, "index": index} for index, each in described.items()]
        returned = self.emit(_PARSED, shown, text)[0]
        returned = returned[: int(self.scope.limits.reply_commands)] if isinstance(returned, list) else shown
        kept = [
            commands[each["index"]] if each in shown else Command(_run_described, each) for each in returned
        ]
        return [each for index, each in enumerate(commands) if index not in described] + kept

    def attempt(self, command: Command, *, may_instruct: bool, checked: bool) -> None:
        writes = self.editor.writes
        mark, known, before = writes.mark(), len(writes.changes), writes.tree.document
        try:
            run_command(self.editor, command, may_instruct=may_instruct)
            if checked and self._scripts.has_schema and len(writes.changes) > known:
                self._check(before, known)
        except StateError as error:
            writes.restore(mark)
            self.rejected.append(command.rejection(error))
        for change in writes.changes[known:] if self.scope.dialect != "zod" else ():
            self.emit(_UPDATED, ".".join(parse_pointer(change.path)), change.old, change.new)

    def _check(self, before: dict[str, Any], known: int) -> None:
        changes, state = self.editor.writes.changes, self.state()
        own, path = changes[known:], changes[-1].path
        parsed, issues = self._scripts.check(state)
        if issues:
            # What the schema disliked already, such as a key that the speaker cannot see, is not this fault.
            old = self._scripts.check(self.state(before))[1]
            if new := [issue for issue in issues if issue not in old]:
                cause = f"the card's schema refuses it: {'; '.join(new[:_MOST_ISSUES]):.600}"
                raise StateError(cause, code="invalid_value", path=path)
            self._scripts.warn_of(issues[:_MOST_ISSUES])
        self.adopt(state, parsed, "schema")
        fixes = changes[known + len(own) :]
        final = [self._after(change, fixes) for change in own]
        if not any(final) and all(change.op == "add" for change in own):
            raise StateError("the card's schema has no place for it", code="not_extensible", path=path)
        others = [fix for fix in fixes if not any(_covers(change, fix) for change in own)]
        changes[known:] = [*filter(None, final), *others]

    def _after(self, change: Change, fixes: list[Change]) -> Change | None:
        """The log tells of one change, to the value that the schema made of it."""
        if not any(_covers(change, fix) for fix in fixes):
            return change
        node = Merged(self.editor.writes.tree.document).find(parse_pointer(change.path), None)
        if node is None:
            return None if change.op == "add" else replace(change, op="remove", new=None)
        new = display(node, self.scope.visible)
        op = "add" if change.op == "add" else "replace"
        is_undone = op == "replace" and same_value(Plain(change.old), Plain(new))
        return None if is_undone else replace(change, op=op, new=new)


def _covers(change: Change, fix: Change) -> bool:
    return change.op != "remove" and f"{fix.path}/".startswith(f"{change.path}/")


def _write(editor: Editor, difference: tuple[list[str], Any]) -> None:
    keys, value = difference
    editor.blame(pointer(keys))
    refuse_reserved(keys)
    if value is ABSENT:
        editor.remove(editor.resolver.find(keys, whole=True))
    else:
        editor.put(editor.resolver.find(keys), value)


def _differences(old: Any, new: Any, keys: list[str]) -> Iterator[tuple[list[str], Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        yield from (([*keys, key], ABSENT) for key in old if key not in new)
        for key, value in new.items():
            yield from _differences(old.get(key, ABSENT), value, [*keys, key])
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (was, value) in enumerate(zip(old, new, strict=True)):
            yield from _differences(was, value, [*keys, str(index)])
    elif is_number(old) and is_number(new):
        # JavaScript rounds a long integer that it only passes on.
        if old != new and not (2**53 < abs(old) < 1e308 and abs(new) < 1e308 and float(old) == float(new)):
            yield keys, new
    elif type(old) is not type(new) or old != new:
        yield keys, new


def _written(node: Any, keys: Sequence[str], value: Any) -> Any:
    """As lodash sets and unsets, on a copy."""
    if not keys:
        return value
    key, *rest = keys
    is_index = key.isascii() and key.isdigit() and len(key) < 6
    if not isinstance(node, dict | list):
        if value is ABSENT:
            return node
        node = [] if is_index else {}
    if isinstance(node, dict):
        child = _written(node.get(key, ABSENT), rest, value)
        return {name: each for name, each in {**node, key: child}.items() if each is not ABSENT}
    if not is_index or (value is ABSENT and int(key) >= len(node)):
        return node
    items = [*node, *[None] * (int(key) + 1 - len(node))]
    items[int(key)] = _written(items[int(key)], rest, value)
    return [each for each in items if each is not ABSENT]


# MVU shows a hook each command as a type, and arguments that are still text.


def _described(command: Command) -> dict[str, Any] | None:
    given = command.argument
    if isinstance(given, Call):
        kind = _TYPES["remove"] if given.verb == "remove" else given.verb
        arguments, reason = [str(given.arguments[0]), *map(_text, given.arguments[1:])], given.reason
    elif isinstance(given, dict) and isinstance(path := given.get("path", given.get("to")), str):
        kind, reason = _TYPES.get(str(given.get("op")), "insert"), "json_patch"
        keys, value = path.removeprefix("/").split("/"), _text(given.get("value"))
        arguments = {
            "insert": [".".join(keys[:-1]), _text(keys[-1]), value],
            "delete": [".".join(keys)],
            "move": [str(given.get("from")).removeprefix("/").replace("/", "."), ".".join(keys)],
        }.get(kind, [".".join(keys), value])
    else:
        return None
    return {"type": kind, "args": arguments, "reason": reason, "full_match": command.text or _text(given)}


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _run_described(editor: Editor, described: Any) -> None:
    fields = described if isinstance(described, dict) else {}
    kind, given = str(fields.get("type")), fields.get("args")
    least = 1 if kind == "delete" else 2
    if kind not in (*_VERBS, "move") or not isinstance(given, list) or not least <= len(given) <= 3:
        raise invalid("a hook made a command that cannot be read")
    path, *others = given
    path = str(path).strip("\"'` ")
    if kind == "move":
        run_element(editor, {"op": "move", "from": path, "path": str(others[0]).strip("\"'` ")})
        return
    values = [json_copy(_value(each), editor.scope.limits) for each in others]
    arguments = [path, *(values if kind == "insert" else values[-1:])]
    run_call(editor, Call(_VERBS[kind], arguments, "", str(fields.get("reason") or "")))


def _value(text: Any) -> Any:
    try:
        return read_json5(text) if isinstance(text, str) else text
    except StateError:
        return text
