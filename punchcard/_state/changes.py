"""One turn's writes so far: to the tree, to the patches and to the Change Log."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from .._base.meter import write_meter
from .locate import Location
from .nodes import Merged, Node, StateLimitError, check_size, display, export, size_of
from .projection import Branch, branch_at, size_of_patches
from .tree import (
    ABSENT,
    META,
    VALUE,
    Change,
    CopyOnWrite,
    Key,
    Mark,
    Meta,
    Outcome,
    Rejection,
    Scope,
    Size,
    StoryData,
    Visible,
    bytes_of,
    is_long,
    pointer,
)

_Mark = tuple[Mark, Mark, int, Size, int]
# Copying and removing by turns keeps the state small, but not its logs.
_LOGS_PER_STATE = 4


class WriteSet:
    """Checks no rule: it stores what it is given, and keeps the state within its size."""

    def __init__(self, data: StoryData, scope: Scope) -> None:
        self._data, self._limits = data, scope.limits
        self._growth, self._changed_bytes = Size(), 0
        self.changes: list[Change] = []
        self.tree, self.patches = CopyOnWrite(data.tree), CopyOnWrite(data.patches)

    def mark(self) -> _Mark:
        return self.tree.mark(), self.patches.mark(), len(self.changes), self._growth, self._changed_bytes

    def restore(self, mark: _Mark) -> None:
        tree, patches, changes, self._growth, self._changed_bytes = mark
        self.tree.restore(tree)
        self.patches.restore(patches)
        del self.changes[changes:]

    def outcome(self, rejected: Sequence[Rejection] = ()) -> Outcome:
        data = self._data
        if self.tree.log or self.patches.log:
            size = None if data.size is None else data.size + self._growth
            data = StoryData(self.tree.document, self.patches.document, size)
        return Outcome(data, self.tree.log, self.patches.log, self.changes, list(rejected))

    def record(
        self,
        keys: Sequence[Key],
        old: Node | None,
        new: Node | None,
        reason: str = "",
        visible: Visible | None = None,
    ) -> None:
        self._check_room()
        op = "add" if old is None else "remove" if new is None else "replace"
        values = old and display(old, visible), new and display(new, visible)
        self.changes.append(Change(op, pointer(keys), *values, reason))
        self._changed_bytes += bytes_of([self.changes[-1].path, reason, *values])

    def grow(self, by: Size) -> None:
        """A state that is past a limit already may still change, as long as it does not grow in that way."""
        self._growth += by
        if by.nodes <= 0 and by.bytes <= 0:
            return
        size = self._data.size
        if size is None:
            with meter.paused() if (meter := write_meter()) else nullcontext():
                size = size_of(Merged(self._data.tree)) + size_of_patches(self._data.patches)
            object.__setattr__(self._data, "size", size)
        total = size + self._growth
        check_size(
            self._limits,
            nodes=total.nodes if by.nodes > 0 and total.nodes > size.nodes else 0,
            bytes=total.bytes if by.bytes > 0 and total.bytes > size.bytes else 0,
        )

    def _check_room(self) -> None:
        """Asked before a change, so that the first of a write always has room, whatever it removes."""
        most = _LOGS_PER_STATE * self._limits.state_bytes
        if self._changed_bytes + self.tree.logged_bytes + self.patches.logged_bytes > most:
            raise StateLimitError(f"one write may log at most {most:,} bytes of changes", "state_bytes")

    def store(self, location: Location, node: Any) -> None:
        """Put a stored node into the state tree. An empty spot in a list is a gap."""
        self._check_room()
        if location.parent is None:
            self.tree.write("replace", (), node)
            return
        path, container = self._own(location.parent)
        key = location.keys[-1]
        old = container[key] if (location.state if isinstance(key, int) else key in container) else ABSENT
        if is_long(old) and is_long(node) and old[META] is node[META]:
            self.tree.write("replace", (*path, key, VALUE), node[VALUE])
        else:
            self.tree.write("add" if old is ABSENT else "replace", (*path, key), node)

    def store_meta(self, location: Location, meta: Meta) -> None:
        """Set an object's ``$meta`` without logging its members again."""
        self._check_room()
        self.tree.write("add", (*self._own(location)[0], META), meta)

    def discard(self, location: Location) -> None:
        assert location.parent is not None
        self.tree.write("remove", (*self._own(location.parent)[0], location.keys[-1]))

    def _own(self, location: Location) -> tuple[list[Key], Any]:
        """The stored path of a container, and the container. What was only inherited is stored first."""
        if location.parent is None:
            return [], self.tree.document
        path, container = self._own(location.parent)
        key = location.keys[-1]
        path.append(key)
        if isinstance(key, int) or key in container:
            node = container[key]
        else:
            assert location.state is not None
            node = {} if location.state.kind == "object" else location.state.value
            self.tree.write("add", path, node)
        return ([*path, VALUE], node[VALUE]) if is_long(node) else (path, node)

    def patch(self, keys: Sequence[Key], branch: Branch) -> None:
        """Add a patch, which discards those at and below its path."""
        self._check_room()
        self.grow(
            size_of_patches(branch, keys) - size_of_patches(branch_at(self.patches.document, keys), keys)
        )
        path: list[str] = []
        found, rest = self.patches.document, [str(key) for key in keys]
        while len(rest) > 1 and rest[0] in found.get("below", ()):
            path += ["below", rest[0]]
            found = found["below"][rest.pop(0)]
        for key in reversed(rest[1:]):
            branch = {"below": {key: branch}}
        if "below" not in found:
            self.patches.write("add", (*path, "below"), {rest[0]: branch})
            return
        if next(reversed(found["below"])) != rest[0] and rest[0] in found["below"]:
            self.patches.write("remove", (*path, "below", rest[0]))  # The newest patch comes last.
        self.patches.write("add", (*path, "below", rest[0]), branch)

    def patch_list(self, keys: Sequence[Key], view: Node, index: int, item: Any = ABSENT) -> None:
        """Insert or delete an item by patching the whole list, so that no stored index ever shifts."""
        items = [export(child, descriptions=True) for _, child in view.children()]
        items[index : index + (item is ABSENT)] = [] if item is ABSENT else [item]
        self.patch(keys, {"value": self._keeping_access(keys, items)})

    def _keeping_access(self, keys: Sequence[Key], items: list[Any]) -> Any:
        old: Any = branch_at(self.patches.document, keys).get("value")
        return {VALUE: items, META: old[META]} if is_long(old) else items

    def withdraw(self, keys: Sequence[Key]) -> None:
        """Remove the patches at and below a path, and the branches that only led to them."""
        branch = branch_at(self.patches.document, keys)
        if not branch:
            return
        self.grow(Size() - size_of_patches(branch, keys))
        path = [step for key in keys for step in ("below", str(key))]
        for depth in reversed(range(len(keys))):
            parent = branch_at(self.patches.document, keys[:depth])
            if len(parent["below"]) > 1:
                break
            path.pop()
            if len(parent) > 1 or depth == 0:
                break
            path.pop()
        self.patches.write("remove", path)
