"""The one way to read state: nodes, each merged only when it is reached.

A node itself is unfiltered. Whatever reads one for an actor passes that actor's ``visible``.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from ..errors import LimitError, StateError
from ..limits import Limits
from .tree import (
    ABSENT,
    META,
    NO_META,
    RESERVED,
    VALUE,
    Key,
    Meta,
    Size,
    Visible,
    bytes_of,
    is_object,
    merge,
    merge_meta,
    meta_of,
    with_meta,
)

Kind = Literal["object", "list", "scalar"]

_SCALARS = frozenset({str, int, float, bool, type(None)})


class StateLimitError(StateError, LimitError):
    """The state would be past a limit. It has the code of the one kind, and the ``limit`` of the other."""

    def __init__(self, cause: str, limit: str) -> None:
        super().__init__(f"{cause} (limit: {limit})", code="invalid_value")
        self.limit = limit


class Node:
    """``value`` is the bare value of a scalar. For the other kinds it is the subclass's own business."""

    __slots__ = ("kind", "meta", "value")
    kind: Kind
    meta: Meta
    value: Any

    def child(self, key: Any) -> "Node | None":
        """``key`` is a string on an object, and an index that is not negative on a list."""
        raise NotImplementedError

    def keys(self) -> Sequence[Any]:
        raise NotImplementedError

    def guarded(self) -> Iterable[Any]:
        """The keys whose nodes might have an ``access``."""
        return self.keys()

    def children(self) -> "Iterator[tuple[Any, Node]]":
        for key in self.keys():
            child = self.child(key)
            if child is not None:
                yield key, child

    def members(self) -> Iterable[tuple[Any, Any]]:
        """As ``children``, but a scalar with no ``$meta`` may come as its bare value, which is quicker."""
        return self.children()

    def bare_members(self) -> Mapping[str, Any]:
        """Of an object: those members that are known, with no node made, to be scalars with no ``$meta``."""
        return {}

    def indexes_like(self, value: Any) -> Iterable[int]:
        """Of a list: at least the items that equal ``value``, in any letter case."""
        return self.keys()

    def is_hidden(self, visible: Visible | None) -> bool:
        return visible is not None and "access" in self.meta and not visible(self.meta["access"])

    def hidden_keys(self, visible: Visible | None) -> list[Any]:
        if visible is None:
            return []
        return [key for key in self.guarded() if (child := self.child(key)) and child.is_hidden(visible)]

    def visible_keys(self, visible: Visible | None) -> Sequence[Any]:
        keys, hidden = self.keys(), set(self.hidden_keys(visible))
        return [key for key in keys if key not in hidden] if hidden else keys

    def find(self, keys: Iterable[str], visible: Visible | None) -> "Node | None":
        """The node at a path, in which a list's indexes count its visible items alone."""
        node = self
        for key in keys:
            child: Node | None = None
            if node.kind == "object":
                child = node.child(key)
            elif node.kind == "scalar":
                # Text written for MVU reads a described value as the first item of its pair.
                child = node if key == "0" and "description" in node.meta else None
            elif key.isascii() and key.isdigit() and len(key) < 19:
                indexes = node.visible_keys(visible)
                child = node.child(indexes[int(key)]) if int(key) < len(indexes) else None
            if child is None or child.is_hidden(visible):
                return None
            node = child
        return node


class Plain(Node):
    """JSON in which nothing has a special meaning, less the keys in ``omit``."""

    __slots__ = ("_omit",)

    def __init__(self, value: Any, omit: frozenset[str] = frozenset()) -> None:
        self.value, self.meta, self._omit = value, NO_META, omit
        if isinstance(value, str):
            self.kind = "scalar"
        elif isinstance(value, list | tuple):
            self.kind = "list"
        else:
            self.kind = "object" if isinstance(value, Mapping) else "scalar"

    def child(self, key: Any) -> "Plain | None":
        found = key < len(self.value) if self.kind == "list" else key in self.value and key not in self._omit
        return Plain(self.value[key], self._omit) if found else None

    def keys(self) -> Sequence[Any]:
        if self.kind == "list":
            return range(len(self.value))
        return [key for key in self.value if key not in self._omit]

    def guarded(self) -> Iterable[Any]:
        return ()


class Merged(Node):
    """A stored node, ``own``, over what templates give it, ``base``. One of them may be absent."""

    __slots__ = ("_chain", "_defaults", "_outer", "own")

    def __init__(self, own: Any, base: Any = ABSENT) -> None:
        self.own = own
        self._outer: Any = None
        self._chain: Any = ABSENT
        self._defaults: dict[str, Any] = NO_META
        value = base if own is ABSENT else own
        if isinstance(value, dict):
            self.meta = value.get(META, NO_META)
            value = value.get(VALUE, value)
        else:
            self.meta = NO_META
        self.value = value
        self.kind = "object" if isinstance(value, dict) else "list" if isinstance(value, list) else "scalar"
        if isinstance(base, dict):
            if own is not ABSENT and META in base:
                self.meta = merge_meta(base[META], self.meta)
            if self.kind == "object" and VALUE not in base:
                self._defaults = base

    @property
    def chain(self) -> Any:
        """The templates that a group passes to its children, merged; ``None`` for any other node."""
        if self._chain is ABSENT:
            template = self.meta.get("template")
            if template is None or not is_object(template):
                self._chain = None
            else:
                self._chain = merge(self._outer, template) if self._outer else template
        return self._chain

    @property
    def is_flat_list(self) -> bool:
        """Whether it is a list of scalars with no ``$meta``, which needs no node for each item."""
        return self.kind == "list" and _SCALARS.issuperset(map(type, self.value))

    def own_child(self, key: Key) -> Any:
        """A list is inherited whole, so its items count as its own."""
        if isinstance(key, int):
            return self.value[key] if self.kind == "list" and key < len(self.value) else ABSENT
        return ABSENT if self.own is ABSENT or self.kind != "object" else self.own.get(key, ABSENT)

    def child(self, key: Any) -> "Merged | None":
        own = self.own_child(key)
        if (own is ABSENT and key not in self._defaults) or key == META:
            return None
        return self.place(key, own)

    def default(self, key: Key) -> "Merged | None":
        """What would show at ``key`` if nothing were stored there."""
        return self.place(key, ABSENT) if key in self._defaults else None

    def place(self, key: Any, own: Any) -> "Merged":
        """How ``own`` would read if it were stored at ``key``."""
        base = self._defaults.get(key, ABSENT)
        child = Merged(own, base)
        if child.kind == "scalar" or not (chain := self.chain):
            return child
        if is_object(child.meta.get("template")):
            child._outer = chain
        elif child.kind == "object":
            if base is not ABSENT:
                chain = merge(chain, base if is_object(base) else with_meta({}, meta_of(base)))
            child = Merged(own, chain)
        return child

    def keys(self) -> Sequence[Any]:
        if self.kind == "list":
            return range(len(self.value))
        return [
            key for key in ({**self._defaults, **self.value} if self._defaults else self.value) if key != META
        ]

    def guarded(self) -> Iterable[Any]:
        if self.chain and "access" in meta_of(self.chain):
            return self.keys()
        if self.is_flat_list:
            return ()
        stored = enumerate(self.value) if self.kind == "list" else self.value.items()
        found = {
            key
            for key, node in (*self._defaults.items(), *stored)
            if type(node) not in _SCALARS and "access" in meta_of(node)
        }
        return [key for key in self.keys() if key in found] if found else ()

    def bare_members(self) -> Mapping[str, Any]:
        defaults = self._defaults
        return {
            key: value
            for key, value in {**defaults, **self.value}.items()
            if type(value) in _SCALARS and (key not in defaults or type(defaults[key]) in _SCALARS)
        }

    def members(self) -> Iterable[tuple[Any, Any]]:
        if self._defaults:
            return self.children()
        stored = enumerate(self.value) if self.kind == "list" else self.value.items()
        return (
            (key, own if type(own) in _SCALARS else self.place(key, own))
            for key, own in stored
            if key != META
        )

    def indexes_like(self, value: Any) -> Iterable[int]:
        types = set(map(type, self.value))
        if not types <= _SCALARS:
            return self.keys()
        if not isinstance(value, str):
            return [index for index, item in enumerate(self.value) if item == value]
        folded, items = value.casefold(), enumerate(self.value if str in types else ())
        return [index for index, item in items if type(item) is str and item.casefold() == folded]


def card_view(fields: Mapping[str, Any]) -> Plain:
    """Reserved keys on a card are left out, so that copying from it can never plant a rule."""
    return Plain(fields, RESERVED)


def display(view: Node, visible: Visible | None = None, *, pairs: bool = False) -> Any:
    """A copy of the value. With ``pairs``, each described node inside it is ``[value, description]``."""
    if view.kind == "scalar":
        return view.value
    shown = {}
    for key, child in view.children():
        if not child.meta:
            shown[key] = display(child, visible, pairs=pairs)
        elif not child.is_hidden(visible):
            value = display(child, visible, pairs=pairs)
            shown[key] = (
                [value, child.meta["description"]] if pairs and "description" in child.meta else value
            )
    return shown if view.kind == "object" else list(shown.values())


def prompt_value(node: Node, keys: Sequence[str], visible: Visible | None) -> Any:
    """The value at a path as MVU holds it, where a described node is its pair. Raises a ``KeyError``."""
    in_value = True
    for key in keys:
        if not in_value and "description" in node.meta and key in ("0", "1"):
            if key == "1":
                return node.meta["description"]
            in_value = True
        elif node.kind != "scalar" and (child := node.find([key], visible)):
            node, in_value = child, False
        else:
            raise KeyError(key)
    value = display(node, visible, pairs=True)
    return value if in_value or "description" not in node.meta else [value, node.meta["description"]]


def same_value(one: Node, other: Node) -> bool:
    """Equality as JSON: 1 is 1.0 but not true, and the order of keys does not count."""
    if one.kind != other.kind:
        return False
    if one.kind == "scalar":
        return bool(one.value == other.value) and isinstance(one.value, bool) == isinstance(other.value, bool)
    if len(one.keys()) != len(other.keys()):
        return False
    return all((twin := other.child(key)) and same_value(child, twin) for key, child in one.children())


def export(view: Node, *, descriptions: bool, over: Node | None = None) -> Any:
    """A stored node that needs no template, with no ``$meta`` but ``access`` and perhaps descriptions.

    An ``access`` that the node ``over`` already has in the same place is left to it.
    """
    node = view.value
    if view.kind == "list":
        node = [export(child, descriptions=descriptions) for _, child in view.children()]
    elif view.kind == "object":
        below = over.child if over and over.kind == "object" else lambda key: None
        node = {
            key: export(child, descriptions=descriptions, over=below(key)) for key, child in view.children()
        }
    meta = {}
    if descriptions and "description" in view.meta:
        meta["description"] = view.meta["description"]
    if "access" in view.meta and not (over and over.meta.get("access") == view.meta["access"]):
        meta["access"] = view.meta["access"]
    return with_meta(node, meta)


def size_of(view: Node | None, limits: Limits | None = None, depth: int = 0) -> Size:
    """What is inherited counts too. With ``limits``, stops at the first sign that one is passed."""
    if view is None:
        return Size()
    nodes, size, pending = 1, 0, [(view, depth)]
    while pending:
        view, depth = pending.pop()
        if view.meta:
            size += bytes_of(view.meta)
        if view.kind == "scalar":
            size += bytes_of(view.value)
        elif isinstance(view, Merged) and view.is_flat_list:
            nodes, size, depth = (
                nodes + len(view.value),
                size + bytes_of(view.value),
                depth + bool(view.value),
            )
        else:
            has_keys, before = view.kind == "object", nodes
            for key, child in view.members():
                nodes += 1
                if has_keys:
                    size += bytes_of(key)
                if isinstance(child, Node):
                    pending.append((child, depth + 1))
                else:
                    size += bytes_of(child)
            depth += nodes > before
        if limits is not None:
            check_size(limits, nodes=nodes, depth=depth, bytes=size)
    return Size(nodes, size)


def check_size(limits: Limits, *, nodes: int = 0, depth: int = 0, bytes: int = 0) -> None:
    if depth > limits.state_depth:
        raise StateLimitError(f"the state may be at most {limits.state_depth} levels deep", "state_depth")
    if nodes > limits.state_nodes:
        raise StateLimitError(f"the state may hold at most {limits.state_nodes:,} nodes", "state_nodes")
    if bytes > limits.state_bytes:
        raise StateLimitError(f"the state may hold at most {limits.state_bytes:,} bytes", "state_bytes")
