"""The state as it is stored: its form, the paths into it, and the oplog that replays it."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Final, Literal

import jsonpatch
from jsonpointer import JsonPointerException

from ..errors import StateError, StoreError
from ..limits import Limits

Visible = Callable[[Mapping[str, Any]], bool]

# What a story's cards were written for: Punchcard alone, MVU, or MVU with a zod schema.
Dialect = Literal["plain", "mvu", "zod"]

NO_PATCHES: Final[dict[str, Any]] = {}

META: Final = "$meta"
VALUE: Final = "$value"
ARRAY_META: Final = "$arrayMeta"
RESERVED: Final = frozenset((META, VALUE, ARRAY_META))

Meta = dict[str, Any]

ABSENT: Final[Any] = object()
NO_META: Final[Meta] = {}

Key = str | int

_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_DOTTED_STEP = re.compile(
    rf"""\.(?:({_QUOTED})(?=[.\[]|\Z)|([^.\[\]]+))|\[(?:\s*({_QUOTED})\s*|([^\[\]]+))\]""", re.DOTALL
)
_PLAIN_PATH = re.compile(r"""[^.\[\]"']+(?:\.[^.\[\]"']+)*""")
_ESCAPE = re.compile(r"""\\(["'\\])""")
_BAD_TILDE = re.compile(r"~(?![01])")
_INDEX = re.compile(r"0|[1-9][0-9]*")

Oplog = list[dict[str, Any]]

_OPERATIONS = {
    "add": jsonpatch.AddOperation,
    "remove": jsonpatch.RemoveOperation,
    "replace": jsonpatch.ReplaceOperation,
}


@dataclass(frozen=True, slots=True)
class StoryData:
    """The state tree in stored form, and the patches. Both are plain JSON, and neither is ever mutated."""

    tree: dict[str, Any]
    patches: dict[str, Any]
    # The number of nodes, where a write has had to count them: later writes only add their difference.
    size: int | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Scope:
    """Who is acting, and on what. The first card owns ``character``, the others ``cast.<name>``."""

    cards: Mapping[str, Mapping[str, Any]]
    speaker: str
    user: str
    note: Mapping[str, Any]
    lore_entry: Callable[[str], Mapping[str, Any] | None]
    visible: Visible | None
    check_access: Callable[[object], None]
    # Of accesses as JSON, where ``None`` is no restriction.
    narrowest: Callable[[Iterable[Any]], dict[str, Any]]
    limits: Limits
    dialect: Dialect = "plain"
    # The contents of the [InitVar] entries that a card's greeting replaces.
    initvar: Callable[[str], Sequence[str]] = lambda card: ()

    @property
    def first(self) -> str:
        return next(iter(self.cards))

    @property
    def char(self) -> str:
        """The card that ``character`` and ``{{char}}`` stand for."""
        return self.speaker if self.speaker in self.cards else self.first

    def home(self, card: str) -> tuple[str, ...]:
        """The path of a card's node."""
        return ("character",) if card == self.first else ("cast", card)


@dataclass(frozen=True, slots=True)
class Change:
    """One entry of the Change Log. ``old`` and ``new`` are display values, or ``None`` where absent."""

    op: str
    path: str
    old: Any
    new: Any
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Rejection:
    """A command that was dropped: the ``StateError`` code, the pointer, the command and the cause."""

    code: str
    path: str
    text: str
    message: str = ""


@dataclass(frozen=True, slots=True)
class Outcome:
    data: StoryData
    oplog: list[dict[str, Any]]
    patch_oplog: list[dict[str, Any]]
    changes: list[Change]
    rejected: list[Rejection]


def is_object(node: Any) -> bool:
    return isinstance(node, dict) and VALUE not in node


def is_long(node: Any) -> bool:
    return isinstance(node, dict) and VALUE in node


def meta_of(node: Any) -> Meta:
    return node.get(META, NO_META) if isinstance(node, dict) else NO_META


def value_of(node: Any) -> Any:
    """An object comes back as it is, with its ``$meta``."""
    return node.get(VALUE, node) if isinstance(node, dict) else node


def with_meta(node: Any, meta: Meta) -> Any:
    """The node's value with exactly this ``$meta``."""
    value = value_of(node)
    if not isinstance(value, dict):
        return {VALUE: value, META: meta} if meta else value
    if meta:
        return {**value, META: meta}
    return {key: child for key, child in value.items() if key != META} if META in value else value


def merge(lower: Any, upper: Any) -> Any:
    """The deep merge. What only one side has is shared, not copied."""
    meta = merge_meta(meta_of(lower), meta_of(upper))
    if not (is_object(lower) and is_object(upper)):
        return with_meta(upper, meta)
    merged = dict(lower)
    for key, child in upper.items():
        if key == META:
            merged[key] = meta
        else:
            merged[key] = merge(lower[key], child) if key in lower else child
    return merged


def merge_meta(lower: Meta, upper: Meta) -> Meta:
    if not lower or not upper:
        return upper or lower
    merged = {**lower, **upper}
    below, above = lower.get("template"), upper.get("template")
    if is_object(below):
        merged["template"] = merge(below, above) if is_object(above) else below
    return merged


def parse_path(dotted: str) -> list[str]:
    """Split ``a.b[0]["x.y"]`` into its keys. The empty path is the root."""
    if _PLAIN_PATH.fullmatch(dotted):
        return dotted.split(".")
    text = dotted if dotted[:1] in ("", "[") else "." + dotted
    keys, position = [], 0
    while position < len(text):
        step = _DOTTED_STEP.match(text, position)
        if step is None:
            raise StateError("the path has an empty key or a stray bracket", code="invalid_path", path=dotted)
        quoted, bare = step[1] or step[3], step[2] or step[4]
        if bare and bare[0] in "\"'" and bare[0] not in bare[1:]:
            raise StateError("the path leaves a quote open", code="invalid_path", path=dotted)
        keys.append(_ESCAPE.sub(r"\1", quoted[1:-1]) if quoted else bare)
        position = step.end()
    return keys


def parse_pointer(text: str) -> list[str]:
    if text[:1] not in ("", "/"):
        raise StateError("a JSON Pointer starts with '/'", code="invalid_path", path=text)
    keys = text.split("/")[1:]
    if "~" not in text:
        return keys
    if _BAD_TILDE.search(text):
        raise StateError("in a JSON Pointer, write '~' as '~0'", code="invalid_path", path=text)
    return [key.replace("~1", "/").replace("~0", "~") for key in keys]


def pointer(keys: Sequence[Key]) -> str:
    text = "/".join(["", *map(str, keys)])
    if "~" not in text and text.count("/") == len(keys):
        return text
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)


def list_index(key: str) -> int:
    if not _INDEX.fullmatch(key):
        raise StateError(f"{key!r:.60} is not an index of the list", code="invalid_path")
    return int(key) if len(key) < 19 else sys.maxsize


class CopyOnWrite:
    """A document under change. Each container is copied once, the first time that a path crosses it."""

    __slots__ = ("_copies", "document", "log")

    def __init__(self, document: dict[str, Any]) -> None:
        self.document = document
        self.log: Oplog = []
        # Holds the copies as well as their ids, so that no id is used again.
        self._copies: dict[int, Any] = {}

    def write(self, op: str, keys: Sequence[Key], value: Any = None) -> None:
        if op == "replace" and keys and keys[-1] == "-":
            op = "add"  # The same on an object, and some libraries refuse to replace a key named "-".
        entry = {"op": op, "path": pointer(keys)}
        if op != "remove":
            entry["value"] = value
            self._release(value)
        self.run(entry, keys)
        self.log.append(entry)

    def run(self, entry: dict[str, Any], keys: Sequence[Key]) -> None:
        if not keys:
            self.document = entry["value"]
            return
        parent = self.document = self._copy(self.document)
        for key in keys[:-1]:
            step: Any = int(key) if isinstance(parent, list) else key
            child = parent[step] = self._copy(parent[step])
            parent = child
        path = entry["path"]
        _OPERATIONS[entry["op"]]({**entry, "path": path[path.rindex("/") :]}).apply(parent)

    def mark(self) -> tuple[dict[str, Any], int]:
        """A point to ``restore``. The document as it stands will not be touched again."""
        self._copies.clear()
        return self.document, len(self.log)

    def restore(self, mark: tuple[dict[str, Any], int]) -> None:
        self.document, length = mark
        del self.log[length:]

    def _copy(self, container: Any) -> Any:
        if id(container) not in self._copies:
            container = container.copy()
            self._copies[id(container)] = container
        return container

    def _release(self, value: Any) -> None:
        """A logged value may hold parts of the document, which must not change in place from now on."""
        if isinstance(value, dict | list):
            self._copies.pop(id(value), None)
            for child in value.values() if isinstance(value, dict) else value:
                self._release(child)


def replay(data: StoryData, oplog: Oplog, patch_oplog: Oplog) -> StoryData:
    return replay_all(data, [(oplog, patch_oplog)])


def replay_all(data: StoryData, turns: Iterable[tuple[Oplog, Oplog]]) -> StoryData:
    """Runs no rule, parser or pair detection, and leaves ``data`` and the logs as they were."""
    tree, patches = CopyOnWrite(data.tree), CopyOnWrite(data.patches)
    for oplog, patch_oplog in turns:
        _run(tree, oplog)
        _run(patches, patch_oplog)
    if tree.document is data.tree and patches.document is data.patches:
        return data
    return StoryData(tree.document, patches.document)


def _run(draft: CopyOnWrite, oplog: Oplog) -> None:
    for entry in oplog:
        try:
            draft.run(entry, parse_pointer(entry["path"]))
        except (
            jsonpatch.JsonPatchException,
            JsonPointerException,
            StateError,
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            raise StoreError(f"the oplog is damaged: {entry!r:.200} does not fit the state") from error
