"""Summaries in three layers: scenes, chapters of a few scenes, and the story before the last chapter."""

from collections.abc import Sequence
from dataclasses import replace

from ...access import Access
from ...timeline import Record
from ..entry import Memory
from .adviser import Adviser
from .batch import Batch, memory_id
from .outline import Progress
from .rules.summary import condense, read_summary, write_summary
from .scene import Scene

_SCENES_PER_CHAPTER = 4
_BYTES = {"chapter": 600, "story": 800}
# A layer has a summary for each access among its sources. This bounds what a render reads.
_ACCESSES_PER_LAYER = 12


def summarise_scene(scene: Scene, batch: Batch, adviser: Adviser) -> list[str]:
    """Write the summaries and the reflections, and give the ids of the summaries."""
    last = batch.path.head
    for name, text in scene.reflections(adviser):
        access = Access("private", owner=name)
        _add(batch, "reflection", last, batch.since, text, access)
    return [
        _add(batch, "scene", last, batch.since, scene.summary(strand, adviser), strand.access)
        for strand in scene.strands
    ]


def add_scene(progress: Progress, summaries: list[str], batch: Batch, adviser: Adviser) -> Progress:
    """A full chapter is closed only by the scene after it, so the latest past is always told in detail."""
    if len(progress.scenes) >= _SCENES_PER_CHAPTER:
        last = batch.path.record_at(progress.depth)
        story = progress.chapter
        if progress.story:
            story = _condense("story", progress.story + progress.chapter, last, batch, adviser)
        chapter = _condense(
            "chapter", [id for scene in progress.scenes for id in scene], last, batch, adviser
        )
        progress = replace(progress, story=story, chapter=chapter, scenes=[])
    return replace(progress, scenes=[*progress.scenes, summaries[-_ACCESSES_PER_LAYER:]])


def _condense(layer: str, ids: Sequence[str], last: Record, batch: Batch, adviser: Adviser) -> list[str]:
    """From the summaries as they stand now, so that a person's correction reaches the layers above."""
    sources: dict[Access, list[Memory]] = {}
    for memory in filter(None, map(batch.memory, ids)):
        sources[memory.access] = [*sources.pop(memory.access, ()), memory]
    condensed = []
    for access, memories in list(sources.items())[-_ACCESSES_PER_LAYER:]:
        # Another branch from that turn may have done it already.
        if batch.memory(id := memory_id(last, (layer, access))):
            condensed.append(id)
            continue
        lines = read_summary(memory.content for memory in memories)
        gist = condense(lines, _BYTES[layer])
        text = (len(gist) < len(lines) and adviser.summary(lines)) or write_summary(gist)
        if text:
            condensed.append(_add(batch, layer, last, 0, text, access))
    return condensed


def _add(batch: Batch, tag: str, last: Record, since: int, text: str, access: Access) -> str:
    batch.report.count("reflections" if tag == "reflection" else "summaries")
    fields = {"content": text, "type": "summary", "access": access, "tags": (tag,), "decay_rate": 1.0}
    return batch.add((tag, access), last, since, **fields).id
