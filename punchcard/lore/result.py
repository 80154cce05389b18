"""What a scan gives: the active entries, and their texts by position."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar

from ..assets.lorebook_model import POSITIONS, ROLES
from ..cache import cached_property
from ..sandbox import Exposed
from .decisions import LoreDecision
from .shelves import Item
from .timers import Stored


class ActiveEntry(Exposed):
    """An entry with its macros expanded. It prints as its content."""

    __slots__ = ("_content", "_item")
    template_names: ClassVar[frozenset[str]] = frozenset(
        {"book", "uid", "name", "comment", "content", "enabled", "constant", "keys"}
        | {"order", "position", "depth", "role", "outlet_name"}
    )

    def __init__(self, item: Item, content: str) -> None:
        self._item, self._content = item, content

    book = property(lambda self: self._item.volume.label)
    name = property(lambda self: self._item.entry.title)
    content = property(lambda self: self._content)

    def __getattr__(self, name: str) -> Any:
        if name not in self.template_names:
            raise AttributeError(name)
        return getattr(self._item.entry, name)

    def __str__(self) -> str:
        return self._content

    def __repr__(self) -> str:
        return f"<lore entry {self.name!r} of {self.book!r}>"


@dataclass(frozen=True, slots=True)
class DepthText(Exposed):
    """The lore for one role, ``depth`` messages before the end of the chat."""

    template_names: ClassVar[frozenset[str]] = frozenset({"depth", "role", "text"})

    depth: int
    role: str
    text: str


class Scan:
    """``timers`` is the value to store with the reply."""

    def __init__(
        self,
        admitted: Mapping[Item, str],
        timers: Stored,
        decisions: Sequence[LoreDecision],
        warnings: Sequence[str],
    ) -> None:
        self.timers, self.decisions, self.warnings = timers, decisions, tuple(warnings)
        items = list(admitted)[::-1]
        items.sort(key=attrgetter("entry.order"))
        self._items, self._contents = items, admitted
        texts: dict[str, list[str]] = {position: [] for position in POSITIONS}
        depths: dict[tuple[int, str], list[str]] = {}
        outlets: dict[str, list[str]] = {}
        for item in items:
            entry, content = item.entry, admitted[item]
            if not content:
                continue
            if entry.position == "at_depth":
                depths.setdefault((entry.depth, entry.role), []).append(content)
            elif entry.position == "outlet" and entry.outlet_name:
                outlets.setdefault(entry.outlet_name, []).append(content)
            else:
                texts[entry.position].append(content)
        self.before, self.after = "\n".join(texts["before"]), "\n".join(texts["after"])
        self.note_top, self.note_bottom = tuple(texts["note_top"]), tuple(texts["note_bottom"])
        self.examples_top, self.examples_bottom = (
            tuple(texts["examples_top"]),
            tuple(texts["examples_bottom"]),
        )
        self.outlets = {name: "\n".join(reversed(parts)) for name, parts in outlets.items()}
        self.at_depth = tuple(
            DepthText(depth, role, "\n".join(depths[depth, role]))
            for depth, role in sorted(depths, key=lambda spot: (-spot[0], ROLES.index(spot[1])))
        )

    @cached_property
    def active(self) -> tuple[ActiveEntry, ...]:
        """In the order of printing: rising ``order``, and on a tie the later admitted first."""
        return tuple([ActiveEntry(item, self._contents[item]) for item in self._items])
