"""Lets a search for one name of an entity find its others."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice

from ..access import Viewer
from ..store.codec import decode
from ..timeline import Draft, Record, TurnPath, items
from . import ledger
from .entry import Memory
from .request import Request

# The type of the relation, and the kind of the items that point at the memories which hold one.
ALIAS = "alias"
_WEIGHT = 0.8
# Every search reads these, so only the newest count.
_MOST_POINTERS = 200


def aliases_in(memory: Memory) -> list[tuple[str, str]]:
    return [(each.source, each.target) for each in memory.relations if each.type == ALIAS and each.source]


def alias_drafts(memory: Memory, turn: Record, since: int | None) -> list[Draft]:
    pairs = aliases_in(memory)
    return [Draft(ALIAS, memory.id, pairs, turn, since)] if pairs else []


def with_aliases(request: Request, paths: Sequence[TurnPath], viewer: Viewer, now: datetime) -> Request:
    others = [name for path in paths for name in _other_names(request.query, path, viewer, now)]
    if not others:
        return request
    return replace(request, hints=(*request.hints, *((name, _WEIGHT) for name in dict.fromkeys(others))))


def _other_names(query: str, path: TurnPath, viewer: Viewer, now: datetime) -> Iterator[str]:
    rows = {row.key: row for row in reversed(list(islice(items.rows_on(path, ALIAS), _MOST_POINTERS)))}
    if not rows:
        return
    from .lifecycle.rules.names import mentions

    pointers = {id: decode(row.body or b"[]") for id, row in rows.items()}
    text = query.casefold()
    # Twice, so that one alias leads through the name to another.
    for _ in range(2):
        for id, pairs in list(pointers.items()):
            if any(mentions(text, name.casefold()) for pair in pairs for name in pair):
                del pointers[id]
                # The memory has the last word: it may be secret, changed or forgotten.
                memory = ledger.entry(path, id)
                for pair in aliases_in(memory) if memory and _is_known(memory, viewer, now) else ():
                    others = [name for name in pair if not mentions(text, name.casefold())]
                    if len(others) == 1:
                        text += f"\n{others[0].casefold()}"
                        yield others[0]


def _is_known(memory: Memory, viewer: Viewer, now: datetime) -> bool:
    return memory.is_current(now) and viewer.sees(memory.access)
