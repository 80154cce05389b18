"""Adds turns and items to a session, inside one transaction."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, replace
from functools import partial
from typing import Any

from ..access import HOST, NARRATOR
from ..errors import ConflictError, LimitError, StateError
from ..lore import check_patches
from ..state import (
    Outcome,
    Rejection,
    Scope,
    StoryData,
    apply_ops,
    apply_patch,
    apply_reply,
    lore_patches,
    recast,
)
from ..store import items, sessions, turns
from ..store.codec import encode, plain_json
from ..store.items import ItemRow
from ..store.sessions import ROOT, Position
from .items import Draft
from .record import Record, Step, Totals, to_row
from .setup import Setup
from .snapshot import Snapshot
from .timeline import Timeline

_MESSAGE_FRAME_BYTES = 16
_OP_MEMBERS = ("op", "path", "from", "value", "reason")
_LONGEST_PAUSE = 24 * 60 * 60


@contextmanager
def writing(timeline: Timeline, expect_head: int | None = None) -> Iterator["Writer"]:
    """All or nothing, and the session's only writer meanwhile. Do not nest two on one session."""
    with timeline.db.write():
        before = timeline.position(lock=True)
        if expect_head is not None and expect_head != before.head:
            raise ConflictError(f"the head is turn {before.head}, not {expect_head!r}")
        writer = Writer(timeline, before)
        yield writer
        if writer.position != before:
            sessions.move(timeline.db, timeline.number, writer.position)


class Writer:
    def __init__(self, timeline: Timeline, position: Position) -> None:
        self.timeline = timeline
        self.position = position
        self._cached = False

    @property
    def head(self) -> Record:
        return self.timeline.record(self.position.head)

    def move(self, head: Record) -> Record:
        self.position = self.position._replace(head=head.id)
        return head

    def append(self, step: Step) -> Record:
        return self.move(self.add(self.head, step))

    def begin(self, step: Step, data: StoryData, setup: Setup) -> Record:
        """Write the root. It stores the state whole, with the step's patches already applied."""
        if step.patch is not None:
            data = _apply_patch(data, step.patch, setup.scope(setup.first), setup).data
            step = replace(step, patch=None)
        size = len(encode(data.tree))
        result = {"tree": data.tree, "patches": data.patches, "size": size}
        root = Record(ROOT, None, 0, step, Totals(), None, None, None, None, result)
        self._insert(root)
        return self.move(root)

    def add(
        self,
        parent: Record,
        step: Step,
        *,
        origin: int | None = None,
        copy: bool = False,
        done: tuple[StoryData, dict[str, Any]] | None = None,
    ) -> Record:
        """Take a step from ``parent``, leaving the head where it is.

        In a ``copy``, ops and patches that no longer fit are rejected instead of raised. ``done`` is the
        data and the result of a step that was taken elsewhere, and is not to be run again.
        """
        timeline, id = self.timeline, self.position.last_turn + 1
        before = timeline.snapshot(parent)
        data, result = done or self._run(before, step, forgiving=copy)
        if step.ops is not None or step.patch is not None:
            step = _detached(step)
        record = Record(
            id,
            parent.id,
            parent.depth + 1,
            step,
            _totals(parent, step),
            parent.last_shown,
            self._previous_scene(parent, step),
            origin,
            timeline.path(parent).next_trail(id),
            result,
        )
        self._insert(record)
        after = before.after(data, [step])
        timeline.keep(record, after)
        timeline.save_keyframe(record, after)
        if step.message is not None and not copy:
            for observer in timeline.backend.on_message:
                observer(self, record)
        return record

    def anchor(self, drafts: Iterable[Draft]) -> None:
        for draft in drafts:
            body = None if draft.body is None else encode(draft.body)
            self.add_item(
                ItemRow(0, draft.kind, draft.key, draft.turn.id, draft.turn.depth, draft.since, body)
            )

    def add_item(self, row: ItemRow) -> None:
        """Store the row under the next sequence number."""
        self.position = self.position._replace(last_item=self.position.last_item + 1)
        items.add(self.timeline.db, self.timeline.number, row._replace(seq=self.position.last_item))

    def _insert(self, record: Record) -> None:
        timeline, row = self.timeline, to_row(record)
        if not self._cached:
            # After a rollback these ids go to other turns.
            timeline.db.before_rollback(partial(timeline.backend.forget, timeline.number))
            self._cached = True
        turns.add(timeline.db, timeline.number, row)
        timeline.remember(record, row)
        self.position = self.position._replace(last_turn=record.id)

    def _previous_scene(self, parent: Record, step: Step) -> int | None:
        if step.message is None or parent.last_shown is None:
            return None
        previous = self.timeline.record(parent.last_shown)
        same_scene = previous.message is not None and previous.message.access == step.message.access
        return previous.previous_scene if same_scene else previous.id

    def _run(self, before: Snapshot, step: Step, *, forgiving: bool) -> tuple[StoryData, dict[str, Any]]:
        data, message = before.data, step.message
        result: dict[str, Any] = {}
        if step.config and not {"cards", "note"}.isdisjoint(step.config):
            was, now = self.timeline.setup(before), self.timeline.setup(before.after(data, [step]))
            outcome = recast(data, was.scope(was.first), list(now.cards), new_note="note" in step.config)
            data = _log(outcome, result)
        if step.ops is None and step.patch is None and (message is None or message.role != "assistant"):
            return data, result
        setup = self.timeline.setup(before)
        if message is not None and message.role == "assistant":
            speaker = self.timeline.backend.viewer(before, setup, message.speaker)
            scope = setup.scope(message.speaker, speaker.sees_json)
            text = step.greeting or message.text
            data = _log(apply_reply(data, text, scope, greeting=step.greeting is not None), result)
        scope = setup.scope(step.actor or setup.first)
        if step.ops is not None:
            run = partial(apply_ops, data, step.ops, scope, force=step.force)
            data = _log(_attempt(run, data, step.ops) if forgiving else run(), result)
        if step.patch is not None:
            run = partial(_apply_patch, data, step.patch, scope, setup)
            data = _log(_attempt(run, data, step.patch) if forgiving else run(), result)
        return data, result


def _apply_patch(data: StoryData, patch: Mapping[str, Any], scope: Scope, setup: Setup) -> Outcome:
    if scope.speaker not in (*setup.cards, setup.user, NARRATOR, HOST):
        # Only in a copy, after the turn that brought the card in was deleted. It must not go to another card.
        raise StateError(f"{scope.speaker} is not in the story", code="invalid_path")
    outcome = apply_patch(data, patch, scope)
    if any(key.startswith("lore") for key in patch):
        check_patches(setup.lorebooks, lore_patches(outcome.data))
    return outcome


def _detached(step: Step) -> Step:
    """The caller may go on changing what it passed. Members that no op reads may not even be JSON."""
    ops = step.ops and [{key: op[key] for key in _OP_MEMBERS if key in op} for op in step.ops]
    return replace(step, ops=plain_json(ops, "an op"), patch=plain_json(step.patch, "a patch"))


def _attempt(run: Callable[[], Outcome], data: StoryData, given: list[Any] | Mapping[str, Any]) -> Outcome:
    try:
        return run()
    except (StateError, LimitError) as error:
        code, path = (error.code, error.path) if isinstance(error, StateError) else ("invalid_value", "")
        text = encode(given).decode("utf-8", "surrogatepass")
        return Outcome(data, [], [], [], [Rejection(code, path, text, error.cause)])


def _log(outcome: Outcome, result: dict[str, Any]) -> StoryData:
    changes = [[each.op, each.path, each.old, each.new, each.reason] for each in outcome.changes]
    rejected = [list(astuple(each)) for each in outcome.rejected]
    logs: dict[str, list[Any]] = {
        "oplog": outcome.oplog,
        "patchlog": outcome.patch_oplog,
        "changes": changes,
        "rejected": rejected,
    }
    for name, entries in logs.items():
        if entries:
            result[name] = [*result.get(name, ()), *entries]
    return outcome.data


def _totals(parent: Record, step: Step) -> Totals:
    totals, message = parent.totals, step.message
    pause = round((step.at - parent.at).total_seconds())
    played = totals.played + min(max(pause, 0), _LONGEST_PAUSE)
    if message is None or message.hidden:
        return Totals(totals.messages + (message is not None), totals.shown, totals.size, played)
    size = len(message.text.encode("utf-8", "surrogatepass")) + _MESSAGE_FRAME_BYTES
    return Totals(totals.messages + 1, totals.shown + 1, totals.size + size, played)
