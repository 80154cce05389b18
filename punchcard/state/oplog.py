"""The oplog: plain RFC 6902 on the stored form, applied to a copy of the path alone."""

from collections.abc import Iterable, Sequence
from typing import Any

import jsonpatch
from jsonpointer import JsonPointerException

from ..errors import StateError, StoreError
from .paths import Key, parse_pointer, pointer
from .story import StoryData

Oplog = list[dict[str, Any]]

_OPERATIONS = {
    "add": jsonpatch.AddOperation,
    "remove": jsonpatch.RemoveOperation,
    "replace": jsonpatch.ReplaceOperation,
}


class Draft:
    """A document under change. Each container is copied once, the first time that a path crosses it."""

    __slots__ = ("_copies", "document", "log")

    def __init__(self, document: dict[str, Any]) -> None:
        self.document = document
        self.log: Oplog = []
        # Holds the copies as well as their ids, so that no id is used again.
        self._copies: dict[int, Any] = {}

    def write(self, op: str, keys: Sequence[Key], value: Any = None) -> None:
        if op == "replace" and keys and keys[-1] == "-":
            op = "add"  # The same on an object, and some libraries refuse to replace a key named "-".
        entry = {"op": op, "path": pointer(keys)}
        if op != "remove":
            entry["value"] = value
            self._release(value)
        self.run(entry, keys)
        self.log.append(entry)

    def run(self, entry: dict[str, Any], keys: Sequence[Key]) -> None:
        if not keys:
            self.document = entry["value"]
            return
        parent = self.document = self._copy(self.document)
        for key in keys[:-1]:
            step: Any = int(key) if isinstance(parent, list) else key
            child = parent[step] = self._copy(parent[step])
            parent = child
        path = entry["path"]
        _OPERATIONS[entry["op"]]({**entry, "path": path[path.rindex("/") :]}).apply(parent)

    def mark(self) -> tuple[dict[str, Any], int]:
        """A point to ``restore``. The document as it stands will not be touched again."""
        self._copies.clear()
        return self.document, len(self.log)

    def restore(self, mark: tuple[dict[str, Any], int]) -> None:
        self.document, length = mark
        del self.log[length:]

    def _copy(self, container: Any) -> Any:
        if id(container) not in self._copies:
            container = container.copy()
            self._copies[id(container)] = container
        return container

    def _release(self, value: Any) -> None:
        """A logged value may hold parts of the document, which must not change in place from now on."""
        if isinstance(value, dict | list):
            self._copies.pop(id(value), None)
            for child in value.values() if isinstance(value, dict) else value:
                self._release(child)


def replay(data: StoryData, oplog: Oplog, patch_oplog: Oplog) -> StoryData:
    return replay_all(data, [(oplog, patch_oplog)])


def replay_all(data: StoryData, turns: Iterable[tuple[Oplog, Oplog]]) -> StoryData:
    """Runs no rule, parser or pair detection, and leaves ``data`` and the logs as they were."""
    tree, patches = Draft(data.tree), Draft(data.patches)
    for oplog, patch_oplog in turns:
        _run(tree, oplog)
        _run(patches, patch_oplog)
    if tree.document is data.tree and patches.document is data.patches:
        return data
    return StoryData(tree.document, patches.document)


def _run(draft: Draft, oplog: Oplog) -> None:
    for entry in oplog:
        try:
            draft.run(entry, parse_pointer(entry["path"]))
        except (
            jsonpatch.JsonPatchException,
            JsonPointerException,
            StateError,
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            raise StoreError(f"the oplog is damaged: {entry!r:.200} does not fit the state") from error
