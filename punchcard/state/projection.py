"""Projected Entities: a card, the state's node over it, and the patches over both.

Patches are kept as a trie, so that finding those at, above or below a path costs only the path. A
branch is ``{"value": node}``, ``{"delete": true}`` or neither, with ``"below": {key: branch}`` in
the order written. A value is in stored form, because an ``access`` has to stay with what it hides.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .paths import Key
from .stored import NO_META, merge_meta
from .views import Merged, Plain, View, card_view, count_nodes

Branch = dict[str, Any]


def branch_at(branch: Branch, keys: Iterable[Key]) -> Branch:
    """Empty if no patch lies at or below the path."""
    for key in keys:
        branch = branch.get("below", NO_META).get(str(key), NO_META)
    return branch


def count_patched(branch: Branch) -> int:
    own = count_nodes(Merged(branch["value"])) if "value" in branch else int("delete" in branch)
    return own + sum(map(count_patched, branch.get("below", NO_META).values()))


def project(card: Mapping[str, Any], state: View | None, branch: Branch) -> View:
    entity = over_card(card_view(card), state if state and state.kind == "object" else None)
    assert entity is not None
    return Patched(entity, branch["below"]) if branch else entity


def over_card(card: View | None, state: View | None) -> View | None:
    if card and state and card.kind == state.kind == "object":
        return _OverCard(card, state)
    return state or card


def patched(view: View | None, branch: Branch) -> View | None:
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


class _OverCard(View):
    __slots__ = ("_card", "_state")

    def __init__(self, card: View, state: View) -> None:
        self.kind, self.meta, self.value = "object", state.meta, None
        self._card, self._state = card, state

    def child(self, key: Any) -> View | None:
        return over_card(self._card.child(key), self._state.child(key))

    def keys(self) -> Sequence[Any]:
        return list(dict.fromkeys((*self._card.keys(), *self._state.keys())))

    def guarded(self) -> Iterable[Any]:
        return self._state.guarded()


class _Replaced(View):
    """A patch's value, with the descriptions and rules of the nodes that it covers."""

    __slots__ = ("_covered", "_new")

    def __init__(self, new: View, covered: View | None) -> None:
        self.kind, self.value = new.kind, new.value
        self.meta = merge_meta(covered.meta, new.meta) if covered else new.meta
        self._new = new
        self._covered = covered if covered and covered.kind == new.kind == "object" else None

    def child(self, key: Any) -> View | None:
        child = self._new.child(key)
        return _Replaced(child, self._covered.child(key)) if child and self._covered else child

    def keys(self) -> Sequence[Any]:
        return self._new.keys()


class Patched(View):
    """An object or a list with patches below it."""

    __slots__ = ("_below", "_view")

    def __init__(self, view: View, below: Mapping[str, Branch]) -> None:
        self.kind, self.meta, self.value = view.kind, view.meta, None
        self._view, self._below = view, below

    def child(self, key: Any) -> View | None:
        child, branch = self._view.child(key), self._below.get(str(key))
        if branch is None or (self.kind == "list" and (child is None or "delete" in branch)):
            return child
        return patched(child, branch)

    def keys(self) -> Sequence[Any]:
        if self.kind == "list":
            return self._view.keys()
        keys = dict.fromkeys((*self._view.keys(), *self._below))
        return [key for key in keys if key not in self._below or self.child(key)]
