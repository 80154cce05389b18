"""With a model: one call reads a scene, and what it finds is tied to the messages that it came from."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..._access import Access
from ..._story import items
from ..entry import MEMORY, Memory
from ..rules.claim import Claim
from ..rules.cues import subjects_in
from ..rules.events import Happening
from ..rules.names import mentions
from ..rules.text import Sentence, close, fold, join, size, words
from ..sheet import REPLACED
from .answers import MOST_EVENTS, MOST_FACTS, Correction, Fact, Named, Occurrence, SceneAnswer, Sourced
from .batch import Batch, above, covers
from .learning import BELIEF_CONFIDENCE, annotate
from .llm_tasks import LlmTasks, TooLongError, is_grounded
from .scene import Said, Scene, Strand

_CONFIDENCE = 0.8
# By the model's rating, from 1 to 5. Its 3 is as much as an entry that a person adds.
_IMPORTANCE = (0.25, 0.4, 0.5, 0.65, 0.8)
_ENTITY_IMPORTANCE = 0.1
# A model is shown the weightiest facts, and of the next ones those that share most words with the scene.
_WEIGHTIEST, _RELATED, _SEARCHED = 30, 40, 500
_LONGEST_KNOWN = 600


class ModelReading:
    def __init__(self, batch: Batch, scene: Scene, tasks: LlmTasks) -> None:
        self._batch = batch
        self._scene = scene
        self._tasks = tasks
        self._reflections: dict[tuple[Access, str], str] = {}
        self._answered: set[Access] = set()

    def read(self, strand: Strand) -> str | None:
        """Write its facts, corrections and events, and give its summary; ``None`` if there was no answer."""
        summary = self._read(strand, strand.messages) if self._tasks else None
        if summary is None:
            return None
        self._answered.add(strand.access)
        if self._tasks.has_own_prompt("extract"):
            claims, entities = self._tasks.extract(strand.heard) or ((), ())
            for claim in claims:
                self._add(claim.text, [claim], strand, strand.messages, is_belief=claim.hedged)
            for entity in entities:
                self._introduce(entity, strand, strand.messages)
        return (self._tasks.has_own_prompt("summary") and self._tasks.summary(strand.heard)) or summary

    def reflection(self, name: str, strands: Sequence[Strand], heard: Sequence[Sentence]) -> str | None:
        """It takes a call of its own only if no one call read all that ``name`` heard."""
        if self._answered.isdisjoint(strand.access for strand in strands):
            return None
        if len(strands) > 1 or self._tasks.has_own_prompt("reflection"):
            return self._tasks.reflection(name, heard)
        return self._reflections.get((strands[0].access, name))

    def _read(self, strand: Strand, messages: Sequence[Said]) -> str | None:
        known = {f"k{n}": memory for n, memory in enumerate(self._known(strand, messages), 1)}
        cards = [name for name in self._scene.setup.cards if strand.is_heard_by(name)]
        try:
            answer = self._tasks.scene(messages, {key: each.content for key, each in known.items()}, cards)
        except TooLongError:
            first = self._read(strand, messages[: len(messages) // 2])
            second = first and self._read(strand, messages[len(messages) // 2 :])
            return first and second and join((first, second))
        if answer is None:
            return None
        self._take(answer, strand, messages, known)
        for reflection in filter(None, answer.reflections):
            if name := strand.cast.member(reflection.character):
                self._reflections[strand.access, name] = reflection.text
        return " ".join(answer.summary.split())

    def _known(self, strand: Strand, messages: Sequence[Said]) -> list[Memory]:
        known = [
            each
            for each in self._batch.known(strand.access, _SEARCHED)
            if size(each.content) <= _LONGEST_KNOWN
        ]
        topics = subjects_in("\n".join(each.text for each in messages)) - strand.cast.words
        related = sorted(known[_WEIGHTIEST:], key=lambda each: -len(subjects_in(each.content) & topics))
        return known[:_WEIGHTIEST] + related[:_RELATED]

    def _take(
        self, answer: SceneAnswer, strand: Strand, messages: Sequence[Said], known: dict[str, Memory]
    ) -> None:
        facts: list[Fact | None] = [*answer.corrections, *answer.facts]
        offered = len(facts) + len(answer.events) + len(answer.entities)
        stated = [
            (f, sources) for f in facts[:MOST_FACTS] if f and (sources := _sources(f, messages, strand))
        ]
        events = [
            (e, sources)
            for e in answer.events[:MOST_EVENTS]
            if e and (sources := _sources(e, messages, strand))
        ]
        for fact, sources in sorted(stated, key=lambda each: each[1][-1].line):
            keys = fact.replaces if isinstance(fact, Correction) else ()
            self._learn(fact, sources, strand, [known[key] for key in dict.fromkeys(keys) if key in known])
        records = self._scene.records
        self._batch.add_events(
            [
                (records[said[-1].line], records[said[0].line].depth, _happening(e, strand))
                for e, said in events
            ],
            strand.access,
        )
        named = sum(
            self._introduce(each, strand, messages) for each in filter(None, answer.entities[:MOST_FACTS])
        )
        if lost := offered - len(stated) - len(events) - named:
            reason = (
                f"what is malformed, or what the text does not support, was left out ({lost} of {offered})"
            )
            self._batch.report.note("model_failure", "scene", reason)

    def _learn(self, fact: Fact, sources: Sequence[Said], strand: Strand, ended: list[Memory]) -> None:
        text = close(" ".join(fact.text.split()))
        claims = []
        if fact.relation and mentions(fold(text), fold(fact.relation[0])):
            subject, relation, target = fact.relation
            subject = strand.cast.member(subject) or subject
            claims.append(
                Claim(subject, "_".join(relation.lower().split()), target, text, hedged=fact.belief)
            )
        rating = max(fact.importance, 4) if isinstance(fact, Correction) else fact.importance
        # A secret never ends what others believe. It only outranks it.
        replaced = [
            old for old in ended if covers(strand.access, old.access) and fold(old.content) != fold(text)
        ]
        memory = self._add(
            text,
            claims,
            strand,
            sources,
            is_belief=fact.belief,
            importance=max([_IMPORTANCE[rating - 1], *map(above, ended)]),
            meta={REPLACED: [old.id for old in replaced]} if replaced else {},
        )
        if memory is not None:
            for old in replaced:
                _replace(self._batch, old.id, memory, self._scene.records[sources[-1].line].depth)

    def _introduce(self, entity: Named, strand: Strand, messages: Sequence[Said]) -> bool:
        """False if the messages do not hold its names."""
        found = [
            next(
                (each for each in messages if mentions(fold(f"{each.speaker}: {each.text}"), fold(name))),
                None,
            )
            for name in (entity.name, *entity.aliases)
        ]
        if not all(found):
            return False
        sources = sorted(filter(None, found))
        name = strand.cast.member(entity.name) or entity.name
        for alias in entity.aliases:
            if fold(alias) != fold(name) and not strand.cast.member(alias):
                claim = Claim(name, "alias", alias, f"{name} is also called {alias}.")
                self._add(claim.text, [claim], strand, sources, importance=_IMPORTANCE[1])
        if not strand.cast.member(name):
            claim = Claim(name, "type", entity.type, f"{name}: {entity.type}.", attribute=True)
            self._add(claim.text, [claim], strand, sources, importance=_ENTITY_IMPORTANCE)
        return True

    def _add(
        self,
        text: str,
        claims: Sequence[Claim],
        strand: Strand,
        sources: Sequence[Said],
        *,
        is_belief: bool = False,
        importance: float = _IMPORTANCE[2],
        meta: dict[str, Any] | None = None,
    ) -> Memory | None:
        if same := next((each for each in self._batch.known(strand.access) if each.content == text), None):
            return same
        first, last = (self._scene.records[each.line] for each in (sources[0], sources[-1]))
        # After a swipe or an edit the model would say it again in other words, past the host's correction.
        if self._batch.was_read(first.depth, last.depth):
            return None
        entities, relations, about = annotate(text, claims, strand.cast)
        return self._batch.add_fact(
            text,
            last,
            first.depth,
            strand.access,
            type="belief" if is_belief else "fact",
            importance=importance,
            entities=tuple(entities),
            relations=tuple(relations),
            confidence=_CONFIDENCE * (BELIEF_CONFIDENCE if is_belief else 1),
            meta=(meta or {}) | ({"about": about} if about else {}),
        )


def restore_corrections(batch: Batch) -> None:
    """An edit between a fact and its correction copies both, but not the version that ended the fact."""
    for item in list(batch.anchored(MEMORY)):
        if item.body and item.since is not None and (correction := batch.memory(item.key)):
            for id in item.body.get("meta", {}).get(REPLACED, ()):
                _replace(batch, id, correction, item.depth)


def _replace(batch: Batch, id: str, correction: Memory, depth: int) -> None:
    old = batch.memory(id)
    if old is None or old.superseded_by or old.pinned or old.id == correction.id:
        return
    # One from the first half of this scene is not stored yet.
    drafts = [
        (each.turn.depth, each.since) for each in batch.drafts if each.key == id and each.kind == MEMORY
    ]
    stored = items.get(batch.path, MEMORY, id)
    anchor, since = drafts[-1] if drafts or stored is None else (stored.depth, stored.since)
    turn = batch.path.record_at(max(depth, anchor))
    batch.supersede(old, min(depth, anchor if since is None else since), correction, turn)


def _sources(item: Sourced, messages: Sequence[Said], strand: Strand) -> list[Said]:
    """The messages that it rests on, in order; none if they do not bear it out.

    The model's numbers are not trusted alone, or a swipe could leave behind what its message told.
    """
    cited = {messages[n - 1] for n in item.sources if 0 < n <= len(messages)}
    evidence = " ".join(words((item.evidence or "").replace("’", "'")))
    holders = [each for each in messages if " " in evidence and evidence in " ".join(_words(each))]
    if holders and cited.isdisjoint(holders):
        cited.add(holders[0])
    if not holders and not is_grounded(item.text, _script(cited), share=0.5, at_least=2):
        # A small model miscounts. With no number to go by, one message must hold nearly all of its words.
        cited = {each for each in messages if is_grounded(item.text, _script([each]), share=0.8, at_least=3)}
    if not cited:
        return []
    last = max(cited)
    own = subjects_in(item.text) - strand.cast.words - subjects_in(_script(cited))
    # For each word that only other messages hold: the nearest one before, or else the first one after.
    for other in sorted(messages, key=lambda each: (each > last, abs(each.line - last.line))) if own else ():
        if shared := own & subjects_in(other.text):
            cited.add(other)
            own -= shared
    return sorted(cited)


def _script(messages: Iterable[Said]) -> str:
    return "\n".join(f"{each.speaker}: {each.text}" for each in messages)


def _words(message: Said) -> list[str]:
    return words(message.text.replace("’", "'"))


def _happening(event: Occurrence, strand: Strand) -> Happening:
    people = dict.fromkeys(strand.cast.member(name) or name for name in event.participants[:8])
    return Happening(
        close(" ".join(event.text.split())), event.type or "event", tuple(people), event.location
    )
