"""``updatable``, ``necessary``, ``required`` and ``extensible``, checked by comparing before with after."""

from ..errors import StateError
from .paths import Key
from .spots import Spot
from .story import Visible
from .views import View, same_value

# In the order in which they are reported.
_CAUSES = {
    "not_updatable": "{} is locked",
    "necessary": "{} cannot be removed",
    "required": "{} is required",
    "not_extensible": "{} cannot be added",
}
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

    def check_write(self, spot: Spot, after: View, *, reordering: bool = False) -> None:
        """``after`` differs from what is there."""
        self._check_lock(spot)
        name = _name(spot.keys[-1]) if spot.keys else "the state"
        if spot.view is not None:
            self._changed(spot.view, after, name, *_protection(spot))
            return
        if not reordering:
            self.check_room(spot)
        self._created(after, name)

    def check_room(self, spot: Spot) -> None:
        """For a new key or item."""
        self._check_lock(spot)
        assert spot.parent is not None
        self._check_new_key(spot.parent.found(), spot.keys[-1], _name(spot.keys[-1]))

    def check_removal(self, spot: Spot, revealed: View | None) -> None:
        """A removal takes locked descendants and required keys along."""
        assert spot.parent is not None
        self._check_lock(spot)
        self._removing, name = True, _name(spot.keys[-1])
        if revealed is not None:
            self._changed(spot.found(), revealed, name, *_protection(spot))
        else:
            self._dropped(spot.found(), name, *_protection(spot))
            if spot.keys[-1] in spot.parent.found().meta.get("required", ()):
                self._break("required", name)
        self._removing = False

    def _break(self, code: str, name: str) -> None:
        if code not in self._broken:
            self._broken[code] = StateError(_CAUSES[code].format(name), code=code, path=self.path)

    def _check_lock(self, spot: Spot) -> None:
        if False in spot.inherited("updatable") or (spot.view and _is_locked(spot.view)):
            self._break("not_updatable", "this part of the state")

    def _check_new_key(self, parent: View, key: Key, name: str) -> None:
        if parent.meta.get("extensible") is False and key not in parent.meta.get("required", ()):
            self._break("not_extensible", name)

    def _inner(self, name: str, key: Key, child: View | None) -> str:
        """What to call a child, without giving away a hidden one."""
        return _UNNAMED if name is _UNNAMED or (child and child.is_hidden(self._visible)) else _name(key)

    def _changed(self, before: View, after: View, name: str, kept: bool, all_kept: bool) -> None:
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

    def _changed_object(self, before: View, after: View, name: str, all_kept: bool) -> None:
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

    def _changed_list(self, before: View, after: View, name: str, all_kept: bool) -> None:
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

    def _dropped(self, view: View, name: str, kept: bool, all_kept: bool, *, keys: bool = True) -> None:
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

    def _created(self, view: View, name: str) -> None:
        if view.kind == "scalar" or self._removing:
            return
        for key in view.meta.get("required", ()) if view.kind == "object" else ():
            if view.child(key) is None:
                self._break("required", self._inner(name, key, None))
        for key, child in view.children():
            self._created(child, self._inner(name, key, child))


def _name(key: Key) -> str:
    return "an item" if isinstance(key, int) else f"the key {key!r:.60}"


def _is_locked(view: View) -> bool:
    return view.meta.get("updatable") is False


def _passed_down(view: View, all_kept: bool) -> tuple[bool, bool]:
    """Whether the node's children are necessary, and whether all its descendants are."""
    necessary = view.meta.get("necessary")
    all_kept = all_kept or necessary == "all"
    return all_kept or necessary == "children", all_kept


def _protection(spot: Spot) -> tuple[bool, bool]:
    if spot.parent is None:
        return False, False
    return _passed_down(spot.parent.found(), "all" in spot.inherited("necessary"))
