"""The template's ``lore``."""

from collections.abc import Callable
from typing import ClassVar

from ..assets.lorebook_model import POSITIONS
from ..lore import ActiveEntry, DepthText, Scan
from ..sandbox import Exposed


class LoreView(Exposed):
    """Runs the scan when a position is first read, and notes which positions were."""

    template_names: ClassVar[frozenset[str]] = frozenset({*POSITIONS, "active", "entry"} - {"nowhere"})

    def __init__(self, run_scan: Callable[[], Scan], find: Callable[[str], ActiveEntry | None]) -> None:
        self._run_scan, self._find = run_scan, find
        self._read: set[tuple[str, ...]] = set()
        self._scanning = False
        self.scan: Scan | None = None

    @property
    def active(self) -> tuple[ActiveEntry, ...]:
        return self._at("active").active

    @property
    def before(self) -> str:
        return self._at("before").before

    @property
    def after(self) -> str:
        return self._at("after").after

    @property
    def note_top(self) -> tuple[str, ...]:
        return self._at("note_top").note_top

    @property
    def note_bottom(self) -> tuple[str, ...]:
        return self._at("note_bottom").note_bottom

    @property
    def examples_top(self) -> tuple[str, ...]:
        return self._at("examples_top").examples_top

    @property
    def examples_bottom(self) -> tuple[str, ...]:
        return self._at("examples_bottom").examples_bottom

    @property
    def at_depth(self) -> tuple[DepthText, ...]:
        return self._at("at_depth").at_depth

    def outlet(self, name: str) -> str:
        """Empty inside the scan itself, where an entry's ``{{outlet}}`` macro would ask for it."""
        return "" if self._scanning else self._at("outlet", str(name)).outlets.get(str(name), "")

    def entry(self, name: str) -> ActiveEntry | None:
        entry = self._find(str(name))
        if entry is not None:
            self._read.add(("entry", entry.book, str(entry.uid)))
        return entry

    def unplaced(self) -> list[str]:
        """A warning for each active entry whose position the template never read."""
        if self.scan is None or ("active",) in self._read:
            return []
        return [
            f"the lore entry {entry.name!r} in {entry.book} is active, but {_missing_slot(entry)}"
            for entry in self.scan.active
            if not self._was_placed(entry)
        ]

    def missing_place(self, entry: ActiveEntry) -> str:
        """Why the template cannot have printed an active entry; empty if it may have."""
        return "" if ("active",) in self._read or self._was_placed(entry) else _missing_slot(entry)

    def _was_placed(self, entry: ActiveEntry) -> bool:
        position = entry.position
        if position == "outlet":
            placed = bool(entry.outlet_name) and (position, entry.outlet_name) in self._read
        else:
            placed = (position,) in self._read
        return placed or not entry.content or ("entry", entry.book, str(entry.uid)) in self._read

    def _at(self, *position: str) -> Scan:
        self._read.add(position)
        if self.scan is None:
            self._scanning = True
            try:
                self.scan = self._run_scan()
            finally:
                self._scanning = False
        return self.scan


def _missing_slot(entry: ActiveEntry) -> str:
    if entry.position == "nowhere":
        return "it has no position that a template can read"
    if entry.position != "outlet":
        return f"the template has no place for it: it never reads lore.{entry.position}"
    if entry.outlet_name:
        return f"the template has no place for it: it never reads lore.outlet({entry.outlet_name!r})"
    return "its outlet has no name"
