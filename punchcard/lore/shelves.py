"""A session's books and patches, as the entries that one actor's scan works with."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ..access import to_access
from ..assets.lorebook import Entry, Lorebook
from .book import CompiledBook
from .decorators import split_decorators
from .host import LoreHost
from .index import Index
from .patched import Patches, Place, overlay_for

Wish = TypeVar("Wish")

_ADDED = Lorebook(name="patches")


@dataclass(frozen=True, slots=True, eq=False)
class Volume:
    """A book as one session has it. ``label`` is its name, told apart from that of any earlier book."""

    book: Lorebook
    label: str
    is_cards: bool


class Item:
    """One entry during one scan."""

    __slots__ = ("body", "decorator", "entry", "index", "place", "volume")

    def __init__(self, entry: Entry, index: Index, volume: Volume, place: Place) -> None:
        self.entry, self.index, self.volume, self.place = entry, index, volume, place
        self.decorator, self.body = split_decorators(entry.content)

    @property
    def timer_key(self) -> str:
        return f"{self.volume.label}.{self.entry.uid}"

    def expanded(self, host: LoreHost) -> str:
        content = host.expansions.get(self.place)
        if content is None:
            access = self.entry.extensions.get("access")
            secret = access is not None and to_access(access).scope in ("shared", "private")
            content = host.expansions[self.place] = host.expand(self.body, secret=secret)
        return content


class Shelves:
    """One index for each book, and a last one for the entries that patches changed or added."""

    def __init__(self, books: Sequence[tuple[CompiledBook, bool]], patches: Patches, host: LoreHost) -> None:
        self._host = host
        self._books = [book for book, _ in books]
        self._overlay = overlay_for(self._books, patches, host.meter)
        self.warnings = self._overlay.warnings
        self.indexes = [book.index for book in self._books]
        shelved = [(book.book, is_cards) for book, is_cards in books]
        if self._overlay.places:
            self.indexes.append(self._overlay.index)
            shelved.append((_ADDED, False))
        self.volumes = volumes_of(shelved)
        self._items: dict[tuple[int, int], Item | None] = {}

    def item(self, shelf: int, slot: int) -> Item | None:
        """``None`` for an entry that a patch replaced, or that the actor may not see."""
        key = (shelf, slot)
        if key not in self._items:
            self._items[key] = self._make(shelf, slot)
        return self._items[key]

    def asked_for(self, table: Callable[[Index], Mapping[Wish, list[int]]]) -> set[Wish]:
        """The keys of an index's table that belong to some entry that the actor may see."""
        return {
            wish
            for shelf, index in enumerate(self.indexes)
            for wish, slots in table(index).items()
            if any(self.item(shelf, slot) for slot in slots)
        }

    def named(self, name: str) -> Iterator[Item]:
        places = [
            (number, slot)
            for number, book in enumerate(self._books)
            for slot in book.slots_by_name.get(name, ())
        ]
        if name in self._overlay.added:
            places.append(self._overlay.added[name])
        return filter(None, map(self._at, places))

    def timed(self, key: str) -> Item | None:
        for shelf, (volume, book) in enumerate(zip(self.volumes, self._books, strict=False)):
            if key.startswith(f"{volume.label}."):
                slot = book.index.timed.get(key[len(volume.label) + 1 :])
                if slot is not None and (item := self.item(shelf, slot)):
                    return item
        patched = (self.item(len(self._books), slot) for slot in self._overlay.timed_slots)
        return next((item for item in patched if item and item.timer_key == key), None)

    def __iter__(self) -> Iterator[Item]:
        """Every entry that the actor may see, in the order of the books."""
        for number, book in enumerate(self._books):
            yield from filter(None, (self._at((number, slot)) for slot in range(len(book.book.entries))))
        yield from filter(None, map(self._at, self._overlay.added.values()))

    def _at(self, place: Place) -> Item | None:
        slot = self._overlay.slots.get(place)
        shelf, slot = place if slot is None else (len(self._books), slot)
        return self._items.get((shelf, slot)) or self._make(shelf, slot)

    def _make(self, shelf: int, slot: int) -> Item | None:
        if shelf == len(self._books):
            place = self._overlay.places[slot]
        elif (place := (shelf, slot)) in self._overlay.replaced:
            return None
        index = self.indexes[shelf]
        entry = index.entries[slot]
        access = entry.extensions.get("access")
        if access is not None and not self._host.may_see(to_access(access)):
            return None
        return Item(entry, index, self.volumes[place[0]], place)


def volumes_of(books: Sequence[tuple[Lorebook, bool]]) -> list[Volume]:
    volumes, seen = [], dict[str, int]()
    for book, is_cards in books:
        name = book.name or ("card" if is_cards else "lorebook")
        seen[name] = seen.get(name, 0) + 1
        volumes.append(Volume(book, name if seen[name] == 1 else f"{name} ({seen[name]})", is_cards))
    return volumes
