"""Projected Entities: a card, the state's node over it, and the patches over both.

Patches are kept as a trie, so that finding those at, above or below a path costs only the path. A
branch is ``{"value": node}``, ``{"delete": true}`` or neither, with ``"below": {key: branch}`` in
the order written. A value is in stored form, because an ``access`` has to stay with what it hides.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .nodes import Merged, Node, Plain, card_view, count_nodes, display
from .tree import NO_META, NO_PATCHES, Key, Scope, StoryData, Visible, merge_meta

Branch = dict[str, Any]


def branch_at(branch: Branch, keys: Iterable[Key]) -> Branch:
    """Empty if no patch lies at or below the path."""
    for key in keys:
        branch = branch.get("below", NO_META).get(str(key), NO_META)
    return branch


def count_patched(branch: Branch) -> int:
    own = count_nodes(Merged(branch["value"])) if "value" in branch else int("delete" in branch)
    return own + sum(map(count_patched, branch.get("below", NO_META).values()))


def project(card: Mapping[str, Any], state: Node | None, branch: Branch) -> Node:
    entity = over_card(card_view(card), state if state and state.kind == "object" else None)
    assert entity is not None
    return Patched(entity, branch["below"]) if branch else entity


def over_card(card: Node | None, state: Node | None) -> Node | None:
    if card and state and card.kind == state.kind == "object":
        return _OverCard(card, state)
    return state or card


def patched(view: Node | None, branch: Branch) -> Node | None:
    """What shows where ``view`` was. Patches that no longer fit are skipped."""
    if "value" in branch:
        view = _Replaced(Merged(branch["value"]), view)
    elif "delete" in branch:
        view = None
    if "below" not in branch:
        return view
    if view is None:
        return Patched(Plain({}), branch["below"]) if any(map(_writes, branch["below"].values())) else None
    return view if view.kind == "scalar" else Patched(view, branch["below"])


def _writes(branch: Branch) -> bool:
    return "value" in branch or any(map(_writes, branch.get("below", NO_META).values()))


class _OverCard(Node):
    __slots__ = ("_card", "_state")

    def __init__(self, card: Node, state: Node) -> None:
        self.kind, self.meta, self.value = "object", state.meta, None
        self._card, self._state = card, state

    def child(self, key: Any) -> Node | None:
        return over_card(self._card.child(key), self._state.child(key))

    def keys(self) -> Sequence[Any]:
        return list(dict.fromkeys((*self._card.keys(), *self._state.keys())))

    def guarded(self) -> Iterable[Any]:
        return self._state.guarded()


class _Replaced(Node):
    """A patch's value, with the descriptions and rules of the nodes that it covers."""

    __slots__ = ("_covered", "_new")

    def __init__(self, new: Node, covered: Node | None) -> None:
        self.kind, self.value = new.kind, new.value
        self.meta = merge_meta(covered.meta, new.meta) if covered else new.meta
        self._new = new
        self._covered = covered if covered and covered.kind == new.kind == "object" else None

    def child(self, key: Any) -> Node | None:
        child = self._new.child(key)
        return _Replaced(child, self._covered.child(key)) if child and self._covered else child

    def keys(self) -> Sequence[Any]:
        return self._new.keys()


class Patched(Node):
    """An object or a list with patches below it."""

    __slots__ = ("_below", "_view")

    def __init__(self, view: Node, below: Mapping[str, Branch]) -> None:
        self.kind, self.meta, self.value = view.kind, view.meta, None
        self._view, self._below = view, below

    def child(self, key: Any) -> Node | None:
        child, branch = self._view.child(key), self._below.get(str(key))
        if branch is None or (self.kind == "list" and (child is None or "delete" in branch)):
            return child
        return patched(child, branch)

    def keys(self) -> Sequence[Any]:
        if self.kind == "list":
            return self._view.keys()
        keys = dict.fromkeys((*self._view.keys(), *self._below))
        return [key for key in keys if key not in self._below or self.child(key)]


def state_node(data: StoryData, visible: Visible | None) -> Node:
    root = Merged(data.tree)
    return Plain({}) if root.is_hidden(visible) else root


def entity_node(data: StoryData, scope: Scope, card_name: str) -> Node:
    """A card's Projected Entity. If its whole state node is hidden, the card itself still shows."""
    home = scope.home(card_name)
    state, hidden = _descend(Merged(data.tree), home, scope.visible)
    branch = branch_at(data.patches, home)
    if hidden and state and state.kind == "object":
        below = {key: patch for key, patch in branch.get("below", {}).items() if not state.child(key)}
        state, branch = None, {"below": below}
    return project(scope.cards[card_name], state, branch)


def _descend(root: Node, keys: Sequence[str], visible: Visible | None) -> tuple[Node | None, bool]:
    """The node at a path of object keys, and whether it or an ancestor is hidden."""
    view, hidden = root, root.is_hidden(visible)
    for key in keys:
        child = view.child(key) if view.kind == "object" else None
        if child is None:
            return None, hidden
        view, hidden = child, hidden or child.is_hidden(visible)
    return view, hidden


def nodes_along(data: StoryData, scope: Scope, keys: Sequence[str]) -> list[Node]:
    """The root and each node on a path, as far as it leads. Below a card's node is its Projected Entity."""
    homes = {scope.home(card): card for card in scope.cards}
    nodes: list[Node] = [Merged(data.tree)]
    for depth, key in enumerate(keys, 1):
        node, here = nodes[-1], tuple(keys[:depth])
        if node.kind == "list":
            child = node.child(int(key)) if key.isascii() and key.isdigit() and len(key) < 19 else None
        else:
            child = node.child(key) if node.kind == "object" else None
        if depth < len(keys) and here in homes and (child is None or child.kind == "object"):
            child = project(scope.cards[homes[here]], child, branch_at(data.patches, here))
        elif child is None and here == ("cast",) and tuple(keys[:2]) in homes and len(keys) > 2:
            child = Plain({})
        if child is None:
            break
        nodes.append(child)
    return nodes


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

    def names_access(self, name: str) -> bool:
        """Whether a patch sets or deletes the entry's access itself."""
        branch = self._entries.get(name, {})
        whole = branch.get("value", {})
        own = branch_at(branch, ["extensions"])
        extensions = None if "delete" in own else own.get("value", whole.get("extensions"))
        return any(branch_at(branch, keys) for keys in (["access"], ["extensions", "access"])) or any(
            isinstance(fields, dict) and "access" in fields for fields in (whole, extensions)
        )

    def apply(self, name: str, base: Mapping[str, Any] | None) -> dict[str, Any] | None:
        """The entry's fields after its patches, or ``None`` if there is no such entry any more."""
        view = patched(None if base is None else Plain(base), self._entries.get(name, {}))
        return None if view is None else dict(display(view))


def lore_patches(data: StoryData) -> LorePatches:
    return LorePatches(branch_at(data.patches, ("lore",)).get("below", NO_PATCHES))
