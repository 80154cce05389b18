"""Writes the summaries: a scene's, a chapter's of four scenes, and that of the story before the chapter."""

from collections.abc import Sequence
from dataclasses import replace

from ..._access import GLOBAL, Access
from ..._story import Record, TurnPath
from ..entry import Memory, fingerprint
from ..repository import versions_on
from ..rules.quotes import WORTH_KEEPING, importance
from ..rules.summary import has_cues, most_central
from ..rules.text import size, split_sentences
from .batch import Batch, memory_id
from .llm_tasks import LlmTasks
from .scene import Strand
from .summaries import LINES, Line, Progress, lines_of

_SCENES_PER_CHAPTER = 4
# A prompt prints only the lines that its sheet has no room for, so a layer holds more than is shown.
_BYTES = {"scene": 950, "chapter": 3600, "story": 4800}
# A layer has a summary for each access among its sources. This bounds what a render reads.
_ACCESSES_PER_LAYER = 12
_CENTRAL_SENTENCES = 4


def is_quoted(summary: Memory) -> bool:
    return LINES in summary.meta


def quoted_lines(strand: Strand, quotes: Sequence[Memory]) -> list[Line]:
    """Where the cues found nothing, or cannot read the language, the most central sentences stand in."""
    lines = [Line(each.content, each.importance, each.id, strand.access) for each in quotes]
    heard = strand.heard
    if not has_cues(heard):
        central = (each.attributed() for each in most_central(heard, _CENTRAL_SENTENCES))
        return lines + [Line(text, importance(WORTH_KEEPING)) for text in central if text not in str(lines)]
    return lines or [Line(each.attributed(), 0) for each in most_central(heard, _CENTRAL_SENTENCES // 2)]


def add_summary(
    batch: Batch, tag: str, last: Record, since: int, summary: str | list[Line], access: Access
) -> str:
    """Of lines, the weightiest that fit are kept, each with its weight and the id of its quote."""
    if id := _skipped(batch, tag, last, access):
        return id
    meta = {}
    if not isinstance(summary, str):
        lines = _weightiest(summary, batch, _BYTES[tag]) if tag in _BYTES else summary
        summary = "\n".join(line.text for line in lines)
        meta = {"read": fingerprint(summary), LINES: [[line.weight, line.id] for line in lines]}
    batch.report.count("reflections" if tag == "reflection" else "summaries")
    fields = {"content": summary, "type": "summary", "access": access, "tags": (tag,), "decay_rate": 1.0}
    return batch.add((tag, access), last, since, meta=meta, **fields).id


def _skipped(batch: Batch, tag: str, last: Record, access: Access) -> str | None:
    known_as = {"content": "", "type": "summary", "tags": [tag]}
    return batch.skipped(last, known_as if access == GLOBAL else {**known_as, "access": access.to_json()})


def add_scene(progress: Progress, summaries: list[str], batch: Batch, tasks: LlmTasks) -> Progress:
    """A full chapter is closed only by the scene after it, so the latest past is always told in detail."""
    if len(progress.scenes) >= _SCENES_PER_CHAPTER:
        last = batch.path.record_at(progress.depth)
        story = progress.chapter
        if progress.story:
            story = _condense("story", progress.story + progress.chapter, last, batch, tasks)
        chapter = _condense("chapter", [id for scene in progress.scenes for id in scene], last, batch, tasks)
        progress = replace(progress, story=story, chapter=chapter, scenes=[])
    return replace(progress, scenes=[*progress.scenes, summaries[-_ACCESSES_PER_LAYER:]])


def _condense(layer: str, ids: Sequence[str], last: Record, batch: Batch, tasks: LlmTasks) -> list[str]:
    """From the summaries as they stand now, so that a person's correction reaches the layers above."""
    # If it holds a later correction, it must go when that is undone.
    anchor = batch.path.head if _are_changed_after(ids, last, batch.path) else last
    sources: dict[Access, list[Memory]] = {}
    for memory in filter(None, map(batch.memory, ids)):
        sources[memory.access] = [*sources.pop(memory.access, ()), memory]
    condensed = []
    for access, memories in list(sources.items())[-_ACCESSES_PER_LAYER:]:
        # Another branch from that turn may have done it already.
        id = memory_id(last, (layer, access))
        if made := id if versions_on(batch.path, [id]) else _skipped(batch, layer, last, access):
            condensed.append(made)
            continue
        lines = [line for memory in memories for line in lines_of(memory) or _sentences_of(memory)]
        told = tasks and tasks.summary(
            [s for n, line in enumerate(lines) for s in split_sentences(line.text, "", n)]
        )
        if lines:
            condensed.append(add_summary(batch, layer, anchor, 0, told or lines, access))
    return condensed


def _are_changed_after(ids: Sequence[str], turn: Record, path: TurnPath) -> bool:
    return any(row.since is None and row.depth > turn.depth for row in versions_on(path, ids))


def _sentences_of(prose: Memory) -> list[Line]:
    """What a person or a model wrote is weighed as a plain quote is."""
    lines = prose.content.splitlines()
    texts = lines if lines[1:] else [each.attributed() for each in split_sentences(prose.content)]
    return [Line(text, importance(WORTH_KEEPING + 1)) for text in texts if text.strip()]


def _weightiest(lines: list[Line], batch: Batch, room: int) -> list[Line]:
    """In their order. It stops at the first that does not fit, so no line outlasts its correction."""
    standing = [line for line in dict.fromkeys(lines) if not line.id or line.stands(batch.memory(line.id))]
    worthy = [line for line in standing if line.weight] or standing[-_CENTRAL_SENTENCES:] or lines[-1:]
    kept: set[Line] = set()
    for line in sorted(worthy, key=lambda line: -line.weight):
        room -= size(line.text) + 1
        if kept and room < 0:
            break
        kept.add(line)
    return [line for line in worthy if line in kept]
