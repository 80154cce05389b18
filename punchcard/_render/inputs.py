"""What a render is given and never changes, the log that each pass makes anew, and its effects."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from random import Random
from typing import Any, NamedTuple

from .._access import HOST, NARRATOR
from .._assets.preset.model import LoreSettings, Preset
from .._base.cache import Cache
from .._base.meter import Meter
from .._formats import Context, Line
from .._lang.jinja import Part
from .._memory import Search
from .._memory.consolidate import Summaries
from .._memory.ranking import Rankings
from .._script import ScriptEngine
from .._story import Viewpoint
from .._story.sql.sessions import Position
from ..limits import Limits
from .budget import TokenCounter, Transcript


class Sources(NamedTuple):
    """What every render of one runtime draws on."""

    search: Search
    summaries: Summaries
    # By session number and the style of printing, which holds the actor.
    transcripts: Cache[tuple[int, str], Transcript]
    # Messages as regex scripts rewrote them.
    rewritten: Cache[object, Line]
    scripts: ScriptEngine
    rankings: Rankings
    # Sheets as they were fitted.
    sheets: Cache[object, object]


class Allowance:
    """A whole render shares one meter. Each read of its Punchcards afterwards gets its own."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._running: Meter | None = None
        self._lock = threading.RLock()
        self._release: Callable[[], None] | None = None
        # Why each script that ran away did, so that a later pass does not wait for it again.
        self.runaways: dict[str, str] = {}

    def meter(self) -> Meter:
        return self._running or Meter(self._limits)

    def hold(self, release: Callable[[], None] | None) -> None:
        """One script worker at a time, until another pass needs one or the metered work ends."""
        earlier, self._release = self._release, release
        if earlier is not None:
            earlier()

    @contextmanager
    def metered(self, meter: Meter | None = None) -> Iterator[Meter]:
        with self._lock:
            outer = self._running
            self._running = meter or self.meter()
            try:
                yield self._running
            finally:
                self._running = outer
                if outer is None and self._release is not None:
                    self.hold(None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Inputs:
    view: Viewpoint
    # The card that ``character`` and ``{{char}}`` stand for.
    card: str
    preset: Preset
    lore: LoreSettings
    budget: int
    mode: str
    options: Mapping[str, Any]
    seed: object
    prefill: str
    tools: tuple[dict[str, Any], ...]
    tool_tokens: int
    now: datetime
    counter: TokenCounter
    allowance: Allowance
    sources: Sources

    @property
    def actor_name(self) -> str | None:
        """None for the narrator."""
        return None if self.view.actor in (NARRATOR, HOST) else self.view.actor

    def random(self, purpose: str) -> Random:
        """Each purpose has its own stream, so the order of reading changes no roll."""
        return Random(f"{self.view.timeline.row.seed!a} {self.view.record.id} {self.seed!a} {purpose!a}")


@dataclass(frozen=True, slots=True, kw_only=True)
class ScriptRun:
    """One text's EJS, or one of a card's scripts. With an ``error``, it was left out.

    ``wrote`` has each variable's last value, or None if it was deleted: ``stat_data.hp`` is in the state,
    and ``$name`` is global. ``logged`` is what it gave to ``console``, ``toastr`` and ``alert``.
    """

    source: str
    printed: str
    wrote: dict[str, Any]
    logged: list[str]
    error: str


class OnSheet(NamedTuple):
    """What the template has read of ``facts``, and recall need not repeat."""

    # The entries shown, and those that a note overrules.
    ids: frozenset[str] = frozenset()
    # The turns that consolidation drew a shown entry from.
    turns: frozenset[int] = frozenset()
    # What ``facts.recent`` takes of recall's room.
    recent_tokens: int = 0
    # False once the sheet has been read and has none, so that no quote need be compared with a note.
    may_have_notes: bool = True


@dataclass(slots=True)
class Log:
    """What one pass of the template has done so far. It is only added to."""

    parts: list[Part] = field(default_factory=list)
    resolved: dict[str, None] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    scripts: list[ScriptRun] = field(default_factory=list)
    unknown_macros: dict[str, None] = field(default_factory=dict)
    context: Context | None = None
    sheet: OnSheet = field(default_factory=OnSheet)
    # As the render found it. Punchcards that are read later have none, so that they notice an erasure.
    position: Position | None = None

    def resolve(self, path: str) -> None:
        self.resolved[path] = None


@dataclass(frozen=True)
class Effects:
    """What a prompt does to the story once it is answered."""

    turn: int
    actor: str
    mode: str
    variables: dict[str, Any] = field(default_factory=dict)
    unset: list[str] = field(default_factory=list)
    global_variables: dict[str, Any] = field(default_factory=dict)
    global_unset: list[str] = field(default_factory=list)
    # By actor, and only this one's, as anyone can read a receipt. None when they did not change.
    timers: Any = None
    # What was recalled, for the access log.
    accesses: list[Any] = field(default_factory=list)
    # The marks around reasoning of the preset that was rendered, which may not be the story's.
    marks: Sequence[Sequence[str]] = ()
    # What scripts wrote to the state.
    writes: Sequence[Any] = ()
    # As ``Step.secret_variables``.
    secret_variables: Sequence[Any] = ()
