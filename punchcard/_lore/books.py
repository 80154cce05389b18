"""A story's books and the patches on them, as the entries that one actor's scan works with."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Protocol, TypeVar

from .._access import NO_SECRETS, Access, Secrets, narrowest, secrets_in, to_access
from .._assets.lorebook.entry import patched_entry
from .._assets.lorebook.model import Entry, Lorebook
from .._base.cache import TOOLS, Cache, cached_property
from .._base.meter import Meter
from .._lang.js import has_ejs
from .._state import LorePatches
from .._state.patches import KEPT_ACCESS
from ..errors import AssetError, StateError, UsageError
from .index import LoreIndex, split_decorators

_OVERLAY_BYTES, _PATCHED_ENTRY_BYTES = 16_000, 8_000

Patches = LorePatches | None
# A book's number and a slot in it. Added entries have the number after the last book's.
Place = tuple[int, int]

Wanted = TypeVar("Wanted")

_ADDED = Lorebook(name="patches")


class LoreHost(Protocol):
    """One actor's view of one turn. Each text comes with the secrets that it was made from."""

    @property
    def actor(self) -> str: ...

    @property
    def char(self) -> str: ...

    @property
    def mode(self) -> str: ...

    @property
    def meter(self) -> Meter: ...

    @property
    def rng(self) -> Random: ...

    @property
    def budget(self) -> int:
        """The whole prompt's, in tokens."""

    @property
    def length(self) -> int:
        """How many messages on the path are not hidden."""

    @property
    def greeting(self) -> int | None:
        """The number of the card's greeting that opened the story, if that is known."""

    @property
    def expansions(self) -> dict[tuple[int, int], tuple[str, Secrets]]:
        """Empty at first. Holds each entry's expanded content, so that its macros run once in a render."""

    @property
    def card_budgets(self) -> bool:
        """Whether the ``token_budget`` of a card's own book counts. SillyTavern ignores it."""

    def rewrite(
        self, admitted: "Mapping[ScanEntry, tuple[str, Secrets]]"
    ) -> "Mapping[ScanEntry, tuple[str, Secrets]]":
        """The entries as they are printed."""

    def scan_messages(self) -> Iterator[tuple[str, str, Secrets]]:
        """The speaker and the text of what the actor may see, newest first."""

    def field(self, name: str) -> tuple[str, Secrets]:
        """A card field or the persona, with its macros expanded."""

    def expand(self, text: str, item: "ScanEntry") -> tuple[str, Secrets]:
        """The entry's content or key. What the macros write to variables has its secrets too."""

    def prepare_script(self, item: "ScanEntry") -> Callable[[], tuple[str, Secrets]]:
        """Runs the macros of an entry that holds EJS, and gives what runs the EJS."""

    def activated(self) -> "list[tuple[ScanEntry, bool, Secrets]]":
        """The entries that scripts have asked for since the last call, each with whether by force."""

    def injected(self) -> tuple[str, Secrets]:
        """What a card's scripts add to the text that is scanned."""

    def count(self, text: str) -> int: ...

    def may_see(self, access: Access, book: "LabelledBook") -> bool: ...

    def holds(self, condition: str, book: "LabelledBook") -> bool: ...

    def secrets_read(self, condition: str) -> Secrets: ...

    def tags(self) -> Sequence[str]: ...

    def similar(self, query: str, texts: Sequence[str]) -> Sequence[float] | None:
        """Each text's cosine with the query; ``None`` without a model."""


class CompiledBook:
    """Made once for a book's content, then shared by sessions and threads."""

    def __init__(self, book: Lorebook) -> None:
        self.book = book
        self.index = LoreIndex(book.entries)
        self.identity = object()
        """Stands for this book in a cache key, without keeping it alive."""
        self.overlays: Cache[Hashable, Overlay] = Cache(TOOLS)

    @cached_property
    def slots_by_name(self) -> dict[str, list[int]]:
        """An entry answers to its name and its comment, or without either to its id."""
        slots: dict[str, list[int]] = {}
        for slot, entry in enumerate(self.book.entries):
            for name in {entry.title, entry.comment} - {""}:
                slots.setdefault(name, []).append(slot)
        return slots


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
        self.index = LoreIndex(list(entries.values()))
        self.timed_slots = [
            slot for slot, entry in enumerate(entries.values()) if entry.sticky or entry.cooldown
        ]

    def _apply(self, patches: LorePatches, name: str, base: Entry | None) -> Entry | None:
        fields = _patched_fields(patches, name, base)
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


def _patched_fields(patches: LorePatches, name: str, base: Entry | None) -> dict[str, Any] | None:
    """Only a patch that names the access changes it."""
    fields = patches.apply(name, base.fields() if base else None)
    if fields is None:
        return None
    kept = [fields.pop(KEPT_ACCESS, None), base.extensions.get("access") if base else None]
    if any(kept) and not patches.names_access(name):
        try:
            access = narrowest(map(to_access, kept))
        except UsageError:
            access = Access("shared")
        extensions = fields.get("extensions")
        fields["extensions"] = {
            **(extensions if isinstance(extensions, dict) else {}),
            "access": access.to_json(),
        }
    return fields


def _overlay_for(books: Sequence[CompiledBook], patches: Patches, meter: Meter) -> Overlay:
    if not patches:
        return Overlay((), None)

    def build() -> Overlay:
        with meter.paused():
            return Overlay(books, patches)

    if not books:
        return build()
    overlays, key = books[0].overlays, (patches, *(book.identity for book in books))
    if (overlay := overlays.get(key)) is None:
        overlay = build()
        overlays.put(key, overlay, _OVERLAY_BYTES + _PATCHED_ENTRY_BYTES * len(overlay.places))
    return overlay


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
        base = bases.get(name)
        fields = _patched_fields(patches, name, base)
        try:
            repairs = patched_entry(base, fields, name)[1] if fields else ()
        except AssetError as error:
            raise StateError(error.cause, code="invalid_value", path=error.field) from None
        if repairs:
            cause = repairs[0].removesuffix(", so the default is used")
            raise StateError(cause, code="invalid_value", path=f"lore.{name}")


def entry_accesses(books: Sequence[Lorebook], patches: LorePatches, name: str) -> Iterator[object]:
    """The ``access`` of each entry of that name, after its patches."""
    named: list[Entry | None] = [
        each for book in books for each in book.entries if name in (each.title, each.comment)
    ]
    for base in named or [None]:
        fields = _patched_fields(patches, name, base)
        if entry := base if fields is None else patched_entry(base, fields, name)[0]:
            yield entry.extensions.get("access")


def entry_fields(books: Sequence[Lorebook], name: str) -> Mapping[str, Any] | None:
    """What a patch below ``lore.<name>`` is laid over."""
    named = (each for book in books for each in book.entries if name and name in (each.title, each.comment))
    return next((entry.fields() for entry in named), None)


@dataclass(frozen=True, slots=True, eq=False)
class LabelledBook:
    """A book as one session has it. ``label`` is its name, told apart from that of any earlier book."""

    book: Lorebook
    label: str
    is_cards: bool


class ScanEntry:
    """One entry during one scan. ``secrets`` are its own access and, once it fires, its cause's."""

    __slots__ = ("body", "decorator", "entry", "index", "owner", "place", "secrets")

    def __init__(self, entry: Entry, index: LoreIndex, owner: LabelledBook, place: Place) -> None:
        self.entry, self.index, self.owner, self.place = entry, index, owner, place
        self.decorator, self.body = split_decorators(entry.content)
        self.secrets = secrets_in(entry.extensions["access"]) if "access" in entry.extensions else NO_SECRETS

    @property
    def timer_key(self) -> str:
        return f"{self.owner.label}.{self.entry.uid}"

    def expanded(self, host: LoreHost) -> tuple[str, Secrets]:
        content = host.expansions.get(self.place)
        if content is None and self.index.has_scripts and has_ejs(self.body):
            content = host.expansions[self.place] = host.prepare_script(self)()
        elif content is None:
            content = host.expansions[self.place] = host.expand(self.body, self)
        return content[0], content[1] | self.secrets


class BookSet:
    """One index for each book, and a last one for the entries that patches changed or added."""

    def __init__(self, books: Sequence[tuple[CompiledBook, bool]], patches: Patches, host: LoreHost) -> None:
        self._host = host
        self._books = [book for book, _ in books]
        self._overlay = _overlay_for(self._books, patches, host.meter)
        self.warnings = self._overlay.warnings
        self.indexes = [book.index for book in self._books]
        listed = [(book.book, is_cards) for book, is_cards in books]
        if self._overlay.places:
            self.indexes.append(self._overlay.index)
            listed.append((_ADDED, False))
        self.labelled = label_books(listed)
        self._items: dict[tuple[int, int], ScanEntry | None] = {}

    def item(self, book_number: int, slot: int) -> ScanEntry | None:
        """``None`` for an entry that a patch replaced, or that the actor may not see."""
        key = (book_number, slot)
        if key not in self._items:
            self._items[key] = self._make(book_number, slot)
        return self._items[key]

    def asked_for(self, table: Callable[[LoreIndex], Mapping[Wanted, list[int]]]) -> set[Wanted]:
        """The keys of an index's table that belong to some entry that the actor may see."""
        return {
            wanted
            for book_number, index in enumerate(self.indexes)
            for wanted, slots in table(index).items()
            if any(self.item(book_number, slot) for slot in slots)
        }

    def named(self, name: str) -> Iterator[ScanEntry]:
        places = [
            (number, slot)
            for number, book in enumerate(self._books)
            for slot in book.slots_by_name.get(name, ())
        ]
        if name in self._overlay.added:
            places.append(self._overlay.added[name])
        return filter(None, map(self._at, places))

    def same_as(self, other: ScanEntry) -> ScanEntry | None:
        """The one object that this scan knows the entry by."""
        slot = self._overlay.slots.get(other.place)
        return self.item(*other.place) if slot is None else self.item(len(self._books), slot)

    def timed(self, key: str) -> ScanEntry | None:
        for book_number, (owner, book) in enumerate(zip(self.labelled, self._books, strict=False)):
            if key.startswith(f"{owner.label}."):
                slot = book.index.timed.get(key[len(owner.label) + 1 :])
                if slot is not None and (item := self.item(book_number, slot)):
                    return item
        patched = (self.item(len(self._books), slot) for slot in self._overlay.timed_slots)
        return next((item for item in patched if item and item.timer_key == key), None)

    def __iter__(self) -> Iterator[ScanEntry]:
        """Every entry that the actor may see, in the order of the books."""
        for number, book in enumerate(self._books):
            yield from filter(None, (self._at((number, slot)) for slot in range(len(book.book.entries))))
        yield from filter(None, map(self._at, self._overlay.added.values()))

    def _at(self, place: Place) -> ScanEntry | None:
        slot = self._overlay.slots.get(place)
        book_number, slot = place if slot is None else (len(self._books), slot)
        return self._items.get((book_number, slot)) or self._make(book_number, slot)

    def _make(self, book_number: int, slot: int) -> ScanEntry | None:
        if book_number == len(self._books):
            place = self._overlay.places[slot]
        elif (place := (book_number, slot)) in self._overlay.replaced:
            return None
        index = self.indexes[book_number]
        entry = index.entries[slot]
        access = entry.extensions.get("access")
        if access is not None and not self._host.may_see(to_access(access), self.labelled[place[0]]):
            return None
        return ScanEntry(entry, index, self.labelled[place[0]], place)


def label_books(books: Sequence[tuple[Lorebook, bool]]) -> list[LabelledBook]:
    labelled, seen = [], dict[str, int]()
    for book, is_cards in books:
        name = book.name or ("card" if is_cards else "lorebook")
        seen[name] = seen.get(name, 0) + 1
        labelled.append(LabelledBook(book, name if seen[name] == 1 else f"{name} ({seen[name]})", is_cards))
    return labelled
