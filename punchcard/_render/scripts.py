"""Regex scripts: they rewrite messages and lore for a prompt or for the player, and never what is stored."""

import re
from collections.abc import Callable, Sequence
from functools import partial, reduce
from hashlib import blake2b
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from .._access import NO_SECRETS, Secrets, secrets_in
from .._assets.regex_scripts import read_scripts, script_pattern
from .._base.cache import cached_property
from .._base.message import Message
from .._lang.jinja import Exposed
from .._lang.js import has_ejs
from .._lang.macros import Taint, has_macros
from .._lang.regex import JsRegex, Match
from .._story import Record
from ..errors import AssetError, UsageError
from .inputs import Inputs, Log
from .texts import Texts

_GROUP = re.compile(r"\$([0-9]{1,9})|\$<([^<>]{1,200})>|(?i:\{\{match\}\})")
_SYNTAX = re.compile(r"[.^$*+?{}\[\]\\/|()\n\r]")
_WRITES = re.compile(r"\{\{\s*(?:(?:set|add|inc|dec|delete|flush)(?:global)?var|[.$])", re.IGNORECASE)
_CHARACTERS_PER_TOKEN = 4
_LINE_BREAKS = {"\n": r"\n", "\r": r"\r"}


class Script(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    name: str = "script"
    find: str
    replace: str = ""
    on: tuple[Literal["user", "assistant", "lore"], ...] = ("user", "assistant")
    when: Literal["prompt", "display", "both"] = "prompt"
    trim: tuple[str, ...] = ()
    macros: Literal["raw", "escaped"] | None = None
    min_depth: int | None = None
    max_depth: int | None = None

    def applies(self, place: str, depth: int | None) -> bool:
        if place not in self.on or depth is None:
            return place in self.on
        too_new = self.min_depth is not None and depth < self.min_depth
        return not too_new and (self.max_depth is None or depth <= self.max_depth)


_LIST = TypeAdapter(list[Script], config=ConfigDict(defer_build=True))


class _Runner:
    def __init__(self, script: Script, texts: Texts, log: Log, purpose: str) -> None:
        self.script, self._texts, self._log = script, texts, log
        # Each group becomes a macro of its own, so that a message's text is a value and never runs.
        self._groups: dict[str, int | str] = {}
        self._replacement = _GROUP.sub(self._as_macro, script.replace)
        written = (_GROUP.sub("", script.replace), script.find if script.macros else "", *script.trim)
        # For display, the same marks may belong to the page's own templates.
        self._has_ejs = purpose == "prompt" and has_ejs(script.replace)
        self.is_fixed = not self._has_ejs and not any(map(has_macros, written))
        self.writes = not self.is_fixed and bool(_WRITES.search(script.replace))

    def run(self, text: str) -> str:
        pattern = self._texts.taint.use(self._pattern) if text else None
        return text if pattern is None else pattern.replace(text, self._replace, self._texts.meter)

    @cached_property
    def _pattern(self) -> tuple[JsRegex | None, Secrets]:
        return self._texts.taint.trace(self._compile)

    def _compile(self) -> JsRegex | None:
        find = self.script.find
        if self.script.macros:
            escape: Callable[[str], str] | None = _escaped if self.script.macros == "escaped" else None
            find = self._texts.preset.expand(find, escape=escape)
        try:
            return script_pattern(find) if find else None
        except AssetError as error:
            self._log.warnings.append(f"the regex script {self.script.name!r} was skipped: {error.cause}")
            return None

    def _as_macro(self, found: re.Match[str]) -> str:
        name = f"group-{len(self._groups)}"
        self._groups[name] = found[2] or int(found[1] or 0)
        return f"{{{{{name}}}}}"

    def _replace(self, match: Match) -> str:
        groups = {name: self._trimmed(match.group(key) or "") for name, key in self._groups.items()}
        texts = self._texts
        if not self._has_ejs:
            return texts.preset.expand(self._replacement, extra=groups)
        expand, label = partial(texts.preset.expand, extra=groups), f"the regex script {self.script.name!r}"
        return texts.javascript.prepare(self._replacement, label, texts.preset, expand)()

    def _trimmed(self, text: str) -> str:
        for unwanted in self.script.trim:
            self._texts.meter.tick()
            text = text.replace(self._texts.preset.expand(unwanted), "")
        return text


def _escaped(text: str) -> str:
    # Braces are written by number, as the expander would take the backslash off again.
    return _SYNTAX.sub(lambda found: _LINE_BREAKS.get(found[0], f"\\x{ord(found[0]):02x}"), text)


class Chain:
    """The scripts that apply to one text. ``key`` is None if macros could change what they do."""

    def __init__(self, runners: list[_Runner], taint: Taint) -> None:
        self._runners, self._taint = runners, taint
        self._results: dict[tuple[str, Secrets], tuple[str, Secrets]] = {}
        self.key = None
        if all(runner.is_fixed for runner in runners):
            self.key = blake2b(
                ascii([runner.script for runner in runners]).encode(), digest_size=16
            ).hexdigest()

    def run(self, text: str, secrets: Secrets = NO_SECRETS, *, again: bool = False) -> tuple[str, Secrets]:
        """Once for each text, however often the budget asks. What a script sets has the text's secrets."""
        if again or (text, secrets) not in self._results:
            run = partial(reduce, lambda done, runner: runner.run(done), self._runners, text)
            self._results[text, secrets] = self._taint.trace(run, secrets)
        return self._results[text, secrets]


class Scripts(Exposed):
    """The preset's and then the card's, for one pass. ``purpose`` is ``"prompt"`` or ``"display"``."""

    template_names: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, inputs: Inputs, texts: Texts, log: Log, purpose: str) -> None:
        self._inputs, self._texts, self._log, self._purpose = inputs, texts, log, purpose
        self._chosen: list[_Runner] | None = None
        self._chains: dict[tuple[int, ...], Chain] = {}
        self._has_written = False
        # The depth of the newest message. One that is being continued lies outside a tavern's history.
        self.first_depth = 0

    def choose(self, scripts: object, card_scripts: bool | None) -> list[_Runner]:
        """A template's own list takes the place of the preset's options."""
        inputs = self._inputs
        listed = list(scripts) if isinstance(scripts, Sequence) else [] if scripts is None else [scripts]
        if inputs.options.get("card_scripts", True) if card_scripts is None else card_scripts:
            # From the card as written: a reply can change the Projected Entity.
            written = inputs.view.setup.cards[inputs.card].extensions.get("regex_scripts")
            listed += read_scripts(written, self._log.warnings, self._purpose) if written else ()
        try:
            read = _LIST.validate_python(listed) if listed else []
        except ValidationError as error:
            first = error.errors()[0]
            raise UsageError(f"regex scripts: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
        wanted = (script for script in read if script.when in (self._purpose, "both"))
        self._chosen, self._chains = (
            [_Runner(script, self._texts, self._log, self._purpose) for script in wanted],
            {},
        )
        return self._chosen

    @property
    def _runners(self) -> list[_Runner]:
        chosen = self._chosen
        return self.choose(self._inputs.options.get("regex_scripts"), None) if chosen is None else chosen

    @property
    def draw_status_bar(self) -> bool:
        return any("statusplaceholder" in runner.script.find.lower() for runner in self._runners)

    def touch(self, *places: str) -> bool:
        return any(place in runner.script.on for runner in self._runners for place in places)

    def chain(self, place: str, depth: int | None) -> Chain:
        """Depth 0 is the newest message."""
        self._texts.meter.tick()
        chosen = tuple(i for i, runner in enumerate(self._runners) if runner.script.applies(place, depth))
        if chosen not in self._chains:
            self._chains[chosen] = Chain([self._runners[index] for index in chosen], self._texts.taint)
        return self._chains[chosen]

    def chain_for(self, message: Message, depth: int) -> Chain:
        return self.chain("user" if message.role == "user" else "assistant", depth)

    def rewrite(self, record: Record, text: str, chain: Chain) -> str:
        self.write_variables()
        return self._texts.taint.use(chain.run(text, secrets_in(record.access)))

    def write_variables(self) -> None:
        """The history is printed from its end, but a script that sets a variable must see it in order."""
        if self._has_written:
            return
        self._has_written = True
        if not any(runner.writes for runner in self._runners):
            return
        view, room, recent = self._inputs.view, self._inputs.budget * _CHARACTERS_PER_TOKEN, []
        for depth, (record, message) in enumerate(view.shown(), self.first_depth):
            if room < 0:
                break
            text = view.named(view.text_of(record), message.speaker)
            room -= len(text) + _CHARACTERS_PER_TOKEN
            if message.role != "tool":
                recent.append((record, text, self.chain_for(message, depth)))
        for record, text, chain in reversed(recent):
            chain.run(text, secrets_in(record.access), again=True)
