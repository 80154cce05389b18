"""Starts a story: its assets and people, its root turn and its greetings."""

import logging
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from .._access import GLOBAL, to_access
from .._assets.card.helper_scripts import dialect_of, initvar_of
from .._assets.card.model import Card, card_dialect, card_warnings
from .._assets.library import AssetSource
from .._assets.lorebook.model import Entry, Lorebook
from .._assets.preset.model import Preset
from .._assets.preset.reader import PresetSource, read_preset
from .._base.json import is_too_long, plain_json
from .._base.message import ROLES, Message
from .._base.meter import Meter, WriteAllowance
from .._lang.js import has_ejs
from .._memory.repository import TENANT_SESSION
from .._state import NO_PATCHES, Dialect, InitVar, StoryData, display, entity_node, initial_state
from .._state.tree import bytes_of
from .._story import Record, Setup, Step, Timeline, Viewpoint
from .._story.everywhere import Everywhere
from .._story.sql import sessions
from ..errors import AssetError, NotFoundError, UsageError
from .commit import Commit, check_name, committing, run_patch
from .engine import Engine

CardSource = AssetSource | Card
Cards = CardSource | Sequence[CardSource]
Lorebooks = AssetSource | Lorebook | Sequence[AssetSource | Lorebook]
User = str | Mapping[str, Any]
Note = str | Mapping[str, Any]

_Asset = TypeVar("_Asset", Card, Lorebook, Preset)

_log = logging.getLogger("punchcard")
_NO_NOTE = {"text": "", "depth": 4, "role": "system"}

_PLAIN_NAME = re.compile(r"[\w -]+")


@dataclass(frozen=True)
class SetupChange:
    """Read and checked before any transaction opens. ``None`` means unchanged."""

    cards: list[Card] | None
    lorebooks: list[Lorebook] | None
    preset: Preset | None
    user: dict[str, Any] | None
    note: dict[str, Any] | None

    @classmethod
    def read(
        cls,
        engine: Engine,
        *,
        cards: Cards | None = None,
        lorebooks: Lorebooks | None = None,
        preset: PresetSource | None = None,
        user: User | None = None,
        note: Note | None = None,
    ) -> "SetupChange":
        library = engine.library
        library.limits.check("message_bytes", bytes_of(user), "the size of the user in bytes")
        library.limits.check("message_bytes", bytes_of(note), "the size of the note in bytes")
        return cls(
            None if cards is None else _cards(cards, engine),
            None
            if lorebooks is None
            else [_log_warnings(library.lorebook(x), x, engine) for x in _listed(lorebooks)],
            None if preset is None else _log_warnings(read_preset(preset, library), preset, engine),
            None if user is None else _user(user),
            None if note is None else _note(note),
        )

    def store_assets(self, timeline: Timeline) -> dict[str, Any]:
        """Copy the assets into the store, and give the keys of ``config`` that change."""

        def put(asset: Card | Lorebook | Preset) -> str:
            return timeline.store.assets.put(timeline.row, asset)

        config = {
            "cards": None if self.cards is None else [put(card) for card in self.cards],
            "books": None if self.lorebooks is None else list(dict.fromkeys(map(put, self.lorebooks))),
            "preset": None if self.preset is None else put(self.preset),
            "user": self.user,
            "note": self.note,
        }
        return {key: value for key, value in config.items() if value is not None}


def _log_warnings(asset: _Asset, source: object, engine: Engine) -> _Asset:
    """A caller who did not load the asset has no other way to see its warnings."""
    if asset is not source and asset.warnings:
        scripts = not engine.scripts.obstacle
        for warning in card_warnings(asset, scripts=scripts) if isinstance(asset, Card) else asset.warnings:
            _log.warning("%s: %s", asset.name or type(asset).__name__.lower(), warning)
    return asset


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _cards(sources: Cards, engine: Engine) -> list[Card]:
    cards = [_log_warnings(engine.library.card(source), source, engine) for source in _listed(sources)]
    if not cards:
        raise UsageError("a story needs at least one card")
    seen: set[str] = set()
    for card in cards:
        if card.name in seen:
            raise AssetError(f"two cards are named {card.name!r}; rename one", field="name")
        if "\0" in card.name:
            raise AssetError("holds a NUL character", field="name")
        seen.add(card.name)
    return cards


def _user(user: object) -> dict[str, Any]:
    fields = user if isinstance(user, Mapping) else {"name": user}
    description = fields.get("description") or ""
    formerly: Any = fields.get("formerly") or []
    is_sound = isinstance(description, str) and isinstance(formerly, list | tuple)
    if set(fields) - {"name", "description", "formerly"} or not is_sound:
        raise UsageError('user: give a name, or {"name": ..., "description": ..., "formerly": [...]}')
    earlier = {"formerly": [check_name(name, "user") for name in formerly]} if formerly else {}
    return {"name": check_name(fields.get("name", "User"), "user"), "description": description, **earlier}


def _note(note: object) -> dict[str, Any]:
    given = note if isinstance(note, Mapping) else {"text": note}
    fields = {**_NO_NOTE, **{key: value for key, value in given.items() if value is not None}}
    if type(fields["role"]) is int and 0 <= fields["role"] < len(ROLES):
        fields["role"] = ROLES[fields["role"]]
    depth_is_sound = (
        type(fields["depth"]) is int and fields["depth"] >= 0 and not is_too_long(fields["depth"])
    )
    if len(fields) > len(_NO_NOTE) or not (
        isinstance(fields["text"], str) and depth_is_sound and fields["role"] in ROLES
    ):
        raise UsageError(
            'note: give text, or {"text": ..., "depth": 0 or more, "role": "system", "user" or "assistant"}'
        )
    return fields


@contextmanager
def new_story(
    engine: Engine,
    tenant: str,
    configuration: SetupChange,
    *,
    id: str | None = None,
    seed: object = None,
    remember: str | None = None,
    **opening: Any,
) -> Iterator[Commit]:
    """Gives a commit whose head is the root. The session exists only if the block ends well."""
    with engine.db.write():
        id = secrets.token_hex(8) if id is None else id
        row = sessions.create(engine.db, tenant, id, seed_text(engine, seed), remember)
        with committing(engine, Timeline(engine.store, row)) as commit:
            warnings = begin(commit, configuration, **opening)
            sessions.set_cards(engine.db, row.number, [card.name for card in configuration.cards or ()])
            yield commit
    for warning in warnings:
        _log.warning("%s", warning)


def seed_text(engine: Engine, seed: object) -> str:
    if seed is None:
        return secrets.token_hex(8)
    text = ascii(seed)
    engine.limits.check("message_bytes", len(text), "the size of the seed")
    return text


def begin(
    commit: Commit,
    configuration: SetupChange,
    *,
    state: object = None,
    patches: Mapping[str, Any] | None = None,
    variables: Mapping[str, Any] | None = None,
) -> list[str]:
    """Write a story's root, and give the warnings."""
    if variables is not None and not isinstance(variables, Mapping):
        raise UsageError("variables: give a mapping of names to values")
    timeline, store, variables = commit.timeline, commit.engine.store, plain_json(variables, "variables")
    store.limits.check("state_bytes", bytes_of(variables), "the size of the variables in bytes")
    dialect = story_dialect(configuration.cards or (), configuration.lorebooks or ())
    with commit.writer.storing():
        config = {"books": [], "away": {}, "dialect": dialect, **configuration.store_assets(timeline)}
    setup = Setup(config, store.assets, timeline.row.tenant, store.limits)
    entries = initvar_entries(setup.cards, setup.attached_books)
    tree, warnings = initial_state(entries, state, setup.scope(setup.first))
    data = StoryData(tree, NO_PATCHES)
    if patches is not None:
        with WriteAllowance(store.limits):
            data = run_patch(data, patches, setup.scope(setup.first), setup).data
    step = Step(store.now(), config=config, variables=variables)
    commit.writer.begin(step, commit.hooks.initial_state(timeline, setup, data, step))
    return list(warnings)


def tenant_timeline(engine: Engine, tenant: str) -> Timeline:
    """A session with only a root turn, made on first use."""
    row = sessions.find(engine.db, tenant, TENANT_SESSION)
    if row is None:
        with engine.db.write():
            engine.db.lock(f"session of {tenant}")
            row = sessions.find(engine.db, tenant, TENANT_SESSION)
            if row is None:
                nobody = SetupChange.read(
                    engine, cards={"name": "Agent"}, preset={"source": ""}, user="User", note=""
                )
                with new_story(engine, tenant, nobody, id=TENANT_SESSION) as commit:
                    row = commit.timeline.row
    return Timeline(engine.store, row)


def greet(commit: Commit, chosen: int) -> None:
    """Each greeting is a child of the root with a state of its own; the head goes to the chosen one."""
    root, setup = commit.writer.head, commit.setup
    greetings = _greetings(commit.timeline, root)
    if type(chosen) is not int or not 0 <= chosen < len(greetings):
        raise NotFoundError(f"{setup.first} has no greeting {chosen!r}; the last is {len(greetings) - 1}")
    # One allowance for all, as the store is locked meanwhile.
    meter = Meter(commit.engine.limits)
    for index, text in enumerate(greetings):
        if text.strip():
            record = _add_greeting(commit, root, index, text, meter, is_chosen=index == chosen)
            if index == chosen:
                commit.writer.move(record)


def greet_again(commit: Commit, user: Mapping[str, str]) -> None:
    """While a card's own greeting is all that was said, it is said anew to this user, as an edit would."""
    timeline, head = commit.timeline, commit.writer.head
    if head.totals.messages != 1:
        return
    root, old = map(timeline.path(head).record_at, (0, 1))
    step, start, greetings = old.step, timeline.snapshot(root), _greetings(timeline, root)
    if step.message is None or step.greeting_number not in range(len(greetings)):
        return
    config = Everywhere.of(commit.writer.position.everywhere).outranked_by({"user": user})
    setup = timeline.setup_of(start.after(start.data, [Step(root.at, config=config)]))
    text, effects = commit.engine.renderer.expand(timeline, root, greetings[step.greeting_number or 0], setup)
    variables = effects.variables or None
    # A greeting whose script cannot run now stays as it was said.
    if text and (text, variables) != (step.message.text, step.variables):
        # The initial state has the first user's name in its keys, so the commands stay as they were.
        changed = replace(
            step,
            message=replace(step.message, text=text),
            greeting=step.greeting or step.message.text,
            variables=variables,
            unset=effects.unset or None,
            secret_variables=list(effects.secret_variables) or None,
        )
        commit.rewrite(old, changed)


def _greetings(timeline: Timeline, root: Record) -> list[str]:
    view = Viewpoint(timeline, root, None)
    sees, in_group = view.viewer.sees_json, len(view.setup.cards) > 1
    card = display(entity_node(view.snapshot.data, view.setup.scope(view.actor, sees), view.actor), sees)
    lists = [card.get("alternate_greetings"), card.get("group_only_greetings") if in_group else None]
    texts = [card.get("first_mes"), *(text for each in lists if isinstance(each, list) for text in each)]
    return [text if isinstance(text, str) else "" for text in texts]


def _add_greeting(
    commit: Commit, root: Record, number: int, text: str, meter: Meter, *, is_chosen: bool
) -> Record:
    setup = commit.timeline.setup(root)
    expanded, effects = commit.engine.renderer.expand(commit.timeline, root, text, meter=meter)
    if is_chosen:
        commit.store_globals(effects)
    # In a command, a name with quotes or dots in it would be read as syntax.
    char = setup.char(setup.first)
    names_are_plain = char == setup.first and all(map(_PLAIN_NAME.fullmatch, (setup.user, char)))
    step = Step(
        root.at,
        Message("assistant", expanded, setup.first),
        greeting="" if names_are_plain or expanded == text or has_ejs(text) else text,
        greeting_number=number,
        variables=effects.variables or None,
        unset=effects.unset or None,
        secret_variables=list(effects.secret_variables) or None,
        writes=list(effects.writes) or None,
    )
    return commit.add(root, step)


def story_dialect(cards: Iterable[Card], books: Iterable[Lorebook] = ()) -> Dialect:
    found = {*map(card_dialect, cards), *(dialect_of({}, book) for book in books)}
    return "zod" if "zod" in found else "mvu" if "mvu" in found else "plain"


def _secret(entry: Entry) -> dict[str, Any] | None:
    access = to_access(entry.extensions.get("access"))
    return None if access is GLOBAL else access.to_json()


def initvar_entries(cards: Mapping[str, Card], books: Sequence[Lorebook] = ()) -> list[InitVar]:
    """The attached books' first, so that a card's own values win. Each card's are in its own dialect."""
    first, shared = next(iter(cards), ""), story_dialect(cards.values(), books)
    sources = [(first, book, shared) for book in books]
    sources += [(name, card.lorebook, card_dialect(card)) for name, card in cards.items() if card.lorebook]
    return [
        InitVar(name, entry.title, entry.content, dialect, _secret(entry))
        for name, book, dialect in sources
        for entry in initvar_of(book)
    ]
