"""The path from the root to the head, as a SillyTavern chat."""

import logging
from collections.abc import Iterable

from ..assets.chat import Chat, ChatMessage, Swipe
from ..assets.chat_writer import write_chat
from ..state import entity_node, patched_note
from ..timeline import Record, Timeline
from .chat_import import OVERRIDES
from .save_export import every_turn

_log = logging.getLogger("punchcard")


def export_chat(timeline: Timeline) -> bytes:
    position = timeline.position()
    head = timeline.record(position.head)
    snapshot = timeline.snapshot(head)
    setup = timeline.setup(snapshot)
    viewers = [timeline.backend.viewer(snapshot, setup, name) for name in setup.cards]
    slots = _Slots(every_turn(timeline, position.last_turn))
    messages, secrets = [], 0
    for record in timeline.path(head).records():
        if message := record.message:
            # SillyTavern shows a message to every character or to none.
            is_secret = not all(viewer.sees(message.access) for viewer in viewers)
            secrets += is_secret
            swipes, chosen = slots.swipes_of(record)
            messages.append(
                ChatMessage(message.role, message.speaker, swipes, chosen, message.hidden or is_secret)
            )
    if secrets:
        _log.warning("messages that not every character may see were exported as hidden: %d", secrets)
    card = setup.cards[setup.first]
    played = entity_node(
        snapshot.data, setup.scope(setup.first, viewers[0].sees_json), card.name
    ).to_display()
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


class _Slots:
    """Groups the messages that were tried in one place. A copy or an edit stands for its origin."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._first: dict[int, int] = {}
        self._slot: dict[int, dict[int, Swipe]] = {}
        slots: dict[object, dict[int, Swipe]] = {}
        for record in records:
            first = self._first[record.id] = (
                record.id if record.origin is None else self._first[record.origin]
            )
            if record.parent is None or (message := record.message) is None:
                continue
            if first == record.id:
                place = (self._first[record.parent], message.role, message.speaker, message.access)
                self._slot[first] = slots.setdefault(place, {})
            self._slot.setdefault(first, {})[first] = _swipe(record)

    def swipes_of(self, record: Record) -> tuple[tuple[Swipe, ...], int]:
        first, own = self._first[record.id], _swipe(record)
        if record.message is not None and record.message.role == "user":
            return (own,), 0
        versions = {**self._slot[first], first: own}
        return tuple(versions.values()), list(versions).index(first)


def _swipe(record: Record) -> Swipe:
    assert record.message is not None
    return Swipe(record.message.text, record.at, record.step.extra or {})
