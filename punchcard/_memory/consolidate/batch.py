"""What one scene will write, gathered so that it is written all at once or not at all."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..._access import GLOBAL, Access
from ..._base.cache import cached_property
from ..._story import Draft, Record, TurnPath, items
from ..._story.sql import ranks
from .. import repository
from ..entry import CONSOLIDATION, MEMORY, Memory, fingerprint, to_body
from ..events import EVENT, Event
from ..graph import alias_drafts
from .report import Report

if TYPE_CHECKING:
    from ..rules.events import Happening


# In the meta of a quote that no later claim can replace, as it holds more than one claim.
SAYS_MORE = "says_more"

# Stands for a derived item that the host has corrected or forgotten, so that reading its turns again after an
# edit does not make it a second time. Its key is the item's id.
SKIP = "skip"

_KNOWN = 80


def covers(wide: Access, narrow: Access) -> bool:
    """Whether all who may know ``narrow`` may also know ``wide``."""
    if wide in (GLOBAL, narrow):
        return True
    if wide.condition not in (None, narrow.condition):
        return False
    members, others = _members(wide), _members(narrow)
    return others is not None and (members is None or others <= members)


def _members(access: Access) -> set[str] | None:
    if access.owner is not None:
        return {access.owner}
    return set(access.participants) if access.scope == "shared" else None


def above(memory: Memory) -> float:
    """The importance of what corrects it."""
    return min(round(memory.importance + 0.001, 4), 1.0)


def memory_id(turn: Record, name: object) -> str:
    """``name`` tells it from the turn's other memories. The same work always gives the same id."""
    return f"{MEMORY}-{fingerprint(turn.id, name)}"


def skip_name(body: Mapping[str, Any]) -> list[str]:
    """A summary is known by its layer and its access, whatever it says; any other item by its text."""
    if body.get("type") == "summary" and "content" in body:
        return [next(iter(body.get("tags", ())), ""), fingerprint(json.dumps(body.get("access")))]
    return ["", fingerprint(body.get("content") or body.get("summary"))]


def event_draft(record: Record, happening: "Happening", access: Access, tag: str) -> Draft:
    made = Event(id="", at=record.at, tags=(tag,), access=access, **happening._asdict())
    id = f"{EVENT}-{fingerprint(record.id, happening.summary)}"
    return Draft(EVENT, id, to_body(made), record, since=record.depth)


class Batch:
    """``path`` ends at the scene's last turn, and ``since`` is the depth of its first."""

    def __init__(self, path: TurnPath, since: int) -> None:
        self.path = path
        self.since = since
        self.drafts: list[Draft] = []
        self.report = Report()
        self._memories: dict[str, Memory | None] = {}
        self._ranked = 0

    def anchored(self, kind: str) -> Iterable[items.Item]:
        """What these turns hold already, from a branch that shares them or from before an edit."""
        return map(items.Item.of, items.rows_on(self.path, kind, floor=self.since))

    def memory(self, id: str) -> Memory | None:
        if id not in self._memories:
            self._memories[id] = repository.entry(self.path, id)
        return self._memories[id]

    def known(self, access: Access, most: int = _KNOWN) -> list[Memory]:
        """This scene's facts and the story's weightiest, best first, that all of ``access`` may know."""
        if self._ranked < most:
            self._ranked, timeline = most, self.path.timeline
            best = ranks.below(timeline.db, timeline.number, ranks.TOP, self.path.head.depth, most)
            unread = [id for _, id in best if id not in self._memories]
            read = repository.as_written(self.path, unread)
            self._memories |= {id: read.get(id) for id in unread}
        found = (each for each in self._memories.values() if each and each.type in ("fact", "belief"))
        known = [each for each in found if each.is_current(self.path.head.at) and covers(each.access, access)]
        return sorted(known, key=lambda each: (-each.importance, each.content))

    def add_fact(self, text: str, turn: Record, since: int, access: Access, **fields: Any) -> Memory | None:
        """What the turn holds already stays as it is now: a person may have changed or forgotten it."""
        if id := self._drawn.get((turn.depth, text)) or self.skipped(turn, {"content": text}):
            return self.memory(id)
        self.report.count("beliefs" if fields.get("type") == "belief" else "facts")
        fields["meta"] = {"read": fingerprint(text), **fields["meta"]}
        return self.add((text, access), turn, since, content=text, access=access, **fields)

    def was_read(self, since: int, depth: int) -> bool:
        """Whether an earlier reading drew a fact from just these messages, whatever has become of it."""
        return (since, depth) in self._read_spans

    def skipped(self, turn: Record, body: Mapping[str, Any]) -> str | None:
        """The id of the corrected or forgotten item that this would make again."""
        return self._skips.get((turn.depth, *skip_name(body)))

    def supersede(self, old: Memory, since: int, new: Memory, turn: Record) -> None:
        """``since`` is the depth of the first source of either."""
        self.write(replace(old, superseded_by=new.id), turn, since)
        self.report.note("conflict", old.content, f"superseded by: {new.content}", old.id, new.id)

    def add_events(self, found: Sequence[tuple[Record, int, "Happening"]], access: Access) -> None:
        """Each with the depth of its first source. A message that has an event gets no second one."""
        taken = {item.depth for item in self.anchored(EVENT) if item.since is not None} if found else ()
        for record, since, happening in found:
            if record.depth not in taken and not self.skipped(record, {"summary": happening.summary}):
                self.drafts.append(replace(event_draft(record, happening, access, "extracted"), since=since))
                self.report.count("events")

    def add(self, name: object, turn: Record, since: int, **fields: Any) -> Memory:
        memory = Memory(
            id=memory_id(turn, name),
            source=CONSOLIDATION,
            created_at=turn.at,
            updated_at=turn.at,
            decayed_at=turn.totals.played,
            **fields,
        )
        self.write(memory, turn, since)
        self.drafts += alias_drafts(memory, turn, since)
        return memory

    def write(self, memory: Memory, turn: Record, since: int) -> None:
        self._memories[memory.id] = memory
        self.drafts.append(Draft(MEMORY, memory.id, to_body(memory), turn, since))

    @cached_property
    def _drawn(self) -> dict[tuple[int, str], str]:
        found = (item for item in self.anchored(MEMORY) if item.body and item.since is not None)
        return {(item.depth, item.body["content"]): item.key for item in found}

    @cached_property
    def _read_spans(self) -> set[tuple[int | None, int]]:
        drawn = (
            each for each in self.anchored(MEMORY) if each.body and each.body.get("source") == CONSOLIDATION
        )
        facts = [each for each in drawn if each.body.get("type") != "summary"]
        facts += [each for each in self.anchored(SKIP) if not each.body[0]]
        return {(each.since, each.depth) for each in facts}

    @cached_property
    def _skips(self) -> dict[tuple[object, ...], str]:
        # A chapter is closed by the scene after it.
        found = map(items.Item.of, items.rows_on(self.path, SKIP, floor=self.since - 1))
        return {(item.depth, *item.body): item.key for item in found}
