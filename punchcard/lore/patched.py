"""The entries that a story's patches changed or added, compiled apart from the books."""

from collections.abc import Iterator, Sequence

from ..assets.lorebook import Entry, Lorebook
from ..assets.lorebook_entry import patched_entry
from ..errors import AssetError, StateError
from ..meter import Meter
from ..state import LorePatches
from .book import CompiledBook
from .index import Index

Patches = LorePatches | None
# A book's number and a slot in it. Added entries have the number after the last book's.
Place = tuple[int, int]


class Overlay:
    def __init__(self, books: Sequence[CompiledBook], patches: Patches) -> None:
        self.replaced: set[Place] = set()
        self.added: dict[str, Place] = {}
        self.warnings: list[str] = []
        entries: dict[Place, Entry] = {}
        for name in patches.names() if patches else ():
            bases: dict[Place, Entry | None] = {
                (number, slot): entries.get((number, slot), book.book.entries[slot])
                for number, book in enumerate(books)
                for slot in book.slots_by_name.get(name, ())
            }
            self.replaced.update(bases)
            for place, base in (bases or {(len(books), len(self.added)): None}).items():
                entries.pop(place, None)
                if patches and (entry := self._apply(patches, name, base)):
                    entries[place] = entry
                    if base is None:
                        self.added[name] = place
        self.places = list(entries)
        self.slots = {place: slot for slot, place in enumerate(entries)}
        self.index = Index(list(entries.values()))
        self.timed_slots = [
            slot for slot, entry in enumerate(entries.values()) if entry.sticky or entry.cooldown
        ]

    def _apply(self, patches: LorePatches, name: str, base: Entry | None) -> Entry | None:
        fields = patches.apply(name, base.fields() if base else None)
        if fields is None:
            return None
        try:
            entry, repairs = patched_entry(base, fields, name)
        except AssetError as error:
            self.warnings.append(f"a patched lore entry is left out: {error}")
            return None
        if "access" not in entry.extensions:
            self.warnings += repairs
            if base is None and "content" not in fields and not entry.content:
                self.warnings.append(f"the patch on lore.{name} names no entry, and adds one with no content")
        return entry


def overlay_for(books: Sequence[CompiledBook], patches: Patches, meter: Meter) -> Overlay:
    if not patches:
        return Overlay((), None)

    def build() -> Overlay:
        with meter.paused():
            return Overlay(books, patches)

    return books[0].overlays.fetch((patches, *(book.identity for book in books)), build) if books else build()


def check_patches(books: Sequence[Lorebook], patches: Patches) -> None:
    """Raise a ``StateError`` if the patches make an entry that cannot be read."""
    if not patches:
        return
    wanted = set(patches.names())
    bases: dict[str, Entry] = {}
    for book in books:
        for entry in book.entries:
            for name in wanted.intersection((entry.title, entry.comment)):
                bases.setdefault(name, entry)
    for name in sorted(wanted):
        _check(patches, name, bases.get(name))


def entries_named(books: Sequence[Lorebook], name: str) -> Iterator[Entry]:
    return (
        entry for book in books for entry in book.entries if name and name in (entry.title, entry.comment)
    )


def _check(patches: LorePatches, name: str, base: Entry | None) -> None:
    fields = patches.apply(name, base.fields() if base else None)
    try:
        repairs = patched_entry(base, fields, name)[1] if fields else ()
    except AssetError as error:
        raise StateError(error.cause, code="invalid_value", path=error.field) from None
    if repairs:
        cause = repairs[0].removesuffix(", so the default is used")
        raise StateError(cause, code="invalid_value", path=f"lore.{name}")
