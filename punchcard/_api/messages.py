"""The chat as one actor may be shown it, a page at a time."""

import time
from dataclasses import dataclass
from datetime import datetime

from .._access import HOST, NARRATOR
from .._base.page import Page, check_page
from .._render import Renderer
from .._render.display import display_message
from .._render.inputs import Inputs
from .._state import Change
from .._story import Record, Timeline, Viewpoint
from .._story.change_log import changes_for
from .._story.sql import turns

# A page passes over at most this many messages, or runs of secret ones, that it does not show.
_MOST_SKIPPED = 2000


@dataclass(frozen=True, slots=True, kw_only=True)
class ShownMessage:
    """`text` is as displayed, and may be HTML, which the host must sanitise.

    It is number `swipe`, from 0, of `swipes` alternatives, whose turns are `swipe_ids`, oldest first.
    """

    id: int
    speaker: str
    role: str
    text: str
    at: datetime
    images: list[str]
    changes: list[Change]
    swipe: int
    swipes: int
    swipe_ids: list[int]


def page_messages(
    renderer: Renderer, timeline: Timeline, actor: str | None, cursor: int | None, limit: int
) -> Page[ShownMessage]:
    check_page(cursor, limit)
    head = timeline.head()
    view = Viewpoint(timeline, head, timeline.setup(head).user if actor is None else actor)
    start = head if cursor is None else timeline.at(cursor)
    records, following = _find(view, start, limit)
    forks = turns.forks(timeline.db, timeline.number, [record.parent or 0 for record in records])
    # Oldest first, so that each turn's state follows from the one before.
    gathered = [
        (record, changes_for(view, record), renderer.inputs(timeline, record, _reader(view, record)))
        for record in reversed(records)
    ]
    shown: list[ShownMessage] = []
    # A card's scripts may take a render's time over each message, and must not over a whole page.
    deadline = time.monotonic() + timeline.store.limits.render_seconds
    for record, changes, inputs in reversed(gathered):
        if shown and time.monotonic() > deadline:
            return Page(shown, record.id)
        shown.append(_show(view, record, changes, inputs, has_siblings=record.parent in forks))
    return Page(shown, following)


def _find(view: Viewpoint, start: Record, limit: int) -> tuple[list[Record], int | None]:
    found: list[Record] = []
    earlier, skipped = view.timeline.earlier, 0
    record = earlier(start.last_shown)
    while record is not None and skipped < _MOST_SKIPPED:
        if not _is_shown(view, record):
            skipped += 1
        elif len(found) == limit:
            break
        else:
            found.append(record)
        record = earlier(record.previous if view.viewer.sees(record.access) else record.previous_run)
    return found, None if record is None else record.id


def _is_shown(view: Viewpoint, record: Record) -> bool:
    message = record.message
    if message is None or record.hidden or not view.viewer.sees(record.access):
        return False
    return bool(record.display_text) or not (message.tool_calls or message.tool_call_id)


def _show(
    view: Viewpoint, record: Record, changes: list[Change], inputs: Inputs, *, has_siblings: bool
) -> ShownMessage:
    timeline, message = view.timeline, record.message
    assert message is not None and record.parent is not None
    siblings = timeline.children(record.parent) if has_siblings else [record]
    ids = [
        each.id
        for each in siblings
        if each.message is not None and each.message.role == message.role and _is_shown(view, each)
    ]
    return ShownMessage(
        id=record.id,
        speaker=message.speaker,
        role=message.role,
        text=display_message(inputs, record, max(view.record.totals.shown - record.totals.shown, 0)),
        at=record.at,
        images=[image.url for image in message.images],
        changes=changes,
        swipe=ids.index(record.id),
        swipes=len(ids),
        swipe_ids=ids,
    )


def _reader(view: Viewpoint, record: Record) -> str:
    """The actor at an earlier turn. One who was not yet in the story reads only what is public."""
    setup = view.timeline.setup(record)
    return view.actor if view.actor in (setup.user, HOST, *setup.cards) else NARRATOR
