"""One story."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Self

from .access import HOST, Access
from .assets.library import AssetSource
from .assets.preset import Preset
from .assets.preset_reader import read_preset
from .configuration import Cards, Configuration, Lorebooks, Note, User
from .errors import NotFoundError, StateError, UsageError
from .exchange import export_chat, export_save
from .memory import Events, Memories, log_accesses
from .memory.lifecycle import Report
from .prompt.context import Context
from .prompt.punchcards import Punchcards
from .prompt.renderer import MODES
from .prompt.result import Prompt, effects_of
from .prompt.template_names import TemplateNames
from .replies import answer, check_text, check_time, compose, with_text
from .services import Services
from .store.codec import plain_json
from .timeline import Record, Setup, Step, Timeline, Writer, rewrite, writing
from .timeline.turn import Turn, to_turn

_log = logging.getLogger("punchcard")


class Session:
    """A tree of turns and a head. Get one from a ``Runtime``.

    Each write is one durable transaction. One that moves the head takes ``expect_head=``, and raises
    ``ConflictError`` if the head is another turn by then.
    """

    def __init__(self, services: Services, timeline: Timeline) -> None:
        self._services = services
        self._timeline = timeline
        self._may_warn_of_lost_effects = True

    @property
    def id(self) -> str:
        return self._timeline.row.id

    @property
    def memory(self) -> Memories:
        return Memories(self._services.search, self._timeline, self._services.lifecycle)

    @property
    def events(self) -> Events:
        return Events(self._timeline)

    # Reading

    @property
    def head(self) -> Turn:
        return to_turn(self._timeline.head())

    def turn(self, id: int) -> Turn:
        return to_turn(self._record(id))

    def children(self, id: int) -> list[Turn]:
        """The swipes of a reply are children of one turn, and a card's greetings are the root's."""
        return [to_turn(record) for record in self._timeline.children(self._record(id).id)]

    def history(self) -> Iterator[Turn]:
        """The messages from the root to the head, unfiltered, hidden ones too."""
        path = self._timeline.path(self._timeline.head())
        return (to_turn(record) for record in path.records() if record.message is not None)

    def render(
        self,
        *,
        actor: str | None = None,
        preset: AssetSource | Preset | None = None,
        budget: int | None = None,
        at: int | None = None,
        mode: str = "normal",
        options: Mapping[str, Any] | None = None,
        seed: int | str | None = None,
    ) -> Prompt:
        """Build the prompt for ``actor``'s next message. Nothing is stored until the reply is."""
        if actor == HOST:
            raise UsageError("HOST sees every secret, so no prompt is rendered for it; name an actor")
        if mode not in MODES:
            raise UsageError(f"mode: {mode!r} is not one of {', '.join(MODES)}")
        if budget is not None and type(budget) is not int:
            raise UsageError(f"budget: give a whole number of tokens, not {budget!r}")
        if options is not None and not isinstance(options, Mapping):
            raise UsageError("options: give a mapping")
        renderer = self._services.renderer
        context = Context(
            renderer,
            self._timeline,
            self._timeline.at(at),
            actor,
            preset=None if preset is None else read_preset(preset, renderer.library),
            budget=budget,
            mode=mode,
            options=options and plain_json(options, "options"),
            seed=seed,
        )
        return renderer.render(context)

    def render_string(self, source: str, /, **names: Any) -> str:
        """Render a template of your own for the first card: the exact text, with no budget or effects."""
        if not isinstance(source, str):
            raise UsageError(f"a template's source must be a str, not {type(source).__name__}")
        context = Context(self._services.renderer, self._timeline, self._timeline.head(), None)
        return self._services.renderer.render_text(context, source, names)

    def punchcards(self, *, actor: str | None = None, at: int | None = None) -> Punchcards:
        context = Context(self._services.renderer, self._timeline, self._timeline.at(at), actor)
        return Punchcards(TemplateNames(context))

    def export_chat(self) -> bytes:
        """The path to the head, with its swipes, as a ``.jsonl`` chat that SillyTavern opens."""
        return export_chat(self._timeline)

    def export_save(self) -> bytes:
        """Every turn, branch, asset and memory, secrets too, as one JSON file for ``runtime.import_save``."""
        return export_save(self._timeline)

    # Writing

    def append(
        self,
        role: str,
        text: str,
        *,
        speaker: str | None = None,
        at: datetime | None = None,
        hidden: bool = False,
        access: Access | Mapping[str, Any] | None = None,
        prompt: Prompt | str | None = None,
        expect_head: int | None = None,
    ) -> Turn:
        """Add a message. An assistant's updates are run; a bad one goes to ``turn.rejected``.

        ``prompt`` is the one that this message answers, whose effects are stored with it.
        """
        text = check_text(text, self._services.limits)
        time = self._services.backend.now() if at is None else check_time(at)
        effects = None if prompt is None else effects_of(prompt, self._timeline.row.uid)
        if effects is not None and effects.mode == "continue" and (hidden or access is not None):
            raise UsageError("a continued message stays as visible as it was: leave out access= and hidden=")
        if speaker is None and role == "assistant" and effects is not None:
            speaker = effects.actor
        with writing(self._timeline, expect_head) as writer:
            setup = self._setup(writer)
            if role == "assistant" and effects is not None and speaker == setup.user:
                speaker = setup.card_of(speaker)
            step = Step(time, compose(setup, role, text, speaker, hidden=hidden, access=access))
            record = writer.append(step) if effects is None else answer(writer, step, effects)
            log_accesses(writer, record, effects.accesses if effects else ())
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
        expect_head: int | None = None,
    ) -> Turn:
        """Add the user's input by the preset's ``triage`` rules. A routine action leaves no message."""
        return self._triaged(text, speaker, at, access)(expect_head)

    def consolidate(self) -> Report:
        """Summarise the story up to the head and consolidate its memories now, not in the background."""
        return self._services.lifecycle.consolidate(self._timeline)

    def archive(self, through: int) -> None:
        """Let summaries stand for the messages up to this turn, which stay stored and searchable.

        The root turn's id brings them all back.
        """
        self._services.lifecycle.archive(self._timeline, self._record(through))

    def apply(
        self, ops: Sequence[Mapping[str, Any]], *, force: bool = False, expect_head: int | None = None
    ) -> Turn:
        """Run JSON Patch ops, and ``increment``, on the state: all of them, or none and a ``StateError``."""
        if not isinstance(ops, list | tuple):
            raise StateError("give a list of ops", code="invalid_op")
        with writing(self._timeline, expect_head) as writer:
            return to_turn(
                writer.append(Step(self._services.backend.now(), ops=list(ops), force=bool(force)))
            )

    def patch(
        self, mapping: Mapping[str, Any], *, actor: str | None = None, expect_head: int | None = None
    ) -> Turn:
        """Change a card, the note or a lore entry for this story: ``{"character.scenario": "Dawn."}``."""
        if not isinstance(mapping, Mapping):
            raise StateError("give a mapping of dotted paths to values", code="invalid_op")
        with writing(self._timeline, expect_head) as writer:
            actor = None if actor is None else self._setup(writer).actor(actor)
            return to_turn(writer.append(Step(self._services.backend.now(), patch=mapping, actor=actor)))

    def configure(
        self,
        *,
        preset: AssetSource | Preset | None = None,
        lorebooks: Lorebooks | None = None,
        cards: Cards | None = None,
        user: User | None = None,
        note: Note | None = None,
        expect_head: int | None = None,
    ) -> Turn:
        """Replace what is given, from this turn on."""
        configuration = Configuration.read(
            self._services.library, cards=cards, lorebooks=lorebooks, preset=preset, user=user, note=note
        )
        with writing(self._timeline, expect_head) as writer:
            config = configuration.shelve(self._timeline)
            return to_turn(writer.append(Step(self._services.backend.now(), config=config)))

    def enter(self, name: str, *, expect_head: int | None = None) -> Turn:
        return self._set_presence(name, expect_head, absent=False)

    def leave(self, name: str, *, expect_head: int | None = None) -> Turn:
        """While anyone is away, a message that gives no ``access`` is shared among those present."""
        return self._set_presence(name, expect_head, absent=True)

    # Moving in the tree

    def checkout(self, id: int, *, expect_head: int | None = None) -> Turn:
        with writing(self._timeline, expect_head) as writer:
            return to_turn(writer.move(self._record(id)))

    def swipe(self, *, expect_head: int | None = None) -> Turn:
        """Go back to just before the last reply, which stays in the tree. Returns the new head."""
        with writing(self._timeline, expect_head) as writer:
            for record in self._timeline.walk(writer.head):
                if record.message is not None and record.message.role == "assistant":
                    return to_turn(writer.move(self._record(record.parent)))
            raise NotFoundError("there is no reply to swipe")

    def edit(self, id: int, text: str, *, expect_head: int | None = None) -> Turn:
        """Change a message on a new branch, and take the later turns again. Returns the new head."""
        text = check_text(text, self._services.limits)
        with writing(self._timeline, expect_head) as writer:
            record = self._record(id)
            if record.message is None:
                raise NotFoundError(f"turn {id} holds no message to edit")
            rewrite(writer, record, with_text(record.step, text))
            self._services.lifecycle.wake(self._timeline)
            return to_turn(writer.head)

    def delete(self, id: int, *, expect_head: int | None = None) -> Turn:
        """Leave a turn out on a new branch, and take the later turns again. Returns the new head."""
        with writing(self._timeline, expect_head) as writer:
            rewrite(writer, self._record(id), None)
            self._services.lifecycle.wake(self._timeline)
            return to_turn(writer.head)

    def close(self) -> None:
        """End the sitting, and give back the memory that it held. The story can be played again."""
        self._services.lifecycle.wake(self._timeline, flush=True)
        self._services.search.release(self._timeline.row)
        self._services.backend.forget(self._timeline.number)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Session {self.id!r}>"

    def _record(self, id: object) -> Record:
        if id is None:
            raise NotFoundError("give the id of a turn, not None")
        return self._timeline.at(id)

    def _setup(self, writer: Writer) -> Setup:
        return self._timeline.setup(self._timeline.snapshot(writer.head))

    def _triaged(
        self, text: str, speaker: str | None = None, at: datetime | None = None, access: object = None
    ) -> Callable[[int | None], Turn]:
        """``ingest`` up to its write, so that the server can wait for a model outside its transaction."""
        text = check_text(text, self._services.limits)
        time = self._services.backend.now() if at is None else check_time(at)
        take_route = self._services.lifecycle.triage(self._timeline, text)

        def write(expect_head: int | None) -> Turn:
            with writing(self._timeline, expect_head) as writer:
                message = compose(self._setup(writer), "user", text, speaker, access=access)
                return to_turn(take_route(writer, Step(time, message)))

        return write

    def _set_presence(self, name: str, expect_head: int | None, *, absent: bool) -> Turn:
        with writing(self._timeline, expect_head) as writer:
            setup = self._setup(writer)
            # One who left may since have been taken out of the story.
            if name not in (*setup.cards, setup.user, *setup.absent):
                raise NotFoundError(
                    f"no one is named {name!r}; this story has {', '.join([*setup.cards, setup.user])}"
                )
            step = Step(self._services.backend.now(), config={"away": {name: absent}})
            return to_turn(writer.append(step))

    def _warn_of_lost_effects(self, setup: Setup) -> None:
        if self._may_warn_of_lost_effects and setup.has_timed_lore:
            self._may_warn_of_lost_effects = False
            _log.warning(
                "a reply was added without prompt=, so this story's sticky and cooldown lore does not advance"
            )
