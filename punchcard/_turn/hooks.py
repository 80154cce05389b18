"""Runs a card's schema and its hooks on MVU's events, for a new state and for each reply."""

import logging
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from random import Random
from typing import Any

from .._access import NARRATOR
from .._base.meter import Meter, WriteAllowance
from .._lang.reply import ParsedReply
from .._render.javascript import chat_answers
from .._script import Answers, ScriptFailure, ScriptSession
from .._state import Outcome, Scope, StoryData, display, state_node
from .._state.scripted import apply_scripted_reply, initialise
from .._state.updates import all_rejected, commands_of
from .._story import Record, Setup, Snapshot, Step, Timeline, Viewpoint
from .._story.writer import Attempt
from ..errors import LimitError, StateError
from .engine import Engine

_log = logging.getLogger("punchcard")
_START = "start"
_WORDS = ("registerMvuSchema", "Mvu.events", "mag_variable_", "mag_command_")


class Hooks:
    """For one write. Scripts that run away are left out of all the rest of it."""

    def __init__(self, engine: Engine, attempt: Attempt) -> None:
        self._engine, self._attempt = engine, attempt
        self._ready: dict[Hashable, Outcome] = attempt.kept
        self._stopped: set[str] = attempt.kept.setdefault("stopped", set())
        self._warned: set[str] = attempt.kept.setdefault("warned", set())

    def scripts_of(self, setup: Setup, card: str) -> Sequence[tuple[str, str]]:
        # A story of the first release is "plain", and keeps the meaning that it had.
        if setup.dialect == "plain" or card in self._stopped:
            return ()
        return self._engine.scripts.using(setup.helper_scripts.get(card, ()), *_WORDS)

    def initial_state(self, timeline: Timeline, setup: Setup, data: StoryData, step: Step) -> StoryData:
        """Each card's scripts see what that card may."""
        if _START in self._ready:
            return self._ready.pop(_START).data
        cards = {card: scripts for card in setup.cards if (scripts := self.scripts_of(setup, card))}
        if cards and self._engine.scripts.obstacle:
            for card in cards:
                self._warn_of_obstacle(timeline, setup, card)
            return data

        def job() -> Outcome:
            outcome = Outcome(data, [], [], [], [])
            for card in cards:
                snapshot = Snapshot(outcome.data, step.variables or {}, {}, setup.config, {})
                scope = setup.scope(card, timeline.store.viewer(snapshot, setup, card).sees_json)
                chat = chat_answers(None, lambda access: None)
                allowance = WriteAllowance(self._engine.limits)
                running = self._running(
                    timeline, setup, snapshot, scope, step.at, _START, chat, allowance.meter
                )
                with allowance, running as scripts:
                    outcome = initialise(outcome.data, scope, scripts)
                for each in outcome.rejected:
                    _log.warning("%s: the initial state does not suit its scripts: %s", card, each.message)
            return outcome

        return self._attempt.run(_START, job).data if cards else data

    def reply(
        self,
        timeline: Timeline,
        parent: Record,
        data: StoryData,
        step: Step,
        reply: ParsedReply,
        scope: Scope,
    ) -> Outcome | None:
        """None if the speaker's card has no script to run."""
        snapshot, message = timeline.snapshot(parent), step.message
        assert message is not None
        key = (timeline.number, parent.id, message.speaker, message.text, ascii(step.writes))
        if key in self._ready:
            return self._ready.pop(key)
        setup, is_greeting = timeline.setup_of(snapshot), step.greeting is not None
        if not self.scripts_of(setup, scope.char) or (is_greeting and not (reply.updates or reply.initvars)):
            return None
        if self._engine.scripts.obstacle:
            self._warn_of_obstacle(timeline, setup, scope.char)
            return None

        allowance = WriteAllowance.continued(self._engine.limits)

        def job() -> Outcome:
            is_actor = message.speaker in (*setup.cards, setup.user)
            view = Viewpoint(timeline, parent, message.speaker if is_actor else NARRATOR)
            text = reply.reading(message.speaker).own_text
            newest = {
                "name": message.speaker,
                "role": message.role,
                "is_hidden": step.hidden,
                "message": text,
            }
            chat = chat_answers(view, lambda access: None, newest)
            # Not by the turn's id, so that the copy which an edit makes rolls the same.
            purpose = f"{parent.depth} {message.text!a}"
            now = snapshot.after(data, [step])
            running = self._running(timeline, setup, now, scope, step.at, purpose, chat, allowance.meter)
            try:
                with allowance, running as scripts:
                    return apply_scripted_reply(data, reply, scope, scripts, greeting=is_greeting, text=text)
            except LimitError as error:
                # With too many commands, listing them raises again.
                return all_rejected(data, commands_of(reply, scope, greeting=is_greeting), error)

        return self._attempt.run(key, job)

    @contextmanager
    def _running(
        self,
        timeline: Timeline,
        setup: Setup,
        snapshot: Snapshot,
        scope: Scope,
        at: datetime,
        purpose: str,
        chat: Mapping[str, Callable[..., object]],
        meter: Meter,
    ) -> Iterator["_CardScripts"]:
        row, card = timeline.row, scope.char
        variables = (snapshot.variables, timeline.global_variables)

        def state() -> object:
            root = state_node(snapshot.data, scope.visible)
            shown = display(root, scope.visible, pairs=scope.dialect != "zod")
            return {"state": shown, "secrets": [], "writes": []}

        def variable(is_global: object, name: object) -> list[object]:
            known = variables[bool(is_global)]
            return [known[str(name)]] if str(name) in known else []

        answers: Answers = {
            **chat,
            "state": state,
            # The hook's result has the whole state.
            "write": lambda path, value: None,
            "variable": variable,
            "variables": lambda is_global: list(variables[bool(is_global)]),
        }
        story = {"user": setup.user, "char": setup.char(card), "now": int(at.timestamp() * 1000)}
        session = ScriptSession(self._engine.scripts, row.tenant, story, answers, lambda: meter)
        try:
            dice = partial(Random, f"{row.seed!a} {card!a} {purpose}")
            registered = session.start(self.scripts_of(setup, card), dice)
            yield _CardScripts(session, registered, partial(self._warn_of_issues, timeline, card))
        finally:
            if session.ran_away:
                self._stopped.add(card)
            session.close()
            for name, error in session.failures:
                self._warn(card, name, error)
            for line in session.logged:
                _log.debug("%s: a script logged: %s", card, line)

    def _warn_of_obstacle(self, timeline: Timeline, setup: Setup, card: str) -> None:
        """Once for a story in each runtime, as it may have been made in one that could run scripts."""
        scripts, key = self._engine.scripts, (timeline.row.uid, card)
        if not scripts.told_of_obstacle.get(key):
            scripts.told_of_obstacle.put(key, True, 1024)
            for name, _ in self.scripts_of(setup, card):
                self._warn(card, name, scripts.obstacle)

    def _warn_of_issues(self, timeline: Timeline, card: str, issues: list[str]) -> None:
        told, listed = self._engine.scripts.told_of_obstacle, f"{'; '.join(issues):.600}"
        if not told.get(key := (timeline.row.uid, card, listed)):
            told.put(key, True, 2048)
            _log.warning(
                "%s: the state does not suit its schema, so what the schema does to the whole of an object "
                "around these values is left out: %s",
                card,
                listed,
            )

    def _warn(self, card: str, script: str, error: str) -> None:
        warning = f"{card}: the script {script!r} was left out: {error}"
        if warning not in self._warned:
            self._warned.add(warning)
            _log.warning("%s", warning)


class _CardScripts:
    def __init__(
        self, session: ScriptSession, registered: Mapping[str, Any], warn: Callable[[list[str]], None]
    ) -> None:
        self._session, self._registered, self._warn = session, registered, warn
        self._has_checked = self._has_stopped = False

    @property
    def has_schema(self) -> bool:
        return self._has_checked or (self._session.is_open and bool(self._registered["schema"]))

    def listens(self, event: str) -> bool:
        return self._session.is_open and event in self._registered["events"]

    def check(self, state: Any) -> tuple[Any, list[str]]:
        """A schema that never worked is left out. One that did is not escaped by using up its time."""
        result = {} if self._has_stopped else self._call("check", "schema", state=state)
        if not result and self._has_checked:
            self._has_stopped = True
            raise StateError("the card's schema stopped before it could check this", code="invalid_value")
        self._has_checked = bool(result)
        return result.get("state", state), result.get("issues", [])

    def warn_of(self, issues: list[str]) -> None:
        self._warn(issues)

    def emit(self, event: str, state: Any, given: list[Any]) -> tuple[Any, list[Any]]:
        result = self._call("hook", event, event=event, state=state, given=given)
        return result.get("state", state), result.get("given") or given

    def _call(self, call: str, script: str, /, **given: Any) -> Mapping[str, Any]:
        try:
            return self._session.call(call, **given) if self._session.is_open else {}
        except ScriptFailure as failure:
            self._session.failures.append((script, str(failure)))
            return {}
