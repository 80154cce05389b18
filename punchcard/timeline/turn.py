"""A turn as the host sees it."""

from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime

from ..access import GLOBAL, Access
from ..state import Change, Rejection
from .record import Record


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    """One write to a story. A turn with no message has ``None`` for its role, texts and speaker.

    ``changes`` is the Change Log and ``rejected`` lists the commands that were dropped. ``origin`` is
    the turn that an edit or a delete copied this one from. Ids rise along every path.
    """

    id: int
    parent: int | None
    role: str | None
    text: str | None
    display_text: str | None
    speaker: str | None
    at: datetime
    hidden: bool
    access: Access
    changes: list[Change]
    rejected: list[Rejection]
    origin: int | None
    route: str | None


def to_turn(record: Record) -> Turn:
    message, route = record.message, record.step.route
    return Turn(
        id=record.id,
        parent=record.parent,
        role=message.role if message else None,
        text=message.text if message else None,
        display_text=message.display_text if message else None,
        speaker=message.speaker if message else None,
        at=record.at,
        hidden=message.hidden if message else False,
        access=message.access if message else GLOBAL,
        changes=[
            Change(op, path, deepcopy(old), deepcopy(new), reason)
            for op, path, old, new, reason in record.result.get("changes", ())
        ],
        rejected=[Rejection(*rejection) for rejection in record.result.get("rejected", ())],
        origin=record.origin,
        route=route.get("route") if route else None,
    )
