"""Consolidates a story one scene at a time. Each scene is one transaction, so a kill loses only work."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from ..._access import Access
from ..._story import Draft, Item, Record, Setup, Timeline, writing
from ..entry import fingerprint
from ..repository import ARCHIVE, first_unarchived
from ..rules.summary import reflect
from .batch import Batch
from .bounds import SCENE, finished_ahead, next_bounds, removals_around, removals_inside
from .layers import add_scene, add_summary, is_quoted, quoted_lines
from .learning import Learner
from .llm_tasks import LlmTasks
from .model_reading import ModelReading, restore_corrections
from .report import Report
from .scene import Scene
from .summaries import UNSETTLED, Line, Progress, progress_on

_QUOTES_PER_REFLECTION = 2


def read_scene(scene: Scene, batch: Batch, tasks: LlmTasks) -> list[str]:
    """By the model, and by quoting wherever it gives no answer. Gives the ids of the summaries."""
    last, reading = batch.path.head, ModelReading(batch, scene, tasks)
    told = {strand.access: reading.read(strand) for strand in scene.strands}
    quotes = Learner(batch, scene).quote([strand for strand in scene.strands if not told[strand.access]])
    summaries = []
    for strand in scene.strands:
        summary = told[strand.access] or quoted_lines(strand, [kept for _, kept in quotes[strand.access]])
        summaries.append(add_summary(batch, "scene", last, batch.since, summary, strand.access))
        if not told[strand.access]:
            batch.add_events(
                [(turn, turn.depth, each) for turn, each in scene.happenings(strand)], strand.access
            )
    for name in scene.setup.cards:
        strands = [strand for strand in scene.strands if strand.is_heard_by(name)]
        heard = sorted((said for strand in strands for said in strand.heard), key=lambda said: said.line)
        others = (
            kept.id
            for strand in strands
            for quote, kept in quotes.get(strand.access, ())
            if quote.sentences[0].speaker != name
        )
        standing = [each for each in map(batch.memory, others) if each and not each.superseded_by]
        best = sorted(standing, key=lambda each: -each.importance)[:_QUOTES_PER_REFLECTION]
        learned = [each.content for each in standing if each in best]
        quoted = [Line(each, 0) for each in reflect(name, heard, learned)]
        if text := reading.reflection(name, strands, heard) or quoted:
            add_summary(batch, "reflection", last, batch.since, text, Access("private", owner=name))
    return summaries


def _check_copy(scene: Scene, batch: Batch, summaries: list[str]) -> None:
    """An edit before this scene may have removed a fact that it only repeated, or undone a correction."""
    quoted = {each.access for each in map(batch.memory, summaries) if each and is_quoted(each)}
    Learner(batch, scene).quote([strand for strand in scene.strands if strand.access in quoted])
    restore_corrections(batch)


class StoryConsolidation:
    """The path up to ``head``. ``yield_or_cancel`` runs between steps, and may pause or raise."""

    def __init__(
        self, timeline: Timeline, head: Record, tasks: LlmTasks, yield_or_cancel: Callable[[], None]
    ) -> None:
        self._timeline = timeline
        self._path = timeline.path(head)
        self._setup = timeline.setup(head)
        self._settings = self._setup.preset.memory
        self._tasks = tasks
        self._yield_or_cancel = yield_or_cancel

    def is_ready(self, *, flush: bool) -> bool:
        """With ``flush`` the last scene may be short. One that was finished before an edit never waits."""
        progress, buffer = progress_on(self._path), self._settings.buffer
        waiting = self._path.head.totals.shown - progress.shown
        return waiting > 0 and (
            flush or waiting >= buffer + UNSETTLED or bool(finished_ahead(self._path, progress, buffer))
        )

    def finish(self, report: Report) -> None:
        while self.is_ready(flush=True):
            report.absorb(self.next_scene())

    def next_scene(self) -> Report:
        progress = progress_on(self._path)
        if progress.shown >= self._path.head.totals.shown:
            return Report()
        before, last, copied = next_bounds(self._path, progress, self._settings.buffer)
        batch = Batch(self._timeline.path(last), before.depth + 1)
        self._read(batch, before, copied)
        if self._settings.keep is not None:
            _archive(batch, last.totals.shown - self._settings.keep)
        self._yield_or_cancel()
        with writing(self._timeline) as writer:
            # Another process may have done this scene meanwhile.
            if progress_on(self._path).depth != progress.depth:
                return Report()
            writer.anchor(batch.drafts)
            if before != progress:
                writer.anchor(removals_inside(batch.path, batch.since))
            # A chapter that this scene closes ends at the turn before it.
            writer.anchor(removals_around(self._timeline, (self._path.record_at(before.depth), last)))
        return batch.report

    def _setup_of(self, records: Sequence[Record], progress: Progress) -> Setup:
        """The head's, unless it may differ: restoring an earlier turn's state is far dearer than a scene."""
        if progress.config == _config(self._setup) and not any(record.step.config for record in records):
            return self._setup
        return self._timeline.setup(records[-1])

    def _read(self, batch: Batch, progress: Progress, copied: Item | None) -> None:
        last = batch.path.head
        records = list(islice(self._timeline.walk(last), last.depth - progress.depth))[::-1]
        scene = Scene(records, self._setup_of(records, progress), self._yield_or_cancel)
        self._yield_or_cancel()
        if copied is None:
            summaries = read_scene(scene, batch, self._tasks)
            batch.drafts.append(Draft(SCENE, "", summaries, last, batch.since))
            batch.report.count("messages", last.totals.shown - progress.shown)
        else:
            summaries = copied.body
            _check_copy(scene, batch, summaries)
        self._yield_or_cancel()
        progress = add_scene(progress, summaries, batch, self._tasks)
        progress = replace(progress, depth=last.depth, shown=last.totals.shown, config=_config(scene.setup))
        batch.drafts.append(progress.draft(last))


def _config(setup: Setup) -> str:
    return fingerprint(setup.config["cards"], setup.user)


def _archive(batch: Batch, messages: int) -> None:
    path, floor = batch.path, first_unarchived(batch.path)
    last = path.record_at(min(max(floor - 1, 0), path.head.depth))
    if (more := messages - last.totals.shown) > 0:
        batch.drafts.append(Draft(ARCHIVE, "", path.depth_of_message(more, last) + 1, path.head, since=0))
        batch.report.count("archived", more)
