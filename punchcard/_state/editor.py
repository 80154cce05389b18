"""The writes that every op and command comes down to: put, remove and move."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..errors import StateError
from .builder import (
    Builder,
    WriteOrigin,
    add_numbers,
    add_to_date,
    invalid,
    is_number,
    read_number,
    restricted,
)
from .changes import WriteSet
from .locate import Location, PathResolver, in_any_case
from .nodes import Merged, Node, Plain, count_nodes, export, same_value
from .projection import over_card
from .tree import (
    ABSENT,
    META,
    Key,
    Meta,
    Scope,
    StoryData,
    Visible,
    is_object,
    merge,
    meta_of,
    value_of,
    with_meta,
)

# In the order in which they are reported.
_CAUSES = {
    "not_updatable": "{} is locked",
    "necessary": "{} cannot be removed",
    "required": "{} is required",
    "not_extensible": "{} cannot be added",
}
_BOUNDS = ("min", "max", "choices")
_UNNAMED = "something inside it"


class Rules:
    """Collects what one op breaks, so that the gravest is reported, and only if its paths are sound."""

    def __init__(self, visible: Visible | None) -> None:
        self._visible = visible
        self._broken: dict[str, StateError] = {}
        self._removing = False
        self.path = ""

    def verdict(self) -> None:
        if self._broken:
            raise next(self._broken[code] for code in _CAUSES if code in self._broken)

    def forget(self) -> None:
        self._broken.clear()

    def check_write(self, location: Location, after: Node, *, reordering: bool = False) -> None:
        """``after`` differs from what is there."""
        self._check_lock(location)
        name = _name(location.keys[-1]) if location.keys else "the state"
        if location.view is not None:
            self._changed(location.view, after, name, *_protection(location))
            return
        if not reordering:
            self.check_room(location)
        self._created(after, name)

    def check_room(self, location: Location) -> None:
        """For a new key or item."""
        self._check_lock(location)
        assert location.parent is not None
        self._check_new_key(location.parent.found(), location.keys[-1], _name(location.keys[-1]))

    def check_removal(self, location: Location, revealed: Node | None) -> None:
        """A removal takes locked descendants and required keys along."""
        assert location.parent is not None
        self._check_lock(location)
        self._removing, name = True, _name(location.keys[-1])
        if revealed is not None:
            self._changed(location.found(), revealed, name, *_protection(location))
        else:
            self._dropped(location.found(), name, *_protection(location))
            if location.keys[-1] in location.parent.found().meta.get("required", ()):
                self._break("required", name)
        self._removing = False

    def _break(self, code: str, name: str) -> None:
        if code not in self._broken:
            self._broken[code] = StateError(_CAUSES[code].format(name), code=code, path=self.path)

    def _check_lock(self, location: Location) -> None:
        if False in location.inherited("updatable") or (location.view and _is_locked(location.view)):
            self._break("not_updatable", "this part of the state")

    def _check_new_key(self, parent: Node, key: Key, name: str) -> None:
        if parent.meta.get("extensible") is False and key not in parent.meta.get("required", ()):
            self._break("not_extensible", name)

    def _inner(self, name: str, key: Key, child: Node | None) -> str:
        """What to call a child, without giving away a hidden one."""
        return _UNNAMED if name is _UNNAMED or (child and child.is_hidden(self._visible)) else _name(key)

    def _changed(self, before: Node, after: Node, name: str, kept: bool, all_kept: bool) -> None:
        if _is_locked(before):
            if not same_value(before, after):
                self._break("not_updatable", name)
        elif before.kind == after.kind == "object":
            self._changed_object(before, after, name, all_kept)
        elif before.kind == after.kind == "list":
            if not same_value(before, after):
                self._changed_list(before, after, name, all_kept)
        else:
            if before.kind != "scalar":
                self._dropped(before, name, kept, all_kept)
            self._created(after, name)

    def _changed_object(self, before: Node, after: Node, name: str, all_kept: bool) -> None:
        kept, all_kept = _passed_down(before, all_kept)
        for key, old in before.children():
            new, inner = after.child(key), self._inner(name, key, old)
            if new is not None:
                self._changed(old, new, inner, kept, all_kept)
                continue
            self._dropped(old, inner, kept, all_kept)
            if key in before.meta.get("required", ()):
                self._break("required", inner)
        for key, new in after.children():
            if before.child(key) is None:
                self._check_new_key(before, key, self._inner(name, key, new))
                self._created(new, self._inner(name, key, new))

    def _changed_list(self, before: Node, after: Node, name: str, all_kept: bool) -> None:
        """The old items go whole, with their required keys. Hidden ones stay."""
        for index in before.visible_keys(self._visible):
            if item := before.child(index):
                self._dropped(
                    item, self._inner(name, index, item), *_passed_down(before, all_kept), keys=False
                )
        if len(after.keys()) > len(before.keys()):
            self._check_new_key(before, 0, _name(0))
        for index in after.visible_keys(self._visible):
            if item := after.child(index):
                self._created(item, name)

    def _dropped(self, view: Node, name: str, kept: bool, all_kept: bool, *, keys: bool = True) -> None:
        if kept or view.meta.get("necessary") in ("self", "all"):
            self._break("necessary", name)
        if _is_locked(view) and not self._removing:
            self._break("not_updatable", name)
        if view.kind != "scalar":
            required = view.meta.get("required", ()) if keys and not self._removing else ()
            for key, child in view.children():
                inner = self._inner(name, key, child)
                self._dropped(child, inner, *_passed_down(view, all_kept), keys=keys)
                if key in required:
                    self._break("required", inner)

    def _created(self, view: Node, name: str) -> None:
        if view.kind == "scalar" or self._removing:
            return
        for key in view.meta.get("required", ()) if view.kind == "object" else ():
            if view.child(key) is None:
                self._break("required", self._inner(name, key, None))
        for key, child in view.children():
            self._created(child, self._inner(name, key, child))


def _name(key: Key) -> str:
    return "an item" if isinstance(key, int) else f"the key {key!r:.60}"


def _is_locked(view: Node) -> bool:
    return view.meta.get("updatable") is False


def _passed_down(view: Node, all_kept: bool) -> tuple[bool, bool]:
    """Whether the node's children are necessary, and whether all its descendants are."""
    necessary = view.meta.get("necessary")
    all_kept = all_kept or necessary == "all"
    return all_kept or necessary == "children", all_kept


def _protection(location: Location) -> tuple[bool, bool]:
    if location.parent is None:
        return False, False
    return _passed_down(location.parent.found(), "all" in location.inherited("necessary"))


class Editor:
    """Edits on behalf of the host (``OP``, ``FORCED``) or of the speaker (``REPLY``)."""

    def __init__(self, data: StoryData, scope: Scope, source: WriteOrigin) -> None:
        self.scope, self.source = scope, source
        self.before = data
        self.writes = WriteSet(data, scope)
        self.resolver = PathResolver(
            scope, self.writes.tree, self.writes.patches, reply=source is WriteOrigin.REPLY
        )
        self._rules = Rules(self.resolver.visible)
        self.reason = ""

    def blame(self, path: str) -> None:
        """The pointer that errors will carry from now on."""
        self._rules.path = path

    def run(self, op: Callable[..., None], *arguments: Any) -> None:
        """Run ``op(self, *arguments)``. After an error ``writes`` may hold half of them."""
        self._rules.forget()
        self.blame("")
        try:
            op(self, *arguments)
        except StateError as error:
            raise StateError(error.cause, code=error.code, path=error.path or self._rules.path) from None
        if self.source is not WriteOrigin.FORCED:
            self._rules.verdict()

    def put(
        self, location: Location, written: Any, *, carried: bool = False, reordering: bool = False
    ) -> None:
        """Write a value over what is there, or into an empty spot."""
        captured = _is_captured(location, adding=location.view is None)
        if not captured and location.parent and location.parent.state is None:
            location = self._create_home(location)
        node, state, metas_written = self._build(location, written, carried, captured)
        size = count_nodes(state, self.scope.limits, len(location.keys))
        after = state if captured else over_card(location.card, state)
        assert after is not None
        if location.view is None or not same_value(location.view, after):
            self._rules.check_write(location, after, reordering=reordering)
            self.writes.record(location.keys, location.view, after, self.reason, self.resolver.visible)
        elif not metas_written:
            return
        if captured:
            self._capture(location, after)
        else:
            self.writes.grow(size - count_nodes(location.state))
            self.writes.store(location, node)

    def increment(self, locate: Callable[[], Location], amount: Any) -> None:
        if isinstance(amount, str) and self.source is WriteOrigin.REPLY:
            amount = read_number(amount)
        if not is_number(amount):
            raise invalid("the increment is not a number")
        location = locate()
        view = location.found()
        takes_dates = self.source is WriteOrigin.REPLY and self.scope.dialect != "zod"
        if view.kind == "scalar" and is_number(view.value):
            self.put(location, add_numbers(view.value, amount))
        elif takes_dates and (later := add_to_date(view.value, amount)):
            self.put(location, later)
        else:
            raise StateError("the value there is not a number", code="type_mismatch")

    def remove(self, location: Location) -> None:
        view, parent, key = location.found(), location.parent, location.keys[-1:]
        if parent is None:
            raise StateError("the root cannot be removed", code="invalid_op")
        if _is_captured(location, adding=False, shifting=True):
            self._rules.check_removal(location, None)
            self.writes.record(location.keys, view, None, self.reason, self.resolver.visible)
            self._capture_removal(location, parent)
            return
        assert location.state is not None and parent.state is not None
        if location.state.own is ABSENT:
            cause = "the value comes from a template: write over it, or change the template"
            raise StateError(cause, code="inherited_value")
        default = parent.state.default(*key)
        revealed = over_card(location.card, default)
        self._rules.check_removal(location, revealed)
        if revealed is None or not same_value(view, revealed):
            shown = None if revealed and revealed.is_hidden(self.resolver.visible) else revealed
            self.writes.record(location.keys, view, shown, self.reason, self.resolver.visible)
        self.writes.grow(count_nodes(default) - count_nodes(location.state))
        self.writes.discard(location)

    def carry(self, source: list[str], source_path: str, target: list[str], path: str, *, move: bool) -> None:
        if move and len(target) > len(source) and target[: len(source)] == source:
            raise _into_itself(path)
        self.blame(source_path)
        origin = self.resolver.find(source, whole=move)
        node = export(origin.found(), descriptions=True)
        if origin.parent is None:  # The root has no description.
            node = with_meta(node, {field: node[META][field] for field in meta_of(node) if field == "access"})
        if move:
            if self._stays(origin, target, path):
                return
            self.remove(origin)
        self.blame(path)
        location = self.resolver.find(target, adding=True, whole=True)
        reordering = move and origin.keys[:-1] == location.keys[:-1] and isinstance(origin.keys[-1], int)
        self.put(
            location,
            _with_outer_access(node, origin, location, self.scope),
            carried=True,
            reordering=reordering,
        )

    def _stays(self, origin: Location, target: list[str], path: str) -> bool:
        """Two spellings of a path may name one place, so they are compared by where they lead."""
        visited = []
        with suppress(StateError):
            for location in self.resolver.walk(target, whole=True):
                visited.append(location.keys)
            if visited[-1] == origin.keys:
                return True
        if origin.keys in visited[:-1]:
            raise _into_itself(path)
        return False

    def _build(
        self, location: Location, written: Any, carried: bool, captured: bool
    ) -> tuple[Any, Merged, int]:
        """The node to store, how it will read, and how many ``$meta`` came with it."""
        parent = location.parent
        card_only = parent is not None and (location.state if location.view else parent.state) is None
        source = WriteOrigin.CARRIED if carried else self.source
        builder = Builder(self.scope, source, visible=self.resolver.visible, literal=card_only)
        old = location.state.own if location.state else ABSENT
        if parent is None:
            node = builder.root(written, old, location.view)
            if not is_object(node):
                raise StateError("the root must stay an object", code="type_mismatch")
            return node, Merged(node), builder.metas_written
        if captured:
            old = ABSENT if location.view is None else merge(old, export(location.view, descriptions=True))
        kind = parent.found().kind
        holder = parent.state if parent.state and parent.state.kind == kind else Merged({})
        pairs = next(location.inherited("pairs"), None) if isinstance(written, dict | list) else None
        node = builder.build(written, holder, location.keys[-1], old, location.view, pairs)
        keeps_type = source is WriteOrigin.REPLY and self.scope.dialect != "zod"
        if keeps_type and location.view and isinstance(text := value_of(node), str):
            node = with_meta(_coerce(text, location.view), meta_of(node))
        if self.source is WriteOrigin.REPLY:
            was = location.view
            is_bounded = was and was.kind == "scalar" and any(field in was.meta for field in _BOUNDS)
            if is_bounded and isinstance(value_of(node), list):
                raise StateError("the value must not be a list", code="type_mismatch")
            node = _bounded(
                node, holder.place(location.keys[-1], node), parent.found().meta if kind == "list" else {}
            )
        return node, holder.place(location.keys[-1], node), builder.metas_written

    def _create_home(self, location: Location) -> Location:
        """Give a card its node in the state tree, and return ``location`` afresh."""
        missing = [place for place in location.ancestors() if place.state is None]
        if location.branch is None:
            missing[0].found()
        for place in reversed(missing):
            place = self.resolver.again(place)
            assert place.parent is not None and place.parent.state is not None
            self._rules.check_room(place)
            self.writes.grow(count_nodes(place.parent.state.place(place.keys[-1], {})))
            self.writes.store(place, {})
        return self.resolver.again(location)

    def _capture(self, location: Location, after: Node) -> None:
        parent, key = location.parent, location.keys[-1]
        assert parent is not None
        if isinstance(key, int) and location.view is None:
            self.writes.patch_list(parent.keys, parent.found(), key, export(after, descriptions=False))
        else:
            over = None if parent.covered else location.state
            self.writes.patch(location.keys, {"value": export(after, descriptions=False, over=over)})

    def _capture_removal(self, location: Location, parent: Location) -> None:
        key = location.keys[-1]
        if isinstance(key, int):
            self.writes.patch_list(parent.keys, parent.found(), key)
            return
        self.writes.patch(location.keys, {"delete": True})
        if parent.state is None and self.resolver.open(self.resolver.again(parent)).view is None:
            self.writes.patch(parent.keys, {"value": {}})  # It only existed for the sake of what is gone.


def _is_captured(location: Location, *, adding: bool, shifting: bool = False) -> bool:
    """Whether a write goes to the patches. Adding or removing an item changes its whole list."""
    parent = location.parent
    if parent is None or location.branch is None:
        return False
    changed = parent if isinstance(location.keys[-1], int) and (adding or shifting) else location
    if changed.covered or changed.branch:
        return True
    if not adding:
        return location.state is None
    is_home = parent.parent is None or parent.parent.branch is None
    return parent.state is None and not is_home


def _into_itself(path: str) -> StateError:
    return StateError("a node cannot be moved into its own child", code="invalid_op", path=path)


def _with_outer_access(node: Any, origin: Location, target: Location, scope: Scope) -> Any:
    """What leaves hidden ancestors stays as hidden as it was."""
    left = (place.view for place in origin.ancestors() if target.keys[: len(place.keys)] != place.keys)
    return restricted(node, [view.meta["access"] for view in left if view and "access" in view.meta], scope)


def _coerce(text: str, over: Node) -> Any:
    """Models quote numbers and booleans."""
    if over.kind != "scalar" or not isinstance(over.value, int | float):
        return text
    if isinstance(over.value, bool):
        value: Any = {"true": True, "false": False}.get(text.strip().lower())
    else:
        value = read_number(text)
    if value is None:
        wanted = "true or false" if isinstance(over.value, bool) else "a number"
        raise StateError(f"{text!r:.60} is not {wanted}", code="type_mismatch")
    return value


def _bounded(stored: Any, node: Merged, of_list: Meta) -> Any:
    """What a reply wrote, within ``$meta.min``, ``max`` and ``choices``. A list's apply to its items."""
    value = value_of(stored)
    if isinstance(value, list):
        value = [_bounded(item, node.place(index, item), node.meta) for index, item in enumerate(value)]
        if any(field in node.meta for field in _BOUNDS) and any(map(is_object, value)):
            raise invalid("this list holds only plain values")
        return with_meta(value, meta_of(stored))
    bounds = {field: meta[field] for meta in (of_list, node.meta) for field in _BOUNDS if field in meta}
    # A story from before these fields had a meaning may hold anything under their names.
    low, high = (bounds[field] if is_number(bounds.get(field)) else None for field in ("min", "max"))
    if isinstance(choices := bounds.get("choices"), list):
        value = in_any_case(value, choices) if isinstance(value, str) else value
        if not any(same_value(Plain(value), Plain(choice)) for choice in choices):
            raise invalid(f"the value must be one of {json.dumps(choices, ensure_ascii=False):.300}")
    if low is not None or high is not None:
        if not is_number(value):
            raise StateError("the value must be a number", code="type_mismatch")
        value = value if low is None else max(value, low)
        value = value if high is None else min(value, high)
    if isinstance(value, dict):
        return {
            key: child if key == META else _bounded(child, node.place(key, child), {})
            for key, child in value.items()
        }
    return with_meta(value, meta_of(stored))
