"""With no model: keeps a scene's quotes as facts, checking each against what the story holds."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap
from typing import Any, NamedTuple

from ..._access import Access
from ..._base.cache import cached_property
from ..._base.json import decode
from ..._story import Draft, Record
from ..._story.sql.items import newest_versions
from ..entry import MEMORY, NOTE, QUOTE, Memory, Relation, fingerprint
from ..graph import ALIAS
from ..rules.claim import Claim, contradicts
from ..rules.cues import CONFESSION, subjects_in
from ..rules.english import alias_claim
from ..rules.facts import says_only
from ..rules.names import Cast
from ..rules.quotes import CORRECTING, NEW_NAME, WORTH_KEEPING, Quote, bearing, importance
from ..rules.text import fold
from .batch import SAYS_MORE, Batch, above, covers
from .scene import Scene, Strand

_DESCRIPTIONS = ("is_a", "wants")
_LONGEST_NAME = 5

# What the story holds on one subject, so that a new claim meets its rivals without a search.
SLOT = "slot"
_HELD_PER_SLOT = 8
BELIEF_CONFIDENCE = 0.6
# What is left of the score of a quote that says little more than an earlier one.
_REPEATED = 0.6
# Below this, hearing a fact again is worth a new version of it.
_REFRESHED_BELOW = 0.5


def annotate(
    text: str, claims: Sequence[Claim], cast: Cast
) -> tuple[list[str], list[Relation], dict[str, Any]]:
    """The names in it, its relations, and what it says of each entity, in the form of ``meta["about"]``."""
    names = cast.entities(text)
    relations: list[Relation] = []
    about: dict[str, Any] = {}
    for claim in claims:
        subject, target = _name(claim.subject), _name(claim.object)
        names.append(subject)
        if claim.attribute or claim.relation in _DESCRIPTIONS or len(target.split()) > _LONGEST_NAME:
            if claim.holds:
                about.setdefault(subject, {})[claim.relation] = claim.object
        elif claim.holds or claim.relation != ALIAS:
            kind = claim.relation if claim.holds else _denial(claim.relation)
            relations.append(Relation(subject, kind, target, 0.5 if claim.hedged else 1.0))
    return list({fold(name): name for name in reversed(names)}.values())[::-1], relations, about


def _name(phrase: str) -> str:
    """``under the old mill`` names ``old mill``."""
    parts = phrase.split(" ")
    while len(parts) > 1 and parts[0] in (
        "a",
        "an",
        "the",
        "in",
        "at",
        "to",
        "under",
        "behind",
        "near",
        "inside",
    ):
        del parts[0]
    return " ".join(parts)


def _denial(relation: str) -> str:
    return {"likes": "dislikes", "trusts": "distrusts"}.get(relation) or f"not_{relation}"


class _Held(NamedTuple):
    id: str
    value: str
    since: int


class Learner:
    def __init__(self, batch: Batch, scene: Scene) -> None:
        self._batch = batch
        self._scene = scene
        self._slots: dict[str, list[_Held]] = {}
        self._subjects: dict[str, frozenset[str]] = {}

    def quote(self, strands: Sequence[Strand]) -> dict[Access, list[tuple[Quote, Memory]]]:
        """Each quote is anchored to its own message, so a branch keeps all that it shares."""
        found = [(quote, bonus, strand) for strand in strands for quote, bonus in self._scene.quotes(strand)]
        kept: dict[Access, list[tuple[Quote, Memory]]] = {strand.access: [] for strand in strands}
        for quote, bonus, strand in sorted(found, key=lambda each: each[0].line):
            if memory := self._learn(quote, bonus, strand):
                kept[strand.access].append((quote, memory))
        for strand in strands:
            self._learn_nicknames(strand)
        return kept

    def _learn(self, quote: Quote, bonus: float, strand: Strand) -> Memory | None:
        records, access = self._scene.records, strand.access
        turn, since = (
            records[quote.line],
            records[quote.question.line if quote.question else quote.line].depth,
        )
        new_names = [name for name in quote.names if not self._holder(fold(name), "+", access)]
        score = quote.score + NEW_NAME * bool(new_names)
        # Beliefs meet the facts later, when memories are consolidated. Here they only must not repeat.
        claims = [claim for claim in quote.claims if not claim.hedged]
        is_one_claim = len(claims) == len(quote.sentences) == 1 and says_only(
            quote.sentences[0].text, claims[0]
        )
        gist = (claims[0].slot, claims[0].value) if is_one_claim else (quote.text, "+")
        if score < WORTH_KEEPING and not new_names:
            return None
        if holder := self._holder(*gist, access):
            self._refresh(*holder, access, turn)
            return None
        ended = [
            (held, memory)
            for claim in claims
            for held, memory in self._rivals(claim.slot)
            if contradicts(held.value, claim.value) and covers(access, memory.access)
        ]
        entities, relations, about = annotate(quote.text, quote.claims, strand.cast)
        is_belief = len(quote.claims) == len(quote.sentences) and not claims
        memory = self._batch.add_fact(
            quote.text,
            turn,
            since,
            access,
            type="belief" if is_belief else "fact",
            tags=(QUOTE, "mention") if new_names and not quote.claims else (QUOTE,),
            importance=self._importance(quote, score + bonus, strand, [memory for _, memory in ended]),
            entities=tuple(entities),
            relations=tuple(relations),
            confidence=BELIEF_CONFIDENCE if is_belief else 1.0,
            meta=({"about": about} if about else {}) | ({} if is_one_claim else {SAYS_MORE: True}),
        )
        if memory is None:
            return None
        for held, old in ended:
            if SAYS_MORE not in old.meta and not old.pinned:
                self._batch.supersede(old, held.since, memory, turn)
        stances = [gist, *((each.slot, each.value) for each in claims), *((fold(n), "+") for n in new_names)]
        for slot, value in dict(stances).items():
            self._hold(slot, _Held(memory.id, value, since), turn)
        return memory

    def _importance(self, quote: Quote, score: float, strand: Strand, ended: list[Memory]) -> float:
        """A quote outranks all that it may correct, so that none of that is shown without it."""
        known, cast = self._batch.known(strand.access), strand.cast
        if is_noted := quote.line in self._noted:
            score *= _REPEATED**2
        # The model that keeps notes is the better judge of what corrects them.
        if is_noted or CONFESSION not in quote.kinds:
            known = [each for each in known if each.source != NOTE]
        bearings = [
            (each, bearing(quote, each.content, self._subjects_of(each) - cast.words)) for each in known
        ]
        bearings = [(each, kind) for each, kind in bearings if kind]
        corrected = ended + [each for each, kind in bearings if kind == "correct"]
        if corrected:
            score += CORRECTING
        elif bearings:
            score *= _REPEATED
        return max([importance(score), *(above(each) for each in corrected)])

    @cached_property
    def _noted(self) -> set[int]:
        """The lines of the replies that wrote a note, and of the message before each."""
        items = self._batch.anchored(MEMORY)
        depths = {item.depth for item in items if item.body and item.body.get("source") == NOTE}
        said = [(line, each.depth) for line, each in enumerate(self._scene.records) if each.message]
        return {
            line
            for place, (_, depth) in enumerate(said)
            if depth in depths
            for line, _ in said[max(place - 1, 0) : place + 1]
        }

    def _subjects_of(self, memory: Memory) -> frozenset[str]:
        if memory.content not in self._subjects:
            self._subjects[memory.content] = subjects_in(memory.content)
        return self._subjects[memory.content]

    def _learn_nicknames(self, strand: Strand) -> None:
        for said in strand.heard:
            for claim in starmap(alias_claim, strand.cast.nicknames(said)):
                turn = self._scene.records[said.line]
                if not self._holder(claim.slot, claim.value, strand.access):
                    links = {"entities": (claim.subject,), "relations": (Relation(*claim[:3]),), "meta": {}}
                    rank = importance(WORTH_KEEPING)
                    if memory := self._batch.add_fact(
                        claim.text, turn, turn.depth, strand.access, importance=rank, **links
                    ):
                        self._hold(claim.slot, _Held(memory.id, claim.value, turn.depth), turn)

    def _rivals(self, slot: str) -> list[tuple[_Held, Memory]]:
        return [(held, memory) for held in self._slot(fingerprint(slot)) if (memory := self._standing(held))]

    def _holder(self, slot: str, value: str, access: Access) -> tuple[_Held, Memory] | None:
        """What says so already, to all who may know ``access``."""
        known = [pair for pair in self._rivals(slot) if covers(pair[1].access, access)]
        for held, memory in reversed(known):
            if held.value == value:
                return held, memory
            if contradicts(held.value, value):
                break
        return None

    def _hold(self, slot: str, new: _Held, turn: Record) -> None:
        key = fingerprint(slot)
        kept = [held for held, _ in self._rivals(slot) if held.id != new.id]
        self._slots[key] = [*kept, new][-_HELD_PER_SLOT:]
        self._batch.drafts.append(Draft(SLOT, key, self._slots[key], turn, since=0))

    def _refresh(self, held: _Held, memory: Memory, access: Access, turn: Record) -> None:
        if memory.type == "fact" and memory.confidence < _REFRESHED_BELOW and memory.access == access:
            self._batch.write(
                replace(memory, confidence=1.0, decayed_at=turn.totals.played), turn, held.since
            )

    def _standing(self, held: _Held) -> Memory | None:
        """Unless it was forgotten, replaced, or rewritten by a person."""
        memory = self._batch.memory(held.id)
        if memory is None or memory.superseded_by or memory.meta.get("read") != fingerprint(memory.content):
            return None
        return None if "found" in memory.meta else memory

    def _slot(self, key: str) -> list[_Held]:
        if key not in self._slots:
            path = self._batch.path
            rows = newest_versions(path.timeline.db, path.timeline.number, SLOT, key)
            # Rows inside this scene come from a branch that shares its start, and are worked out again.
            row = next(
                (row for row in rows if row.depth < self._batch.since and path.holds(row.turn, row.depth)),
                None,
            )
            self._slots[key] = [_Held(*held) for held in decode(row.body)] if row and row.body else []
        return self._slots[key]
