"""A SillyTavern chat, played into a new story or written from one."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from .._access import GLOBAL, Access, narrowest, renamed, to_access
from .._assets.card.fields import read_depth
from .._assets.chat import Chat, ChatMessage, Swipe, read_chat, write_chat
from .._assets.preset.reader import DEFAULT_PRESET, PresetSource
from .._base.json import encode
from .._base.message import Image, Message, ToolCall
from .._lore.books import LabelledBook, label_books
from .._state import display, entity_node, ops_towards, patched_note, state_node
from .._story import Record, Setup, Timeline
from .._story.images import load_images
from .._story.pace import Pace
from ..errors import AssetError, UsageError
from ..limits import MB, Limits
from .commit import Commit, check_message, compose
from .content import read_image
from .creation import Cards, Lorebooks, Note, SetupChange, User, begin, seed_text
from .engine import Engine
from .files import FileSource, Progress, locate, reporting
from .importing import Import, importing
from .save_export import every_turn


def timers_by_length(chat: Chat, setup: Setup, warnings: list[str]) -> dict[int, dict[str, Any]]:
    """The timers to store with the message that follows each number of visible messages.

    An effect goes with the reply whose prompt began it, so that swiping that reply undoes it.
    """
    last = sum(not message.hidden for message in chat.messages) - 1
    book_set = {actor: _timed_books(setup, actor) for actor in setup.cards}
    stored: dict[int, dict[str, Any]] = {}
    timers: dict[str, Any] = {}
    for start, end, effect, key in sorted(_effects(chat.metadata.get("timedWorldInfo"))):
        found = {actor: own for actor in book_set if (own := _own_key(key, book_set[actor]))}
        if not found:
            warnings.append(f"the {effect} effect of {key} was left out: no one book has such a timed entry")
        for actor, own_key in found.items():
            effects = timers.get(actor, {})
            running = {**effects.get(effect, {}), own_key: [start, end]}
            timers = stored[min(start, last)] = {**timers, actor: {**effects, effect: running}}
    return stored


def _effects(timed: object) -> Iterator[tuple[int, int, str, str]]:
    for effect in ("sticky", "cooldown"):
        running = timed.get(effect) if isinstance(timed, dict) else None
        for key, span in running.items() if isinstance(running, dict) else ():
            if isinstance(span, dict):
                start, end = read_depth(span.get("start")), read_depth(span.get("end"))
                if start is not None and end is not None:
                    yield start, end, effect, key


def _timed_books(setup: Setup, actor: str) -> list[tuple[LabelledBook, list[object], Mapping[str, int]]]:
    """Each book with the names that SillyTavern may know it by, and its timed entries by uid."""
    books = setup.books(actor)
    world = setup.cards[actor].extensions.get("world")
    labelled = label_books([(compiled.book, is_cards) for compiled, is_cards in books])
    return [
        (owner, [owner.book.name, world if owner.is_cards else None], compiled.index.timed)
        for owner, (compiled, _) in zip(labelled, books, strict=True)
    ]


def _own_key(key: str, labelled: list[tuple[LabelledBook, list[object], Mapping[str, int]]]) -> str | None:
    """SillyTavern calls a book by its file's name, so one that is named otherwise counts if it alone fits."""
    name, _, uid = key.rpartition(".")
    named = [each for each in labelled if name in each[1]]
    fitting = [owner for owner, _, timed in named or labelled if uid in timed]
    return f"{fitting[0].label}.{uid}" if len(fitting) == 1 else None


_log = logging.getLogger("punchcard")

# Of a long chat with a large state, only the newest messages get their copy of it.
_STATE_BYTES = 64 * MB
# A chat may override these fields of its card.
OVERRIDES = ("scenario", "mes_example", "system_prompt")
# In a message's ``extra``: its ``access``, whether it is ``hidden`` for its own sake, and the
# ``tool_invocations`` that SillyTavern must not send.
_OURS = "punchcard"


def import_chat(
    engine: Engine,
    tenant: str,
    file: FileSource,
    card: Cards,
    *,
    id: str | None,
    user: User | None,
    lorebooks: Lorebooks,
    preset: PresetSource | None,
    state: Mapping[str, Any] | None,
    patches: Mapping[str, Any] | None,
    variables: Mapping[str, Any] | None,
    note: Note | None,
    seed: int | str | None,
    remember: str | None,
    progress: Progress | None,
) -> Timeline:
    if card is None:
        raise UsageError("a story needs at least one card")
    source = locate(file, "a chat")

    def work(made: Import) -> None:
        chat = read_chat(source, engine.limits, Pace(engine.store))
        configuration = SetupChange.read(
            engine,
            cards=card,
            lorebooks=lorebooks,
            preset=DEFAULT_PRESET if preset is None else preset,
            user=_user(user, chat),
            note=(chat.note if note is None else note) or "",
        )
        commit = Commit(engine, made.start(seed_text(engine, seed), remember))
        made.warnings = begin(
            commit,
            configuration,
            state=state,
            patches=_under(patches, _overrides(chat)) or None,
            variables=_under(variables, chat.variables),
        )
        setup = commit.setup
        warnings = [*chat.warnings, *_what_is_missing(chat, setup)]
        _play(chat, commit, setup, progress, warnings, list(state or ()))
        made.cards = list(setup.cards)
        made.warnings += [f"{chat.file}: {warning}" for warning in warnings]

    timeline = importing(engine, tenant, id, source, work)
    head = timeline.head()
    if head.totals.shown >= timeline.setup(head).preset.memory.buffer:
        engine.consolidator.wake(timeline)
    return timeline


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


def _play(
    chat: Chat, commit: Commit, setup: Setup, progress: Progress | None, warnings: list[str], given: list[str]
) -> None:
    """``given`` has the keys of the caller's own state, which the file's copies cannot know."""

    def read_access(written: Iterable[object]) -> Access:
        access = narrowest(map(to_access, written))
        return access if chat.user in setup.cards else renamed(access, chat.user, setup.user)

    chat = replace(chat, messages=tuple(map(_unhidden, chat.messages)))
    timers = timers_by_length(chat, setup, warnings)
    head, is_opening, rejected = commit.writer.head, True, 0
    for number, message in enumerate(reporting(chat.messages, progress), 1):
        is_opening = is_opening and message.role != "user"
        # In a group, each member's first message is its greeting.
        greeting = "" if is_opening and message.role == "assistant" and number <= len(setup.cards) else None
        begun = None if message.hidden else timers.get(head.totals.shown)
        try:
            access = read_access(_ours(swipe).get("access") for swipe in message.swipes)
            if uses := _tool_uses(message):
                head = _add_tool_uses(commit, head, message, uses, setup, read_access)
            else:
                fields = {"access": access, "greeting": greeting, "timers": begun}
                head = _add_swipes(commit, head, message, setup, given, **fields)
        except UsageError as error:
            raise AssetError(str(error), file=chat.file, field=f"message {number}") from None
        rejected += len(head.result.get("rejected", ()))
    commit.writer.move(head)
    if rejected:
        warnings.append(f"state updates that did not apply: {rejected:,}; each is in its turn's .rejected")


def _ours(swipe: Swipe) -> Mapping[str, Any]:
    extra = swipe.rest.get("extra")
    ours = extra.get(_OURS, {}) if isinstance(extra, dict) else {}
    # What is no object is refused, as an access that cannot be read.
    return ours if isinstance(ours, dict) else {"access": str(ours)}


def _unhidden(message: ChatMessage) -> ChatMessage:
    """One that an export hid only for being secret is guarded by its access again."""
    ours = _ours(message.swipes[message.chosen])
    return replace(message, hidden=False) if ours.get("access") and ours.get("hidden") is False else message


def _add_swipes(
    commit: Commit, parent: Record, message: ChatMessage, setup: Setup, given: list[str], **fields: Any
) -> Record:
    """Add each as a child of ``parent``, and return the chosen one."""
    records = []
    for swipe in message.swipes:
        rest, extra = dict(swipe.rest), swipe.rest.get("extra")
        images: tuple[Image, ...] = ()
        reasoning = None
        if isinstance(extra, dict):
            rest["extra"] = extra = {key: value for key, value in extra.items() if key != _OURS}
            images = _take_pictures(extra, commit.engine.limits) if message.role == "user" else ()
            reasoning = extra.get("reasoning") if isinstance(extra.get("reasoning"), str) else None
        said = Message(message.role, swipe.text, message.speaker, images=images)
        step = compose(setup, said, swipe.at or parent.at, hidden=message.hidden)
        step = replace(step, extra=rest or None, reasoning=reasoning or None, **fields)
        correct = None
        if swipe.state:
            correct = partial(ops_towards, stat_data=swipe.state, visible=_is_public, kept=given)
        records.append(commit.add(parent, step, forgiving=True, correct=correct))
    return records[message.chosen]


def _is_public(access: Mapping[str, Any]) -> bool:
    """A chat file has no access for the state, so whoever is in the story that reads it sees all of it."""
    return to_access(access) is GLOBAL


def _stat_data(timeline: Timeline, record: Record) -> dict[str, Any] | None:
    return display(state_node(timeline.snapshot(record).data, _is_public), _is_public, pairs=True) or None


def _take_pictures(extra: dict[str, Any], limits: Limits) -> tuple[Image, ...]:
    """Those that are in the file or on the web. One that is a path in SillyTavern's folder stays as it is."""
    media = extra.get("media")
    if not isinstance(media, list):
        return ()
    images, extra["media"] = [], []
    for each in media:
        try:
            images.append(
                read_image(
                    each.get("url") if isinstance(each, dict) and each.get("type") == "image" else None,
                    limits,
                    "media",
                )
            )
        except UsageError:
            extra["media"].append(each)
    return tuple(images)


def _tool_uses(message: ChatMessage) -> list[dict[str, Any]]:
    """SillyTavern keeps a round of calls and their results in one message of its own."""
    swipe = message.swipes[message.chosen]
    extra = swipe.rest.get("extra")
    uses = {**extra, **_ours(swipe)}.get("tool_invocations") if isinstance(extra, dict) else None
    return uses if isinstance(uses, list) and all(isinstance(use, dict) for use in uses) else []


def _add_tool_uses(
    commit: Commit,
    parent: Record,
    message: ChatMessage,
    uses: list[dict[str, Any]],
    setup: Setup,
    read_access: Callable[[Iterable[object]], Access],
) -> Record:
    ours = _ours(message.swipes[message.chosen])
    calls = [
        {**use, "arguments": use.get("parameters"), "thought_signature": use.get("signature")} for use in uses
    ]
    speaker = uses[0].get("speaker") or (parent.message.speaker if parent.message else None)
    call = check_message(
        commit.engine.limits, "assistant", "", speaker if speaker in list(setup.cards) else None, calls
    )
    commit.writer.move(parent)
    record = commit.say(
        call, parent.at, hidden=ours.get("hidden") is True, access=read_access([ours.get("access")])
    )
    for each, use in zip(call.tool_calls, uses, strict=True):
        result = check_message(
            commit.engine.limits, "tool", str(use.get("result") or ""), None, None, each.id
        )
        access = read_access([use.get("access", ours.get("access"))])
        record = commit.say(result, parent.at, hidden=use.get("hidden") is True, access=access)
    return record


def export_chat(timeline: Timeline) -> bytes:
    position = timeline.position()
    head = timeline.record(position.head)
    snapshot = timeline.snapshot(head)
    setup = timeline.setup_of(snapshot)
    viewers = [timeline.store.viewer(snapshot, setup, name) for name in setup.cards]

    def is_known(record: Record) -> bool:
        return all(viewer.sees(record.access) for viewer in viewers)

    slots = _Slots(every_turn(timeline, position.last_turn))
    messages, secrets = [], 0
    path = list(timeline.path(head).records())
    settled = _settled(path)
    with_state = _STATE_BYTES // len(encode(snapshot.data.tree)) if snapshot.data.tree else 0
    for depth, record in enumerate(path):
        message = record.message
        if message and message.role != "tool":
            # SillyTavern shows a message to every character or to none.
            is_secret = not is_known(record)
            secrets += is_secret
            tried, chosen = slots.swipes_of(record)
            swipes = tuple(_swipe(timeline, each) for each in tried)
            if head.totals.messages - record.totals.messages < with_state:
                turns = [settled.get(each.id, each) for each in tried]
                swipes = tuple(
                    replace(each, state=_stat_data(timeline, turn))
                    for each, turn in zip(swipes, turns, strict=True)
                )
            if message.text or not message.tool_calls:
                messages.append(
                    ChatMessage(message.role, message.speaker, swipes, chosen, record.hidden or is_secret)
                )
            if message.tool_calls:
                messages.append(
                    _tool_round(record, map(path.__getitem__, range(depth + 1, len(path))), is_known)
                )
    if secrets:
        _log.warning("messages that not every character may see were exported as hidden: %d", secrets)
    if snapshot.secret_variables:
        _log.warning(
            "variables whose secret values were left out of the chat: %d", len(snapshot.secret_variables)
        )
    card = setup.cards[setup.first]
    played = display(
        entity_node(snapshot.data, setup.scope(setup.first, viewers[0].sees_json), card.name),
        viewers[0].sees_json,
    )
    overrides = {
        name: text
        for name in OVERRIDES
        if isinstance(text := played.get(name), str) and text != getattr(card, name)
    }
    note = patched_note(snapshot.data, setup.note)
    cards = tuple(setup.cards)
    return write_chat(
        Chat(
            tuple(messages),
            setup.user,
            cards,
            snapshot.variables,
            note if note.get("text") else None,
            overrides,
        )
    )


def _settled(path: list[Record]) -> dict[int, Record]:
    """For each message, the last turn before the next. Ops and tool rounds have no place for a state."""
    settled, carrier = {}, path[0].id
    for record in path:
        if (
            (message := record.message)
            and message.role != "tool"
            and (message.text or not message.tool_calls)
        ):
            carrier = record.id
        settled[carrier] = record
    return settled


class _Slots:
    """Groups the messages that were tried in one place. A copy or an edit stands for its origin."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._first: dict[int, int] = {}
        self._slot: dict[int, dict[int, Record]] = {}
        slots: dict[object, dict[int, Record]] = {}
        for record in records:
            first = self._first[record.id] = (
                record.id if record.origin is None else self._first[record.origin]
            )
            if record.parent is None or (message := record.message) is None:
                continue
            if first == record.id:
                place = (self._first[record.parent], message.role, message.speaker, record.access)
                self._slot[first] = slots.setdefault(place, {})
            self._slot.setdefault(first, {})[first] = record

    def swipes_of(self, record: Record) -> tuple[tuple[Record, ...], int]:
        first = self._first[record.id]
        if record.message is not None and record.message.role == "user":
            return (record,), 0
        versions = {**self._slot[first], first: record}
        return tuple(versions.values()), list(versions).index(first)


def _swipe(timeline: Timeline, record: Record) -> Swipe:
    message, rest = record.message, dict(record.step.extra or {})
    assert message is not None
    extra = dict(rest["extra"]) if isinstance(rest.get("extra"), dict) else {}
    if message.images:
        pictures = [{"type": "image", "url": image.url} for image in load_images(timeline, message).images]
        rest["extra"] = extra = extra | {"media": [*pictures, *extra.get("media", ())]}
    if record.step.reasoning:
        rest["extra"] = extra = extra | {"reasoning": record.step.reasoning}
    if record.access != GLOBAL:
        rest["extra"] = extra | {_OURS: _guard(record)}
    return Swipe(message.text, record.at, rest)


def _guard(record: Record) -> dict[str, Any]:
    return {"access": record.access.to_json(), "hidden": record.hidden}


def _tool_round(caller: Record, later: Iterable[Record], is_known: Callable[[Record], bool]) -> ChatMessage:
    """SillyTavern sends even a hidden round to everyone, so a secret one goes where it does not look."""
    assert caller.message is not None
    calls, is_public = caller.message.tool_calls, is_known(caller) and not caller.hidden
    uses = {call.id: _tool_use(call, caller.message.speaker) for call in calls}
    for record in later:
        if (message := record.message) and message.tool_call_id in uses:
            use = uses[message.tool_call_id]
            use["result"] = message.text
            if _guard(record) != _guard(caller):
                use |= _guard(record)
                is_public = is_public and is_known(record) and not record.hidden
        elif message and (message.tool_calls or not record.hidden):
            break
    extra: dict[str, Any] = {"tool_invocations": list(uses.values())}
    if not is_public:
        extra = {_OURS: _guard(caller) | extra}
    elif caller.access != GLOBAL:
        extra[_OURS] = _guard(caller)
    rest = {"extra": {"isSmallSys": True, **extra}}
    names = ", ".join(call.name for call in calls)
    return ChatMessage("assistant", "", (Swipe(f"Tool calls: {names}", caller.at, rest),), 0, True)


def _tool_use(call: ToolCall, speaker: str) -> dict[str, Any]:
    names = {"id": call.id, "name": call.name, "displayName": call.name, "speaker": speaker}
    return {**names, "parameters": call.arguments, "result": "", "signature": call.signature}
