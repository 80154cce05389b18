"""The chat as one actor may be shown it, a page at a time."""

import time
from dataclasses import dataclass
from datetime import datetime

from .._access import HOST, NARRATOR
from .._base.page import Page, check_page
from .._render import Renderer
from .._render.display import display_message
from .._render.inputs import Inputs
from .._state import Change, Node, Visible, state_node
from .._state.tree import parse_pointer
from .._story import Record, Timeline, Viewpoint
from .._story.record import to_turn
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
        (record, _visible_changes(view, record), renderer.inputs(timeline, record, _reader(view, record)))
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


def _visible_changes(view: Viewpoint, record: Record) -> list[Change]:
    """Those that touch nothing hidden from the actor, before the turn or after it."""
    if not record.result.get("changes"):
        return []
    timeline, sees = view.timeline, view.viewer.sees_json
    states = [
        state_node(timeline.snapshot(each).data, None)
        for each in (timeline.record(record.parent or 0), record)
    ]
    return [
        change
        for change in to_turn(record).changes
        if not any(_hides(state, parse_pointer(change.path), sees) for state in states)
    ]


def _hides(node: Node, keys: list[str], sees: Visible) -> bool:
    if node.is_hidden(sees):
        return True
    if node.kind == "scalar":
        return False
    # A list's indexes shift within a turn, so any of its items may be the one meant.
    if not keys or node.kind == "list":
        return any(_hides(child, keys[1:], sees) for _, child in node.children())
    child = node.child(keys[0])
    return child is not None and _hides(child, keys[1:], sees)
