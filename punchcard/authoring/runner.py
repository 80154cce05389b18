"""Plays a scenario, judges its prompt, and reports the results."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from time import perf_counter
from typing import Any

from .. import (
    NARRATOR,
    Preset,
    Prompt,
    Runtime,
    Scenario,
    ScenarioCase,
    Session,
    Turn,
    load_card,
    load_preset,
)
from .. import open as open_runtime
from ..errors import PunchcardError, UsageError
from .checks import Failure, check
from .explain import text_diff, transcript
from .story import catch_up, without_background

FindAsset = Callable[[Any, str | Mapping[str, Any]], Any]

# With the seed, this makes a scenario's prompt the same on every run.
NOW = datetime(2025, 6, 1, 12, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class ScenarioResult:
    """``notes`` may explain a failure: the render's warnings, and the updates that were rejected."""

    case: ScenarioCase
    failures: list[Failure]
    notes: list[str] = field(default_factory=list)
    written: Path | None = None
    seconds: float = 0

    def report(self) -> list[str]:
        """Each failure at its line, with its diff."""
        lines = []
        for failure in self.failures:
            keys = () if failure.check == "error" else ("expect", failure.check)
            line = self.case.line(*keys, snippet=failure.subject)
            lines += [f"{self.case.file}{f':{line}' if line else ''}: {failure.check}: {failure.message}"]
            lines += failure.diff
        return lines + [f"note: {note}" for note in self.notes if self.failures]


def run_case(case: ScenarioCase, *, update: bool = False, embedder: str | None = None) -> ScenarioResult:
    """Never raises for a fault in the scenario or its files. ``update`` rewrites a snapshot that differs."""
    start = perf_counter()
    try:
        result = _run(case, update, embedder)
    except (PunchcardError, OSError) as error:
        result = ScenarioResult(case, [Failure("error", str(error))])
    return replace(result, seconds=perf_counter() - start)


@contextmanager
def played(
    scenario: Scenario, preset: Preset, asset: FindAsset | None = None, embedder: str | None = None
) -> Iterator[tuple[Session, Prompt, list[str]]]:
    """The prompt and the notes, from a store of its own. ``asset(kind, source)`` finds its files."""
    with open_runtime(embedder=embedder, clock=lambda: NOW) as runtime:
        story = _Story(runtime, scenario, preset, asset or runtime.assets.load)
        prompt = story.play()
        yield story.session, prompt, [*story.notes, *prompt.trace.warnings]


def _run(case: ScenarioCase, update: bool, embedder: str | None) -> ScenarioResult:
    if case.scenario is None:
        return ScenarioResult(case, [Failure("error", case.error)])
    with played(case.scenario, load_preset(case.preset), case.asset, embedder) as (session, prompt, notes):
        failures = list(check(case.scenario, session, prompt))
    written = None
    if case.snapshot is not None:
        text = transcript(prompt).encode("utf-8", "backslashreplace").decode()
        stale = list(_check_snapshot(case.snapshot, text))
        if stale and update:
            written = _write_snapshot(case.snapshot, text, case.file.parent)
        else:
            failures += stale
    return ScenarioResult(case, failures, notes, written)


class _Story:
    def __init__(self, runtime: Runtime, scenario: Scenario, preset: Preset, asset: FindAsset) -> None:
        self.notes = list(preset.warnings)
        self._scenario, self._preset = scenario, preset
        cards = [load_card(asset("card", card)) for card in scenario.card]
        self._names = [card.name for card in cards]
        self.session = runtime.create_session(
            cards,
            user=scenario.user,
            lorebooks=[asset("lorebook", book) for book in scenario.lorebooks],
            preset=without_background(preset),
            state=scenario.state,
            patches=scenario.patches,
            variables=scenario.variables,
            note=scenario.note,
            greeting=scenario.greeting,
            seed=scenario.seed,
        )

    def play(self) -> Prompt:
        session, scenario = self.session, self._scenario
        for number, line in enumerate(scenario.chat, 1):
            fields = line.model_dump(exclude_none=True)
            if "role" not in fields:
                self._act(fields)
                continue
            self.notes += [
                f"message {number} of the chat: {each.text} was rejected: {each.message or each.code}"
                for each in self._say(**fields).rejected
            ]
        catch_up(session, self._preset)
        is_narrator = scenario.actor == "narrator" and "narrator" not in self._names
        return self._render(NARRATOR if is_narrator else scenario.actor, scenario.mode)

    def _say(self, role: str, text: str, *, triage: bool, hidden: bool, **fields: Any) -> Turn:
        if role == "user" and triage and self._preset.triage and not hidden:
            return self.session.ingest(text, **fields)
        # Each reply answers a prompt, so that sticky lore and variables advance as they do in play.
        speaker = fields.get("speaker")
        is_reply = role == "assistant" and speaker in (None, *self._names)
        prompt = self._render(speaker, "normal") if is_reply else None
        return self.session.append(role, text, hidden=hidden, prompt=prompt, **fields)

    def _act(self, action: Mapping[str, Any]) -> None:
        session = self.session
        calls: dict[str, Callable[[Any], object]] = {
            "apply": lambda ops: session.apply(ops, force=action["force"]),
            "patch": lambda patch: session.patch(patch, actor=action.get("actor")),
            "enter": session.enter,
            "leave": session.leave,
            "remember": lambda fields: session.memory.add(**fields),
            "user": lambda user: session.configure(user=user),
        }
        for key, call in calls.items():
            if key in action:
                call(action[key])

    def _render(self, actor: str | None, mode: str) -> Prompt:
        scenario = self._scenario
        return self.session.render(actor=actor, budget=scenario.budget, mode=mode, options=scenario.options)


def _check_snapshot(file: Path, text: str) -> Iterator[Failure]:
    if not file.exists():
        yield Failure("snapshot", f"{file} does not exist yet; run punchcard test with --update to write it")
        return
    # Git may have changed the ends of its lines.
    stored, text = (each.replace("\r\n", "\n") for each in (file.read_bytes().decode(errors="replace"), text))
    if stored != text:
        message = f"the prompt differs from {file}; if that is meant, run punchcard test with --update"
        yield Failure("snapshot", message, diff=text_diff(stored, text, ("snapshot", "prompt")))


def _write_snapshot(file: Path, text: str, folder: Path) -> Path:
    if not file.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"{file}: a snapshot is written only inside the folder of its scenario")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    return file


_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def to_junit(results: Sequence[ScenarioResult]) -> bytes:
    import junitparser as junit

    class Case(junit.TestCase):
        file = junit.Attr()

    def printable(text: object) -> str:
        return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], str(text))

    report, content = junit.JUnitXml(), BytesIO()
    for preset in dict.fromkeys(result.case.preset for result in results):
        suite = junit.TestSuite(printable(preset.stem))
        for result in (result for result in results if result.case.preset == preset):
            case = Case(printable(result.case.name), suite.name, round(result.seconds, 3))
            case.file = printable(result.case.file)
            for first in result.failures[:1]:
                outcome = (junit.Error if first.check == "error" else junit.Failure)(printable(first.message))
                outcome.text = printable("\n".join(result.report()))
                case.result = [outcome]
            suite.add_testcase(case)
        report.add_testsuite(suite)
    report.update_statistics()  # type: ignore[no-untyped-call]
    report.write(content)
    return content.getvalue()
