"""All that holds at one turn: its state, and the cards, books, preset and people in use."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from .._access import GLOBAL, HOST, NARRATOR, Access, narrowest_json, to_access
from .._assets.card.helper_scripts import HelperScript, helper_scripts, initvar_of
from .._assets.card.model import Card, default_variables, dump_card, restore_card
from .._assets.lorebook.model import Lorebook, dump_lorebook, restore_lorebook
from .._assets.preset.model import Preset, dump_preset, restore_preset
from .._base.cache import ASSETS, Cache, cached_property
from .._base.json import decode, encode
from .._lore import CompiledBook, entry_fields
from .._state import Dialect, Scope, StoryData, replay_all
from ..errors import NotFoundError, StoreError
from ..limits import Limits
from .everywhere import AFTER
from .record import Record, Step
from .sql import Database
from .sql.assets import get_asset, put_asset
from .sql.sessions import SessionRow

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


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Never changed once made, so neighbouring turns share nearly all of it."""

    data: StoryData
    # Those that everyone may know.
    variables: Mapping[str, Any]
    timers: Any
    # "cards", "books" and "preset" (content hashes), "user", "note", and "away" (name to boolean);
    # and "dialect", which is fixed when a story is made, and absent from those of the first release.
    config: Mapping[str, Any]
    # How many messages of the history have each access but the global one, so that counting walks nothing.
    secrets: Mapping[Access, int]
    # By name, the secret writes since its last public one: oldest first, and one for each access.
    secret_variables: Mapping[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict)

    def after(self, data: StoryData, steps: Sequence[Step]) -> "Snapshot":
        variables, timers, config, secrets = self.variables, self.timers, self.config, self.secrets
        if any(step.variables or step.unset for step in steps):
            variables = dict(variables)
            for step in steps:
                for name in step.unset or ():
                    variables.pop(name, None)
                variables.update(step.variables or {})
        covering = self.secret_variables
        for step in steps:
            if step.secret_variables or (covering and (step.variables or step.unset)):
                covering = _covering(covering, step)
            if step.access is not GLOBAL and not step.hidden:
                secrets = {**secrets, step.access: secrets.get(step.access, 0) + 1}
            if step.timers is not None:
                timers = step.timers
            if step.config:
                # Name by name, so that deleting one character's exit leaves the others' as they were.
                away = {**config.get("away", {}), **step.config.get("away", {})}
                after = {**config.get(AFTER, {}), **step.config.get(AFTER, {})}
                config = {**config, **step.config, "away": away, **({AFTER: after} if after else {})}
        return Snapshot(data, variables, timers, config, secrets, covering)

    def replay(self, records: Sequence[Record]) -> "Snapshot":
        logs = [
            (record.result.get("oplog", []), record.result.get("patchlog", []))
            for record in records
            if "oplog" in record.result or "patchlog" in record.result
        ]
        return self.after(
            replay_all(self.data, logs) if logs else self.data, [record.step for record in records]
        )

    def to_bytes(self) -> bytes:
        return encode(
            {
                "tree": self.data.tree,
                "patches": self.data.patches,
                "variables": self.variables,
                "timers": self.timers,
                "config": self.config,
                "secrets": [(access.to_json(), count) for access, count in self.secrets.items()],
                **({"secret_variables": self.secret_variables} if self.secret_variables else {}),
            }
        )

    @classmethod
    def from_bytes(cls, body: bytes, count_secrets: Callable[[], Mapping[Access, int]]) -> "Snapshot":
        """``count_secrets`` is for the keyframes of store 0001, which do not hold that count."""
        fields = decode(body)
        secrets = (
            {to_access(each): n for each, n in fields["secrets"]} if "secrets" in fields else count_secrets()
        )
        data = StoryData(fields["tree"], fields["patches"])
        covering = fields.get("secret_variables", {})
        return cls(data, fields["variables"], fields["timers"], fields["config"], secrets, covering)

    @classmethod
    def of_root(cls, root: Record) -> "Snapshot":
        data = StoryData(root.result["tree"], root.result["patches"])
        return cls(data, {}, {}, {}, {}).after(data, [root.step])


def _covering(earlier: Mapping[str, Sequence[Any]], step: Step) -> dict[str, Sequence[Any]]:
    public = {*(step.variables or ()), *(step.unset or ())}
    writes = {name: each for name, each in earlier.items() if name not in public}
    for write in step.secret_variables or ():
        others = [each for each in writes.get(write["name"], ()) if each["access"] != write["access"]]
        writes[write["name"]] = [*others, write]
    return writes


class CachedAsset(Generic[Asset]):
    """An asset with what is compiled from it on first use, shared by every session."""

    def __init__(self, asset: Asset) -> None:
        self.asset: Asset = asset

    @cached_property
    def fields(self: "CachedAsset[Card]") -> Mapping[str, Any]:
        return self.asset.fields()

    @cached_property
    def helper_scripts(self: "CachedAsset[Card]") -> list[HelperScript]:
        return helper_scripts(self.asset.extensions)

    @cached_property
    def book(self) -> Lorebook | None:
        asset: object = self.asset
        return asset if isinstance(asset, Lorebook) else getattr(asset, "lorebook", None)

    @cached_property
    def texts(self) -> frozenset[tuple[tuple[str, ...], str]]:
        """The keys and content of each entry, by which a book is known in any format."""
        return frozenset((entry.keys, entry.content) for entry in (self.book.entries if self.book else ()))

    @cached_property
    def has_timed_lore(self) -> bool:
        return self.book is not None and any(entry.sticky or entry.cooldown for entry in self.book.entries)

    @cached_property
    def compiled(self) -> CompiledBook | None:
        return None if self.book is None else CompiledBook(self.book)


class AssetCache:
    """The store's copies of cards, books and presets, by the hash of their content."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._loaded: Cache[tuple[str, str], CachedAsset[Any]] = Cache(ASSETS)

    @cached_property
    def no_book(self) -> CompiledBook:
        return CompiledBook(Lorebook())

    def put(self, session: SessionRow, asset: Card | Lorebook | Preset) -> str:
        """Copy the asset into the store for this session, and give its hash."""
        kind, dump = _DUMP[type(asset)]
        body = encode(dump(asset))
        digest = hashlib.sha256(kind.encode() + body).hexdigest()
        put_asset(self._db, session.tenant, session.number, kind, digest, body)
        held: Any = asset
        self._loaded.fetch((session.tenant, digest), lambda: CachedAsset(held), _weight(body))
        return digest

    def get(self, tenant: str, kind: str, digest: str) -> CachedAsset[Any]:
        cached = self._loaded.get((tenant, digest))
        if cached is None:
            body = get_asset(self._db, tenant, digest)
            if body is None:
                raise StoreError(f"{self._db.name}: the {kind} {digest[:12]} is missing from the store")
            asset = RESTORE[kind](decode(body))
            cached = self._loaded.put((tenant, digest), CachedAsset(asset), _weight(body))
        return cached


def _weight(body: bytes) -> int:
    """With what is compiled from it."""
    return 4 * len(body) + 32 * 1024


class Setup:
    """A snapshot's ``config`` with its assets, each read from the store when it is first needed."""

    def __init__(self, config: Mapping[str, Any], assets: AssetCache, tenant: str, limits: Limits) -> None:
        self.config = config
        self.user: str = config["user"]["name"]
        self.persona: str = config["user"]["description"]
        self.note: Mapping[str, Any] = config["note"]
        self.absent = [name for name, is_away in config["away"].items() if is_away]
        self.dialect: Dialect = config.get("dialect", "plain")
        self._assets = assets
        self._tenant = tenant
        self._limits = limits

    @cached_property
    def cards(self) -> dict[str, Card]:
        return {cached.asset.name: cached.asset for cached in self._cards}

    @cached_property
    def former_names(self) -> tuple[str, ...]:
        """The user's. A card's name is never one, or its secrets would change hands."""
        return tuple(name for name in self.config["user"].get("formerly", ()) if name not in self.cards)

    @cached_property
    def default_variables(self) -> dict[str, dict[str, str]]:
        return {name: default_variables(card) for name, card in self.cards.items()}

    @cached_property
    def preset(self) -> Preset:
        preset: Preset = self._assets.get(self._tenant, "preset", self.config["preset"]).asset
        return preset

    @property
    def lorebooks(self) -> list[Lorebook]:
        """The cards' own, then the others."""
        books = [cached.book for cached in self._cards] + [cached.book for cached in self._books]
        return [book for book in books if book is not None]

    @property
    def attached_books(self) -> list[Lorebook]:
        return [cached.asset for cached in self._books]

    @property
    def first(self) -> str:
        return next(iter(self.cards))

    @property
    def present(self) -> list[str]:
        """The cards in the scene."""
        return [name for name in self.cards if name not in self.absent]

    @property
    def has_timed_lore(self) -> bool:
        return any(cached.has_timed_lore for cached in self._cards) or any(
            cached.has_timed_lore for cached in self._books
        )

    def actor(self, name: str | None) -> str:
        if name is None:
            return self.first
        if name in (self.user, NARRATOR, HOST) or (isinstance(name, str) and name in self.cards):
            return name
        raise NotFoundError(
            f"no actor is named {name!r}; this story has {', '.join([*self.cards, self.user])}"
        )

    def card_of(self, actor: str) -> str:
        """The card that ``character`` and ``{{char}}`` mean: the actor's own, or else the first."""
        return actor if actor in self.cards else self.first

    def char(self, actor: str) -> str:
        card = self.cards[self.card_of(actor)]
        return card.nickname or card.name

    @cached_property
    def helper_scripts(self) -> dict[str, list[HelperScript]]:
        """By card, for those that have any."""
        return {cached.asset.name: cached.helper_scripts for cached in self._cards if cached.helper_scripts}

    def scene_access(self, speaker: str) -> Access:
        """Who hears a message that does not say."""
        if not self.absent:
            return GLOBAL
        everyone = [*self.cards, self.user]
        return Access(
            "shared", tuple(name for name in everyone if name not in self.absent or name == speaker)
        )

    def books(self, actor: str) -> list[tuple[CompiledBook, bool]]:
        """Each with whether it is the card's own. No actor reads another card's book."""
        cards = [cached for cached in self._cards if actor in (HOST, cached.asset.name)]
        # The user and the narrator have no card; with one in the story, its book is the world's.
        own = self._cards if len(self._cards) == 1 else cards
        files = [self._book_files.get(cached, cached) for cached in own]
        sources = [(cached, True) for cached in dict.fromkeys(files)]
        sources += [(cached, False) for cached in self._books if cached not in files]
        books = [(cached.compiled, is_own) for cached, is_own in sources if cached.compiled is not None]
        # Entries that patches add need a book to be kept with.
        return books or [(self._assets.no_book, False)]

    def scope(self, speaker: str, visible: Callable[[Mapping[str, Any]], bool] | None = None) -> Scope:
        return Scope(
            cards=self._fields,
            speaker=speaker,
            user=self.user,
            note=self.note,
            lore_entry=self._lore_entry,
            visible=visible,
            check_access=_check_access,
            narrowest=narrowest_json,
            limits=self._limits,
            dialect=self.dialect,
            initvar=self._initvar,
        )

    @cached_property
    def _cards(self) -> list[CachedAsset[Card]]:
        return [self._assets.get(self._tenant, "card", digest) for digest in self.config["cards"]]

    @cached_property
    def _books(self) -> list[CachedAsset[Lorebook]]:
        return [self._assets.get(self._tenant, "lorebook", digest) for digest in self.config["books"]]

    @cached_property
    def _book_files(self) -> dict[CachedAsset[Any], CachedAsset[Any]]:
        """For a card whose book is attached as well, that file, which is read in the book's place."""
        return {card: book for card in self._cards for book in self._books[::-1] if _is_book_of(card, book)}

    @cached_property
    def _fields(self) -> dict[str, Mapping[str, Any]]:
        return {cached.asset.name: cached.fields for cached in self._cards}

    def _initvar(self, card: str) -> list[str]:
        """A card that has none was published beside its book."""
        attached = (entry for book in self.attached_books for entry in initvar_of(book))
        return [entry.content for entry in initvar_of(self.cards[card].lorebook) or attached]

    def _lore_entry(self, name: str) -> Mapping[str, Any] | None:
        return entry_fields(self.lorebooks, name)


def _is_book_of(card: CachedAsset[Card], attached: CachedAsset[Lorebook]) -> bool:
    """Whether the file is the card's book, perhaps edited since. A name alone may be a coincidence."""
    own, file = card.asset.lorebook, attached.asset
    if own is None or not own.entries:
        return False
    is_linked = bool(file.name) and card.asset.extensions.get("world") == file.name
    is_namesake = bool(file.name) and own.name == file.name
    if card.texts == attached.texts or (is_linked and is_namesake):
        return True
    if not (is_linked or is_namesake) or card.texts.isdisjoint(attached.texts):
        return False
    return is_linked or {entry.uid for entry in own.entries} <= {entry.uid for entry in file.entries}


def _check_access(value: object) -> None:
    to_access(value)
