"""The chat as one actor heard it: printed for ``{% history %}``, and as ``history`` and ``route``."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import accumulate, count, islice
from typing import Any, ClassVar, Self

from .._access import Access, to_access
from .._base.message import Message
from .._formats import HISTORY, Line
from .._lang.jinja import Exposed, HistoryPart
from .._lang.regex import split_pairs
from .._state import Lens, expose, parse_path, state_node
from .._story import Record, Viewpoint
from ..errors import TemplateError
from .budget import EMPTY, Transcript
from .inputs import Inputs, Log
from .recall import LONG_PAUSE, duration
from .scripts import Chain, Scripts

_NAME_STYLES = {None: "auto", True: "prefix", False: "none"}
_NOT_IN_A_NAME_FIELD = re.compile(r"[^A-Za-z0-9_]")
# A token's text is held twice, as stored and as printed, beside each message's own objects.
_BYTES_PER_TOKEN = 24


class Printer:
    """Prints the messages of the history as one ``{% history %}`` tag asks."""

    def __init__(self, inputs: Inputs, part: HistoryPart, scripts: Scripts) -> None:
        self._view = view = inputs.view
        self._counter, self._rewritten = inputs.counter, inputs.sources.rewritten
        names = part.names
        self._names = _NAME_STYLES[names] if names is None or isinstance(names, bool) else names
        if self._names not in ("auto", "prefix", "group", "others", "field", "none"):
            cause = 'history: names must be "auto", "prefix", "group", "others", "field" or "none"'
            raise TemplateError(cause, file=part.file, line=part.line)
        self._scripts = scripts if scripts.touch("user", "assistant") else None
        if not isinstance(part.options.get("scripts"), Scripts | None):
            raise TemplateError("history: scripts must be tavern(…).scripts", file=part.file, line=part.line)
        self._squash = bool(part.options.get("squash"))
        self._pauses = str(part.options.get("pauses") or "")
        self.style = repr(
            (
                self._pauses,
                self._names,
                self._squash,
                inputs.counter.number,
                view.actor,
                view.setup.config["user"],
                view.setup.config["cards"],
            )
        )

    @property
    def is_cacheable(self) -> bool:
        """Whether a message prints the same however far back it lies."""
        return self._scripts is None

    def line(self, record: Record, message: Message, depth: int, verdicts: dict[Access, bool]) -> Line:
        """With a note before it, if much time has passed since the last message that the actor heard."""
        line = self.scripted(record, message, depth)
        if self._pauses and line.tokens and message.role != "tool":
            for before, _ in islice(self._view.shown(record, verdicts), 1, 2):
                if (pause := record.at - before.at) >= LONG_PAUSE:
                    text = self._pauses.replace("{time}", duration(pause))
                    note = self._counter.line(Message("system", text), HISTORY)
                    return line._replace(tokens=line.tokens + note.tokens, note=note)
        return line

    def scripted(self, record: Record, message: Message, depth: int) -> Line:
        """``depth`` counts back from the newest message, and decides which scripts apply."""
        if self._scripts is None or message.role == "tool":
            return self._print(record, message, None)
        chain = self._scripts.chain_for(message, depth)
        if chain.key is None:
            return self._print(record, message, chain)
        key = (self.style, chain.key, message, record.reading)
        line = self._rewritten.get(key)
        if line is None:
            line = self._print(record, message, chain)
            self._rewritten.put(key, line, len(message.text) + len(line.message.text) + 512)
        return line

    def _print(self, record: Record, message: Message, chain: Chain | None) -> Line:
        text, name = self._view.named(self._view.text_of(record), message.speaker), None
        text = (self._scripts.rewrite(record, text, chain) if self._scripts and chain else text).replace(
            "\r", ""
        )
        if message.speaker != self._view.actor and (message.tool_calls or message.role == "tool"):
            # Like updates, the use of tools is its speaker's own business.
            message = Message("assistant", message.text, message.speaker)
        if message.role == "tool":
            return self._counter.line(message, HISTORY)
        if not (text.strip() or message.images or message.tool_calls):
            return Line(Message(message.role, ""), 0, HISTORY)
        if self._names == "field":
            name = _NOT_IN_A_NAME_FIELD.sub("_", split_pairs(message.speaker[:64]))[:64] or None
        elif text and self._is_prefixed(message) and not text.startswith(f"{message.speaker}: "):
            text = f"{message.speaker}: {text}"
        printed = message if text == message.text and not name else replace(message, text=text, name=name)
        return self._counter.line(printed, HISTORY, squash=self._squash)

    def _is_prefixed(self, message: Message) -> bool:
        if (message.role == "system" and self._names != "others") or self._names == "none":
            return False
        setup = self._view.setup
        if self._names in ("group", "others"):
            return len(setup.cards) > 1 and message.speaker != setup.user
        expected = setup.user if message.role == "user" else setup.card_of(self._view.actor)
        if message.role == "assistant" and len(setup.cards) > 1:
            expected = self._view.actor
        return self._names == "prefix" or message.speaker != expected


def transcribe(inputs: Inputs, part: HistoryPart, scripts: Scripts) -> Transcript:
    """More than the budget can hold, or else the whole history. It adds to the last render's."""
    view, printer, cache = inputs.view, Printer(inputs, part, scripts), inputs.sources.transcripts
    key = (view.timeline.number, printer.style)
    earlier = (cache.get(key) if printer.is_cacheable else None) or EMPTY
    if any(view.viewer.sees(access) != verdict for access, verdict in earlier.verdicts.items()):
        earlier = EMPTY
    verdicts: dict[Access, bool] = {}
    newest = islice(view.shown(verdicts=verdicts), int(bool(part.options.get("skip_last"))), None)
    transcript = _continued(earlier, newest, printer, inputs.budget, verdicts)
    if not transcript.reaches_the_start and transcript.cost <= inputs.budget:
        older = islice(view.shown(transcript.records[0], verdicts), 1, None)
        before = _continued(EMPTY, older, printer, inputs.budget, verdicts)
        transcript = _extended(before, transcript.records, transcript.lines)
    if printer.is_cacheable:
        cache.put(key, transcript, transcript.cost * _BYTES_PER_TOKEN + 1024)
    return transcript


def _continued(
    earlier: Transcript,
    newest_first: Iterator[tuple[Record, Message]],
    printer: Printer,
    budget: int,
    verdicts: dict[Access, bool],
) -> Transcript:
    """Print back to a message that ``earlier`` has, or until the budget is passed."""
    records: list[Record] = []
    lines: list[Line] = []
    base, spent = Transcript([], [], [0], True, verdicts), 0
    for record, message in newest_first:
        if (index := earlier.index(record)) is not None:
            # Twice the budget is kept, so that a swipe finds enough.
            start = max(bisect_left(earlier.costs, earlier.costs[index] - 2 * budget) - 1, 0)
            verdicts.update(earlier.verdicts)
            kept = slice(start, index + 1)
            whole = earlier.reaches_the_start and not start
            base = Transcript(
                earlier.records[kept], earlier.lines[kept], earlier.costs[start : index + 2], whole, verdicts
            )
            break
        records.append(record)
        lines.append(printer.line(record, message, len(lines), verdicts))
        spent += _cost(lines[-1])
        if spent > budget:
            base = Transcript([], [], [0], False, verdicts)
            break
    return _extended(base, records[::-1], lines[::-1])


def _extended(base: Transcript, records: list[Record], lines: list[Line]) -> Transcript:
    costs = base.costs[:-1] + list(accumulate(map(_cost, lines), initial=base.costs[-1]))
    return Transcript(
        base.records + records, base.lines + lines, costs, base.reaches_the_start, base.verdicts
    )


def _cost(line: Line) -> int:
    """An empty message costs one, or a script that blanks the old ones would have them all read."""
    return line.tokens or 1


@dataclass(frozen=True)
class MessageView(Exposed):
    template_names: ClassVar[frozenset[str]] = frozenset(
        {"role", "speaker", "text", "display_text", "id", "time"}
    )

    id: int
    role: str
    speaker: str
    text: str
    display_text: str
    at: datetime

    @property
    def time(self) -> str:
        return self.at.isoformat()

    def __str__(self) -> str:
        return self.text


class HistoryView(Exposed):
    """The visible messages, oldest first. It reads back from the newest only as far as it must."""

    template_names: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, inputs: Inputs, log: Log) -> None:
        self._inputs, self._log = inputs, log
        self._unread = inputs.view.shown()
        self._newest_first: list[MessageView] = []

    def __len__(self) -> int:
        self._log.resolve("history")
        return self._inputs.view.count_shown()

    def __bool__(self) -> bool:
        return bool(self._read(1))

    def __iter__(self) -> Iterator[MessageView]:
        return reversed(self._read(None))

    def __reversed__(self) -> Iterator[MessageView]:
        for index in count():
            if index >= len(messages := self._read(index + 1)):
                return
            yield messages[index]

    def __getitem__(self, index: int | slice) -> MessageView | list[MessageView]:
        if not isinstance(index, slice):
            messages = self._read(-index if index < 0 else None)
            return messages[-index - 1]
        from_the_end = (
            (index.start or 0) < 0 and (index.stop is None or index.stop < 0) and (index.step or 1) > 0
        )
        return self._read(-index.start if from_the_end else None)[::-1][index]

    def __str__(self) -> str:
        return "\n".join(f"{message.speaker}: {message.text}" for message in self)

    def _read(self, wanted: int | None) -> list[MessageView]:
        view = self._inputs.view
        with self._inputs.allowance.metered() as meter:
            self._log.resolve("history")
            missing = None if wanted is None else min(max(wanted - len(self._newest_first), 0), 2**31)
            for record, message in islice(self._unread, missing):
                text = view.named(view.text_of(record), message.speaker)
                shown = view.named(record.display_text, message.speaker)
                self._newest_first.append(
                    MessageView(record.id, message.role, message.speaker, text, shown, record.at)
                )
                meter.tick()
        return self._newest_first


_TURNS_READ = 200
_ACTIONS_SHOWN = 8
_REPLY_SOUGHT = 20
_QUOTED = 120


@dataclass(frozen=True)
class Action(Exposed):
    """A routine input, and how many times it was given."""

    template_names: ClassVar[frozenset[str]] = frozenset({"speaker", "text", "count"})

    speaker: str
    text: str
    count: int

    def __str__(self) -> str:
        return f"{self.speaker}: {self.text}" + (f" (×{self.count})" if self.count > 1 else "")


class RouteView(str, Exposed):
    """Prints and compares as ``routine``, ``event`` or ``chat``; empty before the first input."""

    template_names: ClassVar[frozenset[str]] = frozenset({"name", "rule", "text", "actions", "state"})
    name: str
    rule: str
    text: str
    actions: tuple[Action, ...]
    _show: list[str]
    _view: Viewpoint
    _log: Log

    def __new__(cls, inputs: Inputs, log: Log) -> Self:
        view = inputs.view
        log.resolve("route")
        given, answered = _latest_inputs(view, continuing=inputs.mode == "continue")
        last = given[0] if given else {}
        waiting = [] if answered else given[::-1]
        counts = Counter((each["speaker"], each["text"]) for each in waiting if each["route"] == "routine")
        route = super().__new__(cls, last.get("route", ""))
        route.name, route.rule = last.get("route", ""), last.get("rule", "")
        route.text = view.named(last.get("text", ""))
        route.actions = tuple(
            Action(speaker, view.named(text), count)
            for (speaker, text), count in list(counts.items())[-_ACTIONS_SHOWN:]
        )
        route._show = [path for each in waiting for path in each.get("show", ())]
        route._view, route._log = view, log
        return route

    @property
    def state(self) -> dict[str, object]:
        """The parts of the state that the rules of the unanswered inputs name, by path."""
        lens = Lens(self._view.viewer.sees_json, self._log.resolve)
        state = state_node(self._view.snapshot.data, lens.visible)
        nodes = {path: state.find(parse_path(path), lens.visible) for path in self._show}
        return {
            path: expose(node, f"state.{path}", lens, node.meta.get("description"))
            for path, node in nodes.items()
            if node is not None
        }


def _latest_inputs(view: Viewpoint, *, continuing: bool) -> tuple[list[Mapping[str, Any]], bool]:
    """The last run of inputs, newest first, and whether the actor has replied to it."""
    inputs: list[Mapping[str, Any]] = []
    replies = 0
    for record in islice(view.timeline.walk(view.record), _TURNS_READ):
        message = record.message
        if message is not None and message.role == "assistant":
            if not view.viewer.sees(record.access):
                continue
            if inputs:
                break
            replies += message.speaker == view.actor or message.speaker not in view.setup.cards
        elif given := _input(record, view):
            inputs.append(given)
    return inputs, replies > continuing


def _input(record: Record, view: Viewpoint) -> Mapping[str, Any] | None:
    message, route = record.message, record.step.route
    if message is None:
        return route if route and view.viewer.sees(to_access(route.get("access"))) else None
    if message.role != "user" or record.hidden or not view.viewer.sees(record.access):
        return None
    return {"route": "chat", **(route or {}), "text": message.text}


@dataclass(frozen=True)
class RejectionView(Exposed):
    """A command that did not run. It prints on one short line, with the cause."""

    template_names: ClassVar[frozenset[str]] = frozenset({"code", "path", "text", "message"})

    code: str
    path: str
    text: str
    message: str

    def __str__(self) -> str:
        return f"{' '.join(self.text[:_QUOTED].split())}  // {self.message or self.code}"


def last_rejections(inputs: Inputs, log: Log) -> tuple[RejectionView, ...]:
    """Of the actor's own last reply, which no other actor has seen the commands of."""
    log.resolve("rejected")
    for record, message in islice(inputs.view.said(), _REPLY_SOUGHT):
        if message.role == "assistant" and message.speaker == inputs.view.actor:
            rejected = () if record.step.greeting is not None else record.result.get("rejected", ())
            return tuple([RejectionView(*each) for each in rejected])
    return ()
