"""Keeps secret what was written as a secret, and says when a write did not get the access that it named."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

from .._base.misspelling import is_near, is_secret_access, misspelt_access
from .._state import lore_patches
from .._state.builder import misspelt_fields
from .._state.guards import lost_guards
from .._state.patches import KEPT_ACCESS
from .._state.tree import META, parse_path, parse_pointer
from .._story import Record, Snapshot, Step, Timeline

_log = logging.getLogger("punchcard")
_MOST_NAMED = 10


def guard_in_place_of(
    timeline: Timeline, gone: Record, now: Snapshot, later: Iterable[Record]
) -> Step | None:
    """A step that keeps the access which ``gone`` left, where ``now`` lacks it and a later turn writes."""
    was = timeline.snapshot(gone)
    old = timeline.setup_of(was)
    old_scope = old.scope(old.first) if gone.step.config else None
    setup = timeline.setup_of(now)
    changes = (change for record in later for change in record.result.get("changes", ()))
    ops, patch = lost_guards(was.data, now.data, setup.scope(setup.first), changes, old_scope)
    if not ops and not patch:
        return None
    _log.warning("the access that turn %d gave still holds, as later turns wrote under it", gone.id)
    return Step(gone.at, ops=ops or None, force=bool(ops), patch=patch or None)


def warn_of_access(timeline: Timeline, record: Record) -> None:
    for warning in list(dict.fromkeys(_warnings(timeline, record)))[:_MOST_NAMED]:
        _log.warning("%s", warning)


def _warnings(timeline: Timeline, record: Record) -> Iterator[str]:
    step = record.step
    for op in (step.ops or ()) if step.force and record.result.get("oplog") else ():
        value = op.get("value")
        for key in reversed(parse_pointer(str(op.get("path")))):
            value = {key: value}
        yield from _misspelt(value)
    for path, value in (step.patch or {}).items() if record.result.get("patchlog") else ():
        home, name, *below = parse_path(path)
        if (
            home == "lore"
            and below in ([], ["extensions"])
            and not (isinstance(value, dict) and "$reset" in value)
        ):
            patches = lore_patches(timeline.snapshot(record).data)
            if KEPT_ACCESS in (patches.apply(name, None) or ()) and not patches.names_access(name):
                yield f"{path:.200} is replaced whole and names no access, so the entry keeps its own"


def _misspelt(value: Any) -> Iterator[str]:
    """As written, so with no ``access`` yet beside a misspelt one."""
    meta = value.get(META) if isinstance(value, dict) else None
    if isinstance(meta, dict):
        taken = None if "access" in meta else misspelt_access(meta, meta)
        if taken is not None:
            yield f"$meta.{taken:.60} is not a field, and is read as 'access'"
        for field, near in misspelt_fields({META: {key: None for key in meta if key != taken}}):
            if near:
                yield f"$meta.{field:.60} has no effect; did you mean {near!r}?"
        yield from _misspelt(meta.get("template"))
    for key in value if isinstance(value, dict) else ():
        inner = value[key].get("access") if isinstance(value[key], dict) else None
        is_stray = is_secret_access(value[key]) and is_near(key, "access")
        if key != META and (is_stray or (is_secret_access(inner) and is_near(key, META))):
            yield f"{key!r:.60} is data and hides nothing; did you mean $meta.access?"
    members = [value[key] for key in value if key != META] if isinstance(value, dict) else value
    for child in members if isinstance(members, list) else ():
        yield from _misspelt(child)
