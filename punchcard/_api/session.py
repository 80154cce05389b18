"""One story."""

import logging
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any, Self

from .._access import HOST, Access, to_access
from .._assets.preset.reader import PresetSource, read_preset
from .._base.json import plain_json, refuses_long_integers
from .._base.message import Message
from .._base.page import Page
from .._memory import Events, Memories
from .._memory.checks import flag
from .._memory.consolidate import Report
from .._render import MODES, Prompt, Punchcards, TokenizerSource, read_receipt
from .._state import Change
from .._story import Follower, Record, Setup, Step, Timeline, Viewpoint, writing
from .._story.change_log import changes_for
from .._story.images import get_image
from .._story.record import Turn, to_turn
from .._story.sql import sessions
from .._story.timeline import following
from .._story.writer import outside_the_lock
from .._turn.chats import export_chat
from .._turn.commit import (
    check_message,
    check_meta,
    check_speaker,
    check_text,
    check_time,
    committing,
    compose,
    with_display_text,
    with_text,
)
from .._turn.content import read_tools
from .._turn.creation import Cards, Lorebooks, Note, SetupChange, User, greet_again
from .._turn.engine import Engine
from .._turn.erase import erase_entry, erase_turn
from .._turn.save_export import export_save
from .._turn.speakers import next_speaker
from .._turn.triage import choose_rule, take_route
from ..errors import NotFoundError, StateError, UsageError
from .configuration import Configuration
from .messages import ShownMessage, page_messages
from .reply import Reply, ReplyOptions
from .tree import Tree, last_played

_log = logging.getLogger("punchcard")
_STAYS_VISIBLE = "a continued message stays as visible as it was: leave out access= and hidden="


@refuses_long_integers
class Session(Follower):
    """A tree of turns and a head. Get one from a ``Runtime``.

    Each write is one durable transaction. One that moves the head takes ``expect_head=``, and raises
    ``ConflictError`` if the head is another turn by then.
    """

    def __init__(self, engine: Engine, timeline: Timeline) -> None:
        super().__init__(timeline)
        self._engine = engine
        self._may_warn_of_lost_effects = True

    @property
    def id(self) -> str:
        return self._timeline.row.id

    @property
    def remember(self) -> str | None:
        """The key under which it shares its sheet with the tenant's other stories."""
        return self._timeline.row.remember

    @property
    def meta(self) -> Any:
        """The host's own JSON, such as a title: a copy, so assign to change it. It does not roll back."""
        meta = sessions.meta(self._engine.db, self._timeline.number)
        # Afterwards, as it raises if an erasure or a deletion has taken that row away.
        self._timeline.position()
        return meta

    @meta.setter
    def meta(self, value: Any) -> None:
        value = check_meta(value, self._engine.limits)
        with self.transaction():
            sessions.set_meta(self._engine.db, self._timeline.number, value)

    @property
    def memory(self) -> Memories:
        engine = self._engine
        return Memories(engine.search, self._timeline, engine.consolidator, partial(erase_entry, engine))

    @property
    def events(self) -> Events:
        return Events(self._timeline, partial(erase_entry, self._engine))

    @property
    def tree(self) -> Tree:
        return Tree(self._timeline)

    # Reading

    @property
    def head(self) -> Turn:
        return to_turn(self._timeline.head())

    def turn(self, id: int) -> Turn:
        return to_turn(self._record(id))

    def children(self, id: int, *, after: int | None = None, limit: int | None = None) -> list[Turn]:
        """The swipes of a reply are children of one turn, and a card's greetings are the root's.

        Oldest first. ``after`` (an id) and ``limit`` give a page of them.
        """
        return list(map(to_turn, self._timeline.children(self._record(id).id, after=after, limit=limit)))

    def history(self, *, at: int | None = None, newest_first: bool = False) -> Iterator[Turn]:
        """The messages from the root to the head, or to ``at``: unfiltered, hidden ones too, read lazily."""
        last = self._timeline.at(at)
        records = self._timeline.walk(last) if newest_first else self._timeline.path(last).records()
        return (to_turn(record) for record in records if record.message is not None)

    def messages(
        self, *, actor: str | None = None, limit: int = 100, cursor: int | None = None
    ) -> Page[ShownMessage]:
        """The chat, newest first, with nothing that ``actor`` may not be shown. The default is the user."""
        return page_messages(self._engine.renderer, self._timeline, actor, cursor, limit)

    def configuration(self, *, at: int | None = None) -> Configuration:
        """What ``create_session`` and ``configure`` have set, at the head or at the turn ``at``."""
        return Configuration(self._timeline.setup(self._timeline.at(at)))

    def can_access(
        self, actor: str | None, access: Access | Mapping[str, Any] | None, *, at: int | None = None
    ) -> bool:
        """Whether an actor may know something that has this access."""
        return Viewpoint(self._timeline, self._timeline.at(at), actor).viewer.sees(to_access(access))

    def changes(self, id: int, *, actor: str | None = None, at: int | None = None) -> list[Change]:
        """A turn's ``changes`` as an actor may know them. Conditions are judged at the head, or at ``at``."""
        return changes_for(Viewpoint(self._timeline, self._timeline.at(at), actor), self._record(id))

    def display(self, id: int | None = None) -> str:
        """A message as the player reads it: its ``display_text`` after the regex scripts for display.

        The default is the last message. It may be HTML from the card, which the host must sanitise.
        """
        records = self._timeline.walk(self._timeline.head()) if id is None else [self._record(id)]
        record = next((each for each in records if each.message is not None), None)
        if record is None:
            raise NotFoundError("there is no message yet" if id is None else f"turn {id} holds no message")
        return self._engine.renderer.display(self._timeline, record)

    def count_tokens(self, text: str) -> int:
        """By the runtime's tokenizer."""
        return self._engine.renderer.counter.count(check_text(text, self._engine.limits))

    def render(
        self,
        *,
        actor: str | None = None,
        preset: PresetSource | None = None,
        budget: int | None = None,
        at: int | None = None,
        mode: str = "normal",
        options: Mapping[str, Any] | None = None,
        seed: int | str | None = None,
        prefill: str | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
        tokenizer: TokenizerSource = None,
    ) -> Prompt:
        """Build the prompt for ``actor``'s next message. Nothing is stored until the reply is.

        ``prefill`` is the start of that message, and ``tools`` are as OpenAI's API has them. Both count
        against the budget, by ``tokenizer`` if it is not the runtime's. ``mode`` may also be ``"continue"``
        or ``"impersonate"``. ``seed`` is mixed into the turn's, so that a swipe can roll anew. A ``preset``
        given here is read afresh, and not stored.
        """
        if actor == HOST:
            raise UsageError("HOST sees every secret, so no prompt is rendered for it; name an actor")
        if mode not in MODES:
            raise UsageError(f"mode: {mode!r} is not one of {', '.join(MODES)}")
        if budget is not None and type(budget) is not int:
            raise UsageError(f"budget: give a whole number of tokens, not {budget!r}")
        if options is not None and not isinstance(options, Mapping):
            raise UsageError("options: give a mapping")
        engine = self._engine
        inputs = engine.renderer.inputs(
            self._timeline,
            self._timeline.at(at),
            actor,
            preset=None if preset is None else read_preset(preset, engine.library),
            budget=budget,
            mode=mode,
            options=options and plain_json(options, "options"),
            seed=seed,
            prefill="" if prefill is None else check_text(prefill, engine.limits),
            tools=() if tools is None else read_tools(tools, engine.limits),
            tokenizer=tokenizer,
        )
        return engine.renderer.render(inputs)

    def next_speaker(self, *, at: int | None = None) -> str:
        """A present character named in the last message, else by talkativeness and who has waited longest."""
        return next_speaker(self._timeline, self._timeline.at(at))

    def image(self, reference: str) -> str:
        """The URL of one of a turn's ``images``: a ``data:`` URL, or the address that it was given as."""
        return get_image(self._timeline, str(reference))

    def render_string(self, source: str, /, **names: Any) -> str:
        """Render a template of your own for the first card: the exact text, with no budget or effects."""
        if not isinstance(source, str):
            raise UsageError(f"a template's source must be a str, not {type(source).__name__}")
        renderer = self._engine.renderer
        return renderer.render_text(
            renderer.inputs(self._timeline, self._timeline.head(), None), source, names
        )

    def punchcards(self, *, actor: str | None = None, at: int | None = None) -> Punchcards:
        renderer = self._engine.renderer
        return renderer.punchcards(renderer.inputs(self._timeline, self._timeline.at(at), actor))

    def export_chat(self) -> bytes:
        """The path to the head, with its swipes, as a ``.jsonl`` chat that SillyTavern opens."""
        return export_chat(self._timeline)

    def export_save(self) -> bytes:
        """Every turn, branch, asset and memory, secrets too, as one JSON file for ``runtime.import_save``."""
        return export_save(self._timeline)

    # Writing

    @contextmanager
    def transaction(self, *, expect_head: int | None = None) -> Iterator[None]:
        """Make this thread's calls in the block one write: all or none, with no other writer in between.

        Let an error leave the block. Do not render, search or wait for a model inside it.
        """
        with self._timeline.db.write(self._timeline.number):
            self._lock(expect_head)
            yield

    def reply(
        self,
        *,
        actor: str | None = None,
        mode: str = "normal",
        access: Access | Mapping[str, Any] | None = None,
        reasoning: str | None = None,
        keep_prefill: bool = True,
        meta: Any = None,
        expect_head: int | None = None,
        **render_options: Any,
    ) -> Reply:
        """Render, and take the model's reply as it streams. Nothing is stored until it is finished.

        with session.reply(budget=8192) as reply:
            for chunk in client.chat.completions.create(model=model, stream=True, **reply.prompt.to_openai()):
                print(reply.feed_openai(chunk), end="")
            print(reply.finish())

        ``mode`` may also be ``"regenerate"``. ``reasoning="open"`` says that the model's chat template has
        opened the reasoning. A ``prefill`` starts the stored reply, unless ``keep_prefill`` is false.
        """
        if mode not in (*MODES, "regenerate"):
            raise UsageError(f"mode: {mode!r} is not one of {', '.join(MODES)}, regenerate")
        if reasoning not in (None, "open"):
            raise UsageError('reasoning: give "open" or None; a preset\'s reasoning lists more marks')
        if mode == "continue" and access is not None:
            raise UsageError(_STAYS_VISIBLE)
        options = ReplyOptions(
            actor=actor,
            mode=mode,
            access=None if access is None else to_access(access),
            is_open=reasoning == "open",
            keep_prefill=keep_prefill,
            meta=check_meta(meta, self._engine.limits),
            expect_head=expect_head,
            render=render_options,
        )
        reply = Reply(self._engine, self._timeline, self.render, options)
        # On an event loop, the render waits for ``async with``, which gives it a thread.
        return reply if _is_on_event_loop() else reply.__enter__()

    def append(
        self,
        role: str,
        text: str | Sequence[Mapping[str, Any]],
        *,
        speaker: str | None = None,
        at: datetime | None = None,
        hidden: bool = False,
        access: Access | Mapping[str, Any] | None = None,
        prompt: Prompt | str | None = None,
        tool_calls: Sequence[Any] | None = None,
        tool_call_id: str | None = None,
        meta: Any = None,
        expect_head: int | None = None,
    ) -> Turn:
        """Add a message. An assistant's updates are run; a bad one goes to ``turn.rejected``.

        ``prompt`` is the one that this message answers, whose effects are stored with it. A user's ``text``
        may be OpenAI's list of parts, with pictures. The role ``"tool"`` answers one of the last calls.
        The speaker defaults to the prompt's actor, and an ``at`` with no zone is UTC. The answer to a
        ``"continue"`` prompt becomes a sibling of the continued message, with its role, speaker and access.
        """
        message = check_message(self._engine.limits, role, text, speaker, tool_calls, tool_call_id)
        meta = check_meta(meta, self._engine.limits)
        time = self._engine.store.now() if at is None else check_time(at)
        effects = None if prompt is None else read_receipt(prompt, self._timeline.row.uid)
        if effects is not None and effects.mode == "continue" and (hidden or access is not None):
            raise UsageError(_STAYS_VISIBLE)

        def say() -> tuple[Setup, Record]:
            with committing(self._engine, self._timeline, expect_head) as commit:
                setup = commit.setup
                return setup, commit.say(
                    message, time, hidden=hidden, access=access, effects=effects, meta=meta
                )

        setup, record = outside_the_lock(self._engine.db, say)
        if role == "assistant" and effects is None:
            self._warn_of_lost_effects(setup)
        return to_turn(record)

    def ingest(
        self,
        text: str,
        *,
        speaker: str | None = None,
        at: datetime | None = None,
        access: Access | Mapping[str, Any] | None = None,
        preset: PresetSource | None = None,
        expect_head: int | None = None,
    ) -> Turn:
        """Add the user's input by the preset's ``triage`` rules. A routine action leaves no message."""
        return self.prepare_ingest(text, speaker, at, access, preset)(expect_head)

    def consolidate(self) -> Report:
        """Summarise the story up to the head and consolidate its memories now, not in the background."""
        return self._engine.consolidator.consolidate(self._timeline)

    def archive(self, through: int) -> None:
        """Let summaries stand for the messages up to this turn, which stay stored and searchable.

        The root turn's id brings them all back.
        """
        self._engine.consolidator.archive(self._timeline, self._record(through))

    def apply(
        self, ops: Sequence[Mapping[str, Any]], *, force: bool = False, expect_head: int | None = None
    ) -> Turn:
        """Run JSON Patch ops, and ``increment``, on the state: all of them, or none and a ``StateError``."""
        if not isinstance(ops, list | tuple):
            raise StateError("give a list of ops", code="invalid_op")
        with committing(self._engine, self._timeline, expect_head) as commit:
            return to_turn(commit.append(Step(self._engine.store.now(), ops=list(ops), force=bool(force))))

    def patch(
        self, mapping: Mapping[str, Any], *, actor: str | None = None, expect_head: int | None = None
    ) -> Turn:
        """Change a card, the note or a lore entry for this story: ``{"character.scenario": "Dawn."}``."""
        if not isinstance(mapping, Mapping):
            raise StateError("give a mapping of dotted paths to values", code="invalid_op")
        with committing(self._engine, self._timeline, expect_head) as commit:
            actor = None if actor is None else commit.setup.actor(actor)
            return to_turn(commit.append(Step(self._engine.store.now(), patch=mapping, actor=actor)))

    def configure(
        self,
        *,
        preset: PresetSource | None = None,
        lorebooks: Lorebooks | None = None,
        cards: Cards | None = None,
        user: User | None = None,
        note: Note | None = None,
        everywhere: bool = False,
        expect_head: int | None = None,
    ) -> Turn:
        """Replace what is given, from this turn on. Before play, the greeting follows a new user.

        With ``everywhere`` it is replaced on every branch, from the start, and not in a turn; a later
        ``configure`` wins on its own path. The state and the patches then stay as they are, so ``cards`` must
        keep the first card's name. Without it, a new ``note`` withdraws the patches on the old one.
        """
        configuration = SetupChange.read(
            self._engine, cards=cards, lorebooks=lorebooks, preset=preset, user=user, note=note
        )
        with committing(self._engine, self._timeline, expect_head) as commit:
            if configuration.user is not None:
                greet_again(commit, configuration.user)
            if configuration.cards:
                names = [card.name for card in configuration.cards]
                sessions.note_cards(self._engine.db, self._timeline.number, names)
            config = configuration.store_assets(self._timeline)
            return to_turn(commit.configure(config, everywhere=flag(everywhere, "everywhere")))

    def enter(self, name: str, *, expect_head: int | None = None) -> Turn:
        return self._set_presence(name, expect_head, absent=False)

    def leave(self, name: str, *, expect_head: int | None = None) -> Turn:
        """While anyone is away, a message that gives no ``access`` is shared among those present."""
        return self._set_presence(name, expect_head, absent=True)

    # Moving in the tree

    def checkout(self, id: int, *, leaf: bool = False, expect_head: int | None = None) -> Turn:
        """Move the head to a turn; with ``leaf``, on to where that branch was last played."""
        with writing(self._timeline, expect_head) as writer:
            record = self._record(id)
            return to_turn(writer.move(last_played(self._timeline, record) if flag(leaf, "leaf") else record))

    def swipe(self, *, expect_head: int | None = None) -> Turn:
        """Go back to just before the last reply, which stays in the tree. Returns the new head."""
        with writing(self._timeline, expect_head) as writer:
            for record in self._timeline.walk(writer.head):
                if record.message is not None and record.message.role == "assistant":
                    return to_turn(writer.move(self._record(record.parent)))
            raise NotFoundError("there is no reply to swipe")

    def edit(self, id: int, text: str, *, keep_updates: bool = False, expect_head: int | None = None) -> Turn:
        """Change a message on a new branch, and take the later turns again. Returns the new head.

        With ``keep_updates``, ``text`` replaces only what is displayed of a reply. Later replies are parsed
        again and later ops rerun; what no longer fits goes to that turn's ``rejected``. For a turn that is
        not on the head's path, the head moves to the edited copy alone.
        """
        text = check_text(text, self._engine.limits)
        return outside_the_lock(self._engine.db, lambda: self._edit(id, text, keep_updates, expect_head))

    def _edit(self, id: int, text: str, keep_updates: bool, expect_head: int | None) -> Turn:
        with committing(self._engine, self._timeline, expect_head) as commit:
            record = self._record(id)
            if record.message is None:
                raise NotFoundError(f"turn {id} holds no message to edit")
            step = (with_display_text if keep_updates else with_text)(record.step, text)
            check_text(step.message and step.message.text, self._engine.limits)
            commit.rewrite(record, step)
            self._engine.consolidator.wake(self._timeline)
            return to_turn(commit.writer.head)

    def delete(self, id: int, *, expect_head: int | None = None) -> Turn:
        """Leave a turn out on a new branch, and take the later turns again. Returns the new head.

        A turn that is not on the head's path is left alone.
        """
        return outside_the_lock(self._engine.db, lambda: self._delete(id, expect_head))

    def _delete(self, id: int, expect_head: int | None) -> Turn:
        with committing(self._engine, self._timeline, expect_head) as commit:
            commit.rewrite(self._record(id), None)
            self._engine.consolidator.wake(self._timeline)
            return to_turn(commit.writer.head)

    def erase(self, id: int, *, expect_head: int | None = None) -> Turn:
        """Take a message out of every branch and the store, with all that was derived from it, for good.

        Its turn stays, empty, and the later ones are taken again under their own ids. Returns the head.
        """
        erase_turn(self._engine, self._timeline, self._record(id), expect_head)
        return self.head

    def close(self) -> None:
        """End the sitting, and give back the memory that it held. The story can be played again."""
        self._engine.consolidator.wake(self._timeline, flush=True)
        self._engine.search.release(self._timeline.row)
        self._engine.store.forget(self._timeline.number)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Session {self.id!r}>"

    @following
    def _lock(self, expect_head: int | None) -> None:
        self._timeline.lock(expect_head)

    def _record(self, id: object) -> Record:
        if id is None:
            raise NotFoundError("give the id of a turn, not None")
        return self._timeline.at(id)

    def prepare_ingest(
        self,
        text: str,
        speaker: str | None = None,
        at: datetime | None = None,
        access: object = None,
        preset: PresetSource | None = None,
    ) -> Callable[[int | None], Turn]:
        """``ingest`` up to its write, which it returns, so that no transaction has to wait for a model."""
        text = check_text(text, self._engine.limits)
        time = self._engine.store.now() if at is None else check_time(at)
        message = Message("user", text, check_speaker(speaker))
        rules = None if preset is None else read_preset(preset, self._engine.library)
        rule = choose_rule(self._engine, self._timeline, text, rules)

        def write(expect_head: int | None) -> Turn:
            with committing(self._engine, self._timeline, expect_head) as commit:
                return to_turn(take_route(commit, compose(commit.setup, message, time, access=access), rule))

        return write

    def _set_presence(self, name: str, expect_head: int | None, *, absent: bool) -> Turn:
        with committing(self._engine, self._timeline, expect_head) as commit:
            setup = commit.setup
            # One who left may since have been taken out of the story.
            if name not in (*setup.cards, setup.user, *setup.absent):
                raise NotFoundError(
                    f"no one is named {name!r}; this story has {', '.join([*setup.cards, setup.user])}"
                )
            step = Step(self._engine.store.now(), config={"away": {name: absent}})
            return to_turn(commit.append(step))

    def _warn_of_lost_effects(self, setup: Setup) -> None:
        if self._may_warn_of_lost_effects and setup.has_timed_lore:
            self._may_warn_of_lost_effects = False
            _log.warning(
                "a reply was added without prompt=, so this story's sticky and cooldown lore does not advance"
            )


def _is_on_event_loop() -> bool:
    """Importing asyncio is slow, and no loop runs without it."""
    try:
        return "asyncio" in sys.modules and bool(sys.modules["asyncio"].get_running_loop())
    except RuntimeError:
        return False
