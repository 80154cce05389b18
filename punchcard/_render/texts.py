"""The card's and the preset's texts, with their macros and EJS run for one pass."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from .._access import NO_SECRETS, Secrets, access_of, secrets_in
from .._base.cache import cached_property
from .._base.meter import Meter
from .._lang.js import has_ejs, tags_in
from .._lang.macros import DELETED, MISSING, SPACE, Expander, MacroMessage, Taint, Variables, has_macros
from .._lore import BookSet
from .._state import Node, StoryData, display, entity_node, parse_path, patched_note, prompt_value, state_node
from .._state.patches import as_scripts_read
from .._story import Viewpoint
from ..errors import StateError
from .inputs import Inputs, Log
from .javascript import InjectedPrompt, JavaScript

_FIELD_PATHS = {"depth_prompt": "extensions.depth_prompt.prompt"}
_CHARACTER = re.compile(r"character(?![^.\[])")


class Texts:
    """The macros' host. Cards, the persona and lore share variables that never see the preset's writes.

    Lore and summaries are made of expanded texts, and two macros ask for them in turn: ``outlet`` and
    ``summary`` answer those.
    """

    def __init__(
        self,
        inputs: Inputs,
        log: Log,
        outlet: Callable[[str], str],
        summary: Callable[[], str],
        books: Callable[[], BookSet],
    ) -> None:
        self._inputs, self._log = inputs, log
        self._view = view = inputs.view
        self._visible = view.viewer.sees_json
        self.outlet, self.summary = outlet, summary
        self._books = books
        self.char: str = view.setup.char(view.actor)
        self.user: str = view.setup.user
        self.mode = inputs.mode
        self.budget = inputs.budget
        self._entities: dict[str, Node] = {}
        self._author: str | None = None
        self.taint = taint = Taint()
        self._expanded: dict[tuple[str, str], tuple[str, Secrets]] = {}
        stored: Any = view.snapshot.variables
        defaults: Any = view.setup.default_variables[inputs.card]
        known: Mapping[str, object] = ChainMap(stored, defaults) if defaults else stored
        if view.snapshot.secret_variables:
            known = _KnownVariables(known, defaults, view, taint)
        self._card_variables = Variables(known, taint)
        self._card_globals = Variables(view.timeline.global_variables, taint)
        self.variables = Variables(self._card_variables, taint)
        self._globals = Variables(self._card_globals, taint)

    def entity(self, card: str) -> Node:
        if card not in self._entities:
            scope = self._view.setup.scope(self._view.actor, self._visible)
            self._entities[card] = entity_node(self._view.snapshot.data, scope, card)
        return self._entities[card]

    @cached_property
    def note(self) -> Mapping[str, Any]:
        return patched_note(self._view.snapshot.data, self._view.setup.note)

    def depth_prompt(self) -> Mapping[str, Any] | None:
        """Its fields, as they are written."""
        node = self.entity(self._inputs.card).find(["extensions", "depth_prompt"], self._visible)
        return display(node, self._visible) if node and node.kind == "object" else None

    @cached_property
    def cards(self) -> Expander:
        return self._expander(self, self._card_variables, self._card_globals, "cards")

    @cached_property
    def preset(self) -> Expander:
        expander = self._expander(self, self.variables, self._globals, "preset")
        expander.for_cards = False
        return expander

    @cached_property
    def javascript(self) -> JavaScript:
        return JavaScript(self._inputs, self._log, self, self._books)

    def preset_text(self, text: str, **options: Any) -> str:
        """A template may pass anything, a message too, so only the tags that the preset holds are run."""
        if "<%" not in text or not has_ejs(text):
            return self.preset.expand(text, **options)
        expand, label = partial(self.preset.expand, **options), self._preset_tags.get(tags_in(text)[0], "")
        is_authors = self._preset_tags.__contains__
        return self.javascript.prepare(
            text, label or "the preset", self.preset, expand, is_authors=is_authors
        )()

    @cached_property
    def _preset_tags(self) -> dict[str, str]:
        """Each with what to call the first text that holds it."""
        preset = self._inputs.preset
        texts = {f"the preset's option {path!r}": text for path, text in _by_path(self._inputs.options)}
        texts["the preset's template"] = "\n".join([preset.source or "", *preset.templates.values()])
        return {tag: label for label, text in reversed(texts.items()) for tag in tags_in(text)}

    def injected_prompts(self) -> list[InjectedPrompt]:
        has_scripts = self._view.setup.helper_scripts
        return [each for each in self.javascript.injected if each.shown] if has_scripts else []

    def greeting(self, text: str) -> str:
        if has_ejs(text) and self._is_on_card(self._inputs.card, text):
            return self.javascript.prepare(text, "a greeting", self.preset, self.preset.expand)()
        return self.preset.expand(text)

    def card_text(self, card: str, path: str, text: str) -> str:
        """A string of a Projected Entity, expanded at most once."""
        if not has_macros(text) and "\r" not in text and "<%" not in text:
            return text
        before, after = text[: len(text) - len(text.lstrip(SPACE))], text[len(text.rstrip(SPACE)) :]
        inner = self._trimmed_text(card, path, text)
        return (before + inner + (after if before != text else "")).replace("\r", "")

    def _trimmed_text(self, card: str, path: str, text: str) -> str:
        """Trimmed before it is expanded, as in SillyTavern, so the blanks that macros leave are kept."""
        if not has_macros(text) and "<%" not in text:
            return text.strip(SPACE).replace("\r", "")
        key = (card, path)
        if key not in self._expanded:
            # A field that reads itself finds nothing.
            self._expanded[key] = "", NO_SECRETS
            with self._inputs.allowance.metered(), self.written_by(card if path.startswith(".") else None):
                self._expanded[key] = self.taint.trace(partial(self._expand_for, card, path, text))
        return self.taint.use(self._expanded[key])

    def persona(self) -> str:
        self._log.resolve("user.description")
        return self.card_text(self._inputs.card, "", self._view.setup.persona)

    def writes(self) -> dict[str, Any]:
        """The fields of ``Effects`` that hold variables. No secret is among the global ones."""
        variables, unset, secret = _split(self._card_variables, self.variables)
        global_variables, global_unset, _ = _split(self._card_globals, self._globals)
        return {
            "variables": variables,
            "unset": unset,
            "secret_variables": secret,
            "global_variables": global_variables,
            "global_unset": global_unset,
        }

    def warnings(self) -> list[str]:
        names = dict.fromkeys(write["name"] for write in _split(self._card_globals, self._globals)[2])
        return [
            f"the global variable {name!r:.80} was set from a secret, so that write lasts only this render"
            for name in names
        ]

    @property
    def meter(self) -> Meter:
        return self._inputs.allowance.meter()

    def group(self) -> list[str]:
        return self._view.setup.present

    def field(self, name: str, *, raw: bool = False) -> str:
        card = self._inputs.card
        if name == "persona":
            self._log.resolve("user.description")
            text = self._view.setup.persona
            return text if raw else self._trimmed_text(card, "", text)
        if name == "note":
            text = str(self.note.get("text") or "")
            return text if raw else self.card_text(card, "note", text)
        path = _FIELD_PATHS.get(name, name)
        node = self._find(self.entity(card), path)
        if node is None or node.kind != "scalar" or node.value is None:
            return ""
        if self.taint.is_tracing:
            self._read_over_card(card, path)
        self._log.resolve(f"character.{path}")
        return str(node.value) if raw else self._trimmed_text(card, f".{path}", str(node.value))

    def messages(self) -> Iterator[MacroMessage]:
        for record, message in self._view.messages():
            heard, secrets = replace(message, text=self._view.text_of(record)), secrets_in(record.access)
            yield MacroMessage(heard, record.at, record.hidden, record.totals.messages - 1, secrets)

    def now(self) -> datetime:
        return self._inputs.now

    def state(self, dotted: str, *, pairs: bool = False) -> object:
        data = self._view.snapshot.data
        if self._author and _CHARACTER.match(dotted):
            data = self.data_for(self._author)
        root = state_node(data, self._reads)
        if pairs:
            try:
                value = prompt_value(root, parse_path(dotted), self._reads)
            except (KeyError, StateError):
                return MISSING
        elif node := self._find(root, dotted):
            value = display(node, self._reads)
        else:
            return MISSING
        self._log.resolve(f"state.{dotted}".rstrip("."))
        return value

    def data_for(self, card: str) -> StoryData:
        setup = self._view.setup
        return as_scripts_read(self._view.snapshot.data, card, setup.scope(setup.first))

    @contextmanager
    def written_by(self, card: str | None) -> Iterator[None]:
        """Inside the block, macros read the state's ``character`` as this card's node."""
        outer, self._author = self._author, card
        try:
            yield
        finally:
            self._author = outer

    def unknown(self, name: str) -> None:
        self._log.unknown_macros[name] = None

    def _reads(self, access: Mapping[str, Any]) -> bool:
        is_visible = self._visible(access)
        if is_visible:
            self.taint.add(secrets_in(access))
        return is_visible

    def _read_over_card(self, card: str, path: str) -> None:
        """The state's node over the card may be secret as a whole."""
        root = state_node(self._view.snapshot.data, None)
        home = ("character",) if card == self._view.setup.first else ("cast", card)
        keys = [*home, path.partition(".")[0]]
        if root.find(keys, self._visible) and not root.is_hidden(self._reads):
            root.find(keys, self._reads)

    def _find(self, node: Node, dotted: str) -> Node | None:
        try:
            return node.find(parse_path(dotted), self._reads)
        except StateError:
            return None

    def _expand_for(self, card: str, path: str, text: str) -> str:
        if text in self._state_strings(card):
            return text.strip(SPACE)
        expander = self.cards
        if card != self._inputs.card:
            host: Any = _Renamed(self, self._view.setup.char(card))
            expander = self._expander(host, self._card_variables, self._card_globals, card)
        expand = partial(expander.expand, in_card=path != "note")
        if "<%" in text and has_ejs(text) and self._is_on_card(card, text):
            run = self.javascript.prepare(text.strip(SPACE), f"{card}'s {path[1:]}", expander, expand)
            return run().replace("\r", "")
        return expand(text.strip(SPACE)).replace("\r", "")

    def _is_on_card(self, card: str, text: str) -> bool:
        """A reply can patch a card, and a user writes the persona and the note. None of that is code."""
        return text in _strings(self._view.setup.scope(card).cards[card])

    def _state_strings(self, card: str) -> set[str]:
        """What the state lays over a card is data, which a model may have written: it runs no macro."""
        node: Any = self._view.snapshot.data.tree
        for key in ("character",) if card == self._view.setup.first else ("cast", card):
            node = node.get(key) if isinstance(node, dict) else None
        return set(_strings(node))

    def _expander(self, host: "Texts", variables: Variables, globals: Variables, purpose: str) -> Expander:
        seed = self._view.timeline.row.seed
        rng = self._inputs.random(purpose)
        return Expander(host, variables=variables, globals=globals, rng=rng, pick_seed=seed)


class _KnownVariables(Mapping[str, object]):
    """Of each variable, the newest write that the actor may know."""

    def __init__(
        self, public: Mapping[str, object], defaults: Mapping[str, object], view: Viewpoint, taint: Taint
    ) -> None:
        self._public, self._defaults, self._taint = public, defaults, taint
        self._secret, self._sees = view.snapshot.secret_variables, view.viewer.sees_json

    def __getitem__(self, name: str) -> object:
        for write in reversed(self._secret.get(name, ())):
            if self._sees(write["access"]):
                self._taint.add(secrets_in(write["access"]))
                return write["value"] if "value" in write else self._defaults[name]
        return self._public[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name in dict.fromkeys([*self._public, *self._secret]) if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class _Renamed:
    """The host for another card's text, where ``{{char}}`` is that card."""

    def __init__(self, texts: Texts, char: str) -> None:
        self._texts = texts
        self.char = char

    def __getattr__(self, name: str) -> Any:
        return getattr(self._texts, name)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _by_path(value: object, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path[1:], value
    elif isinstance(value, Mapping | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _by_path(item, f"{path}.{key}")


def _split(*scopes: Variables) -> tuple[dict[str, Any], list[str], list[dict[str, Any]]]:
    """What was set in public, what was unset, and the secret writes that came after those."""
    public: dict[str, object] = {}
    secret: dict[str, list[dict[str, Any]]] = {}
    for variables in scopes:
        for name, writes in variables.writes.items():
            for value, secrets in writes:
                if secrets:
                    write = {"name": name, "access": access_of(secrets).to_json()}
                    secret.setdefault(name, []).append(
                        write if value is DELETED else {**write, "value": value}
                    )
                else:
                    public[name], secret[name] = value, []
    return (
        {name: value for name, value in public.items() if value is not DELETED},
        [name for name, value in public.items() if value is DELETED],
        [write for writes in secret.values() for write in writes],
    )
