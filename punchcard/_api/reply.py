"""One turn of a model: its prompt, its text as it streams, and the commit."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, Self

from .._access import NARRATOR
from .._base.cache import cached_property
from .._base.message import Message
from .._lang.reply import Pair, ParsedReply
from .._llm import ModelClient
from .._render import Effects, Prompt, read_receipt
from .._render.prompt import sent_prefill
from .._story import Record, Timeline, Viewpoint
from .._story.record import Turn, to_turn
from .._story.timeline import following
from .._story.writer import outside_the_lock
from .._turn.commit import NARRATOR_NAME, check_continued, check_message, check_speaker, committing
from .._turn.engine import Engine
from .._turn.incoming import Incoming
from ..errors import ConflictError, NotFoundError, UsageError

_log = logging.getLogger("punchcard")


@dataclass(frozen=True, slots=True, kw_only=True)
class ReplyOptions:
    """What ``session.reply`` was given, checked."""

    actor: str | None
    mode: str
    access: object
    is_open: bool
    keep_prefill: bool
    meta: Any
    expect_head: int | None
    render: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class _Start:
    prompt: Prompt
    effects: Effects
    speaker: str
    marks: tuple[Pair, ...]
    # The head when the prompt was made, and the reply that is being continued or regenerated.
    head: int
    old: Record | None


class Reply:
    """Get one from ``session.reply``, and use it in ``with`` or ``async with``.

    Nothing is stored until it is finished, so after an exception the story is as it was.
    """

    _is_over: bool
    _unstored: Message | None
    _turn: Turn | None

    def __init__(
        self, engine: Engine, timeline: Timeline, render: Callable[..., Prompt], options: ReplyOptions
    ) -> None:
        self._engine, self._timeline, self._render, self._options = engine, timeline, render, options
        self._is_async = False
        self._reset()

    @property
    def prompt(self) -> Prompt:
        return self._start.prompt

    @property
    def turn(self) -> Turn | None:
        """The stored turn, once the reply is finished. In ``async with``, read it after the block."""
        self._commit()
        return self._turn

    @property
    def showed_reasoning(self) -> bool:
        """Whether text that ``feed`` gave turned out to be reasoning. ``reasoning="open"`` prevents it."""
        return self._incoming.filter.showed_reasoning

    @property
    def is_empty(self) -> bool:
        """Whether the model has written nothing so far but blanks, and called no tool."""
        return self._incoming.is_empty

    def feed(self, text: str) -> str:
        """Take the model's next piece of text, and give what may be shown now."""
        return self._open().feed(_checked(text))

    def feed_reasoning(self, text: str) -> None:
        """Take reasoning that the provider sends apart from the text."""
        self._open().think(_checked(text))

    def feed_openai(self, answer: object, *, choice: int = 0) -> str:
        """``feed`` for a chat completion or a chunk of one, with its reasoning and its tool calls."""
        return self._open().feed_openai(answer, choice)

    def finish(self, *, tool_calls: Sequence[Any] | None = None) -> str:
        """Store the reply, and give the text that was held back.

        In ``async with`` it is stored as the block ends, so that the event loop never waits.
        """
        if self._is_over:
            return ""
        held = self.discard()
        incoming, start, role, speaker = self._incoming, self._start, "assistant", self._start.speaker
        text, calls = incoming.text, tool_calls or incoming.tool_calls or None
        if self._options.mode == "impersonate":
            role, text = "user", ParsedReply(text, marks=start.marks).reading(speaker).display_text
        self._unstored = check_message(self._engine.limits, role, text, speaker, calls)
        if not self._is_async:
            self._commit()
        return held

    def discard(self) -> str:
        """End the reply and store nothing. Gives the text that was held back."""
        if self._is_over:
            return ""
        self._is_over = True
        held = self._incoming.finish()
        if self.showed_reasoning:
            _log.warning(
                'the reply began inside its reasoning, which was shown as it came: set reasoning to "open"'
            )
        return held

    async def stream(self, client: ModelClient, **parameters: Any) -> AsyncIterator[str]:
        """Send the prompt to a model, and give what may be shown as it comes. Then call ``finish``."""
        async with client.stream({**self.prompt.to_openai(), **parameters}) as chunks:
            async for chunk in chunks:
                if shown := self.feed_openai(chunk):
                    yield shown

    def alternative(self) -> "Reply":
        """Another reply to the same prompt, as a request for several choices gives. Each is a swipe."""
        _ = self._start
        other = copy(self)
        other._reset()
        other._is_async, other._is_alternative = False, True
        return other

    def __enter__(self) -> Self:
        _ = self._start
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        self._leave(failure)
        self._commit()

    async def __aenter__(self) -> Self:
        import asyncio

        await asyncio.to_thread(self.__enter__)
        self._is_async = True
        return self

    async def __aexit__(self, failure: object, *details: object) -> None:
        import asyncio

        self._leave(failure)
        if self._unstored is not None:
            # A reply that was finished is stored, even if the task is cancelled meanwhile.
            await asyncio.shield(asyncio.to_thread(self._commit))

    def __repr__(self) -> str:
        return f"<Reply in the session {self._timeline.row.id!r}>"

    def _reset(self) -> None:
        vars(self).pop("_incoming", None)
        self._is_fed = self._is_over = self._is_alternative = False
        self._unstored = self._turn = None

    def _leave(self, failure: object) -> None:
        if failure is None and self._is_fed:
            self.finish()
        self._is_over = True

    def _open(self) -> Incoming:
        if self._is_over:
            raise UsageError("this reply is finished; start another with session.reply()")
        self._is_fed = True
        return self._incoming

    @cached_property
    @following
    def _start(self) -> _Start:
        timeline, options = self._timeline, self._options
        head, asked = timeline.head(), dict(options.render)
        if options.expect_head not in (None, head.id):
            raise ConflictError(f"the head is turn {head.id}, not {options.expect_head!r}")
        at = head if asked.get("at") is None else timeline.at(asked["at"])
        actor, old, setup = options.actor, None, timeline.setup(at)
        if options.mode in ("regenerate", "continue"):
            old = next((record for record in timeline.walk(at) if record.message and not record.hidden), None)
            if old and old.message and actor is None:
                actors = {NARRATOR_NAME: NARRATOR} | {name: name for name in (*setup.cards, setup.user)}
                actor = actors.get(old.message.speaker)
        if options.mode == "impersonate":
            actor = actor or setup.user
        elif options.mode == "continue":
            old = next((record for record, _ in Viewpoint(timeline, at, actor).shown()), None)
            check_continued(old.message if old else None)
        elif options.mode == "regenerate":
            if old is None or old.parent is None or old.message is None or old.message.role != "assistant":
                raise NotFoundError("the last message is not a reply, so there is none to regenerate")
            at = timeline.record(old.parent)
            # Each try rolls its dice anew.
            asked.setdefault("seed", len(timeline.children(at.id)))
        mode = "normal" if options.mode == "regenerate" else options.mode
        prompt = self._render(**{**asked, "at": at.id, "actor": actor, "mode": mode})
        setup = timeline.setup(at)
        speaker = prompt.trace.actor
        if mode == "impersonate":
            speaker = setup.user
        elif speaker == setup.user:
            speaker = setup.card_of(speaker)
        effects = read_receipt(prompt, timeline.row.uid)
        given = [(opener, closer) for opener, closer in effects.marks]
        marks = tuple(dict.fromkeys([*given, *setup.preset.reasoning, *(old.step.pairs if old else ())]))
        return _Start(prompt, effects, check_speaker(speaker), marks, head.id, old)

    @cached_property
    def _incoming(self) -> Incoming:
        start, options = self._start, self._options
        continued = start.old if options.mode == "continue" else None
        prefill = options.render.get("prefill") or ""
        sent = sent_prefill(start.prompt)
        is_authors = not continued and not (prefill and options.keep_prefill)
        return Incoming(
            start.speaker if continued is None or continued.step.greeting is None else "",
            start.marks,
            self._engine.limits,
            earlier=continued.message.text if continued and continued.message else "",
            prefill=prefill if options.keep_prefill else "",
            sent=sent,
            # A preset's own prefill may open the reasoning, as a chat template does.
            is_open=options.is_open or (is_authors and bool(ParsedReply(sent, marks=start.marks).left_open)),
        )

    def _commit(self) -> None:
        message, self._unstored = self._unstored, None
        if message is not None:
            at = self._engine.store.now()
            outside_the_lock(self._engine.db, partial(self._store, message, at))

    def _store(self, message: Message, at: datetime) -> None:
        start, options, timeline = self._start, self._options, self._timeline
        access, expect_head = options.access, options.expect_head
        moves = self._is_alternative or options.mode == "regenerate" or options.render.get("at") is not None
        if options.mode == "regenerate" and start.old:
            access = start.old.access if access is None else access
            expect_head = start.head if options.render.get("at") is None else expect_head
        with committing(self._engine, timeline, None if self._is_alternative else expect_head) as commit:
            if self._is_alternative and options.render.get("at") is None:
                _check_among_swipes(commit.writer.head, start)
            if moves:
                commit.writer.move(timeline.record(start.prompt.trace.turn))
            record = commit.say(
                message,
                at,
                access=access,
                effects=start.effects,
                reasoning="".join(self._incoming.reasoning).strip() or None,
                meta=options.meta,
            )
        self._turn = to_turn(record)


def _check_among_swipes(head: Record, start: _Start) -> None:
    """An alternative may take the place only of another reply to its prompt."""
    fork = start.old.parent if start.old else start.head
    if head.id != start.head and not (
        head.parent == fork and head.message and head.message.role == "assistant"
    ):
        raise ConflictError(f"the prompt is from turn {start.head}, and the story has moved on: render again")


def _checked(text: object) -> str:
    if not isinstance(text, str):
        raise UsageError(
            f"give the model's text as a str, not {type(text).__name__}; feed_openai takes a whole chunk"
        )
    return text
