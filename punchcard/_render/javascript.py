"""One pass's JavaScript: the EJS in its texts, and the prompts that a card's scripts inject."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, takewhile
from typing import Any, NamedTuple, Protocol, TypeVar

from .._access import GLOBAL, NO_SECRETS, Access, Secrets, to_access
from .._base.cache import cached_property
from .._base.json import encode
from .._base.meter import Meter
from .._lang import regex
from .._lang.js import Masked, has_ejs
from .._lang.macros import DELETED, MISSING, Expander, Taint, Variables
from .._lore import BookSet, ScanEntry
from .._script import ScriptFailure, ScriptSession
from .._state import Node, StoryData, display, state_node
from .._state.builder import json_copy
from .._state.scripted import narrowed
from .._story import Record, Viewpoint
from ..errors import LimitError, StateError
from .inputs import Inputs, Log, ScriptRun

_MOST_NESTED = 16

T = TypeVar("T")


class ScriptHost(Protocol):
    """What scripts need of the pass's texts."""

    taint: Taint

    @property
    def cards(self) -> Expander: ...

    def data_for(self, card: str) -> StoryData: ...


class InjectedPrompt(NamedTuple):
    script: str
    text: str
    shown: bool
    scanned: bool
    depth: object = None
    role: object = None


class _StateWrite(NamedTuple):
    # ``path``, and ``value`` unless it deletes.
    write: dict[str, Any]
    is_kept: bool


@dataclass(slots=True)
class _Frame:
    """A text whose script is running."""

    expander: Expander
    book: str = ""
    wrote: dict[str, Any] = field(default_factory=dict)


class JavaScript:
    """Scripts share an engine, so whatever one prints or writes after any has read a secret is as secret."""

    def __init__(self, inputs: Inputs, log: Log, host: ScriptHost, books: Callable[[], BookSet]) -> None:
        self._inputs, self._view, self._log = inputs, inputs.view, log
        self._host, self._books, self._taint = host, books, host.taint
        self._frames: list[_Frame] = []
        self._runs: Counter[str] = Counter()
        self._secrets: set[Access] = set()
        self._state_writes: list[_StateWrite] = []
        self._bytes_written = 0
        # What ``activewi`` asked for, whether by force, and the secrets behind it. The scan takes them.
        self.activated: list[tuple[ScanEntry, bool, Secrets]] = []

    def prepare(
        self,
        text: str,
        label: str,
        expander: Expander,
        expand: Callable[..., str],
        *,
        entry: ScanEntry | None = None,
        is_authors: Callable[[str], bool] | None = None,
    ) -> Callable[[], str]:
        """Runs the macros with ``expand``, and gives a function that runs the EJS, or else gives nothing."""
        masked = Masked(text, self._view.timeline.row.seed, is_authors)
        scopes = (expander.variables, expander.globals)
        earlier = [dict(variables.writes) for variables in scopes]
        taint = self._taint
        expanded, read = taint.trace(partial(expand, masked.text), taint.now)

        def run(part: str, label: str) -> str:
            if masked.mark not in part:
                return part
            return self._render(masked, part, label, expander, expand, entry)

        def write_again(variables: Variables, name: str, value: object) -> None:
            if isinstance(value, str):
                value = run(value, f"the variable {name!r}, which {label} sets,")
            variables[name] = value

        for variables, before in zip(scopes, earlier, strict=True):
            # {{setvar::x::<%= … %>}} stores what the script prints, as a variable is never code.
            for name, writes in list(variables.writes.items()):
                if any(isinstance(value, str) and masked.mark in value for value, _ in writes):
                    del variables.writes[name]
                    if name in before:
                        variables.writes[name] = before[name]
                    for value, secrets in writes:
                        taint.trace(partial(write_again, variables, name, value), secrets)
        return partial(taint.within, partial(run, expanded, label), read)

    def prepare_entry(self, item: ScanEntry) -> Callable[[], str]:
        cards, label = self._host.cards, f"the lore entry {item.entry.title!r}"
        if not has_ejs(item.body):
            return partial(cards.expand, item.body)
        return self.prepare(item.body, label, cards, cards.expand, entry=item)

    def state_writes(self) -> list[dict[str, Any]]:
        kept = [each.write for each in self._state_writes if each.is_kept]
        return list(narrowed(kept, self._shown_state[0])) if kept else []

    @property
    def secrets(self) -> Secrets:
        return frozenset(self._secrets - {GLOBAL})

    @cached_property
    def injected(self) -> list[InjectedPrompt]:
        view, card = self._view, self._inputs.card
        is_own = view.actor == card or len(view.setup.cards) == 1
        scripts = self._inputs.sources.scripts.using(view.setup.helper_scripts.get(card, ()), "injectPrompts")
        if not (scripts and is_own):
            return []
        frame, session, found = _Frame(self._host.cards), self._session, list[Any]()
        with self._inputs.allowance.metered():
            self._frames.append(frame)
            try:
                session.start(scripts, partial(self._inputs.random, "card scripts"))
                found = session.call("injections") if session.is_open else []
            except ScriptFailure as failure:
                session.failures += [(name, str(failure)) for name, _ in scripts]
            finally:
                self._frames.pop()
        prompts = [InjectedPrompt(**{**each, "text": view.named(each["text"])}) for each in found]
        errors, session.failures = dict(session.failures), []
        for name, _ in scripts:
            printed = "\n".join(each.text for each in prompts if each.script == name)
            self._note(f"the card's script {name!r}", printed, frame.wrote, errors.get(name, ""))
            frame.wrote = {}
        return prompts

    @cached_property
    def _session(self) -> ScriptSession:
        inputs, view = self._inputs, self._view
        story = {
            "user": view.setup.user,
            "char": view.setup.char(view.actor),
            "now": int(inputs.now.timestamp() * 1000),
            "mode": inputs.mode,
        }
        answers: dict[str, Callable[..., object]] = {
            "variable": self._variable,
            "variables": lambda is_global: self._reading(lambda: list(self._variables(is_global))),
            "set": self._set,
            "state": self._state,
            "saw": lambda access: self._secrets.add(to_access(access)),
            "write": self._write,
            "activate": self._activate,
        }
        answers |= chat_answers(view, self._secrets.add)
        tenant, allowance = view.timeline.row.tenant, inputs.allowance
        return ScriptSession(inputs.sources.scripts, tenant, story, answers, allowance.meter, allowance.hold)

    def _render(
        self,
        masked: Masked,
        text: str,
        label: str,
        expander: Expander,
        expand: Callable[..., str],
        entry: ScanEntry | None,
    ) -> str:
        runaways = self._inputs.allowance.runaways
        if obstacle := self._inputs.sources.scripts.obstacle or runaways.get(masked.mark):
            return self._note(label, "", {}, obstacle)
        frame, known = _Frame(expander, entry.owner.label if entry else ""), len(self._state_writes)
        activated = len(self.activated)
        self._runs[label] += 1
        with self._inputs.allowance.metered() as meter:
            template = masked.template(text, lambda code, escape: expand(code, escape=escape))
            self._secrets |= self._taint.now
            before = [(each, dict(each.writes)) for each in (expander.variables, expander.globals)]
            self._frames.append(frame)
            try:
                printed: str = self._session.call(
                    "render",
                    self._inputs.random(f"script {self._runs[label]} {label}"),
                    self._fetch,
                    **template._asdict(),
                    room=meter.bytes_left // 4,
                    entry=entry and _described(entry),
                )
            except ScriptFailure as failure:
                if not self._session.is_open:
                    runaways[masked.mark] = str(failure)
                del self._state_writes[known:], self.activated[activated:]
                for variables, writes in before:
                    variables.writes = writes
                return self._note(label, "", {}, str(failure))
            finally:
                self._frames.pop()
            meter.charge(len(printed))
        self._taint.add(self.secrets)
        return self._note(label, printed, frame.wrote, "")

    def _note(self, label: str, printed: str, wrote: dict[str, Any], error: str) -> str:
        logged, self._session.logged = self._session.logged, []
        self._log.scripts.append(
            ScriptRun(source=label, printed=printed, wrote=wrote, logged=logged, error=error)
        )
        if error:
            self._warn(f"{label} holds EJS or JavaScript, and was left out: {error}")
        return printed

    def _warn(self, warning: str) -> None:
        if warning not in self._log.warnings:
            self._log.warnings.append(warning)

    # Lore

    def _fetch(self, book: object, title: object) -> str:
        item = self._find(book, title)
        if item is None:
            self._warn(f"getwi found no lore entry {title!r:.80}")
            return ""
        if len(self._frames) > _MOST_NESTED:
            raise ScriptFailure(f"getwi is nested past the limit of {_MOST_NESTED} levels")
        self._log.resolve(f"lore.{item.entry.title}")
        return self._reading(lambda: self.prepare_entry(item)(), item.secrets)

    def _reading(self, read: Callable[[], T], secrets: Secrets = NO_SECRETS) -> T:
        found, secrets = self._taint.trace(read, self.secrets | secrets)
        self._secrets |= secrets
        return found

    def _activate(self, book: object, title: object, force: object) -> object:
        item = self._find(book, title)
        if item is None:
            self._warn(f"activewi found no lore entry {title!r:.80}")
            return None
        self._secrets |= item.secrets
        self.activated.append((item, bool(force), self.secrets))
        return _described(item)

    def _find(self, book: object, title: object) -> ScanEntry | None:
        """By its title or id, or else as a pattern. A card's book may be known by another name than here."""
        books = self._books()
        found = list(books.named(title)) if isinstance(title, str) else []
        if not found and isinstance(title, str | dict):
            written = (
                title.get("pattern") if isinstance(title, dict) else "/" + title.replace("/", r"\/") + "/"
            )
            pattern = regex.parse(str(written))
            # A slow pattern fails its script, and must leave the render its time.
            outer = self._inputs.allowance.meter()
            meter = Meter(replace(outer.limits, render_seconds=outer.seconds_left() / 8))
            try:
                found = [each for each in books if pattern and pattern.test(each.entry.title, meter)]
            except LimitError:
                raise ScriptFailure("its pattern ran out of time (limit: render_seconds)") from None
        elif not found:
            found = [each for each in books if each.entry.uid == title]
        wanted = book or self._frames[-1].book
        return next((each for each in found if each.owner.label == wanted), found[0] if found else None)

    # Variables and the state

    def _variables(self, is_global: object) -> Variables:
        expander = self._frames[-1].expander
        return expander.globals if is_global else expander.variables

    def _variable(self, is_global: object, name: object) -> list[object]:
        value = self._reading(lambda: self._variables(is_global).get(str(name), MISSING))
        return [] if value is MISSING else [value]

    def _set(self, is_global: object, name: object, boxed: list[object]) -> None:
        name, variables = str(name), self._variables(is_global)
        self._record(f"${name}" if is_global else name, boxed)
        self._reading(partial(variables.__setitem__, name, boxed[0] if boxed else DELETED))

    @cached_property
    def _root(self) -> Node:
        return state_node(self._host.data_for(self._inputs.card), self._view.viewer.sees_json)

    def _state(self) -> Mapping[str, object]:
        self._log.resolve("state")
        state, secrets = self._shown_state
        self._secrets.update(access for keys, access in secrets if not keys)
        return {
            "state": state,
            "secrets": [(keys, access.to_json()) for keys, access in secrets if keys],
            "writes": [each.write for each in self._state_writes],
        }

    @cached_property
    def _shown_state(self) -> tuple[object, list[tuple[list[str], Access]]]:
        """As MVU holds it, and the paths in it that not everyone may see."""
        pairs, sees, asked = self._view.setup.dialect != "zod", self._view.viewer.sees_json, list[object]()

        def visible(access: Mapping[str, Any]) -> bool:
            asked.append(access)
            return sees(access)

        def secrets(node: Node, keys: list[str]) -> Iterator[tuple[list[str], Access]]:
            if (access := to_access(node.meta.get("access"))) != GLOBAL:
                yield keys, access
            inside = [*keys, "0"] if pairs and keys and "description" in node.meta else keys
            for index, key in enumerate(node.visible_keys(sees) if node.kind != "scalar" else ()):
                if child := node.child(key):
                    yield from secrets(child, [*inside, str(index) if node.kind == "list" else key])

        state = display(self._root, visible, pairs=pairs)
        return state, list(secrets(self._root, [])) if asked or "access" in self._root.meta else []

    def _write(self, path: list[object], boxed: list[object]) -> None:
        keys = list(map(str, path))
        if len(keys) > self._inputs.sources.scripts.limits.state_depth:
            raise ScriptFailure("the path is too deep (limit: state_depth)")
        guards = {access for above, access in self._shown_state[1] if keys[: len(above)] == above}
        name, is_kept = ".".join(["stat_data", *keys]), self._secrets <= guards
        self._record(name, boxed)
        if not is_kept:
            self._warn_not_kept(name)
        write = {"path": keys, "value": boxed[0]} if boxed else {"path": keys}
        self._state_writes.append(_StateWrite(write, is_kept))

    def _record(self, name: str, boxed: list[object]) -> None:
        limits = self._inputs.sources.scripts.limits
        self._bytes_written += len(encode([name, boxed]))
        if self._bytes_written > limits.message_bytes:
            raise ScriptFailure("scripts wrote too much (limit: message_bytes)")
        try:
            json_copy(boxed, limits)
        except StateError as error:
            raise ScriptFailure(error.cause) from None
        self._frames[-1].wrote[name] = boxed[0] if boxed else None

    def _warn_not_kept(self, name: str) -> None:
        self._warn(f"a script has read a secret, so what it wrote to {name!r:.80} lasts only this render")


def _described(item: ScanEntry) -> dict[str, object]:
    return {"world": item.owner.label, "uid": item.entry.uid, "comment": item.entry.title}


def chat_answers(
    view: Viewpoint | None, saw: Callable[[Access], object], newest: Mapping[str, Any] | None = None
) -> dict[str, Callable[..., object]]:
    """The chat that the actor knows. ``newest`` is a message that is not stored yet."""

    def known() -> Iterator[tuple[Record | None, Mapping[str, Any]]]:
        if view is None:
            return
        if newest is not None:
            yield None, {**newest, "message_id": view.record.totals.messages}
        for record, message in view.messages():
            yield (
                record,
                {
                    "message_id": record.totals.messages - 1,
                    "name": message.speaker,
                    "role": message.role,
                    "is_hidden": record.hidden,
                    "message": view.named(view.text_of(record), message.speaker),
                },
            )

    def messages(role: object, count: int | None, since: int) -> list[Mapping[str, Any]]:
        recent = takewhile(lambda each: each[1]["message_id"] >= since, known())
        found = list(islice((each for each in recent if role in (None, each[1]["role"])), count))
        for record, _ in found:
            if record is not None and record.access != GLOBAL:
                saw(record.access)
        return [message for _, message in reversed(found)]

    return {"messages": messages, "last_id": lambda: next((each["message_id"] for _, each in known()), -1)}
