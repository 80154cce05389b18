"""Punchcards: immutable wrapt proxies that merge a node of the state only when it is reached.

A scalar with no description is left bare. A described one wraps its value, never its pair.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from wrapt import BaseObjectProxy

from ..errors import UsageError
from ..sandbox import MISSING, Shown, check_clock
from ..state import Node

Resolved = Callable[[str], None]
MapText = Callable[[str, str], str]


def expose(node: Node, path: str, resolved: Resolved, text: MapText | None = None) -> object:
    """The Punchcard for ``node``, or its bare scalar.

    ``resolved(path)`` hears of each node that is reached. ``text(path, string)`` maps strings on the way out.
    """
    resolved(path)
    kind = node.kind
    if kind == "object":
        return ObjectCard(_Members(node, path, resolved, text, node.description))
    if kind == "list":
        return ListCard(_Items(node, path, resolved, text, node.description))
    value = node.value
    if text is not None and type(value) is str:
        value = text(path, value)
    if node.description is None:
        return value
    return (DescribedText if type(value) is str else DescribedScalar).of(value, node.description)


class _View:
    """The children of one node, each exposed once."""

    __slots__ = ("children", "description", "node", "path", "resolved", "text")

    def __init__(
        self, node: Node, path: str, resolved: Resolved, text: MapText | None, description: str | None
    ) -> None:
        self.node = node
        self.path = path
        self.resolved = resolved
        self.text = text
        self.description = description
        self.children: dict[str | int, object] = {}

    def child(self, key: str | int) -> object:
        found = self.children.get(key, MISSING)
        if found is MISSING:
            node = self.node.child(key)
            if node is not None:
                found = self.children[key] = expose(node, f"{self.path}.{key}", self.resolved, self.text)
        return found

    def copy(self, *, pairs: bool) -> Any:
        check_clock()
        if self.text is None:
            return self.node.to_prompt() if pairs else self.node.to_display()
        return _mapped_copy(self.node, self.path, self.text, pairs)

    def __len__(self) -> int:
        return len(self.node)


def _mapped_copy(node: Node, path: str, text: MapText, pairs: bool) -> Any:
    if node.kind == "scalar":
        return text(path, node.value) if type(node.value) is str else node.value
    members = {}
    keys: Sequence[str | int] = node.keys() if node.kind == "object" else range(len(node))
    for key in keys:
        child = node.child(key)
        if child is not None:
            value = _mapped_copy(child, f"{path}.{key}", text, pairs)
            members[key] = [value, child.description] if pairs and child.description is not None else value
    return members if node.kind == "object" else list(members.values())


class _Members(_View, Mapping[str, Any]):
    __slots__ = ()

    def find(self, key: object) -> object:
        if type(key) is int:
            key = str(key)
        return self.child(key) if isinstance(key, str) else MISSING

    def __getitem__(self, key: str) -> Any:
        found = self.find(key)
        if found is MISSING:
            raise KeyError(key)
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(self.node.keys())

    def __reversed__(self) -> Iterator[str]:
        return reversed(self.node.keys())

    def __contains__(self, key: object) -> bool:
        if key in self.children:
            return True
        return isinstance(key, (str, int)) and self.node.child(str(key)) is not None


class _Items(_View, Sequence[Any]):
    __slots__ = ()

    def find(self, key: object) -> object:
        if not isinstance(key, int):
            return MISSING
        index = int(key) + len(self.node) if key < 0 else int(key)
        return self.child(index) if index >= 0 else MISSING

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self.child(number) for number in range(len(self))[index]]
        found = self.find(index)
        if found is MISSING:
            raise IndexError(index)
        return found

    def __iter__(self) -> Iterator[Any]:
        return map(self.child, range(len(self)))


class _Immutable(Shown):
    __slots__ = ()

    def _refuse(self, *arguments: object) -> NoReturn:
        raise UsageError("a Punchcard is read-only: change the story with session.apply or session.patch")

    __setattr__ = __delattr__ = __setitem__ = __delitem__ = _refuse

    def _rebind(self, other: object) -> Any:
        """wrapt would change the target; this makes ``a += b`` mean ``a = a + b``."""
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _rebind
    __ior__ = __iand__ = __ixor__ = __ilshift__ = __irshift__ = __imatmul__ = _rebind

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: object) -> Any:
        return self.to_display()


class _Card(_Immutable, BaseObjectProxy):  # type: ignore[type-arg]
    """An object or a list. Its own keys win over ``value``, ``description`` and the methods."""

    def template_child(self, key: object) -> object:
        view = self.__wrapped__
        found = view.child(key) if type(key) is str and type(view) is _Members else view.find(key)
        if found is not MISSING or view.description is None:
            return found
        if key == "value":
            return type(self)(type(view)(view.node, view.path, view.resolved, view.text, None))
        return view.description if key == "description" else MISSING

    def template_bare(self) -> object:
        return self

    def template_description(self) -> str | None:
        return self.__wrapped__.description  # type: ignore[no-any-return]

    def to_display(self) -> Any:
        return self.__wrapped__.copy(pairs=False)

    def to_prompt(self) -> Any:
        return self.__wrapped__.copy(pairs=True)

    def __getattr__(self, name: str) -> Any:
        found = MISSING if name.startswith("__") else self.template_child(name)
        if found is not MISSING:
            return found
        if name in ("keys", "values", "items", "get", "index", "count"):
            return getattr(self.__wrapped__, name)
        raise AttributeError(f"{self.__wrapped__.path} has no {name!r}")

    def __iter__(self) -> Iterator[Any]:
        view: Iterable[Any] = self.__wrapped__
        return iter(view)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (Mapping, list, ListCard)) and self.to_display() == _displayed(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __str__(self) -> str:
        return json.dumps(self.to_prompt(), ensure_ascii=False)

    __repr__ = __str__

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


def _displayed(value: Any) -> Any:
    return value.to_display() if isinstance(value, Shown) else value


class ObjectCard(_Card):
    pass


class ListCard(_Card):
    def __add__(self, other: Any) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Any) -> list[Any]:
        return [*other, *self]

    def __lt__(self, other: Any) -> Any:
        return self.to_display() < _displayed(other)

    def __le__(self, other: Any) -> Any:
        return self.to_display() <= _displayed(other)

    def __gt__(self, other: Any) -> Any:
        return self.to_display() > _displayed(other)

    def __ge__(self, other: Any) -> Any:
        return self.to_display() >= _displayed(other)


class _Described(_Immutable):
    __slots__ = ()

    @property
    def value(self) -> Any:
        return self.template_bare()

    @property
    def description(self) -> str | None:
        return self.template_description()

    def template_child(self, key: object) -> object:
        if key == "description":
            return self.description
        value = self.value
        if isinstance(value, str) and isinstance(key, int) and -len(value) <= key < len(value):
            return value[key]
        return value if key == "value" else MISSING

    def to_display(self) -> Any:
        return self.template_bare()

    to_prompt = to_display


class DescribedText(_Described, str):
    """A real ``str``, because ``in``, ``join`` and regexes accept no proxy."""

    @classmethod
    def of(cls, value: Any, description: str) -> "DescribedText":
        text = cls(value)
        text.__dict__["described_as"] = description
        return text

    def template_bare(self) -> str:
        return str(self)

    def template_description(self) -> str:
        return self.__dict__["described_as"]  # type: ignore[no-any-return]


class DescribedScalar(_Described, BaseObjectProxy):  # type: ignore[type-arg]
    """A number, a boolean or ``None``."""

    @classmethod
    def of(cls, value: Any, description: str) -> "DescribedScalar":
        scalar = cls(value)
        scalar.__self_setattr__("_self_description", description)
        return scalar

    def template_bare(self) -> object:
        return self.__wrapped__

    def template_description(self) -> str:
        return self._self_description  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return repr(self.__wrapped__)
