"""Plays a SillyTavern chat into a new story."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..assets.chat import Chat, ChatMessage
from ..assets.chat_reader import read_chat
from ..assets.library import AssetSource
from ..assets.preset import Preset
from ..assets.preset_reader import DEFAULT_PRESET
from ..configuration import Cards, Configuration, Lorebooks, Note, User
from ..creation import new_story
from ..errors import AssetError, UsageError
from ..replies import compose
from ..services import Services
from ..timeline import Record, Setup, Step, Timeline, Writer
from .files import FileSource, Progress, locate, reporting
from .timers import timers_by_length

_log = logging.getLogger("punchcard")

# A chat may override these fields of its card.
OVERRIDES = ("scenario", "mes_example", "system_prompt")


def import_chat(
    services: Services,
    tenant: str,
    file: FileSource,
    card: Cards,
    *,
    id: str | None,
    user: User | None,
    lorebooks: Lorebooks,
    preset: AssetSource | Preset | None,
    state: Mapping[str, Any] | None,
    patches: Mapping[str, Any] | None,
    variables: Mapping[str, Any] | None,
    note: Note | None,
    seed: int | str | None,
    progress: Progress | None,
) -> Timeline:
    if card is None:
        raise UsageError("a story needs at least one card")
    chat = read_chat(locate(file, "a chat"), services.limits)
    configuration = Configuration.read(
        services.library,
        cards=card,
        lorebooks=lorebooks,
        preset=DEFAULT_PRESET if preset is None else preset,
        user=_user(user, chat),
        note=(chat.note if note is None else note) or "",
    )
    patches = _under(patches, _overrides(chat)) or None
    variables = _under(variables, chat.variables)
    warnings = list(chat.warnings)
    with new_story(
        services, tenant, configuration, id=id, state=state, patches=patches, variables=variables, seed=seed
    ) as writer:
        setup = writer.timeline.setup(writer.timeline.snapshot(writer.head))
        warnings += _what_is_missing(chat, setup)
        _play(chat, writer, setup, progress, warnings)
    for warning in warnings:
        _log.warning("%s: %s", chat.file, warning)
    return writer.timeline


def _user(given: User | None, chat: Chat) -> User:
    named = {"name": chat.user or "User"}
    if isinstance(given, Mapping):
        return {**named, **given}
    return named if given is None else given


def _under(given: Any, own: Mapping[str, Any]) -> Any:
    """The caller's values win. What is not a mapping is passed on, to be refused as everywhere else."""
    return {**own, **(given or {})} if given is None or isinstance(given, Mapping) else given


def _overrides(chat: Chat) -> dict[str, str]:
    texts = {name: chat.metadata.get(name) for name in OVERRIDES}
    return {f"character.{name}": text for name, text in texts.items() if isinstance(text, str) and text}


def _what_is_missing(chat: Chat, setup: Setup) -> list[str]:
    warnings = []
    known = {name for card in setup.cards.values() for name in (card.name, card.nickname)}
    if strangers := [name for name in chat.characters if name not in known]:
        warnings.append(f"no card was given for {', '.join(strangers[:10])}; their messages keep their names")
    world = chat.metadata.get("world_info")
    if world and all(book.name != world for book in setup.lorebooks):
        warnings.append(f"the chat uses the lorebook {world!r}; pass its file as a lorebook")
    return warnings


def _play(chat: Chat, writer: Writer, setup: Setup, progress: Progress | None, warnings: list[str]) -> None:
    timers = timers_by_length(chat, setup, warnings)
    head, is_opening, rejected = writer.head, True, 0
    for number, message in enumerate(reporting(chat.messages, progress), 1):
        is_opening = is_opening and message.role != "user"
        # In a group, each member's first message is its greeting.
        greeting = "" if is_opening and message.role == "assistant" and number <= len(setup.cards) else None
        begun = None if message.hidden else timers.get(head.totals.shown)
        try:
            head = _add_swipes(writer, head, message, Step(head.at, greeting=greeting, timers=begun), setup)
        except UsageError as error:
            raise AssetError(str(error), file=chat.file, field=f"message {number}") from None
        rejected += len(head.result.get("rejected", ()))
    writer.move(head)
    if rejected:
        warnings.append(f"state updates that did not apply: {rejected:,}; each is in its turn's .rejected")


def _add_swipes(writer: Writer, parent: Record, message: ChatMessage, base: Step, setup: Setup) -> Record:
    """Add each as a child of ``parent``, and return the chosen one."""
    records = []
    for swipe in message.swipes:
        said = compose(setup, message.role, swipe.text, message.speaker or None, hidden=message.hidden)
        step = replace(base, at=swipe.at or base.at, message=said, extra=swipe.rest or None)
        records.append(writer.add(parent, step))
    return records[message.chosen]
