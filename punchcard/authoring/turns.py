"""Turns as an author counts them: by the number of messages so far."""

from ..errors import NotFoundError
from ..session import Session
from .spelling import counted


def turn_after(session: Session, count: int) -> int:
    """The turn of the ``count``-th message. A negative count leaves out that many of the newest."""
    messages = list(session.history())
    kept = count if count > 0 else len(messages) + count
    if not count or not 0 < kept <= len(messages):
        raise NotFoundError(f"there is no turn {count}: the chat has {counted(len(messages), 'message')}")
    return messages[kept - 1].id


def previous_turn(session: Session, at: int | None = None) -> int | None:
    """Where the prompt before this one was rendered: ahead of the last reply, or else of the last message."""
    messages = [turn for turn in session.history() if at is None or turn.id <= at]
    if len(messages) < 2:
        return None
    replies = [turn for turn in messages[1:] if turn.role == "assistant" and not turn.hidden]
    return (replies or messages)[-1].parent
