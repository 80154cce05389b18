"""Runs triage and consolidation for one store, on demand and in the background."""

import logging
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from threading import Condition, Lock, RLock, Thread
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from ..._base.cache import SHEETS, Cache
from ..._base.worker import Worker
from ..._lang.jinja import Source
from ..._llm import LLM, ChatFunction
from ..._story import Draft, Record, ReplacedError, Store, Timeline, writing
from ..._story.sql.sessions import release_lease, take_lease
from ...errors import NotFoundError, UsageError
from .. import repository
from ..repository import ARCHIVE
from .report import Report
from .summaries import UNSETTLED

# The clock may be injected, or jump, so it is looked at instead of slept out.
_POLL_SECONDS = 0.25

_log = logging.getLogger("punchcard")
_JOB = "consolidation"
_LEASE_SECONDS = 120
_SCENES_PER_JOB = 8
# A pause between steps spreads the work over many turns, where it would otherwise stall one.
_YIELD_SECONDS = 0.001
# How long a closing runtime lets the rules finish the last scenes of closed sessions.
_GRACE_SECONDS = 0.5


@dataclass(slots=True)
class _Timer:
    every: timedelta
    job: Callable[[], None]
    last: datetime


class Schedule:
    """Its thread lives only while something is scheduled. Each job must return at once."""

    def __init__(self, now: Callable[[], datetime]) -> None:
        self._now = now
        self._timers: dict[int, _Timer] = {}
        self._changed = Condition()
        self._is_running = False

    def start(self, key: int, every: object, job: Callable[[], None]) -> None:
        if not isinstance(every, timedelta) or every <= timedelta(0):
            raise UsageError("every: give a positive timedelta, or None to stop")
        with self._changed:
            self._timers[key] = _Timer(every, job, self._now())
            if not self._is_running:
                self._is_running = True
                Thread(target=self._run, name="punchcard-schedule", daemon=True).start()
        job()

    def cancel(self, key: int) -> None:
        with self._changed:
            self._timers.pop(key, None)

    def close(self) -> None:
        with self._changed:
            self._timers.clear()
            self._changed.notify_all()

    def _run(self) -> None:
        with self._changed:
            while self._timers:
                now = self._now()
                for timer in self._timers.values():
                    if now - timer.last >= timer.every:
                        timer.last = now
                        timer.job()
                self._changed.wait(_POLL_SECONDS)
            self._is_running = False


if TYPE_CHECKING:
    from .llm_tasks import LlmTasks


class _Abandoned(Exception):
    """The runtime is closing. The scene in hand is done again later."""


class Consolidator:
    """The rules and the model client are imported on first use, to keep ``import punchcard`` quick."""

    def __init__(
        self,
        store: Store,
        llm: LLM | ChatFunction | None,
        load: Callable[[str], Source | None],
        is_replaced: Callable[[str], bool],
    ) -> None:
        self._model = None
        if llm is not None:
            from .task_model import TaskModel

            self._model = TaskModel(llm, load, is_replaced, store.limits)
        self._worker = Worker(_JOB)
        self._schedule = Schedule(store.now)
        self._holder = secrets.token_hex(8)
        self._closed_at: float | None = None
        self._guard = Lock()
        self._locks: WeakValueDictionary[int, RLock] = WeakValueDictionary()
        # What the background did for each session, until ``consolidate`` hands it over.
        self._unreported: Cache[int, Report] = Cache(SHEETS)

    def notice(self, timeline: Timeline, record: Record) -> None:
        """Wake the background if this new message makes a scene ready."""
        settings, settled = timeline.setup(record).preset.memory, record.totals.shown - UNSETTLED
        if settings.consolidate and settled >= settings.buffer and settled % (settings.buffer // 2) == 0:
            self.wake(timeline)

    def guess_route(self, timeline: Timeline, text: str, routes: Mapping[str, str]) -> str | None:
        """The model's choice among the routes, if there is a model. This waits for it."""
        if self._model is None:
            return None
        report = Report()
        route = self._tasks(report).route(text, routes)
        self._keep(timeline, report)
        return route

    def consolidate(self, timeline: Timeline) -> Report:
        """Both kinds, now. The report also covers what the background did since the last one."""
        with self._session_lock(timeline):
            report = self._consolidate(timeline, lambda: None)
            with self._guard:
                earlier = self._unreported.get(timeline.number) or Report()
                self.forget(timeline.number)
        earlier.absorb(report)
        earlier.digest = report.digest
        return earlier

    def archive(self, timeline: Timeline, through: Record) -> None:
        from .story import StoryConsolidation

        with writing(timeline) as writer:
            if not timeline.path(writer.head).holds(through.id, through.depth):
                raise NotFoundError(f"turn {through.id} is not on the path to the head")
            writer.anchor([Draft(ARCHIVE, "", through.depth and through.depth + 1, writer.head)])
            head = writer.head
        report = Report()
        with self._session_lock(timeline):
            StoryConsolidation(timeline, head, self._tasks(report), lambda: None).finish(report)
            self._keep(timeline, report)

    def wake(self, timeline: Timeline, *, flush: bool = False) -> None:
        """Let the background do the scenes that are ready; with ``flush``, a short last one too."""
        job = partial(self._catch_up, timeline, flush)
        timeline.db.after_commit(partial(self._worker.submit, (timeline.number, flush), job))

    def schedule(self, timeline: Timeline, every: timedelta | None) -> None:
        run = partial(self._scheduled, timeline)
        job = partial(self._worker.submit, (timeline.number, "schedule"), run)
        if every is None:
            self._schedule.cancel(timeline.row.original)
        else:
            self._schedule.start(timeline.row.original, every, job)

    def forget(self, session: int) -> None:
        self._unreported.pop(session)

    def close(self) -> None:
        self._closed_at = time.monotonic()
        self._schedule.close()
        if self._model is not None:
            self._model.close()
        self._worker.close()

    def _catch_up(self, timeline: Timeline, flush: bool) -> None:
        """A few scenes to a job, so that one long backlog never starves the other stories."""
        from .story import StoryConsolidation

        report = Report()
        with suppress(_Abandoned, NotFoundError, ReplacedError):
            timeline = timeline.successor() or timeline
            head = timeline.head()
            if not timeline.setup(head).preset.memory.consolidate:
                return
            story = StoryConsolidation(
                timeline, head, self._tasks(report), partial(self._yield_or_cancel, patient=flush)
            )
            for _ in range(_SCENES_PER_JOB):
                with self._session_lock(timeline):
                    if not story.is_ready(flush=flush):
                        return
                    with self._lease(timeline) as is_ours:
                        if not is_ours:
                            return
                        report.absorb(story.next_scene())
                    self._keep(timeline, report)
            self.wake(timeline, flush=flush)

    def _scheduled(self, timeline: Timeline) -> None:
        timeline = timeline.successor() or timeline
        try:
            with suppress(_Abandoned, ReplacedError), self._session_lock(timeline):
                self._keep(timeline, self._consolidate(timeline, self._yield_or_cancel))
        except NotFoundError:
            self._schedule.cancel(timeline.row.original)

    def _consolidate(self, timeline: Timeline, yield_or_cancel: Callable[[], None]) -> Report:
        from ..rules.names import Cast
        from .phases import Consolidation
        from .story import StoryConsolidation

        head, report = timeline.head(), Report()
        tasks, setup = self._tasks(report), timeline.setup(head)
        StoryConsolidation(timeline, head, tasks, yield_or_cancel).finish(report)
        cast = Cast(() if repository.is_tenants(timeline) else [*setup.cards, setup.user])
        Consolidation(timeline.path(head), timeline.store.now(), cast, tasks, report).run(yield_or_cancel)
        return report

    def _tasks(self, report: Report) -> "LlmTasks":
        from .llm_tasks import LlmTasks

        return LlmTasks(self._model, report)

    def _keep(self, timeline: Timeline, report: Report) -> None:
        """Move what ``report`` holds to where the next ``consolidate`` finds it."""
        if failures := report.of("model_failure"):
            _log.warning(
                "the language model was of no help with %s: %s", failures[-1].text, failures[-1].reason
            )
        if report:
            with self._guard:
                kept = self._unreported.get(timeline.number) or Report()
                kept.absorb(report)
                weight = 1024 + sum([len(each.text) + 512 for each in kept.findings])
                self._unreported.put(timeline.number, kept, weight)
            report.counts.clear()
            report.findings.clear()

    def _yield_or_cancel(self, *, patient: bool = False) -> None:
        if self._closed_at is None:
            time.sleep(_YIELD_SECONDS)
        elif not patient or self._model is not None or time.monotonic() > self._closed_at + _GRACE_SECONDS:
            raise _Abandoned

    def _session_lock(self, timeline: Timeline) -> RLock:
        with self._guard:
            return self._locks.setdefault(timeline.number, RLock())

    @contextmanager
    def _lease(self, timeline: Timeline) -> Iterator[bool]:
        """Spares a second process the cost of the same model calls. Writing is safe without it."""
        if self._model is None:
            yield True
            return
        is_ours = take_lease(timeline.db, timeline.number, _JOB, self._holder, _LEASE_SECONDS)
        try:
            yield is_ours
        finally:
            release_lease(timeline.db, timeline.number, _JOB, self._holder)
