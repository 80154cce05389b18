"""Whether one entry is a candidate in one pass."""

from ..assets.lore_settings import LoreSettings
from .decisions import Verdict
from .decorators import ACTIVATE, DONT_ACTIVATE
from .host import LoreHost
from .shelves import Item
from .text import ScanText
from .timers import Timers

_NO_MATCH = Verdict("no_match")
_CONSTANT = Verdict("constant")


def standing_bar(item: Item, timers: Timers, host: LoreHost) -> Verdict | None:
    """What keeps the entry out of the whole scan, its condition apart."""
    entry = item.entry
    if not entry.enabled:
        return Verdict("disabled")
    if entry.triggers and host.mode not in entry.triggers:
        return Verdict("trigger", host.mode)
    if entry.filter_names and (host.char in entry.filter_names) == entry.filter_excludes:
        return Verdict("filter", host.char)
    if entry.filter_tags and set(entry.filter_tags).isdisjoint(host.tags()) != entry.filter_excludes:
        return Verdict("filter", host.char)
    if host.length < entry.delay:
        return Verdict("delay", entry.delay)
    if item in timers.cooling and item not in timers.sticky:
        return Verdict("cooldown", timers.cooling[item])
    if item.decorator == DONT_ACTIVATE:
        return Verdict("decorator", DONT_ACTIVATE)
    return None


def recursion_bar(item: Item, level: int | None, settings: LoreSettings) -> Verdict | None:
    """``level`` is the highest that is open, or ``None`` in a pass that is not a recursion."""
    entry = item.entry
    if entry.delay_until_recursion > (level or 0):
        return Verdict("awaits_recursion", entry.delay_until_recursion)
    if level is not None and entry.exclude_recursion and (settings.recursive or recurses(item, settings)):
        return Verdict("excludes_recursion")
    return None


def recurses(item: Item, settings: LoreSettings) -> bool:
    own = item.volume.book.recursive_scanning
    return settings.recursive if own is None else own


def without_keys(item: Item, timers: Timers) -> Verdict | None:
    if item.decorator == ACTIVATE:
        return Verdict("decorator", ACTIVATE)
    if item.entry.constant:
        return _CONSTANT
    return Verdict("sticky", timers.sticky[item]) if item in timers.sticky else None


def by_keys(item: Item, text: ScanText) -> Verdict:
    """The code ``key`` means that the entry is a candidate."""
    entry = item.entry
    for key in entry.keys:
        if found := text.find(key, item):
            break
    else:
        return _NO_MATCH
    if entry.selective and entry.secondary_keys:
        logic = entry.selective_logic
        matches = (text.find(key, item) is not None for key in entry.secondary_keys)
        met = all(matches) if logic.endswith("all") else any(matches)
        if met == logic.startswith("not"):
            return Verdict("secondary", logic, found)
    return Verdict("key", None, found)
