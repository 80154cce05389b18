"""The one commit: every new turn is run, stored and followed up here, in one transaction."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, replace
from datetime import datetime
from functools import partial
from itertools import filterfalse, islice
from typing import Any

from .._access import HOST, NARRATOR, to_access
from .._base.cache import cached_property
from .._base.json import checked_time, encode, plain_json
from .._base.message import ROLES, Message
from .._base.meter import WriteAllowance
from .._lang.reply import ParsedReply
from .._lore import check_patches
from .._memory import log_accesses
from .._memory.events import record_tagged_event
from .._memory.notes import NoteTaker
from .._memory.provenance import was_erased
from .._render import Effects
from .._state import (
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
from .._state.guards import guard_ops, guard_patch, with_kept_access
from .._state.scripted import apply_script_writes
from .._state.tree import bytes_of
from .._story import Record, Setup, Step, Timeline, Viewpoint, Writer, writing
from .._story.everywhere import Everywhere
from .._story.images import store_images
from .._story.record import read
from ..errors import ConflictError, LimitError, NotFoundError, StateError, UsageError
from ..limits import Limits
from .content import read_parts, read_tool_calls, refusal_of_variables
from .engine import Engine
from .guarding import warn_of_access
from .hooks import Hooks
from .incoming import joined_text
from .rewrite import Rewrite

Correction = Callable[[StoryData], list[dict[str, Any]]]

_logger = logging.getLogger("punchcard")

NARRATOR_NAME = "Narrator"
_OP_MEMBERS = ("op", "path", "from", "value", "reason")


@contextmanager
def committing(engine: Engine, timeline: Timeline, expect_head: int | None = None) -> Iterator["Commit"]:
    """All or nothing, and the session's only writer meanwhile. Do not nest two on one session."""
    with writing(timeline, expect_head) as writer:
        yield Commit(engine, writer)


class Commit:
    def __init__(self, engine: Engine, writer: Writer) -> None:
        self.engine, self.writer, self.timeline = engine, writer, writer.timeline
        # For the next turn to tell of.
        self._refusals: list[Rejection] = []

    @property
    def hooks(self) -> Hooks:
        return Hooks(self.engine, self.writer.attempt)

    @property
    def setup(self) -> Setup:
        return self.timeline.setup(self.writer.head)

    def say(
        self,
        message: Message,
        at: datetime,
        *,
        hidden: bool = False,
        access: object = None,
        effects: Effects | None = None,
        **fields: Any,
    ) -> Record:
        """Add a message at the head. ``effects`` are those of the prompt that it answers."""
        setup = self.setup
        if message.role == "tool":
            message, caller = self._result_of_call(message)
            hidden, access = hidden or caller.hidden, caller.access if access is None else access
        elif message.role == "assistant" and effects is not None:
            speaker = message.speaker or effects.actor
            message = replace(message, speaker=setup.card_of(speaker) if speaker == setup.user else speaker)
            fields["marks"] = effects.marks
        step = replace(compose(setup, message, at, hidden=hidden, access=access), **fields)
        return self.append(step) if effects is None else self.answer(step, effects)

    def append(self, step: Step, *, forgiving: bool = False) -> Record:
        return self.writer.move(self.add(self.writer.head, step, forgiving=forgiving))

    def add(
        self,
        parent: Record,
        step: Step,
        *,
        forgiving: bool = False,
        correct: Correction | None = None,
    ) -> Record:
        """Take a new step from ``parent``, and do all that follows from it. The head stays where it is.

        ``forgiving`` rejects the ops and patches that do not fit, where they would otherwise raise.
        ``correct`` is asked for forced ops once the message's own updates have run.
        """
        step = self._admitted(parent, step)
        with WriteAllowance(self.engine.limits):
            record, reply = self._take(parent, step, None, forgiving, correct)
            self._record_elements(record, reply)
        if step.message is not None and self.writer.is_public:
            self.engine.consolidator.notice(self.timeline, record)
        if step.message is None:
            warn_of_access(self.timeline, record)
        return record

    def _admitted(self, parent: Record, step: Step) -> Step:
        """A new step as it is kept."""
        if step.access.participants or step.access.owner or step.access.condition:
            self.engine.limits.check("message_bytes", bytes_of(step.access.to_json()), "the size of access")
        if step.message is not None and step.message.images:
            with self.writer.storing():
                step = replace(step, message=store_images(self.timeline, step.message))
        if step.message is not None and step.message.role == "assistant":
            # Kept with the turn, so that it reads the same under any later preset.
            pairs, text = (
                (*step.pairs, *self.timeline.setup(parent).preset.reasoning),
                step.message.text.lower(),
            )
            used = [list(pair) for pair in dict.fromkeys(pairs) if any(mark.lower() in text for mark in pair)]
            step = replace(step, marks=used or None)
        return step

    def retake(self, parent: Record, step: Step, origin: int | None) -> Record:
        """Take another story's step."""
        with WriteAllowance(self.engine.limits):
            record, reply = self._take(parent, step, origin, forgiving=True)
            self._record_elements(record, reply)
        return record

    def replay(self, parent: Record, step: Step, origin: int | None) -> Record:
        """Take a step again under its own id, in a copy of the story that is given its items apart."""
        return self._take(parent, step, origin, forgiving=True)[0]

    def answer(self, step: Step, effects: Effects) -> Record:
        """Add ``step`` as the reply to the prompt that had these effects."""
        head = self.writer.head
        for record in self.timeline.walk(head):
            if record.id == effects.turn:
                break
            if record.message is not None or record.id < effects.turn:
                raise ConflictError(
                    f"the prompt is from turn {effects.turn}, and the story has moved on: render again"
                )
        if effects.global_variables or effects.global_unset:
            self.store_globals(effects)
        timers = effects.timers
        if timers is not None:
            timers = {**self.timeline.snapshot(head).timers, **timers}
            timers = {actor: running for actor, running in timers.items() if running}
        step = replace(
            step,
            variables=effects.variables or None,
            unset=effects.unset or None,
            secret_variables=list(effects.secret_variables) or None,
            timers=timers,
            writes=list(effects.writes) or None,
        )
        shown = Viewpoint(self.timeline, head, effects.actor).shown() if effects.mode == "continue" else ()
        continued = next((record for record, _ in shown), None)
        if continued is None:
            record = self.append(step)
        else:
            record = self.rewrite(continued, _joined(continued.step, step, self.engine.limits))
        if effects.accesses:
            log_accesses(self.writer, record, effects.accesses)
        return record

    def rewrite(self, changed: Record, replacement: Step | None) -> Record:
        """Put ``replacement`` in a turn's place, or leave the turn out, and retake the later ones.

        Returns what stands in the turn's place: the replacement, or else its parent.
        """
        timeline, writer = self.timeline, self.writer
        if changed.parent is None:
            raise NotFoundError("the root turn holds no message, and cannot be edited or deleted")
        head, fork = writer.head, timeline.record(changed.parent)
        if not timeline.path(head).holds(changed.id, changed.depth):
            if replacement is None:
                # The story is without it already. Tidying an old swipe away must not leave the live branch.
                return fork
            # On another branch nothing says which later turns are meant.
            head = changed
        replacement = replacement and self._admitted(fork, replacement)
        refusals, self._refusals = self._refusals, []
        key = ("rewrite", timeline.number, changed.id)
        work: Rewrite | None = writer.attempt.kept.pop(key, None)
        if work is None or (work.replacement, work.everywhere) != (replacement, writer.position.everywhere):
            take, record_elements = partial(_copy, self.engine, refusals), partial(_elements, self.engine)
            work = Rewrite(timeline, writer.position, changed, replacement, take, record_elements)
        if work.is_quick(head):
            work.advance(head)
        else:
            writer.attempt.run(key, partial(work.advance, head))
        place = work.store_turns(writer)
        work.store_items(writer, head, place, self.engine.rankings)
        if replacement is not None and replacement.message is not None:
            self.engine.consolidator.notice(timeline, place)
        return place

    def configure(self, config: Mapping[str, Any], *, everywhere: bool) -> Record:
        """Change the setup in a new turn, or else on every branch. Returns the head."""
        standing = Everywhere.of(self.writer.position.everywhere)
        if not everywhere:
            return self.append(Step(self.engine.store.now(), config=standing.outranked_by(config)))
        if "cards" in config:
            first = self.engine.store.assets.get(self.timeline.row.tenant, "card", config["cards"][0]).asset
            if first.name != self.setup.first:
                raise UsageError(
                    f"cards: with everywhere, the first must stay {self.setup.first!r}, as the state's node "
                    "'character' is that card's on every branch"
                )
        self.writer.set_everywhere(standing.updated(config))
        return self.writer.head

    def store_globals(self, effects: Effects) -> None:
        try:
            self.timeline.global_variables.write(effects.global_variables, effects.global_unset)
        except LimitError as error:
            self._refusals.append(
                Rejection("invalid_value", "", "the global variables that it set", str(error))
            )

    @cached_property
    def _notes(self) -> NoteTaker:
        return NoteTaker(self.writer, self.engine.rankings)

    def _record_elements(self, record: Record, reply: ParsedReply | None) -> None:
        if reply is not None and reply.spans:
            most = int(self.engine.limits.reply_commands)
            is_erased = partial(was_erased, self.timeline, record)
            events, notes = (
                list(filterfalse(is_erased, islice(reply.elements(tag), most)))
                for tag in ("event", "remember")
            )
            if events or notes:
                with self.writer.storing():
                    for element in events:
                        record_tagged_event(self.writer, record, element)
                    if notes and (
                        not record.hidden or self.timeline.setup(record).preset.memory.recall_hidden
                    ):
                        self._notes.take(record, notes)

    def _result_of_call(self, result: Message) -> tuple[Message, Record]:
        """The result as its caller's, and the turn with the call. Only other results may lie between."""
        answered, waiting = set(), []
        for record in self.timeline.walk(self.writer.head):
            message = record.message
            if message is not None and message.role == "tool":
                answered.add(message.tool_call_id)
            elif message is not None and (message.tool_calls or not record.hidden):
                waiting = [call.id for call in message.tool_calls if call.id not in answered]
                id = result.tool_call_id or next(iter(waiting), None)
                if id in waiting:
                    return replace(result, speaker=message.speaker, tool_call_id=id), record
                break
        raise UsageError(
            f"tool_call_id: {result.tool_call_id!r:.80} answers no call of the last reply; "
            f"those that wait for a result: {', '.join(waiting) or 'none'}"
        )

    def _take(
        self,
        parent: Record,
        step: Step,
        origin: int | None,
        forgiving: bool,
        correct: Correction | None = None,
    ) -> tuple[Record, ParsedReply | None]:
        """Read the reply, once; run the step on the state; store it with what it did."""
        timeline, message, reply = self.timeline, step.message, None
        before = timeline.snapshot(parent)
        data, setup, result = before.data, timeline.setup_of(before), dict[str, Any]()
        sets_variables = step.variables or step.secret_variables
        if sets_variables and (refusal := refusal_of_variables(before, step, self.engine.limits)):
            step = replace(step, variables=None, secret_variables=None)
            self._refusals.append(refusal)
        if self._refusals:
            _log(Outcome(data, [], [], [], self._refusals), result)
            self._refusals = []
        if step.config and not {"cards", "note"}.isdisjoint(step.config):
            cards = list(timeline.setup_of(before.after(data, [step])).cards)
            data = _log(recast(data, setup.scope(setup.first), cards, new_note="note" in step.config), result)
        if message is not None and (step.writes or message.role == "assistant"):
            visible = timeline.store.viewer(before, setup, message.speaker).sees_json
            scope = setup.scope(message.speaker, visible)
            if step.writes:
                data = _log(apply_script_writes(data, step.writes, scope), result)
        if message is not None and message.role == "assistant":
            keep = self.engine.limits.reply_commands + 1
            reply = ParsedReply(message.text, keep, step.pairs)
            commands = ParsedReply(step.greeting, keep) if step.greeting else reply
            # An imported state has been through the scripts already.
            scripted = (
                setup.helper_scripts
                and correct is None
                and self.hooks.reply(timeline, parent, data, step, commands, scope)
            )
            data = _log(
                scripted or apply_reply(data, commands, scope, greeting=step.greeting is not None), result
            )
        if correct is not None and (ops := correct(data)):
            step = replace(step, ops=ops, force=True)
        if step.ops is not None or step.patch is not None:
            scope = setup.scope(step.actor or setup.first)
            if step.ops is not None:
                run = partial(apply_ops, data, step.ops, scope, force=step.force)
                guard = partial(guard_ops, data, step.ops, scope)
                data = _log(_attempt(run, guard, step.ops) if forgiving else run(), result)
            if step.patch is not None:
                run = partial(run_patch, data, step.patch, scope, setup)
                guard = partial(guard_patch, data, step.patch, scope)
                outcome = _attempt(run, guard, step.patch) if forgiving else run()
                data = _log(outcome, result)
                if not outcome.rejected:
                    step = replace(step, patch=with_kept_access(step.patch, data))
            step = _detached(step)
        return self.writer.add(parent, step, data, result, read(step, reply), origin), reply


def _copy(
    engine: Engine, refusals: list[Rejection], writer: Writer, parent: Record, step: Step, origin: int | None
) -> tuple[Record, ParsedReply | None]:
    """The first turn that is taken tells of the ``refusals``."""
    commit = Commit(engine, writer)
    commit._refusals, refusals[:] = list(refusals), []
    return commit._take(parent, step, origin, forgiving=True)


def _elements(
    engine: Engine, writer: Writer, notes: NoteTaker, record: Record, reply: ParsedReply | None
) -> None:
    commit = Commit(engine, writer)
    commit._notes = notes
    commit._record_elements(record, reply)


def check_text(text: object, limits: Limits) -> str:
    if not isinstance(text, str):
        raise UsageError(f"a message's text must be a str, not {type(text).__name__}")
    if len(text) * 4 > limits.message_bytes:
        size = len(text) if len(text) > limits.message_bytes else len(text.encode("utf-8", "surrogatepass"))
        limits.check("message_bytes", size, "the message's size in bytes")
    return str(text)


def check_time(at: object) -> datetime:
    if not isinstance(at, datetime):
        raise UsageError(f"at: give a datetime, not {type(at).__name__}")
    return checked_time(at, "at")


def check_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not name.strip() or "\0" in name or len(name) > 1000:
        raise UsageError(f"{what}: give a name of 1 to 1,000 characters")
    return name


def check_speaker(speaker: object) -> str:
    """Empty if the caller named nobody."""
    if speaker is None or speaker in (NARRATOR, HOST):
        return NARRATOR_NAME if speaker else ""
    return check_name(speaker, "speaker")


def check_message(
    limits: Limits,
    role: str,
    text: object,
    speaker: object,
    tool_calls: object = None,
    tool_call_id: object = None,
) -> Message:
    if role not in (*ROLES, "tool"):
        raise UsageError(f"role: {role!r} is not one of {', '.join(ROLES)}, tool")
    text, images = read_parts(text, limits) if isinstance(text, list | tuple) else (text, ())
    calls = () if tool_calls is None else read_tool_calls(tool_calls, limits)
    if images and role != "user":
        raise UsageError("only a user's message can hold a picture, as models take none from other roles")
    if calls and role != "assistant":
        raise UsageError("tool_calls: only an assistant's message can call a tool")
    if tool_call_id is not None and not (role == "tool" and isinstance(tool_call_id, str)):
        raise UsageError("tool_call_id: give the id of a call, and only with the role 'tool'")
    return Message(role, check_text(text, limits), check_speaker(speaker), None, images, calls, tool_call_id)


def check_meta(meta: object, limits: Limits) -> Any:
    if meta is not None:
        meta = plain_json(meta, "meta")
        limits.check("message_bytes", len(encode(meta)), "the size of meta in bytes")
    return meta


def compose(
    setup: Setup, message: Message, at: datetime, *, hidden: bool = False, access: object = None
) -> Step:
    """The step that says a message, with its speaker and its audience filled in."""
    role, speaker = message.role, message.speaker
    if speaker in (NARRATOR, HOST):
        speaker = NARRATOR_NAME
    speaker = speaker or {"user": setup.user, "system": NARRATOR_NAME}.get(role) or setup.first
    audience = setup.scene_access(check_name(speaker, "speaker")) if access is None else to_access(access)
    return Step(at, replace(message, speaker=speaker), bool(hidden), audience)


def with_text(step: Step, text: str) -> Step:
    assert step.message is not None
    greeting = None if step.greeting is None else ""
    edited = replace(step, message=replace(step.message, text=text), greeting=greeting, greeting_number=None)
    # An imported reply's ops corrected its old updates.
    return replace(edited, ops=None, force=False) if step.message.role == "assistant" else edited


def with_display_text(step: Step, text: str) -> Step:
    """A reply keeps its reasoning, updates, events and notes."""
    assert step.message is not None
    if step.message.role == "assistant":
        text = ParsedReply(step.message.text, marks=step.pairs).showing(text)
    return replace(step, message=replace(step.message, text=text), greeting_number=None)


def check_continued(message: Message | None) -> None:
    if message is not None and message.role == "tool":
        raise UsageError("a tool's result cannot be continued: ask for a new reply")


def _joined(first: Step, rest: Step, limits: Limits) -> Step:
    assert first.message is not None and rest.message is not None
    unset = rest.unset or []
    kept = {name: value for name, value in (first.variables or {}).items() if name not in unset}
    public = {*unset, *(rest.variables or ())}
    secret = [write for write in first.secret_variables or () if write["name"] not in public]
    check_continued(first.message)
    text = joined_text(first.message, rest.message.text, (*first.pairs, *rest.pairs))
    joined = replace(first.message, text=check_text(text, limits))
    if rest.message.tool_calls and joined.role != "assistant":
        raise UsageError("tool_calls: only an assistant's message can call a tool")
    return replace(
        with_text(first, joined.text),
        ops=first.ops,
        force=first.force,
        message=replace(joined, tool_calls=joined.tool_calls + rest.message.tool_calls),
        marks=[*(first.marks or ()), *(rest.marks or ())] or None,
        reasoning="\n\n".join(filter(None, (first.reasoning, rest.reasoning))) or None,
        meta=first.meta if rest.meta is None else rest.meta,
        variables={**kept, **(rest.variables or {})} or None,
        unset=[*(first.unset or ()), *unset] or None,
        secret_variables=[*secret, *(rest.secret_variables or ())] or None,
        writes=[*(first.writes or ()), *(rest.writes or ())] or None,
        timers=first.timers if rest.timers is None else rest.timers,
    )


def run_patch(data: StoryData, patch: Mapping[str, Any], scope: Scope, setup: Setup) -> Outcome:
    if scope.speaker not in (*setup.cards, setup.user, NARRATOR, HOST):
        # Only in a copy, after the turn that brought the card in was deleted. It must not go to another card.
        raise StateError(f"{scope.speaker} is not in the story", code="invalid_path")
    is_lore = isinstance(patch, Mapping) and any(isinstance(k, str) and k.startswith("lore") for k in patch)
    books = setup.lorebooks if is_lore else None  # Loaded before the write's clock starts.
    outcome = apply_patch(data, patch, scope)
    if books is not None:
        check_patches(books, lore_patches(outcome.data))
    return outcome


def _detached(step: Step) -> Step:
    """The caller may go on changing what it passed. Members that no op reads may not even be JSON."""
    ops = step.ops and [{key: op[key] for key in _OP_MEMBERS if key in op} for op in step.ops]
    return replace(step, ops=plain_json(ops, "an op"), patch=plain_json(step.patch, "a patch"))


def _attempt(
    run: Callable[[], Outcome], guard: Callable[[], Outcome], given: list[Any] | Mapping[str, Any]
) -> Outcome:
    try:
        return run()
    except (StateError, LimitError) as error:
        code, path = (error.code, error.path) if isinstance(error, StateError) else ("invalid_value", "")
        text = encode(given).decode("utf-8", "surrogatepass")
        kept = guard()
        if kept.oplog or kept.patch_oplog:
            _logger.warning("a write was rejected, but the access that it gave still holds: %s", error.cause)
        return replace(kept, rejected=[Rejection(code, path, text, error.cause)])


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
