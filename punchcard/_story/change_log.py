"""A turn's Change Log, as one actor may know it."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

from .._access import HOST, to_access
from .._lore import entry_accesses
from .._state import Change, Node, Visible, display, lore_patches
from .._state.projection import nodes_along
from .._state.tree import META, parse_pointer, pointer
from ..errors import AssetError
from .record import Record
from .snapshot import Snapshot
from .viewpoint import Viewpoint

_NOTHING = object()


def changes_for(view: Viewpoint, record: Record) -> list[Change]:
    """Judged by the state on both sides of ``record``, so a secret stays one after its node is gone.

    A change that touches a secret is told as the difference that the actor sees there, if there is one.
    Only those who may know a message get its reasons.
    """
    is_heard = view.viewer.sees(record.access)
    changes = [
        Change(op, path, deepcopy(old), deepcopy(new), reason if is_heard else "")
        for op, path, old, new, reason in record.result.get("changes", ())
    ]
    if not changes or view.actor == HOST or record.parent is None:
        return changes
    before = view.timeline.snapshot(view.timeline.record(record.parent))
    sides = (_Side(view, before), _Side(view, before.replay([record])))
    # A secret that the turn itself wrote may have passed through any path, and be on neither side.
    logs = [record.result.get("oplog"), record.result.get("patchlog")]
    wrote_secret = _holds_secret(logs, view.viewer.sees_json)
    known: list[Change] = []
    told: list[list[str]] = []
    for change in changes:
        keys = parse_pointer(change.path)
        if record.step.patch is not None and keys[0] in ("lore", "note"):
            if keys[0] == "note" or all(side.knows_entry(keys[1]) for side in sides):
                known.append(change)
        elif not wrote_secret and all(side.is_open(keys) for side in sides):
            known.append(change)
        else:
            keys = min((side.above_lists(keys) for side in sides), key=len)
            if not any(keys[: len(above)] == above for above in told):
                told.append(keys)
                known += _difference(keys, *(side.value(keys) for side in sides))
    return known


class _Side:
    """The story just before a turn, or just after it."""

    def __init__(self, view: Viewpoint, snapshot: Snapshot) -> None:
        self._view, self._data, self._sees = view, snapshot.data, view.viewer.sees_json
        self._setup = view.timeline.setup_of(snapshot)
        self._scope = self._setup.scope(self._setup.first)

    def is_open(self, keys: Sequence[str]) -> bool:
        """Whether no secret lies on the path, below it, or in a list whose indexes it uses."""
        nodes, sees = self._along(keys), self._sees
        if any(node.is_hidden(sees) or _holds_secret(node.meta.get("template"), sees) for node in nodes):
            return False
        if any(node.kind == "list" and node.hidden_keys(sees) for node in nodes):
            return False
        return len(nodes) <= len(keys) or display(nodes[-1], sees) == display(nodes[-1])

    def above_lists(self, keys: list[str]) -> list[str]:
        lists = (depth for depth, node in enumerate(self._along(keys)) if node.kind == "list")
        return keys[: next(lists, len(keys))]

    def value(self, keys: Sequence[str]) -> object:
        nodes = self._along(keys)
        if len(nodes) <= len(keys) or any(node.is_hidden(self._sees) for node in nodes):
            return _NOTHING
        return display(nodes[-1], self._sees)

    def knows_entry(self, name: str) -> bool:
        patches, setup = lore_patches(self._data), self._setup
        own = [compiled for compiled, _ in setup.books(self._view.actor)]
        if self._scope.lore_entry(name) and not any(name in book.slots_by_name for book in own):
            return False
        try:
            accesses = list(entry_accesses(setup.lorebooks, patches, name))
        except AssetError:
            return False
        return all(self._view.viewer.sees(to_access(access)) for access in accesses)

    def _along(self, keys: Sequence[str]) -> list[Node]:
        return nodes_along(self._data, self._scope, keys)


def _difference(keys: list[str], old: Any, new: Any) -> Iterator[Change]:
    if old != new or type(old) is not type(new):
        op = "add" if old is _NOTHING else "remove" if new is _NOTHING else "replace"
        yield Change(op, pointer(keys), None if old is _NOTHING else old, None if new is _NOTHING else new)


def _holds_secret(stored: Any, sees: Visible) -> bool:
    if isinstance(stored, list):
        return any(_holds_secret(each, sees) for each in stored)
    if not isinstance(stored, dict):
        return False
    # An op of the oplog may write a whole ``$meta``.
    meta = stored.get("value") if str(stored.get("path")).endswith(f"/{META}") else stored.get(META)
    if isinstance(meta, dict) and "access" in meta and not sees(meta["access"]):
        return True
    return _holds_secret(list(stored.values()), sees)
