"""The store's copies of cards, books and presets."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from ..assets.card import Card, dump_card, restore_card
from ..assets.lorebook import Lorebook, dump_lorebook, restore_lorebook
from ..assets.preset import Preset, dump_preset, restore_preset
from ..cache import Cache, cached_property
from ..errors import StoreError
from ..limits import MB
from ..lore import CompiledBook
from ..store import Database, assets
from ..store.codec import decode, encode
from ..store.sessions import SessionRow

Asset = TypeVar("Asset", Card, Lorebook, Preset)

_DUMP: dict[type, tuple[str, Callable[[Any], object]]] = {
    Card: ("card", dump_card),
    Lorebook: ("lorebook", dump_lorebook),
    Preset: ("preset", dump_preset),
}
RESTORE: dict[str, Callable[[Any], Any]] = {
    "card": restore_card,
    "lorebook": restore_lorebook,
    "preset": restore_preset,
}


class Shelved(Generic[Asset]):
    """An asset with what is compiled from it on first use, shared by every session."""

    def __init__(self, asset: Asset) -> None:
        self.asset: Asset = asset

    @cached_property
    def fields(self: "Shelved[Card]") -> Mapping[str, Any]:
        return self.asset.fields()

    @cached_property
    def book(self) -> Lorebook | None:
        asset: object = self.asset
        return asset if isinstance(asset, Lorebook) else getattr(asset, "lorebook", None)

    @cached_property
    def has_timed_lore(self) -> bool:
        return self.book is not None and any(entry.sticky or entry.cooldown for entry in self.book.entries)

    @cached_property
    def compiled(self) -> CompiledBook | None:
        return None if self.book is None else CompiledBook(self.book)


class Shelf:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._loaded: Cache[tuple[str, str], Shelved[Any]] = Cache(128 * MB)

    @cached_property
    def no_book(self) -> CompiledBook:
        return CompiledBook(Lorebook())

    def put(self, session: SessionRow, asset: Card | Lorebook | Preset) -> str:
        """Copy the asset into the store for this session, and give its hash."""
        kind, dump = _DUMP[type(asset)]
        body = encode(dump(asset))
        digest = hashlib.sha256(kind.encode() + body).hexdigest()
        assets.put(self._db, session.tenant, session.number, kind, digest, body)
        held: Any = asset
        self._loaded.fetch((session.tenant, digest), lambda: Shelved(held), _weight(body))
        return digest

    def get(self, tenant: str, kind: str, digest: str) -> Shelved[Any]:
        shelved = self._loaded.get((tenant, digest))
        if shelved is None:
            body = assets.get(self._db, tenant, digest)
            if body is None:
                raise StoreError(f"{self._db.name}: the {kind} {digest[:12]} is missing from the store")
            asset = RESTORE[kind](decode(body))
            shelved = self._loaded.put((tenant, digest), Shelved(asset), _weight(body))
        return shelved


def _weight(body: bytes) -> int:
    return len(body) + 32 * 1024
