"""Runs a preset's template, fits what it emits, and freezes the result."""

import json
import logging
import sys
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice, takewhile
from typing import Any

from .._assets.library import Library
from .._assets.preset.model import LoreSettings, Preset, main_template
from .._assets.preset.reader import merge_options
from .._base.cache import SHEETS, TEXTS, TOOLS, TRANSCRIPTS, Cache
from .._base.meter import Meter
from .._formats import HISTORY, MESSAGE_OVERHEAD, Conversation, Line, additions
from .._lang.jinja import HistoryPart, Sandbox, Source
from .._memory import Search
from .._memory.consolidate import Summaries
from .._memory.ranking import Rankings
from .._script import ScriptEngine
from .._story import Record, Setup, Timeline, Viewpoint
from .._story.images import load_images
from ..errors import BudgetError
from .budget import Fit, Slot, TokenCounter, TokenizerSource, Window
from .display import display_message
from .inputs import Allowance, Effects, Inputs, Log, Sources
from .names import Pass, Punchcards
from .prompt import Prompt, Receipt, Section, Trace
from .text_completion import expanded_layout

MODES = ("normal", "continue", "impersonate")
_LORE_STEP = 15
_log = logging.getLogger("punchcard")

# What each has compiled or counted is weighed apart. Of tokenizers, as of models, only the number is bounded.
_SANDBOX_BYTES, _COUNTER_BYTES, _MOST_COUNTERS = 64_000, 1_000, 8


class Renderer:
    def __init__(
        self,
        library: Library,
        counter: TokenCounter,
        search: Search,
        scripts: ScriptEngine,
        rankings: Rankings,
    ) -> None:
        self.counter = counter
        self._library = library
        self._sources = Sources(
            search, Summaries(), Cache(TRANSCRIPTS), Cache(TEXTS), scripts, rankings, Cache(SHEETS)
        )
        self._sandboxes: Cache[Mapping[str, str], Sandbox] = Cache(TOOLS)
        self._counters: Cache[object, TokenCounter] = Cache(TOOLS, _MOST_COUNTERS * _COUNTER_BYTES)

    def inputs(
        self,
        timeline: Timeline,
        record: Record,
        actor: str | None,
        *,
        preset: Preset | None = None,
        budget: int | None = None,
        mode: str = "normal",
        options: Mapping[str, Any] | None = None,
        seed: object = None,
        prefill: str = "",
        tools: tuple[dict[str, Any], ...] = (),
        tokenizer: TokenizerSource = None,
    ) -> Inputs:
        counter = self.counter if tokenizer is None else self._counter_for(tokenizer)
        allowance = Allowance(self._library.limits)
        view = Viewpoint(timeline, record, actor, allowance.meter)
        preset = preset or view.setup.preset
        return Inputs(
            view=view,
            card=view.setup.card_of(view.actor),
            preset=preset,
            lore=preset.lore if view.setup.dialect == "plain" else _as_mvu_sets(preset.lore),
            budget=max(min(preset.budget if budget is None else budget, sys.maxsize), -sys.maxsize),
            mode=mode,
            options=merge_options(preset.options, options) if options else preset.options,
            seed=seed,
            now=timeline.store.now(),
            prefill=prefill,
            tools=tools,
            tool_tokens=sum(
                counter.count(json.dumps(tool, ensure_ascii=False)) + MESSAGE_OVERHEAD for tool in tools
            ),
            counter=counter,
            allowance=allowance,
            sources=self._sources,
        )

    def render(self, inputs: Inputs) -> Prompt:
        inputs.counter.tokenizer  # noqa: B018  Loading it is no part of the template's time.
        with inputs.allowance.metered():
            done, fitted = self._first_run(inputs)
            if done.window_start not in (None, fitted.window.start):
                done, fitted = self._run(done.inputs, fitted.window.start)
            done.window_start = fitted.window.start
            done.log.position = None
            return _freeze(done, fitted)

    def render_text(self, inputs: Inputs, source: str, given: Mapping[str, object]) -> str:
        with inputs.allowance.metered() as meter:
            names = Pass(inputs, given=given)
            return self._sandbox(inputs.preset).render_text(Source(source, "<string>"), names, meter)

    def punchcards(self, inputs: Inputs) -> Punchcards:
        return Punchcards(Pass(inputs))

    def display(self, timeline: Timeline, record: Record) -> str:
        """A message on another branch than the head's counts as the newest."""
        head = timeline.head()
        is_on_path = timeline.path(head).holds(record.id, record.depth)
        depth = head.totals.shown - record.totals.shown if is_on_path else 0
        return display_message(self.inputs(timeline, record, timeline.setup(record).user), record, depth)

    def expand(
        self,
        timeline: Timeline,
        record: Record,
        text: str,
        setup: Setup | None = None,
        meter: Meter | None = None,
    ) -> tuple[str, Effects]:
        """A greeting with its macros and EJS run for the first card, and what they wrote.

        ``setup`` stands in for the turn's own.
        """
        inputs = self.inputs(timeline, record, None)
        inputs.view.setup = setup or inputs.view.setup
        run = Pass(inputs)
        run.texts.preset.for_cards = True
        with inputs.allowance.metered(meter):
            expanded = run.texts.greeting(text)
        for warning in [*(run.log.warnings if run.log.scripts else ()), *run.texts.warnings()]:
            _log.warning("%s: %s", inputs.card, warning)
        return expanded, run.effects()

    def _counter_for(self, tokenizer: TokenizerSource) -> TokenCounter:
        # A counter holds its function, so no other can have that id while it is cached.
        key = tokenizer if isinstance(tokenizer, Hashable) else id(tokenizer)
        return self._counters.fetch(key, lambda: TokenCounter(tokenizer), _COUNTER_BYTES)

    def _first_run(self, inputs: Inputs) -> tuple[Pass, Fit]:
        """MVU lets lore take the whole budget. Where the rest then has no room, lore gets less, not none."""
        while inputs.lore.budget > inputs.preset.lore.budget:
            with suppress(BudgetError):
                done, fitted = self._run(inputs, None)
                if not done.lore.lost_to_budget(fitted.slots):
                    return done, fitted
            share = max(inputs.lore.budget - _LORE_STEP, inputs.preset.lore.budget)
            inputs = replace(inputs, lore=inputs.lore.model_copy(update={"budget": share}))
        return self._run(inputs, None)

    def _run(self, inputs: Inputs, window_start: int | None) -> tuple[Pass, Fit]:
        run, preset = Pass(inputs, window_start), inputs.preset
        run.log.position = inputs.view.timeline.last_position
        self._sandbox(preset).render(main_template(preset), run, inputs.allowance.meter(), run.log.parts)
        return run, run.fit(run.log.parts, floor=run.window_start or 0)

    def _sandbox(self, preset: Preset) -> Sandbox:
        templates = preset.templates

        def load(name: str) -> Source | None:
            return Source(templates[name], name) if name in templates else self._library.template(name)

        return self._sandboxes.fetch(templates, lambda: Sandbox(load, self._library.limits), _SANDBOX_BYTES)


def _as_mvu_sets(lore: LoreSettings) -> LoreSettings:
    """A preset that has its own figure for the budget keeps it."""
    budget = 100 if lore.budget == LoreSettings.model_fields["budget"].default else lore.budget
    return lore.model_copy(update={"budget": budget, "match_whole_words": False, "include_names": False})


def _freeze(done: Pass, fitted: Fit) -> Prompt:
    """Everything is copied out of the pass, so that reading the Punchcards later changes nothing."""
    inputs, view, log, slots = done.inputs, done.inputs.view, done.log, fitted.slots
    lines = fitted.lines(inputs.counter)
    if [
        line for line in lines if line.message.images or line.message.tool_calls or line.message.tool_call_id
    ]:
        lines = [
            line._replace(message=load_images(view.timeline, line.message))
            for line in _paired(lines, inputs.counter, log)
        ]
    layout = inputs.preset.layout and expanded_layout(inputs.preset.layout, done.texts)
    memories, accesses = done.memories.outcome(slots)
    warnings = [
        *log.warnings,
        *done.lore.warnings(),
        *done.texts.warnings(),
        *inputs.view.viewer.state.warnings,
    ]
    if log.scripts and done.texts.javascript.activated:
        warnings.append("activewi had no effect, as it was called outside the lore scan")
    if log.unknown_macros:
        warnings.append(f"unknown macros were left as text: {', '.join(log.unknown_macros)}")
    trace = Trace(
        turn=view.record.id,
        actor=view.actor,
        mode=inputs.mode,
        budget=inputs.budget,
        resolved=list(log.resolved),
        sections=[
            _history_section(item, fitted.window, view) if isinstance(item, HistoryPart) else _section(item)
            for item in fitted.layout
        ],
        labels=[line.label for line in lines],
        message_tokens=[line.tokens for line in lines],
        window_start=fitted.window.first_turn,
        lore=done.lore.decisions(slots),
        memories=tuple(memories),
        warnings=warnings,
        scripts=tuple(log.scripts),
    )
    conversation = Conversation(
        lines=tuple(lines),
        tools=inputs.tools,
        tool_tokens=inputs.tool_tokens,
        budget=inputs.budget,
        mode=inputs.mode,
        user=done.texts.user,
        char=done.texts.char,
        speaker=inputs.actor_name or "Narrator",
        group=tuple(view.setup.present) if len(view.setup.cards) > 1 else (),
        is_whole=not fitted.window.start,
        layout=layout,
        context=log.context,
        costs={text: inputs.counter.count(text) for text in additions([*view.setup.cards, view.setup.user])},
        now=inputs.now,
        limits=view.timeline.store.limits,
    )
    return Prompt(
        conversation, Receipt(done.effects(accesses), view.timeline.row.uid), trace, Punchcards(done)
    )


def _paired(lines: list[Line], counter: TokenCounter, log: Log) -> Iterator[Line]:
    """Providers refuse a call with no result right after it, and a result with no call."""
    called: set[str] = set()
    for index, line in enumerate(lines):
        message = line.message
        if message.role == "tool":
            if message.tool_call_id in called:
                yield line
            else:
                log.warnings.append(
                    f"the result of the tool call {message.tool_call_id} has no call, and is left out"
                )
            continue
        results = takewhile(lambda each: each.message.role == "tool", islice(lines, index + 1, None))
        answered = {each.message.tool_call_id for each in results} if message.tool_calls else set()
        calls = tuple(call for call in message.tool_calls if call.id in answered)
        called = {call.id for call in calls}
        if calls != message.tool_calls:
            lost = ", ".join(call.name for call in message.tool_calls if call not in calls)
            log.warnings.append(f"a tool call has no result, and is left out: {lost}")
            line = counter.line(replace(message, tool_calls=calls), line.label)
        if calls or not message.tool_calls or message.text.strip():
            yield line


def _section(slot: Slot) -> Section:
    return Section(
        label=slot.line.label,
        role=slot.line.message.role,
        tokens=slot.line.tokens,
        kept=slot.kept,
        messages=int(slot.kept),
        dropped=int(not slot.kept),
        reason="" if slot.kept else f"no room was left at priority {slot.part.priority:g}",
        file=slot.part.file,
        line=slot.part.line,
        text=slot.line.message.text,
    )


def _history_section(part: HistoryPart, window: Window, view: Viewpoint) -> Section:
    lines = window.lines
    dropped = view.count_shown() - len(lines) if window.start else 0
    cut = "older than the budget allows" if part.step == 1 else "cut in one step, to keep the prefix cached"
    return Section(
        label=HISTORY,
        role=None,
        tokens=window.tokens,
        kept=True,
        messages=len(lines),
        dropped=dropped,
        reason=cut if dropped else "",
        file=part.file,
        line=part.line,
        text="",
    )
