"""Entries by name, with no scan."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..assets.lorebook import Lorebook
from .book import CompiledBook
from .host import LoreHost
from .patched import Patches, entries_named
from .result import ActiveEntry
from .shelves import Shelves


def find_entry(
    books: Sequence[tuple[CompiledBook, bool]], patches: Patches, name: str, host: LoreHost
) -> ActiveEntry | None:
    """The first entry of that name that the actor may see, active or not."""
    item = next(Shelves(books, patches, host).named(name), None)
    return ActiveEntry(item, item.expanded(host)) if item else None


def entry_fields(books: Sequence[Lorebook], name: str) -> Mapping[str, Any] | None:
    """What a patch below ``lore.<name>`` is laid over."""
    return next((entry.fields() for entry in entries_named(books, name)), None)
