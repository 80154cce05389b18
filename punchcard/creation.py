"""Starts a story: its session, its root turn and its greetings."""

import logging
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from .assets.card import Card
from .configuration import Configuration
from .errors import NotFoundError, UsageError
from .memory.ledger import TENANT_SESSION
from .prompt.context import Context
from .replies import store_globals
from .services import Services
from .state import NO_PATCHES, StoryData, initial_state, is_initvar
from .store import sessions
from .store.codec import plain_json
from .timeline import Message, Record, Setup, Step, Timeline, Writer, writing

_log = logging.getLogger("punchcard")
_PLAIN_NAME = re.compile(r"[\w -]+")


@contextmanager
def new_story(
    services: Services,
    tenant: str,
    configuration: Configuration,
    *,
    id: str | None = None,
    state: object = None,
    patches: Mapping[str, Any] | None = None,
    variables: Mapping[str, Any] | None = None,
    seed: object = None,
) -> Iterator[Writer]:
    """Gives a writer whose head is the root. The session exists only if the block ends well."""
    if variables is not None and not isinstance(variables, Mapping):
        raise UsageError("variables: give a mapping of names to values")
    backend = services.backend
    seed_text = secrets.token_hex(8) if seed is None else ascii(seed)
    with services.db.write():
        row = sessions.create(services.db, tenant, secrets.token_hex(8) if id is None else id, seed_text)
        timeline = Timeline(backend, row)
        with writing(timeline) as writer:
            config = {"books": [], "away": {}, **configuration.shelve(timeline)}
            setup = Setup(config, backend.shelf, tenant, backend.limits)
            tree, warnings = initial_state(initvar_entries(setup.cards), state, setup.scope(setup.first))
            step = Step(
                backend.now(), config=config, patch=patches, variables=plain_json(variables, "variables")
            )
            writer.begin(step, StoryData(tree, NO_PATCHES), setup)
            yield writer
    for warning in warnings:
        _log.warning("%s", warning)


def tenant_timeline(services: Services, tenant: str) -> Timeline:
    """A session with only a root turn, made on first use."""
    row = sessions.find(services.db, tenant, TENANT_SESSION)
    if row is None:
        with services.db.write():
            services.db.lock(f"session of {tenant}")
            row = sessions.find(services.db, tenant, TENANT_SESSION)
            if row is None:
                nobody = Configuration.read(
                    services.library, cards={"name": "Agent"}, preset={"source": ""}, user="User", note=""
                )
                with new_story(services, tenant, nobody, id=TENANT_SESSION) as writer:
                    row = writer.timeline.row
    return Timeline(services.backend, row)


def greet(services: Services, writer: Writer, chosen: int) -> None:
    """Each greeting is a child of the root with a state of its own; the head goes to the chosen one."""
    root = writer.head
    setup = writer.timeline.setup(writer.timeline.snapshot(root))
    context = Context(services.renderer, writer.timeline, root, None)
    greetings = _greetings(context.entity(setup.first).to_display(), in_group=len(setup.cards) > 1)
    if type(chosen) is not int or not 0 <= chosen < len(greetings):
        raise NotFoundError(f"{setup.first} has no greeting {chosen!r}; the last is {len(greetings) - 1}")
    for index, text in enumerate(greetings):
        if text.strip():
            record = _add_greeting(services, writer, root, text, is_chosen=index == chosen)
            if index == chosen:
                writer.move(record)


def _greetings(card: Mapping[str, Any], *, in_group: bool) -> list[str]:
    lists = [card.get("alternate_greetings"), card.get("group_only_greetings") if in_group else None]
    texts = [card.get("first_mes"), *(text for each in lists if isinstance(each, list) for text in each)]
    return [text if isinstance(text, str) else "" for text in texts]


def _add_greeting(services: Services, writer: Writer, root: Record, text: str, *, is_chosen: bool) -> Record:
    context = Context(services.renderer, writer.timeline, root, None)
    setup = context.view.setup
    with context.metered():
        expanded = context.texts.preset.expand(text)
    effects = context.effects()
    if is_chosen:
        store_globals(writer, effects)
    # In a command, a name with quotes or dots in it would be read as syntax.
    names_are_plain = all(_PLAIN_NAME.fullmatch(name) for name in (setup.user, context.texts.char))
    same_names = context.texts.char == setup.first
    step = Step(
        root.at,
        Message("assistant", expanded, setup.first),
        greeting="" if (names_are_plain and same_names) or expanded == text else text,
    )
    return writer.add(root, replace(step, variables=effects.variables or None, unset=effects.unset or None))


def initvar_entries(cards: Mapping[str, Card]) -> list[tuple[str, str, str]]:
    return [
        (card.name, entry.title, entry.content)
        for card in cards.values()
        for entry in (card.lorebook.entries if card.lorebook else ())
        if is_initvar(entry.comment) or is_initvar(entry.name)
    ]
