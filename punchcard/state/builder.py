"""From a value as written to its stored form. This is the only place that decides what is a pair."""

import json
from enum import Enum, auto
from typing import Any

from ..errors import StateError
from .meta import read_meta
from .paths import Key, pointer
from .stored import ABSENT, ARRAY_META, META, NO_META, VALUE, Meta, is_object, merge_meta, meta_of, with_meta
from .story import Scope, Visible
from .values import invalid
from .views import Merged, View, display, same_value

_EXTENSIBLE = "$__META_EXTENSIBLE__$"


class Source(Enum):
    DECLARED = auto()  # the initial state, or a template
    OP = auto()
    FORCED = auto()
    REPLY = auto()
    CARRIED = auto()  # by move or copy, already in stored form


class Builder:
    """Builds one value. ``literal`` turns pairs off whatever ``$meta.pairs`` says."""

    def __init__(
        self, scope: Scope, source: Source, *, visible: Visible | None = None, literal: bool = False
    ) -> None:
        self._scope, self._source, self._visible = scope, source, visible
        self._literal = literal or source is Source.CARRIED
        self._inside_list = False
        self.metas_written = 0
        self.two_string_pairs: list[str] = []
        # Where the builder has got to; after an error, where it stopped.
        self.trail: list[Key] = []

    def root(self, written: Any, old: Any, shown: View | None = None) -> Any:
        return self.build(written, Merged([]), 0, old, shown, None)

    def build(
        self, written: Any, parent: Merged, key: Key, old: Any, shown: View | None, pairs: bool | None
    ) -> Any:
        """The node to store at ``key`` in place of ``old``, whose ``$meta`` it keeps.

        ``shown`` is what a reader sees there now, and ``pairs`` the nearest setting above.
        """
        if not isinstance(written, dict | list):
            return with_meta(written, meta_of(old))
        before = parent.default(key) if old is ABSENT else parent.place(key, old)
        description = None
        if isinstance(key, str) and self.is_pair(written, shown or before, pairs):
            written, description = written
            if isinstance(written, str) and pairs is None:
                self.two_string_pairs.append(pointer(self.trail))
        value, given = self._unwrap(written)
        if self._source is Source.CARRIED:
            description = given.get("description")
            given = {"access": given["access"]} if "access" in given else NO_META
        self.metas_written += bool(given)

        # The node as it will be, but still with its old children, which say how to read the new ones.
        shell = (old if is_object(old) else {}) if isinstance(value, dict) else value
        if isinstance(given.get("template"), dict):
            given = self._with_template(given, parent, key, with_meta(shell, meta_of(old)), pairs)
        meta = merge_meta(meta_of(old), given)
        here = parent.place(key, with_meta(shell, meta))
        if description is not None and self._takes_description(here, shown):
            meta = {**meta, "description": description}

        shown = shown if shown and shown.kind == here.kind else None
        pairs = here.meta.get("pairs", pairs)
        if isinstance(value, dict):
            value = self._object(value, here, shown, pairs)
        elif isinstance(value, list):
            value = self._list(here, before, shown, pairs)
        return with_meta(value, meta)

    def is_pair(self, written: Any, current: View | None, pairs: bool | None) -> bool:
        """For the value of an object's key, written over ``current``."""
        if not (isinstance(written, list) and len(written) == 2 and isinstance(written[1], str)):
            return False
        meta = current.meta if current else NO_META
        if self._literal or meta.get("pairs", pairs) is False or any(map(_is_marker, written)):
            return False
        if current and current.kind == "list":
            return "description" in meta and isinstance(written[0], list)
        if self._source is Source.DECLARED or not isinstance(written[0], str):
            return True
        return bool(written[1] == meta.get("description"))

    def _takes_description(self, here: Merged, shown: View | None) -> bool:
        if self._source is Source.DECLARED:
            return True
        return (shown is None or self._inside_list) and "description" not in here.meta

    def _unwrap(self, written: Any) -> tuple[Any, Meta]:
        """Take the value out of its long form, and the ``$meta`` out of the value."""
        value, meta = written, NO_META
        while isinstance(value, dict):
            if META in value:
                meta = merge_meta(self._meta(value[META]), meta)
            if ARRAY_META in value:
                raise invalid("$arrayMeta may only be true, in an item of a list")
            if VALUE not in value:
                return value, meta
            if len(value) > 1 + (META in value):
                raise invalid("$value may stand only beside $meta")
            value = value[VALUE]
        if isinstance(value, list) and self._source is not Source.CARRIED and any(map(_is_marker, value)):
            for item in filter(_is_marker, value):
                if item != _EXTENSIBLE and META in item:
                    meta = {**self._meta(item[META]), **meta}
            value = [item for item in value if not _is_marker(item)]
        return value, meta

    def _meta(self, written: Any) -> Meta:
        if self._source is Source.OP:
            raise StateError("$meta inside a value needs force=True", code="meta_forbidden")
        return NO_META if self._source is Source.REPLY else read_meta(written, self._scope.check_access)

    def _with_template(self, given: Meta, parent: Merged, key: Key, shell: Any, pairs: bool | None) -> Meta:
        group = parent.place(key, with_meta(shell, merge_meta(meta_of(shell), {**given, "template": {}})))
        return {
            **given,
            "template": self.template(given["template"], group.chain, group.meta.get("pairs", pairs)),
        }

    def template(self, written: Any, chain: Any, pairs: bool | None) -> Any:
        """A template in stored form. ``chain`` holds the defaults that it will be merged over."""
        inner = Builder(self._scope, Source.DECLARED)
        inner.trail, inner.two_string_pairs = self.trail, self.two_string_pairs
        self.trail += [META, "template"]
        template = inner.build(written, Merged({}, {"": chain}), "", ABSENT, None, pairs)
        del self.trail[-2:]
        return template

    def _object(self, value: dict[str, Any], here: Merged, shown: View | None, pairs: bool | None) -> Any:
        built = {}
        for key, written in value.items():
            if key != META:
                self.trail.append(key)
                built[key] = self.build(
                    written, here, key, here.own_child(key), shown and shown.child(key), pairs
                )
                self.trail.pop()
        # A writer cannot repeat what it cannot see, so that stays.
        for key in shown.hidden_keys(self._visible) if shown and not self._inside_list else ():
            if key in built:
                raise StateError(f"there is no key {key!r:.60}", code="path_not_found")
            if here.own_child(key) is not ABSENT:
                built[key] = here.own_child(key)
        return built

    def _list(self, here: Merged, before: Merged | None, shown: View | None, pairs: bool | None) -> Any:
        metas, items = self.metas_written, []
        # The old items are gone, but the one in the same position still tells an echoed pair from a list.
        echoed = iter(shown.visible_keys(self._visible) if shown else ())
        was_inside, self._inside_list = self._inside_list, True
        for index, written in enumerate(here.value):
            position = next(echoed, None)
            old = shown.child(position) if shown and position is not None else None
            self.trail.append(index)
            items.append(self.build(written, here, index, ABSENT, old, pairs))
            self.trail.pop()
        self._inside_list = was_inside
        if (
            was_inside
            or shown is None
            or before is None
            or before.kind != "list"
            or metas != self.metas_written
        ):
            return items
        return self._keep_items(items, here, before)

    def _keep_items(self, items: list[Any], here: Merged, before: Merged) -> Any:
        """The same list again keeps its items and their ``$meta``. Any other keeps its secrets."""
        secrets: dict[str, list[Any]] = {}
        for index, old in before.children():
            if _holds_access(before.value[index]) and not old.is_hidden(self._visible):
                secrets.setdefault(self._fingerprint(old), []).append(before.value[index])
        for index, item in enumerate(items if secrets else ()):
            if repeated := secrets.get(self._fingerprint(here.place(index, item))):
                items[index] = repeated.pop(0)
        for index in before.hidden_keys(self._visible):
            items.insert(index, before.value[index])
        unchanged = len(items) == len(before.value) and all(
            same_value(here.place(index, items[index]), old) for index, old in before.children()
        )
        return before.value if unchanged else items

    def _fingerprint(self, view: View) -> str:
        return json.dumps(display(view, self._visible), sort_keys=True)


def _holds_access(node: Any) -> bool:
    if isinstance(node, dict):
        return "access" in meta_of(node) or any(_holds_access(node[key]) for key in node if key != META)
    return isinstance(node, list) and any(map(_holds_access, node))


def _is_marker(item: Any) -> bool:
    return item.get(ARRAY_META) is True if isinstance(item, dict) else bool(item == _EXTENSIBLE)
