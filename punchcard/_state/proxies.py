"""Punchcards: immutable wrapt proxies that merge a node of the state only when it is reached.

A scalar with no description is left bare. A described one wraps its value, never its pair.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from wrapt import BaseObjectProxy

from .._lang.jinja import MISSING, Shown, check_clock
from ..errors import UsageError
from .nodes import Node, display
from .tree import Visible


class Lens(NamedTuple):
    """How a tree is read: what is hidden, who is told each path that is reached, and what maps strings."""

    visible: Visible | None = None
    resolved: Callable[[str], None] | None = None
    text: Callable[[str, str], str] | None = None


def expose(node: Node, path: str, lens: Lens, description: str | None = None) -> object:
    """The Punchcard for ``node``, or its bare scalar."""
    if lens.resolved is not None:
        lens.resolved(path)
    if node.kind == "object":
        return ObjectCard(_Members(node, path, lens, description))
    if node.kind == "list":
        return ListCard(_Items(node, path, lens, description))
    value = node.value
    if lens.text is not None and type(value) is str:
        value = lens.text(path, value)
    if description is None:
        return value
    return (DescribedText if type(value) is str else DescribedScalar).of(value, description)


class _Children:
    """What a proxy wraps: the visible children of one node, each exposed once."""

    __slots__ = ("_keys", "children", "description", "lens", "node", "path")

    def __init__(self, node: Node, path: str, lens: Lens, description: str | None) -> None:
        self.node, self.path, self.lens, self.description = node, path, lens, description
        self.children: dict[str | int, object] = {}
        self._keys: Sequence[Any] | None = None

    def visible_keys(self) -> Sequence[Any]:
        if self._keys is None:
            self._keys = self.node.visible_keys(self.lens.visible)
        return self._keys

    def child(self, key: str | int) -> object:
        """``key`` is a member's name, or an item's place among the visible ones."""
        found = self.children.get(key, MISSING)
        if found is MISSING:
            node = self.node.child(self.visible_keys()[key] if isinstance(key, int) else key)
            if node is not None and not node.is_hidden(self.lens.visible):
                found = expose(node, f"{self.path}.{key}", self.lens, node.meta.get("description"))
                self.children[key] = found
        return found

    def copy(self, *, pairs: bool) -> Any:
        check_clock()
        if self.lens.text is None:
            return display(self.node, self.lens.visible, pairs=pairs)
        return _mapped_copy(self.node, self.path, self.lens, pairs)

    def __len__(self) -> int:
        return len(self.visible_keys())


def _mapped_copy(node: Node, path: str, lens: Lens, pairs: bool) -> Any:
    if node.kind == "scalar":
        return lens.text(path, node.value) if lens.text and type(node.value) is str else node.value
    members = {}
    for place, key in enumerate(node.visible_keys(lens.visible)):
        if child := node.child(key):
            value = _mapped_copy(child, f"{path}.{key if node.kind == 'object' else place}", lens, pairs)
            description = child.meta.get("description")
            members[key] = [value, description] if pairs and description is not None else value
    return members if node.kind == "object" else list(members.values())


class _Members(_Children, Mapping[str, Any]):
    __slots__ = ()

    def find(self, key: object) -> object:
        if type(key) is int:
            key = str(key)
        return self.child(key) if isinstance(key, str) else MISSING

    def each(self) -> Iterator[object]:
        bare, resolved = {} if self.lens.text else self.node.bare_members(), self.lens.resolved
        for key in self.visible_keys():
            if key not in bare:
                yield self.child(key)
                continue
            if resolved is not None:
                resolved(f"{self.path}.{key}")
            yield bare[key]

    def scalars(self) -> list[tuple[str, Any, str | None]] | None:
        if self.lens.text:
            return None
        bare, keys = self.node.bare_members(), self.visible_keys()
        rows: list[tuple[str, Any, str | None]] = []
        for key in keys:
            if key in bare:
                rows.append((key, bare[key], None))
            elif (child := self.node.child(key)) and child.kind == "scalar":
                rows.append((key, child.value, child.meta.get("description")))
            else:
                return None
        if (resolved := self.lens.resolved) is not None:
            for key in keys:
                resolved(f"{self.path}.{key}")
        return rows

    def __getitem__(self, key: str) -> Any:
        found = self.find(key)
        if found is MISSING:
            raise KeyError(key)
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(self.visible_keys())

    def __reversed__(self) -> Iterator[str]:
        keys: Sequence[str] = self.visible_keys()
        return reversed(keys)

    def __contains__(self, key: object) -> bool:
        if key in self.children:
            return True
        return isinstance(key, (str, int)) and self.node.find([str(key)], self.lens.visible) is not None


class _Items(_Children, Sequence[Any]):
    __slots__ = ()

    def find(self, key: object) -> object:
        if not isinstance(key, int) or not -len(self) <= key < len(self):
            return MISSING
        return self.child(int(key) % len(self))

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
            return type(self)(type(view)(view.node, view.path, view.lens, None))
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
    def template_members(self) -> Iterator[object]:
        return self.__wrapped__.each()  # type: ignore[no-any-return]

    def template_scalars(self) -> list[tuple[str, Any, str | None]] | None:
        return self.__wrapped__.scalars()  # type: ignore[no-any-return]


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
