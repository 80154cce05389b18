"""What a search finds."""

from dataclasses import dataclass
from datetime import datetime

MESSAGE = "message"


@dataclass(frozen=True, slots=True, kw_only=True)
class Hit:
    """``kind`` is ``"message"``, ``"event"`` or ``"memory"``; ``type`` is its role or its own type.

    ``score`` lies between 0 and 1, and compares the hits of one search. ``turn_id`` is the turn that the
    hit is anchored to, or None for one of ``runtime.memory``. Only a message has a ``speaker``.
    """

    id: str
    kind: str
    content: str
    score: float
    turn_id: int | None
    at: datetime
    type: str | None = None
    speaker: str | None = None
