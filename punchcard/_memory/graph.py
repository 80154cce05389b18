"""The entity graph, a view of the memories that one actor knows, and the aliases that widen a search."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice
from math import sqrt
from typing import Any

from .._access import Viewer
from .._base.json import decode, plain_json
from .._story import Draft, Record, TurnPath, items
from ..errors import UsageError
from . import checks, repository
from .entry import Memory, Relation
from .request import Request

# The type of the relation, and the kind of the items that point at the memories which hold one.
ALIAS = "alias"
_WEIGHT = 0.8
# Every search reads these, so only the newest count.
_MOST_POINTERS = 200

_MEMORY_ID = re.compile("memory-[0-9a-f]{12}")
_TYPE_OF_TARGET = {
    **dict.fromkeys(("lives_in", "comes_from", "located"), "place"),
    **dict.fromkeys(("works_at", "member_of"), "organisation"),
    **dict.fromkeys(("married_to", "trusts"), "person"),
    **dict.fromkeys(("has_dog", "has_cat", "has_horse", "has_pet"), "animal"),
}
_DONE_BY_PEOPLE = (
    "likes",
    "dislikes",
    "trusts",
    "distrusts",
    "fears",
    "lives_in",
    "works_at",
    "married_to",
    "has_",
)


def _aliases_in(memory: Memory) -> list[tuple[str, str]]:
    return [(each.source, each.target) for each in memory.relations if each.type == ALIAS and each.source]


def alias_drafts(memory: Memory, turn: Record, since: int | None) -> list[Draft]:
    pairs = _aliases_in(memory)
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
    from .rules.names import mentions

    pointers = {id: decode(row.body or b"[]") for id, row in rows.items()}
    text = query.casefold()
    # Twice, so that one alias leads through the name to another.
    for _ in range(2):
        for id, pairs in list(pointers.items()):
            if any(mentions(text, name.casefold()) for pair in pairs for name in pair):
                del pointers[id]
                # The memory has the last word: it may be secret, changed or forgotten.
                memory = repository.entry(path, id)
                for pair in _aliases_in(memory) if memory and _is_known(memory, viewer, now) else ():
                    others = [name for name in pair if not mentions(text, name.casefold())]
                    if len(others) == 1:
                        text += f"\n{others[0].casefold()}"
                        yield others[0]


def _is_known(memory: Memory, viewer: Viewer, now: datetime) -> bool:
    return memory.is_current(now) and viewer.sees(memory.access)


@dataclass(frozen=True, slots=True, kw_only=True)
class Entity:
    """``memories`` holds the ids of the entries that name it. ``relations`` run from it or to it."""

    name: str
    type: str
    aliases: tuple[str, ...]
    attributes: Mapping[str, Any] = field(hash=False)
    relations: tuple[Relation, ...]
    memories: tuple[str, ...]


class Graph:
    def __init__(self, memories: Sequence[Memory], people: Iterable[str] = ()) -> None:
        self._memories = {memory.id: memory for memory in memories}
        self._people = {_fold(name) for name in people}
        self._spellings: dict[str, str] = {}
        self._same_as: dict[str, str] = {}
        for name, alias in (pair for memory in memories for pair in _aliases_in(memory)):
            self._join(self._node(name), self._node(alias))
        self._aliases: dict[str, list[str]] = {}
        for alias in self._same_as:
            self._aliases.setdefault(self._node(alias), []).append(self._spellings[alias])
        # From each entity, or memory's id, to the memories that touch it and how strongly.
        self._touching: dict[str, dict[str, float]] = {}
        for memory in memories:
            for node, strength in self._ends(memory):
                touching = self._touching.setdefault(node, {})
                touching[memory.id] = max(strength, touching.get(memory.id, 0))

    def find(self, name: str) -> Entity | None:
        node = self._node(name)
        return self._entity(node) if node in self._touching and not self._is_memory(node) else None

    def entities(self) -> list[Entity]:
        found = (self._entity(node) for node in self._touching if not self._is_memory(node))
        return sorted(found, key=lambda entity: -len(entity.memories))

    def related(self, start: Memory | Entity, hops: int) -> list[Memory]:
        ends = dict(self._ends(start)) if isinstance(start, Memory) else {self._node(start.name): 1.0}
        seen = {start.id} if isinstance(start, Memory) else set()
        crossed: set[str] = set()
        found: list[Memory] = []
        while ends and hops:
            weights: dict[str, float] = {}
            for node, weight in ends.items():
                touching = self._touching.get(node, {})
                for id in (id for id in touching if id not in seen):
                    # A name that is everywhere says little about any two memories that share it.
                    weights[id] = weights.get(id, 0) + weight * touching[id] / sqrt(len(touching))
            reached = sorted(weights, key=lambda id: -weights[id] * self._memories[id].confidence)
            found += [self._memories[id] for id in reached]
            seen.update(reached)
            crossed.update(ends)
            ends, hops = {}, hops - 1
            for id in reached:
                for node, strength in self._ends(self._memories[id]):
                    if node not in crossed:
                        ends[node] = max(ends.get(node, 0), weights[id] * strength)
        return found

    def _node(self, name: str) -> str:
        node = _fold(name)
        self._spellings.setdefault(node, name)
        while node in self._same_as:
            node = self._same_as[node]
        return node

    def _join(self, name: str, alias: str) -> None:
        # Two people of the story stay two, whatever is said of them.
        if name != alias and not {name, alias} <= self._people:
            name, alias = (alias, name) if alias in self._people else (name, alias)
            self._same_as[alias] = name

    def _is_memory(self, node: str) -> bool:
        """Also for the id of one that is gone, or that this actor may not know."""
        return node in self._memories or bool(_MEMORY_ID.fullmatch(node))

    def _ends(self, memory: Memory) -> Iterator[tuple[str, float]]:
        yield memory.id, 1.0
        yield from ((self._node(name), 1.0) for name in memory.entities)
        for relation in memory.relations:
            for node in (self._node(name) for name in (relation.source, relation.target) if name):
                # No path leads through a memory that is out of sight.
                if node in self._memories or not self._is_memory(node):
                    yield node, relation.strength

    def _entity(self, node: str) -> Entity:
        memories = [self._memories[id] for id in self._touching[node]]
        attributes: dict[str, Any] = {}
        # An attribute has no strength, so there a guess would pass for a fact.
        for memory in (each for each in memories if each.type != "belief"):
            about = memory.meta.get("about")
            for name, said in about.items() if isinstance(about, Mapping) else ():
                if self._node(name) == node and isinstance(said, Mapping):
                    attributes |= said
        relations = self._relations(node, memories)
        return Entity(
            name=self._spellings[node],
            type=str(attributes.pop("type", None) or self._guess_type(node, relations)),
            aliases=tuple(self._aliases.get(node, ())),
            attributes=attributes,
            relations=relations,
            memories=tuple(memory.id for memory in memories),
        )

    def _relations(self, node: str, memories: Sequence[Memory]) -> tuple[Relation, ...]:
        """Each memory that states a relation closes a part of the gap between its strength and 1."""
        strengths: dict[tuple[str, str, str], float] = {}
        for memory in memories:
            for each in (each for each in memory.relations if each.type != ALIAS):
                source, target = self._node(each.source or memory.id), self._node(each.target)
                if node in (source, target):
                    key = (self._spellings[source], each.type, self._spellings[target])
                    strengths[key] = 1 - (1 - strengths.get(key, 0)) * (1 - each.strength * memory.confidence)
        ranked = sorted(strengths, key=lambda key: -strengths[key])
        return tuple(Relation(*key, round(strengths[key], 4)) for key in ranked)

    def _guess_type(self, node: str, relations: Sequence[Relation]) -> str:
        from .rules.names import type_by_name

        if node in self._people:
            return "person"
        name = self._spellings[node]
        for each in (each for each in relations if each.target == name):
            if each.type in _TYPE_OF_TARGET or each.type.startswith("has_"):
                return _TYPE_OF_TARGET.get(each.type, "person")
        acts = any(each.source == name and each.type.startswith(_DONE_BY_PEOPLE) for each in relations)
        return "person" if acts else type_by_name(name) or "thing"


def describe_entity(name: object, type: object, aliases: object, attributes: object) -> dict[str, Any]:
    """The arguments of ``add`` for an entry that says what an entity is."""
    name, kind = checks.text(name, "name").strip(), checks.optional_text(type, "type")
    others = checks.texts(aliases, "aliases")
    if attributes is not None and not isinstance(attributes, Mapping):
        raise UsageError("attributes: give a mapping")
    said = plain_json(attributes or {}, "attributes")
    parts = [f"{name} ({kind})" if kind else name]
    parts += [f"also called {', '.join(others)}"] if others else []
    parts += [f"{key}: {value}" for key, value in said.items()]
    return {
        "content": "; ".join(parts),
        "source": "entity",
        "entities": [name],
        "relations": [(name, ALIAS, alias) for alias in others],
        "meta": {"about": {name: said | ({"type": kind} if kind else {})}},
    }


def _fold(name: str) -> str:
    return " ".join(name.casefold().split()).removeprefix("the ")
