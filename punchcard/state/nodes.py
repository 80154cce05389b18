"""Reading: nodes as one actor sees them."""

from collections.abc import Mapping, Sequence
from typing import Any

from .projection import Patched, branch_at, patched, project
from .story import NO_PATCHES, Scope, StoryData, Visible
from .views import Merged, Plain, View, display


class Node:
    """An immutable node. Nothing below it is merged until asked for, and hidden children do not exist."""

    __slots__ = ("_keys", "_view", "_visible", "description", "kind", "value")

    def __init__(self, view: View, visible: Visible | None = None, description: str | None = None) -> None:
        self.kind = view.kind
        self.value: Any = view.value if view.kind == "scalar" else None
        self.description = description
        self._view, self._visible = view, visible
        self._keys: Sequence[Any] | None = None

    def child(self, key: str | int) -> "Node | None":
        """A list takes digits too, and a negative integer counts from its end."""
        if self.kind == "object":
            view = self._view.child(str(key))
        elif self.kind == "list":
            view = self._item(key)
        else:
            return None
        if view is None or view.is_hidden(self._visible):
            return None
        return Node(view, self._visible, view.meta.get("description"))

    def keys(self) -> list[str]:
        """Empty unless the node is an object."""
        return list(self._visible_keys()) if self.kind == "object" else []

    def __len__(self) -> int:
        return 0 if self.kind == "scalar" else len(self._visible_keys())

    def __bool__(self) -> bool:
        """A node that exists is true even when it is empty, so ``if node`` tells it from ``None``."""
        return True

    def to_display(self) -> Any:
        return display(self._view, self._visible)

    def to_prompt(self) -> Any:
        """The node's own value, with the described nodes inside it as ``[value, description]``."""
        return display(self._view, self._visible, pairs=True)

    def _visible_keys(self) -> Sequence[Any]:
        if self._keys is None:
            self._keys = self._view.visible_keys(self._visible)
        return self._keys

    def _item(self, key: str | int) -> View | None:
        if isinstance(key, str):
            if not (key.isascii() and key.isdigit() and len(key) < 19):
                return None
            key = int(key)
        indexes = self._visible_keys()
        return self._view.child(indexes[key]) if -len(indexes) <= key < len(indexes) else None


def plain_node(value: Any) -> Node:
    """Any JSON value, with no pairs or ``$meta`` read into it."""
    return Node(Plain(value))


def state_node(data: StoryData, visible: Visible | None) -> Node:
    root = Merged(data.tree)
    return plain_node({}) if root.is_hidden(visible) else Node(root, visible)


def entity_node(data: StoryData, scope: Scope, card_name: str) -> Node:
    """A card's Projected Entity. If its whole state node is hidden, the card itself still shows."""
    home = scope.home(card_name)
    state, hidden = _descend(Merged(data.tree), home, scope.visible)
    branch = branch_at(data.patches, home)
    if hidden and state and state.kind == "object":
        below = {key: patch for key, patch in branch.get("below", {}).items() if not state.child(key)}
        state, branch = None, {"below": below}
    return Node(project(scope.cards[card_name], state, branch), scope.visible)


def _descend(root: View, keys: Sequence[str], visible: Visible | None) -> tuple[View | None, bool]:
    """The node at a path of object keys, and whether it or an ancestor is hidden."""
    view, hidden = root, root.is_hidden(visible)
    for key in keys:
        child = view.child(key) if view.kind == "object" else None
        if child is None:
            return None, hidden
        view, hidden = child, hidden or child.is_hidden(visible)
    return view, hidden


def patched_note(data: StoryData, note: Mapping[str, Any]) -> dict[str, Any]:
    """Deleting the text empties the note; any other deleted field falls back to the note's own."""
    branch = branch_at(data.patches, ("note",))
    if not branch:
        return dict(note)
    return {**note, "text": "", **display(Patched(Plain(note), branch["below"]))}


class LorePatches:
    """The patches on lore entries, by name. False when there are none."""

    __slots__ = ("_entries",)

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self._entries = entries

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __hash__(self) -> int:
        return id(self._entries)

    def __eq__(self, other: object) -> bool:
        """By identity, which is enough for a cache: turns share the mapping until a lore patch changes it."""
        return isinstance(other, LorePatches) and self._entries is other._entries

    def names(self) -> list[str]:
        return list(self._entries)

    def apply(self, name: str, base: Mapping[str, Any] | None) -> dict[str, Any] | None:
        """The entry's fields after its patches, or ``None`` if there is no such entry any more."""
        view = patched(None if base is None else Plain(base), self._entries.get(name, {}))
        return None if view is None else dict(display(view))


def lore_patches(data: StoryData) -> LorePatches:
    return LorePatches(branch_at(data.patches, ("lore",)).get("below", NO_PATCHES))
