"""From a value as written to its stored form. This is the only place that decides what is a pair."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from enum import Enum, auto
from typing import Any

from .._base.misspelling import misspelt_access
from .._lang.reply.literals import Number, finite, rounded
from ..errors import PunchcardError, StateError
from ..limits import Limits
from .nodes import Merged, Node, check_size, display, same_value
from .tree import (
    ABSENT,
    ARRAY_META,
    META,
    NO_META,
    RESERVED,
    VALUE,
    Key,
    Meta,
    Scope,
    Visible,
    is_object,
    merge_meta,
    meta_of,
    pointer,
    with_meta,
)

# As written, a node may take up to this many JSON values, and a level this many levels.
_VALUES_PER_NODE = 4
LEVELS_PER_LEVEL = 3

_INTEGER = re.compile(r"[+-]?[0-9]{1,1000}")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_DATE = re.compile(r"([0-9]{4})[-/]([0-9]{1,2})[-/]([0-9]{1,2})(?:[T ]([0-9]{1,2})(:[0-9:.]+ ?[Z0-9:+-]*))?")


def invalid(cause: str) -> StateError:
    return StateError(cause, code="invalid_value")


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def json_copy(value: object, limits: Limits) -> Any:
    """A copy made of plain types. Gives up early on what could not fit in a state, cycles included."""
    if type(value) is str:
        return value
    count = 0

    def copy(value: object, depth: int) -> Any:
        nonlocal count
        if value is None or isinstance(value, bool):
            return value if value is None else bool(value)
        if isinstance(value, str):
            if len(value) > limits.state_bytes:  # Measuring its bytes would copy it.
                check_size(limits, bytes=len(value))
            return str(value)
        if isinstance(value, int | float):
            return finite(int(value) if isinstance(value, int) else float(value))
        if not isinstance(value, list | Mapping | Sequence) or isinstance(value, bytes | bytearray):
            raise invalid(f"a value of type {type(value).__name__} is not JSON")
        count += len(value)
        check_size(limits, nodes=count // _VALUES_PER_NODE, depth=depth // LEVELS_PER_LEVEL)
        if not isinstance(value, Mapping):
            return [copy(item, depth + 1) for item in value]
        if not all(isinstance(key, str) for key in value):
            raise invalid("the keys of an object must be strings")
        return {copy(key, depth): copy(value[key], depth + 1) for key in value}

    return copy(value, 0)


def add_numbers(one: Number, other: Number) -> Number:
    try:
        return rounded(one + other)
    except OverflowError:
        raise invalid("the sum is too large") from None


def add_to_date(value: object, milliseconds: Number) -> str | None:
    """In UTC, as JavaScript prints it; ``None`` if the value is no date. One with no zone is in UTC."""
    found = _DATE.fullmatch(value.strip()) if isinstance(value, str) else None
    if found is None:
        return None
    year, month, day, hour, rest = found.groups("")
    try:
        moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest.replace(' ', '')}")
        later = moment.replace(tzinfo=moment.tzinfo or UTC) + timedelta(milliseconds=milliseconds)
        return later.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    except ValueError:
        return None
    except OverflowError:
        raise invalid("the date would be out of range") from None


def read_number(text: str) -> Number | None:
    text = text.strip()
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) and math.isfinite(float(text)) else None


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Change every key and string."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): map_strings(item, change) for key, item in value.items()}
    return value


_FLAG = ("true or false", lambda value: isinstance(value, bool))
_FIELDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "description": ("a string", lambda value: isinstance(value, str)),
    "updatable": _FLAG,
    "extensible": _FLAG,
    "pairs": _FLAG,
    "strictSet": _FLAG,
    "min": ("a number", is_number),
    "max": ("a number", is_number),
    "choices": (
        "a list of one or more plain values",
        lambda value: (
            isinstance(value, list) and value != [] and not any(isinstance(x, dict | list) for x in value)
        ),
    ),
    "necessary": ('"self", "children" or "all"', lambda value: value in ("self", "children", "all")),
    "required": (
        "a list of keys",
        lambda value: isinstance(value, list) and all(isinstance(key, str) for key in value),
    ),
}


def read_meta(written: object, check_access: Callable[[object], None]) -> Meta:
    """A checked copy, with ``strictSet`` spelled ``pairs``. A template is left as it was written."""
    if not isinstance(written, dict):
        raise invalid("$meta must be an object")
    for field, value in written.items():
        if field in RESERVED:
            raise invalid(f"$meta cannot hold {field}")
        if field in _FIELDS and not _FIELDS[field][1](value):
            raise invalid(f"$meta.{field} must be {_FIELDS[field][0]}")
    if written.get("min", -math.inf) > written.get("max", math.inf):
        raise invalid("$meta.min must not be above $meta.max")
    unknown = (field for field in written if field not in (*_FIELDS, "template"))
    if "access" not in written and (field := misspelt_access(written, unknown)):
        # The misspelt field stays, for the warning.
        written = {**written, "access": written[field]}
    if "access" in written:
        if not isinstance(written["access"], dict):
            raise invalid('$meta.access must be an object, such as {"scope": "private", "owner": "Ann"}')
        try:
            check_access(written["access"])
        except PunchcardError as error:
            raise invalid(f"$meta.access: {error}") from None
    meta = dict(written)
    if meta.pop("strictSet", False):
        meta.setdefault("pairs", False)
    return meta


def misspelt_fields(node: Any) -> Iterator[tuple[str, str]]:
    """Each unknown field in a stored tree that is nearly a known one, with that one: "" if read as access."""
    known = [*_FIELDS, "access", "template"]
    for field in meta_of(node):
        if field not in known and meta_of(node)[field] == meta_of(node).get("access", ABSENT):
            yield field, ""
        elif field not in known:
            yield from ((field, near) for near in get_close_matches(field.lower(), known, 1, 0.8))
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from misspelt_fields(child)


_EXTENSIBLE = "$__META_EXTENSIBLE__$"


class WriteOrigin(Enum):
    DECLARED = auto()  # the initial state, or a template
    OP = auto()
    FORCED = auto()
    REPLY = auto()
    CARRIED = auto()  # by move or copy, already in stored form


class Builder:
    """Builds one value. ``literal`` turns pairs off whatever ``$meta.pairs`` says."""

    def __init__(
        self, scope: Scope, source: WriteOrigin, *, visible: Visible | None = None, literal: bool = False
    ) -> None:
        self._scope, self._source, self._visible = scope, source, visible
        self._literal = literal or source is WriteOrigin.CARRIED or scope.dialect == "zod"
        self._inside_list = False
        self.metas_written = 0
        self.two_string_pairs: list[str] = []
        # Where the builder has got to; after an error, where it stopped.
        self.current_path: list[Key] = []

    def root(self, written: Any, old: Any, shown: Node | None = None) -> Any:
        return self.build(written, Merged([]), 0, old, shown, None)

    def build(
        self, written: Any, parent: Merged, key: Key, old: Any, shown: Node | None, pairs: bool | None
    ) -> Any:
        """The node to store at ``key`` in place of ``old``, whose ``$meta`` it keeps.

        ``shown`` is what a reader sees there now, and ``pairs`` the nearest setting above.
        """
        if not isinstance(written, dict | list):
            return with_meta(written, meta_of(old))
        before = parent.default(key) if old is ABSENT else parent.place(key, old)
        description = None
        if isinstance(key, str) and self.is_pair(written, shown or before, pairs):
            written, description = written
            if isinstance(written, str) and pairs is None:
                self.two_string_pairs.append(pointer(self.current_path))
        value, given = self._unwrap(written)
        if self._source is WriteOrigin.CARRIED:
            description = given.get("description")
            given = {"access": given["access"]} if "access" in given else NO_META
        self.metas_written += bool(given)

        # The node as it will be, but still with its old children, which say how to read the new ones.
        shell = (old if is_object(old) else {}) if isinstance(value, dict) else value
        if isinstance(given.get("template"), dict):
            given = self._with_template(given, parent, key, with_meta(shell, meta_of(old)), pairs)
        meta = merge_meta(meta_of(old), given)
        here = parent.place(key, with_meta(shell, meta))
        if description is not None and self._takes_description(here, shown):
            meta = {**meta, "description": description}

        shown = shown if shown and shown.kind == here.kind else None
        pairs = here.meta.get("pairs", pairs)
        if isinstance(value, dict):
            value = self._object(value, here, shown, pairs)
        elif isinstance(value, list):
            value = self._list(here, before, shown, pairs)
        return with_meta(value, meta)

    def is_pair(self, written: Any, current: Node | None, pairs: bool | None) -> bool:
        """For the value of an object's key, written over ``current``."""
        if not (isinstance(written, list) and len(written) == 2 and isinstance(written[1], str)):
            return False
        meta = current.meta if current else NO_META
        if self._literal or meta.get("pairs", pairs) is False or any(map(is_marker, written)):
            return False
        if current and current.kind == "list":
            return "description" in meta and isinstance(written[0], list)
        if self._source is WriteOrigin.DECLARED or not isinstance(written[0], str):
            return True
        return bool(written[1] == meta.get("description"))

    def _takes_description(self, here: Merged, shown: Node | None) -> bool:
        if self._source is WriteOrigin.DECLARED:
            return True
        return (shown is None or self._inside_list) and "description" not in here.meta

    def _unwrap(self, written: Any) -> tuple[Any, Meta]:
        """Take the value out of its long form, and the ``$meta`` out of the value."""
        value, meta = written, NO_META
        while isinstance(value, dict):
            if META in value:
                meta = merge_meta(self._meta(value[META]), meta)
            if ARRAY_META in value:
                raise invalid("$arrayMeta may only be true, in an item of a list")
            if VALUE not in value:
                return value, meta
            if len(value) > 1 + (META in value):
                raise invalid("$value may stand only beside $meta")
            value = value[VALUE]
        if isinstance(value, list) and self._source is not WriteOrigin.CARRIED and any(map(is_marker, value)):
            for item in filter(is_marker, value):
                if item != _EXTENSIBLE and META in item:
                    meta = {**self._meta(item[META]), **meta}
            value = [item for item in value if not is_marker(item)]
        return value, meta

    def _meta(self, written: Any) -> Meta:
        if self._source is WriteOrigin.OP:
            raise StateError("$meta inside a value needs force=True", code="meta_forbidden")
        return NO_META if self._source is WriteOrigin.REPLY else read_meta(written, self._scope.check_access)

    def _with_template(self, given: Meta, parent: Merged, key: Key, shell: Any, pairs: bool | None) -> Meta:
        group = parent.place(key, with_meta(shell, merge_meta(meta_of(shell), {**given, "template": {}})))
        return {
            **given,
            "template": self.template(given["template"], group.chain, group.meta.get("pairs", pairs)),
        }

    def template(self, written: Any, chain: Any, pairs: bool | None) -> Any:
        """A template in stored form. ``chain`` holds the defaults that it will be merged over."""
        inner = Builder(self._scope, WriteOrigin.DECLARED)
        inner.current_path, inner.two_string_pairs = self.current_path, self.two_string_pairs
        self.current_path += [META, "template"]
        template = inner.build(written, Merged({}, {"": chain}), "", ABSENT, None, pairs)
        del self.current_path[-2:]
        return template

    def _object(self, value: dict[str, Any], here: Merged, shown: Node | None, pairs: bool | None) -> Any:
        built = {}
        for key, written in value.items():
            if key != META:
                self.current_path.append(key)
                built[key] = self.build(
                    written, here, key, here.own_child(key), shown and shown.child(key), pairs
                )
                self.current_path.pop()
        # A writer cannot repeat what it cannot see, so that stays.
        for key in shown.hidden_keys(self._visible) if shown and not self._inside_list else ():
            if key in built:
                raise StateError(f"there is no key {key!r:.60}", code="path_not_found")
            if here.own_child(key) is not ABSENT:
                built[key] = here.own_child(key)
        return built

    def _list(self, here: Merged, before: Merged | None, shown: Node | None, pairs: bool | None) -> Any:
        metas, items = self.metas_written, []
        # The old items are gone, but the one in the same position still tells an echoed pair from a list.
        echoed = iter(shown.visible_keys(self._visible) if shown else ())
        was_inside, self._inside_list = self._inside_list, True
        for index, written in enumerate(here.value):
            position = next(echoed, None)
            old = shown.child(position) if shown and position is not None else None
            self.current_path.append(index)
            items.append(self.build(written, here, index, ABSENT, old, pairs))
            self.current_path.pop()
        self._inside_list = was_inside
        if (
            was_inside
            or shown is None
            or before is None
            or before.kind != "list"
            or metas != self.metas_written
        ):
            return items
        return self._keep_items(items, here, before)

    def _keep_items(self, items: list[Any], here: Merged, before: Merged) -> Any:
        """The same list again keeps its items and their ``$meta``. Any other keeps its secrets."""
        secrets: dict[str, list[Any]] = {}
        for index, old in before.children():
            if holds_access(before.value[index]) and not old.is_hidden(self._visible):
                secrets.setdefault(self._fingerprint(old), []).append(before.value[index])
        for index, item in enumerate(items if secrets else ()):
            if repeated := secrets.get(self._fingerprint(here.place(index, item))):
                items[index] = repeated.pop(0)
        for index in before.hidden_keys(self._visible):
            items.insert(index, before.value[index])
        unchanged = len(items) == len(before.value) and all(
            same_value(here.place(index, items[index]), old) for index, old in before.children()
        )
        return before.value if unchanged else items

    def _fingerprint(self, view: Node) -> str:
        return json.dumps(display(view, self._visible), sort_keys=True)


def restricted(node: Any, accesses: Sequence[Any], scope: Scope) -> Any:
    """A stored node, known only to those who may know it already and pass each of these."""
    if not accesses:
        return node
    return with_meta(
        node, {**meta_of(node), "access": scope.narrowest([meta_of(node).get("access"), *accesses])}
    )


def holds_access(node: Any) -> bool:
    if isinstance(node, dict):
        return "access" in meta_of(node) or any(holds_access(node[key]) for key in node if key != META)
    return isinstance(node, list) and any(map(holds_access, node))


def is_marker(item: Any) -> bool:
    return item.get(ARRAY_META) is True if isinstance(item, dict) else bool(item == _EXTENSIBLE)
