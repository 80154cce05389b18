"""Favours the messages that gave the graph a fact or a name, or the story an event."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from ..store import items
from ..store.anchors import MOST_DEPTHS, sole_sources
from ..timeline import Timeline
from .entry import MEMORY
from .event import EVENT
from .ledger import is_tenants
from .results import Candidate

# A question with many answers: "What has Ann painted?", "Who are her friends?"
_ASKS_FOR_A_LIST = re.compile(r"\b(?:has|have|are)\b|哪些")
_ASKS_FOR_A_TIME = re.compile(r"\d|^\W*(?:when|how long)\b", re.IGNORECASE)
_BONUS = 1.0
# What was drawn from one message says no more than that message, and lacks its neighbours.
_RETOLD = 0.6


def traced(candidate: Candidate) -> Candidate:
    """A fact still retells its message once decay has written a version of it at a later turn."""
    kind, _, id = candidate.key.partition(" ")
    if kind != MEMORY or candidate.retells_turn:
        return candidate
    path = candidate.path
    rows = items.versions(path.timeline.db, path.timeline.number, MEMORY, id)
    rows = [row for row in rows if path.holds(row.turn, row.depth)]
    if rows and all(row.since == rows[-1].depth for row in rows) and not is_tenants(path.timeline):
        return candidate._replace(turn=rows[-1].turn, retells_turn=True)
    return candidate


def with_bonus(candidates: Iterator[Candidate], timeline: Timeline, query: str) -> Iterator[Candidate]:
    """A question with many answers, such as what someone has done, matches much talk as well as the deeds."""
    best = list(islice(candidates, MOST_DEPTHS))
    depths = [timeline.record(each.turn).depth for each in best if not each.key]
    is_list = _ASKS_FOR_A_LIST.search(query) and not _ASKS_FOR_A_TIME.search(query)
    kinds = (MEMORY, EVENT) if depths and is_list else ()
    sources = {turn for kind in kinds for turn in sole_sources(timeline.db, timeline.number, kind, depths)}
    for place, each in enumerate(best):
        if not each.key and each.turn in sources:
            best[place] = each._replace(points=each.points + _BONUS)
        elif each.key and each.retells_turn:
            best[place] = each._replace(points=max(each.points * _RETOLD, best[-1].points))
    return chain(sorted(best, key=lambda each: -each.points), candidates)
