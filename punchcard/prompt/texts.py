"""The card's and the preset's texts, with their macros expanded for one render."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from ..cache import cached_property
from ..errors import StateError
from ..macros import DELETED, MISSING, SPACE, Expander, Variables, has_macros
from ..meter import Meter
from ..sandbox import HistoryPart
from ..state import Node, parse_path
from ..store.variables import GlobalVariables
from .summary_view import SummaryView

if TYPE_CHECKING:
    from .context import Context

_FIELD_PATHS = {"depth_prompt": "extensions.depth_prompt.prompt"}


class _Line(NamedTuple):
    role: str
    speaker: str
    text: str
    at: datetime
    hidden: bool
    number: int


class Texts:
    """The macros' host. Cards, the persona and lore share variables that never see the preset's writes."""

    def __init__(self, context: "Context") -> None:
        self._context = context
        view = context.view
        self.char: str = view.setup.char(view.actor)
        self.user: str = view.setup.user
        self.mode = context.mode
        self.budget = context.budget
        self.unknown_macros: dict[str, None] = {}
        self._expanded: dict[tuple[str, str], str] = {}
        self._card_variables = Variables(view.snapshot.variables)
        self._card_globals = Variables(GlobalVariables(view.timeline.db, view.timeline.row.tenant))
        # For variables, then global ones: what each that a secret text wrote had been set to before.
        self._before_secrets: tuple[dict[str, object], dict[str, object]] = ({}, {})
        self.restart_preset()

    def restart_preset(self) -> None:
        self.variables = Variables(self._card_variables)
        self._globals = Variables(self._card_globals)
        vars(self).pop("preset", None)

    @cached_property
    def cards(self) -> Expander:
        return self._expander(self, self._card_variables, self._card_globals, "cards")

    @cached_property
    def preset(self) -> Expander:
        return self._expander(self, self.variables, self._globals, "preset")

    def card_text(self, card: str, path: str, text: str) -> str:
        """A string of a Projected Entity, expanded at most once."""
        if not has_macros(text) and "\r" not in text:
            return text
        before, after = text[: len(text) - len(text.lstrip(SPACE))], text[len(text.rstrip(SPACE)) :]
        inner = self._trimmed_text(card, path, text)
        return (before + inner + (after if before != text else "")).replace("\r", "")

    def _trimmed_text(self, card: str, path: str, text: str) -> str:
        """Trimmed before it is expanded, as in SillyTavern, so the blanks that macros leave are kept."""
        if not has_macros(text):
            return text.strip(SPACE).replace("\r", "")
        key = (card, path)
        if key not in self._expanded:
            # A field that reads itself finds nothing.
            self._expanded[key] = ""
            with self._context.metered():
                self._expanded[key] = self._expand_for(card, text, in_card=path != "note")
        return self._expanded[key]

    def persona(self) -> str:
        self._context.resolve("user.description")
        return self.card_text(self._context.card, "", self._context.view.setup.persona)

    def secret_text(self, text: str) -> str:
        """Once a secret text has written a variable, what cards and lore do to it lasts only this render."""
        maps = (self._card_variables, self._card_globals)
        earlier = [dict(variables.writes) for variables in maps]
        expanded = self.cards.expand(text)
        for variables, before, kept in zip(maps, earlier, self._before_secrets, strict=True):
            for name in {**before, **variables.writes}:
                if before.get(name, MISSING) != variables.writes.get(name, MISSING):
                    kept.setdefault(name, before.get(name, MISSING))
        return expanded

    def writes(self) -> tuple[dict[str, Any], list[str], dict[str, Any], list[str]]:
        """Variables set and unset, then the same for the global ones."""
        return (
            *_split({**self._card_variables.writes, **self._before_secrets[0], **self.variables.writes}),
            *_split({**self._card_globals.writes, **self._before_secrets[1], **self._globals.writes}),
        )

    @property
    def meter(self) -> Meter:
        return self._context.meter

    def group(self) -> list[str]:
        return self._context.view.setup.present

    def field(self, name: str, *, raw: bool = False) -> str:
        context = self._context
        if name == "persona":
            context.resolve("user.description")
            text = context.view.setup.persona
            return text if raw else self._trimmed_text(context.card, "", text)
        if name == "note":
            text = str(context.note.get("text") or "")
            return text if raw else self.card_text(context.card, "note", text)
        path = _FIELD_PATHS.get(name, name)
        node = _descend(context.entity(context.card), path)
        if node is None or node.kind != "scalar" or node.value is None:
            return ""
        context.resolve(f"character.{path}")
        return str(node.value) if raw else self._trimmed_text(context.card, f".{path}", str(node.value))

    def messages(self) -> Iterator[_Line]:
        view = self._context.view
        for record, message in view.messages():
            number = record.totals.messages - 1
            yield _Line(
                message.role, message.speaker, view.text_of(message), record.at, message.hidden, number
            )

    def now(self) -> datetime:
        return self._context.now

    def outlet(self, name: str) -> str:
        return self._context.lore.outlet(name)

    def summary(self) -> str:
        """The window is found with a bare history: the lore, note or script that asks may be part of it."""
        context, emitted = self._context, self._context.parts
        history = next((part for part in emitted if isinstance(part, HistoryPart)), HistoryPart(step=1))
        bare = HistoryPart(step=history.step, names=history.names, inject=False)
        context.parts = [*(part for part in emitted if part is not history), bare]
        try:
            return "\n".join(map(str, SummaryView(context)))
        finally:
            context.parts = emitted

    def state(self, dotted: str) -> object:
        node = _descend(self._context.state, dotted)
        if node is None:
            return MISSING
        self._context.resolve(f"state.{dotted}".rstrip("."))
        return node.to_display()

    def unknown(self, name: str) -> None:
        self.unknown_macros[name] = None

    def _expand_for(self, card: str, text: str, *, in_card: bool) -> str:
        if text in self._state_strings(card):
            return text.strip(SPACE)
        expander = self.cards
        if card != self._context.card:
            host: Any = _Renamed(self, self._context.view.setup.char(card))
            expander = self._expander(host, self._card_variables, self._card_globals, card)
        return expander.expand(text.strip(SPACE), in_card=in_card).replace("\r", "")

    def _state_strings(self, card: str) -> set[str]:
        """What the state lays over a card is data, which a model may have written: it runs no macro."""
        node: Any = self._context.view.snapshot.data.tree
        for key in ("character",) if card == self._context.view.setup.first else ("cast", card):
            node = node.get(key) if isinstance(node, dict) else None
        return set(_strings(node))

    def _expander(self, host: "Texts", variables: Variables, globals: Variables, purpose: str) -> Expander:
        seed = self._context.view.timeline.row.seed
        rng = self._context.random(purpose)
        return Expander(host, variables=variables, globals=globals, rng=rng, pick_seed=seed)


class _Renamed:
    """The host for another card's text, where ``{{char}}`` is that card."""

    def __init__(self, texts: Texts, char: str) -> None:
        self._texts = texts
        self.char = char

    def __getattr__(self, name: str) -> Any:
        return getattr(self._texts, name)


def _descend(node: Node, dotted: str) -> Node | None:
    try:
        keys = parse_path(dotted)
    except StateError:
        return None
    for key in keys:
        if node.kind == "scalar":
            # Text written for MVU reads a described value as the first item of its pair.
            child = node if key == "0" and node.description is not None else None
        else:
            child = node.child(key)
        if child is None:
            return None
        node = child
    return node


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _split(writes: Mapping[str, object]) -> tuple[dict[str, Any], list[str]]:
    kept = {name: value for name, value in writes.items() if value is not DELETED and value is not MISSING}
    return kept, [name for name, value in writes.items() if value is DELETED]
