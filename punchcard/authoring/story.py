"""A story as an author plays it: turns counted in messages, and consolidation that never races a render."""

from itertools import pairwise

from .. import Preset, Session
from ..errors import NotFoundError, counted


def turn_after(session: Session, count: int) -> int:
    """The turn of the ``count``-th message. A negative count leaves out that many of the newest."""
    messages = list(session.history())
    kept = count if count > 0 else len(messages) + count
    if not count or not 0 < kept <= len(messages):
        raise NotFoundError(f"there is no turn {count}: the chat has {counted(len(messages), 'message')}")
    return messages[kept - 1].id


def previous_turn(session: Session, at: int | None = None) -> int | None:
    """Where the prompt before this one was rendered: ahead of the last reply, or else of the last input."""
    newest = None
    # In pairs, to leave out the first message, which answered no prompt.
    for turn, _ in pairwise(session.history(at=at, newest_first=True)):
        if turn.role == "assistant" and not turn.hidden:
            return turn.parent
        newest = newest or turn
    if at is None and session.head.route == "routine":
        return session.head.parent
    return newest.parent if newest else None


def without_background(preset: Preset) -> Preset:
    return preset.model_copy(update={"memory": preset.memory.model_copy(update={"consolidate": False})})


def catch_up(session: Session, preset: Preset) -> None:
    """Do now what the background would have done under ``preset``."""
    if preset.memory.consolidate and session.tree.count_messages() >= preset.memory.buffer:
        session.consolidate()
