"""One pass of a template: the names that it sees, each built when it is first read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any, ClassVar, NoReturn, Self

from jinja2 import TemplateRuntimeError

from .._access import GLOBAL
from .._base.cache import cached_property
from .._base.message import Message
from .._formats import PREFILL
from .._lang.jinja import Exposed, HistoryPart, MessagePart, Part
from .._lang.macros import roll
from .._lang.reply import without_placeholder
from .._memory.repository import first_unarchived
from .._state import Lens, Plain, expose, state_node
from ..errors import UsageError
from .budget import EMPTY, Fit, Transcript, fit
from .facts import FactsView
from .history import HistoryView, RouteView, last_rejections, transcribe
from .inputs import Effects, Inputs, Log
from .lore import LoreView, injected_parts
from .memory import EventsView, MemoriesView
from .recall import SoFar
from .scripts import Scripts
from .summaries import SummariesView
from .tavern import Tavern
from .texts import Texts


class Pass(Mapping[str, object]):
    """Nothing of one pass reaches another, so running the template again has no side effect.

    ``window_start`` is where the history is known to start, from an earlier pass.
    """

    def __init__(
        self,
        inputs: Inputs,
        window_start: int | None = None,
        given: Mapping[str, object] | None = None,
        *,
        purpose: str = "prompt",
    ) -> None:
        self.inputs, self.log = inputs, Log()
        self.window_start = window_start
        self._is_second = window_start is not None
        self.texts = Texts(
            inputs, self.log, lambda name: self.lore.outlet(name), self._summary, lambda: self.lore.book_set
        )
        self.scripts = Scripts(inputs, self.texts, self.log, purpose)
        self.lore: LoreView = LoreView(inputs, self.log, self.texts, self.scripts)
        self.memories = MemoriesView(inputs, self.log, self._foreseen_start, self._so_far)
        self.facts = FactsView(inputs, self.log, self._foreseen_start)
        self._built = dict(given or {})
        self._characters: dict[str, object] = {}
        # What ``_history`` made for the tag that it was last asked about.
        self._printed: tuple[HistoryPart, list[MessagePart], Transcript] | None = None

    def __getitem__(self, name: str) -> object:
        if name not in self._built:
            self._built[name] = BUILDERS[name](self)
        return self._built[name]

    def get(self, name: str, default: Any = None) -> Any:
        """Unlike ``Mapping.get``, lets no ``KeyError`` from a builder pass for a missing name."""
        return self[name] if name in self._built or name in BUILDERS else default

    def __iter__(self) -> Iterator[str]:
        return iter({**BUILDERS, **self._built})

    def __len__(self) -> int:
        return len({**BUILDERS, **self._built})

    # Fitting

    def fit(self, parts: Sequence[Part], *, reserve: int = 0, floor: int = 0) -> Fit:
        inputs, history = self.inputs, _history_in(parts)
        injected, transcript = ([], EMPTY) if history is None else self._history(history)
        if inputs.prefill.strip():
            injected = [*injected, MessagePart(Message("assistant", inputs.prefill), PREFILL)]
        depth, floor = inputs.view.record.depth, floor or self._first_unarchived
        return fit(
            list(map(_without_placeholder, [*parts, *injected])),
            transcript,
            inputs.counter,
            inputs.budget,
            depth=depth,
            tools=inputs.tool_tokens,
            reserve=reserve,
            floor=floor,
        )

    def effects(self, accesses: Sequence[Any] = ()) -> Effects:
        view = self.inputs.view
        timers = view.snapshot.timers if self.lore.scan is None else self.lore.scan.timers
        changed = None if timers == view.snapshot.timers else {view.actor: timers.get(view.actor, {})}
        return Effects(
            view.record.id,
            view.actor,
            self.inputs.mode,
            **self.texts.writes(),
            timers=changed,
            accesses=list(accesses),
            marks=self.inputs.preset.reasoning,
            writes=self.texts.javascript.state_writes() if self.log.scripts else (),
        )

    @cached_property
    def _first_unarchived(self) -> int:
        return first_unarchived(self.inputs.view.path)

    def _history(self, part: HistoryPart) -> tuple[list[MessagePart], Transcript]:
        if self._printed is None or self._printed[0] is not part:
            injected = injected_parts(self.texts, self.lore, part) if part.inject else []
            self._printed = (part, injected, transcribe(self.inputs, part, self.scripts))
            if self._printed[2].lines:
                self.log.resolve("history")
        return self._printed[1:]

    def _foreseen_start(self, *, bare: bool = False) -> int:
        """Where the history will start, going by what the template has emitted so far.

        Room is kept for what is said about the rest. If later messages move it, there is a second pass.
        ``bare`` leaves out what goes inside the history, and its scripts, as one of those may be asking.
        """
        if self.window_start is None:
            parts, history = self.log.parts, _history_in(self.log.parts)
            if bare or history is None:
                model = history or HistoryPart(step=1 if bare else None)
                others = [part for part in parts if part is not history]
                history = HistoryPart(step=model.step, names=model.names, inject=False)
                parts = [*others, history]
            reserve = self.inputs.preset.memory.reserve(self.inputs.budget) + self.facts.reserve(is_cut=True)
            with self.inputs.allowance.metered():
                start = self.fit(parts, reserve=reserve).window.start
                # While the whole story fits, there is no rest to keep room for.
                if start and reserve and self._history(history)[1].reaches_the_start:
                    whole = self.fit(parts, reserve=self.facts.reserve(is_cut=False))
                    start = start if whole.window.start else 0
                self.window_start = start
        return self.window_start

    def _so_far(self) -> SoFar:
        """A second pass follows a template that went on to emit more, so there no room counts as unused."""
        parts = self.log.parts
        fitted = self.fit(parts, floor=self.window_start or 0)
        lines = [slot.line for slot in fitted.slots if slot.kept]
        used = sum(line.tokens for line in lines) + fitted.window.tokens + self.inputs.tool_tokens
        is_known = _history_in(parts) is not None and not self._is_second
        return SoFar("\n".join(line.message.text for line in lines), (self.inputs.budget - used) * is_known)

    def _summary(self) -> str:
        summaries = SummariesView(self.inputs, self.log, partial(self._foreseen_start, bare=True))
        text, _ = self.texts.taint.trace(summaries.__str__)
        return self.texts.taint.use((text, frozenset(summaries.accesses - {GLOBAL})))

    # Names

    def _character(self, card: str) -> object:
        if card not in self._characters:
            root = "character" if card == self.inputs.card else f"characters.{card}"

            def expand(path: str, text: str) -> str:
                return self.texts.card_text(card, path[len(root) :], text)

            self._characters[card] = expose(self.texts.entity(card), root, self._lens(expand))
        return self._characters[card]

    def _state(self) -> object:
        lens = self._lens()
        return expose(state_node(self.inputs.view.snapshot.data, lens.visible), "state", lens)

    def _note(self) -> object:
        def expand(path: str, text: str) -> str:
            return self.texts.field("note") if path == "note.text" else text

        return expose(Plain(self.texts.note), "note", self._lens(expand))

    def _variables(self) -> object:
        """Live, so that it shows what the preset's macros have set so far."""
        variables = self.texts.variables
        return _Lookup(variables, lambda name: expose(Plain(variables[name]), f"vars.{name}", self._lens()))

    def _lens(self, text: Callable[[str, str], str] | None = None) -> Lens:
        return Lens(self.inputs.view.viewer.sees_json, self.log.resolve, text)

    def _macros(
        self, text: object, *, original: object = None, extra: Mapping[str, object] | None = None
    ) -> str:
        return self.texts.preset_text(
            "" if text is None else str(text),
            original=None if original is None else str(original),
            extra={name.lower(): str(value) for name, value in dict(extra or {}).items()},
        )

    def _pick(self, *choices: Any) -> object:
        """``pick("a", "b")`` or ``pick(a_list)``."""
        items = choices[0] if len(choices) == 1 and isinstance(choices[0], list) else choices
        chosen = self._random.choice(items) if items else None
        return "" if chosen is None else chosen

    def _roll(self, formula: object = "1d20") -> int:
        try:
            return roll(str(formula), self._random)
        except UsageError as error:
            raise TemplateRuntimeError(str(error)) from None

    @cached_property
    def _random(self) -> Random:
        return self.inputs.random("template")


BUILDERS: Mapping[str, Callable[[Pass], object]] = {
    "character": lambda run: run._character(run.inputs.card),
    "characters": lambda run: _Lookup(run.inputs.view.setup.cards, run._character),
    "present": lambda run: tuple(run.inputs.view.setup.present),
    "actor": lambda run: run.inputs.actor_name,
    "char": lambda run: run.texts.char,
    "user": lambda run: UserName(run.texts.user, run.texts.persona),
    "state": Pass._state,
    "history": lambda run: HistoryView(run.inputs, run.log),
    "lore": lambda run: run.lore,
    "events": lambda run: EventsView(run.inputs, run.log),
    "facts": lambda run: run.facts,
    "memories": lambda run: run.memories,
    "summaries": lambda run: SummariesView(run.inputs, run.log, run._foreseen_start),
    "rejected": lambda run: last_rejections(run.inputs, run.log),
    "route": lambda run: RouteView(run.inputs, run.log),
    "note": Pass._note,
    "vars": Pass._variables,
    "options": lambda run: expose(Plain(run.inputs.options), "options", run._lens()),
    "mode": lambda run: run.inputs.mode,
    "budget": lambda run: run.inputs.budget,
    "tavern": lambda run: partial(Tavern, run.inputs, run.log, run.texts, run.lore, run.scripts),
    "pick": lambda run: run._pick,
    "roll": lambda run: run._roll,
    "|macros": lambda run: run._macros,
}


def _without_placeholder(part: Part) -> Part:
    """MVU keeps it from the model, in a card's examples and instructions too."""
    if (
        isinstance(part, MessagePart)
        and (text := without_placeholder(part.message.text)) != part.message.text
    ):
        return replace(part, message=replace(part.message, text=text))
    return part


def _history_in(parts: Sequence[Part]) -> HistoryPart | None:
    return next((part for part in parts if isinstance(part, HistoryPart)), None)


class _Lookup(Mapping[str, object], Exposed):
    """A mapping whose values are made on reading."""

    template_names: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, keys: Mapping[str, object], value: Callable[[str], object]) -> None:
        self._keys = keys
        self._value = value

    def __getitem__(self, key: str) -> object:
        if key not in self._keys:
            raise KeyError(key)
        return self._value(key)

    def __getattr__(self, key: str) -> object:
        if key.startswith("_") or key not in self._keys:
            raise AttributeError(key)
        return self._value(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


class UserName(str, Exposed):
    """Prints as the user's name."""

    template_names: ClassVar[frozenset[str]] = frozenset({"name", "description"})
    _persona: Callable[[], str]

    def __new__(cls, name: str, persona: Callable[[], str]) -> Self:
        user = super().__new__(cls, name)
        user._persona = persona
        return user

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (self.name,)

    @property
    def name(self) -> str:
        return str.__str__(self[:])

    @property
    def description(self) -> str:
        return self._persona()


class Punchcards:
    """An immutable snapshot of one turn for one actor, with a template's names as attributes.

    Nothing is computed until it is read: ``session.punchcards().state.to_display()``.
    """

    __slots__ = ("_names",)
    _names: Pass

    def __init__(self, names: Pass) -> None:
        object.__setattr__(self, "_names", names)

    def __getattr__(self, name: str) -> Any:
        if name not in BUILDERS:
            raise AttributeError(f"Punchcards have no {name!r}; they have {', '.join(dir(self))}")
        return self._names[name]

    def __dir__(self) -> list[str]:
        return [name for name in BUILDERS if name.isidentifier()]

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise UsageError("Punchcards are read-only: change the story with session.apply or session.patch")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __repr__(self) -> str:
        view = self._names.inputs.view
        return f"<Punchcards of turn {view.record.id} for {view.actor.lstrip(chr(0))}>"
