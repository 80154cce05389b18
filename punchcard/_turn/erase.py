"""Erases a turn or an entry, by putting in the story's place a copy that lacks it and what came of it."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from .._base.json import decode
from .._lang.reply import Reading
from .._memory.provenance import text_of
from .._memory.traces import Traces, strings_in
from .._state import replay
from .._state.patches import KEPT_ACCESS
from .._story import Record, Step, Timeline
from .._story.images import STORED
from .._story.record import from_row, to_row
from .._story.replacement import Replacement
from .._story.sql import assets, erasures, items, turns
from .._story.sql.scrub import scrub
from .._story.sql.sessions import ROOT, Position
from .._story.sql.turns import TurnRow
from ..errors import NotFoundError, StoreError, UsageError
from .commit import Commit
from .engine import Engine
from .guarding import guard_in_place_of

_log = logging.getLogger("punchcard")
_PAGE = 200
_ATTACHED = ("reasoning", "meta", "extra")
_ROUNDS_OUTSIDE_THE_LOCK = 4


def erase_turn(engine: Engine, timeline: Timeline, turn: Record, expect_head: int | None) -> None:
    if turn.parent is None:
        raise NotFoundError("the root turn holds no message, and cannot be erased: delete the session")
    _erase(engine, timeline, lambda: _Erasure(engine, timeline, turn, None), expect_head)


def erase_entry(engine: Engine, timeline: Timeline, kind: str, id: str) -> None:
    _erase(engine, timeline, lambda: _Erasure(engine, timeline, None, (kind, id)), None)


def erase_stories(engine: Engine, tenant: str, id: str | None) -> None:
    """One story, or with no ``id`` all that the tenant has. The clearing waits for the commit."""
    erasures.remove(engine.db, tenant, id)
    engine.db.after_commit(lambda: finish_erasing(engine))


def finish_erasing(engine: Engine) -> None:
    """Clear away what any process has erased. If that fails, the next one to open the store does it."""
    try:
        scrub(engine.db, always=erasures.clear(engine.db, engine.search.erase))
    except StoreError as error:
        _log.warning("%s; traces of a deleted story stay in it until it is next opened", error)


def _erase(engine: Engine, old: Timeline, plan: Callable[[], "_Erasure"], expect_head: int | None) -> None:
    if engine.db.is_writing:
        raise UsageError("an erasure takes several transactions, so it cannot be part of one")
    try:
        while True:
            with suppress(_Outdated):
                return plan().run(expect_head)
    finally:
        finish_erasing(engine)


class _Outdated(Exception):
    """The turn was copied or answered while it was being erased."""


class _Erasure:
    def __init__(
        self, engine: Engine, old: Timeline, turn: Record | None, entry: tuple[str, str] | None
    ) -> None:
        # It brings in consolidation's rules, which are slow to import.
        from .._memory.sieve import Sieve, labels_of

        self._engine, self._old = engine, old
        self._planned = old.position().last_turn
        # The turn's edits and copies, and the results of their calls.
        self._versions: dict[int, Record] = {}
        self._results: set[int] = set()
        # For each turn that a result of such a call may follow, the version with the call.
        self._callers: dict[int, int] = {}
        if turn is not None:
            self._find_versions(turn)
        if entry is None:
            texts = [text for each in self._versions.values() for text in _texts(each.step)]
            texts += [text for id in self._results for text in _texts(old.record(id).step)]
            self._traces = Traces(texts)
        else:
            rows = items.versions(old.db, old.number, *entry)
            labels = [labels_of(decode(row.body)) for row in rows if row.body]
            self._traces = Traces(map(text_of, rows), strings_in(labels))
        self._assets = self._read_the_rest()
        self._blank = set() if turn is None else self._choose(turn)
        # For each erased turn and each one after it, the depth of the last that was erased.
        self._erased: dict[int, int] = {}
        # For each turn that has to be written anew, whether its state may differ.
        self._rewritten: dict[int, bool] = {}
        self._sieve = Sieve(old, self._erased, entry, self._traces)
        self._pictures: dict[str, bool] = {}
        self._copied_turn, self._copied_item = -1, 0

    def run(self, expect_head: int | None) -> None:
        old, db = self._old, self._old.db
        self._new = new = Replacement(old)
        try:
            for _ in range(_ROUNDS_OUTSIDE_THE_LOCK):
                if self._copy_up_to(old.position()):
                    new.flush()
            with db.write():
                self._copy_up_to(old.lock(expect_head))
                self._clean_global_variables()
                new.take_over([digest for digest, is_used in self._pictures.items() if not is_used])
        except BaseException:
            with suppress(StoreError):
                erasures.give_up(db, new.row)
            raise
        old.store.forget(old.number)
        self._engine.consolidator.forget(old.number)
        if old.row.id:
            self._engine.consolidator.wake(Timeline(old.store, new.row))

    # Planning

    def _rows(self, after: int, last: int) -> Iterator[TurnRow]:
        while after < last:
            rows = turns.after(self._old.db, self._old.number, after, min(_PAGE, last - after))
            if not rows or rows[-1].id != after + len(rows):
                raise self._incomplete()
            yield from rows
            after = rows[-1].id

    def _incomplete(self) -> StoreError:
        self._old.position()
        return StoreError(
            f"{self._old.db.name}: rows of {self._old.row.id!r} are missing; run 'punchcard check'"
        )

    def _find_versions(self, turn: Record) -> None:
        first = turn
        while first.origin is not None:
            first = self._old.record(first.origin)
        versions = self._versions
        versions[first.id], self._callers[first.id] = first, first.id
        for row in self._rows(first.id, self._planned):
            body = decode(row.body)
            if body.get("origin") in versions:
                versions[row.id], self._callers[row.id] = from_row(row), row.id
            elif row.parent in self._callers and (body.get("role") in (None, "tool") or body.get("hidden")):
                self._callers[row.id] = caller = self._callers[row.parent]
                if body.get("tool_call_id") in _call_ids(versions[caller].step):
                    self._results.add(row.id)
            elif body.get("origin") in self._results:
                # A delete of the call left this copy of its result.
                self._callers[row.id] = self._callers[body["origin"]]
                self._results.add(row.id)

    def _read_the_rest(self) -> str:
        """Tell the traces of all that was said apart from the erased text. Gives the story's assets."""
        old, found = self._old, list[str]()
        for row in self._rows(-1, self._planned):
            if row.id not in self._versions and row.id not in self._results:
                body = decode(row.body)
                said = [body.get(name) for name in ("speaker", "text", "reasoning", "patch", "route")]
                # An imported chat's variables are the root's, though they were made from its messages.
                given = body | {"variables": None} if self._versions else body
                self._traces.seen_elsewhere(given if row.id == ROOT else said)
        for digest in erasures.digests(old.db, old.number):
            asset = decode(assets.get_asset(old.db, old.row.tenant, digest) or b"{}")
            if list(asset) != ["url"]:
                found += strings_in(asset)
        self._traces.seen_elsewhere(found)
        return "\n".join(found)

    def _choose(self, turn: Record) -> set[int]:
        """The turn, and each of its versions that holds its text. Only their traces are then looked for."""
        said = _said(turn.step)
        own = self._traces.of(said)

        def holds_it(other: Record) -> bool:
            texts = _said(other.step)
            is_continued = bool(said and texts and said[0].strip()) and texts[0].startswith(said[0])
            return texts == said or is_continued or own.are_in(texts)

        blank = {id for id, each in self._versions.items() if holds_it(each)}
        self._gone = [self._versions[id].step for id in blank]
        blank |= {
            id for id in self._results if self._callers[id] in blank or not self._calls(self._callers[id])
        }
        self._traces = self._traces.of(text for id in blank for text in _texts(self._old.record(id).step))
        for id in (self._versions.keys() | self._results) - blank:
            self._traces.seen_elsewhere(_said(self._old.record(id).step))
        return blank

    def _calls(self, id: int) -> list[str]:
        return _call_ids(self._without_attachments(self._versions[id].step))

    # Copying

    def _copy_up_to(self, position: Position) -> bool:
        """False if there was nothing new."""
        old, before = self._old, (self._copied_turn, self._copied_item)
        for row in self._rows(self._copied_turn, position.last_turn):
            self._copy_turn(row)
        self._copied_turn = position.last_turn
        while (left := position.last_item - self._copied_item) > 0:
            rows = items.after(old.db, old.number, self._copied_item, min(_PAGE, left))
            if not rows:
                raise self._incomplete()
            for item in rows:
                for kept in self._sieve.rows_for(item):
                    self._new.add_item(kept)
            self._copied_item = rows[-1].seq
        return before != (self._copied_turn, self._copied_item)

    def _copy_turn(self, row: TurnRow) -> None:
        record, new = from_row(row), self._new
        if row.id > self._planned and self._versions:
            is_result = record.message is not None and record.message.role == "tool"
            if record.origin in (*self._versions, *self._results) or (
                is_result and row.parent in self._callers
            ):
                raise _Outdated
        step = self._emptied(record) if row.id in self._blank else self._cleaned(record)
        for each, is_used in ((record.step, False), (step, True)):
            for image in each.message.images if each.message else ():
                digest = image.url.removeprefix(STORED)
                self._pictures[digest] = is_used or self._pictures.get(digest, False)
        if row.id in self._blank:
            self._erased[row.id] = row.depth
        elif row.parent in self._erased:
            self._erased[row.id] = self._erased[row.parent]
        if step == record.step and row.parent not in self._rewritten:
            new.copy_turn(row)
            return
        if row.parent is None:
            new.add_turn(to_row(replace(record, step=step)))
            self._rewritten[ROOT] = bool(self._old.setup(record).helper_scripts)
            return
        parent, writer = new.record(row.parent), new.writer(row.id)
        may_differ = self._rewritten.get(row.parent, False)
        if step != record.step:
            # A card's script may have read the message, and so may write otherwise without it.
            may_differ |= bool(record.result or record.step.config or new.setup(parent).helper_scripts)
        self._rewritten[row.id] = may_differ = may_differ or bool(step.config and "cards" in step.config)
        if may_differ:
            Commit(self._engine, writer).replay(parent, step, record.origin)
        else:
            logs = (record.result.get(name, []) for name in ("oplog", "patchlog"))
            data = replay(new.snapshot(parent).data, *logs)
            reading = record.reading if step.message else Reading()
            writer.add(parent, step, data, record.result, reading, record.origin)

    def _emptied(self, record: Record) -> Step:
        old, new = self._old, self._new
        if record.parent is None or not (record.result or record.step.config):
            return Step(record.at)
        later = (from_row(row) for row in self._rows(record.id, old.position().last_turn))
        staying = (
            each
            for each in later
            if each.id not in self._blank and old.path(each).holds(record.id, record.depth)
        )
        now = new.snapshot(new.record(record.parent))
        return guard_in_place_of(old, record, now, staying) or Step(record.at)

    def _cleaned(self, record: Record) -> Step:
        """Without what a prompt or an import stored with it that was made from the erased text."""
        step, traces = record.step, self._traces
        if record.id in self._versions:
            step = self._without_attachments(step)
        if step.extra:
            step = replace(step, extra=traces.taken_from(step.extra))
        if record.id == ROOT and self._versions and step.variables:
            # The host's own were there before any message, so one word is proof only against an import's.
            is_imported = any(each.extra for each in self._gone)
            return replace(step, variables=self._clean_variables(step.variables, single_words=is_imported))
        if record.id < min(self._versions, default=ROOT + 1):
            return step
        if step.variables:
            step = replace(step, variables=self._clean_variables(step.variables))
        if step.secret_variables:
            clean = [
                each for each in step.secret_variables if not traces.are_in([each["name"], each.get("value")])
            ]
            step = replace(step, secret_variables=clean or None)
        if step.unset:
            step = replace(step, unset=[name for name in step.unset if not traces.are_in(name)] or None)
        if step.writes:
            step = replace(step, writes=self._clean_writes(step.writes))
        if step.ops and step.force and step.message is not None:
            step = replace(step, ops=self._clean_writes(step.ops))
        return step

    def _clean_variables(self, variables: Mapping[str, Any], *, single_words: bool = True) -> Any:
        holds = partial(self._traces.are_in, single_words=single_words)
        return {name: value for name, value in variables.items() if not holds([name, value])} or None

    def _clean_writes(self, writes: list[Any]) -> list[Any] | None:
        return [
            each for each in writes if not self._traces.are_in([each.get("path"), each.get("value")])
        ] or None

    def _without_attachments(self, step: Step) -> Step:
        """An edit that replaced the whole text still took these from the erased message."""
        for gone in self._gone:
            shared: dict[str, Any] = {
                name: None for name in _ATTACHED if getattr(step, name) == getattr(gone, name)
            }
            step = replace(step, **shared)
            if step.greeting and step.greeting == gone.greeting:
                step = replace(step, greeting="")
            if step.message is not None and gone.message is not None:
                images = tuple(each for each in step.message.images if each not in gone.message.images)
                calls = tuple(each for each in step.message.tool_calls if each not in gone.message.tool_calls)
                step = replace(step, message=replace(step.message, images=images, tool_calls=calls))
        return step

    def _clean_global_variables(self) -> None:
        """Other stories write these too, so one word is proof only in a variable that this story names."""
        variables = self._old.global_variables
        for name in list(variables):
            if self._traces.are_in([name, variables.get(name)], single_words=name in self._assets):
                variables.pop(name, None)


def _said(step: Step) -> list[str]:
    """A message's text; or what a turn with no message was given."""
    if step.message is not None:
        return [step.message.text]
    values = [each.get(name) for each in step.ops or () for name in ("value", "reason")]
    values += [value for path, value in (step.patch or {}).items() if not path.endswith(KEPT_ACCESS)]
    return list(strings_in([(step.route or {}).get("text"), values]))


def _texts(step: Step) -> list[str]:
    calls = [call.arguments for call in step.message.tool_calls] if step.message else []
    return [*_said(step), step.reasoning or "", *calls]


def _call_ids(step: Step) -> list[str]:
    return [call.id for call in step.message.tool_calls] if step.message else []
