"""One render's work, each part of it done when a template first asks."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from random import Random
from typing import TYPE_CHECKING, Any

from ..access import HOST, NARRATOR
from ..assets.preset import Preset
from ..assets.preset_reader import merge_options
from ..cache import cached_property
from ..lore import ActiveEntry, CompiledBook, Scan, find_entry, scan
from ..memory.lifecycle import first_unarchived
from ..meter import Meter
from ..sandbox import HistoryPart, MessagePart, Part
from ..state import Node, entity_node, lore_patches, patched_note, state_node
from ..timeline import Record, Timeline, Viewpoint
from .budget import fit
from .effects import Effects
from .injections import injections
from .lore_host import LoreContext
from .lore_view import LoreView
from .texts import Texts
from .transcript import Transcript, transcribe

if TYPE_CHECKING:
    from .renderer import Renderer


class Context:
    def __init__(
        self,
        renderer: "Renderer",
        timeline: Timeline,
        record: Record,
        actor: str | None,
        *,
        preset: Preset | None = None,
        budget: int | None = None,
        mode: str = "normal",
        options: Mapping[str, Any] | None = None,
        seed: object = None,
    ) -> None:
        self.renderer = renderer
        self.view = Viewpoint(timeline, record, actor, lambda: self.meter)
        self.card = self.view.setup.card_of(self.view.actor)
        self.preset = preset or self.view.setup.preset
        self.budget = self.preset.budget if budget is None else budget
        self.mode = mode
        self.options: Mapping[str, Any] = (
            merge_options(self.preset.options, options) if options else self.preset.options
        )
        self.resolved: dict[str, None] = {}
        self.warnings: list[str] = []
        # Each recalled memory's decision for the trace, and its entry for the access log.
        self.recalled: list[Any] = []
        self.accesses: list[Any] = []
        # What the template has emitted so far, and the start of the window that it was told of.
        self.parts: list[Part] = []
        self.window_depth: int | None = None
        self._seed = seed
        self._injected: tuple[HistoryPart, list[MessagePart]] | None = None
        self._transcript: tuple[HistoryPart, Transcript] | None = None
        self._entities: dict[str, Node] = {}
        self._meter: Meter | None = None
        self._lock = threading.RLock()

    def resolve(self, path: str) -> None:
        self.resolved[path] = None

    @property
    def actor_name(self) -> str | None:
        """None for the narrator."""
        return None if self.view.actor in (NARRATOR, HOST) else self.view.actor

    @property
    def meter(self) -> Meter:
        return self._meter or Meter(self.view.timeline.backend.limits)

    @contextmanager
    def metered(self) -> Iterator[Meter]:
        """A whole render shares one meter. Each read of its Punchcards afterwards gets its own."""
        with self._lock:
            outer = self._meter
            self._meter = self.meter
            try:
                yield self._meter
            finally:
                self._meter = outer

    def random(self, purpose: str) -> Random:
        """Each purpose has its own stream, so the order of reading changes no roll."""
        return Random(f"{self.view.timeline.row.seed!a} {self.view.record.id} {self._seed!a} {purpose!a}")

    @cached_property
    def now(self) -> datetime:
        return self.view.timeline.backend.now()

    @cached_property
    def unarchived(self) -> int:
        return first_unarchived(self.view.path)

    @cached_property
    def texts(self) -> Texts:
        return Texts(self)

    @cached_property
    def state(self) -> Node:
        return state_node(self.view.snapshot.data, self.view.viewer.sees_json)

    def entity(self, card: str) -> Node:
        if card not in self._entities:
            scope = self.view.setup.scope(self.view.actor, self.view.viewer.sees_json)
            self._entities[card] = entity_node(self.view.snapshot.data, scope, card)
        return self._entities[card]

    @cached_property
    def note(self) -> Mapping[str, Any]:
        return patched_note(self.view.snapshot.data, self.view.setup.note)

    @cached_property
    def lore(self) -> LoreView:
        return LoreView(self._scan, self._find_entry)

    def injected(self, part: HistoryPart) -> list[MessagePart]:
        if self._injected is None or self._injected[0] is not part:
            self._injected = (part, injections(self, part))
        return self._injected[1]

    def transcript(self, part: HistoryPart) -> Transcript:
        if self._transcript is None or self._transcript[0] is not part:
            self._transcript = (part, transcribe(self, part))
        return self._transcript[1]

    def window(self, reserve: int) -> int:
        """The depth from which the prompt holds every visible message; 0 if it holds them all.

        It is worked out from what the template has emitted so far, with ``reserve`` tokens kept free
        for what is said about the rest. If later messages move it, the template is run once more.
        """
        if self.window_depth is None:
            parts = self.parts
            if not any(isinstance(part, HistoryPart) for part in parts):
                parts = [*parts, HistoryPart(inject=False)]
            with self.metered():
                depth = fit(self, parts, reserve=reserve, floor=self.unarchived).window.depth
                # While the whole story fits, there is no rest to keep room for.
                self.window_depth = depth if depth and self._overflows(parts, reserve) else 0
        return self.window_depth

    def restart(self, window_depth: int) -> None:
        """Forget what the preset did, and keep what was computed for it."""
        self.parts, self.recalled, self.accesses = [], [], []
        self.window_depth = window_depth
        self.texts.restart_preset()

    def effects(self) -> Effects:
        writes = self.texts.writes()
        timers = None if self.lore.scan is None else self.lore.scan.timers
        changed = None if timers == self.view.snapshot.timers else timers
        return Effects(self.view.record.id, self.view.actor, self.mode, *writes, changed, list(self.accesses))

    def _overflows(self, parts: list[Part], reserve: int) -> bool:
        is_long = self._transcript is not None and not self._transcript[1].reaches_the_start
        return is_long or not reserve or fit(self, parts, floor=self.unarchived).window.depth > 0

    @cached_property
    def _lore_host(self) -> LoreContext:
        return LoreContext(self)

    def _books(self) -> list[tuple[CompiledBook, bool]]:
        with self.meter.paused():
            return self.view.setup.books(self.view.actor)

    def _scan(self) -> Scan:
        snapshot = self.view.snapshot
        with self.metered():
            self.resolve("lore")
            return scan(
                self._books(), self.preset.lore, lore_patches(snapshot.data), snapshot.timers, self._lore_host
            )

    def _find_entry(self, name: str) -> ActiveEntry | None:
        with self.metered():
            entry = find_entry(self._books(), lore_patches(self.view.snapshot.data), name, self._lore_host)
        if entry is not None:
            self.resolve(f"lore.{name}")
        return entry
