"""A lorebook made ready for scanning."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

from ..assets.lorebook import Lorebook
from ..cache import Cache, cached_property
from .index import Index

if TYPE_CHECKING:
    from .patched import Overlay

_OVERLAYS = 32


class CompiledBook:
    """Made once for a book's content, then shared by sessions and threads."""

    def __init__(self, book: Lorebook) -> None:
        self.book = book
        self.index = Index(book.entries)
        self.identity = object()
        """Stands for this book in a cache key, without keeping it alive."""
        self.overlays: Cache[Hashable, Overlay] = Cache(_OVERLAYS)

    @cached_property
    def slots_by_name(self) -> dict[str, list[int]]:
        """An entry answers to its name and its comment, or without either to its id."""
        slots: dict[str, list[int]] = {}
        for slot, entry in enumerate(self.book.entries):
            for name in {entry.title, entry.comment} - {""}:
                slots.setdefault(name, []).append(slot)
        return slots
