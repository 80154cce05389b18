"""The names that a template sees, each built when it is first read."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from random import Random
from typing import Any, ClassVar

from jinja2 import TemplateRuntimeError

from ..cache import cached_property
from ..errors import UsageError
from ..macros import roll
from ..sandbox import Exposed
from ..state import plain_node
from .context import Context
from .history_view import HistoryView, UserName
from .memory_view import EventView, MemoryView
from .proxies import expose
from .route_view import RouteView
from .summary_view import SummaryView
from .tavern import Tavern


class _Lookup(Mapping[str, object], Exposed):
    """A mapping whose values are made on reading."""

    template_names: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, keys: Callable[[], Mapping[str, object]], value: Callable[[str], object]) -> None:
        self._keys = keys
        self._value = value

    def __getitem__(self, key: str) -> object:
        if key not in self._keys():
            raise KeyError(key)
        return self._value(key)

    def __getattr__(self, key: str) -> object:
        if key.startswith("_") or key not in self._keys():
            raise AttributeError(key)
        return self._value(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys())

    def __len__(self) -> int:
        return len(self._keys())


class TemplateNames(Mapping[str, object]):
    def __init__(self, context: Context, given: Mapping[str, object] | None = None) -> None:
        self.context = context
        self._built = dict(given or {})
        self._characters: dict[str, object] = {}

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

    def character(self, card: str) -> object:
        if card not in self._characters:
            context = self.context
            root = "character" if card == context.card else f"characters.{card}"

            def expand(path: str, text: str) -> str:
                return context.texts.card_text(card, path[len(root) :], text)

            self._characters[card] = expose(context.entity(card), root, context.resolve, expand)
        return self._characters[card]

    def plain(self, value: object, path: str) -> object:
        return expose(plain_node(value), path, self.context.resolve)

    def note(self) -> object:
        context = self.context

        def expand(path: str, text: str) -> str:
            return context.texts.field("note") if path == "note.text" else text

        return expose(plain_node(context.note), "note", context.resolve, expand)

    def variables(self) -> object:
        """Live, so that it shows what the preset's macros have set so far."""
        texts = self.context.texts
        return _Lookup(
            lambda: texts.variables, lambda name: self.plain(texts.variables[name], f"vars.{name}")
        )

    def macros(
        self, text: object, *, original: object = None, extra: Mapping[str, object] | None = None
    ) -> str:
        return self.context.texts.preset.expand(
            "" if text is None else str(text),
            original=None if original is None else str(original),
            extra={name.lower(): str(value) for name, value in dict(extra or {}).items()},
        )

    def pick(self, *choices: Any) -> object:
        """``pick("a", "b")`` or ``pick(a_list)``."""
        items = choices[0] if len(choices) == 1 and isinstance(choices[0], list) else choices
        chosen = self._random.choice(items) if items else None
        return "" if chosen is None else chosen

    def roll(self, formula: object = "1d20") -> int:
        try:
            return roll(str(formula), self._random)
        except UsageError as error:
            raise TemplateRuntimeError(str(error)) from None

    @cached_property
    def _random(self) -> Random:
        return self.context.random("template")


BUILDERS: Mapping[str, Callable[[TemplateNames], object]] = {
    "character": lambda names: names.character(names.context.card),
    "characters": lambda names: _Lookup(lambda: names.context.view.setup.cards, names.character),
    "present": lambda names: tuple(names.context.view.setup.present),
    "actor": lambda names: names.context.actor_name,
    "char": lambda names: names.context.texts.char,
    "user": lambda names: UserName(names.context.texts.user, names.context.texts.persona),
    "state": lambda names: expose(names.context.state, "state", names.context.resolve),
    "history": lambda names: HistoryView(names.context),
    "lore": lambda names: names.context.lore,
    "events": lambda names: EventView(names.context),
    "memories": lambda names: MemoryView(names.context),
    "summaries": lambda names: SummaryView(names.context),
    "route": lambda names: RouteView(names.context),
    "note": TemplateNames.note,
    "vars": TemplateNames.variables,
    "options": lambda names: names.plain(names.context.options, "options"),
    "mode": lambda names: names.context.mode,
    "budget": lambda names: names.context.budget,
    "tavern": lambda names: partial(Tavern, names.context),
    "pick": lambda names: names.pick,
    "roll": lambda names: names.roll,
    "|macros": lambda names: names.macros,
}
