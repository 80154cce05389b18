"""The memories of a path while they are being consolidated, and the writing back of those that changed."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from ..._story import Draft, TurnPath, in_force, items, writing
from ..._story.sql.items import ItemRow
from .. import repository
from ..entry import CONSOLIDATION, MEMORY, Memory, to_body
from ..graph import alias_drafts

_WRITES_PER_TRANSACTION = 200


@dataclass(eq=False, slots=True)
class WorkingEntry:
    memory: Memory
    stored: Memory
    row: ItemRow  # the version in force
    stated: int  # the depth at which its text was last written
    # The anchor and first source of the next version: it derives from all that had a part in it.
    depth: int
    since: int

    @property
    def is_summary(self) -> bool:
        return self.memory.source == CONSOLIDATION and self.memory.type == "summary"

    def change(self, cause: "WorkingEntry | None" = None, **fields: Any) -> None:
        self.memory = replace(self.memory, **fields)
        if cause is not None:
            self.depth = max(self.depth, cause.stated)
            self.since = min(self.since, cause.since)


class WorkingSet:
    def __init__(self, path: TurnPath, now: datetime) -> None:
        self.path = path
        self.now = now
        found = (_entry(path, rows) for rows in items.by_key(items.rows_on(path, MEMORY)).values())
        self.entries = sorted(filter(None, found), key=lambda each: (each.stated, each.memory.updated_at))

    def current(self) -> list[WorkingEntry]:
        """In the order in which they were stated."""
        return [each for each in self.entries if each.memory.is_current(self.now)]

    def save(self) -> None:
        """A merge is safe to cut short: the entry that gains is written before the one that gives way."""
        changed = [each for each in self.entries if each.memory != each.stored]
        self._write(sorted(changed, key=lambda each: each.memory.superseded_by is not None), remove=False)

    def remove(self, entries: list[WorkingEntry]) -> None:
        self._write(entries, remove=True)

    def _write(self, entries: list[WorkingEntry], *, remove: bool) -> None:
        path, timeline = self.path, self.path.timeline
        for start in range(0, len(entries), _WRITES_PER_TRANSACTION):
            with writing(timeline) as writer:
                for each in entries[start : start + _WRITES_PER_TRANSACTION]:
                    id, turn = each.memory.id, path.head if remove else path.record_at(each.depth)
                    standing = items.get(path, MEMORY, id)
                    # One that was changed meanwhile is left for the next run.
                    if standing is None or standing.seq != each.row.seq:
                        continue
                    writer.anchor(
                        [Draft(MEMORY, id, None if remove else to_body(each.memory), turn, each.since)]
                    )
                    each.row = each.row._replace(seq=writer.position.last_item)
                    if not remove and each.memory.relations != each.stored.relations:
                        writer.anchor(alias_drafts(each.memory, turn, each.since))
                    each.stored = each.memory


def _entry(path: TurnPath, rows: list[ItemRow]) -> WorkingEntry | None:
    row, memory = in_force(rows), repository.in_force_of(path, rows)
    if row is None or memory is None:
        return None
    by_hand = [each.depth for each in rows if each.since is None]
    stated = max(by_hand) if by_hand else min(each.depth for each in rows)
    depth = max(each.depth for each in rows)
    return WorkingEntry(memory, memory, row, stated, depth, row.depth if row.since is None else row.since)
