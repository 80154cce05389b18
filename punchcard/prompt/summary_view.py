"""The template's ``summaries``: what consolidation wrote for the part of the story before the window."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from ..sandbox import Exposed
from .memory_view import LazyList

if TYPE_CHECKING:
    from .context import Context

# What a template puts around each summary, and the heading above them all.
_FRAME_TOKENS = 2
_HEADING_TOKENS = 16


@dataclass(frozen=True)
class Summary(Exposed):
    """``level`` is ``story``, ``chapter`` or ``scene``."""

    template_names: ClassVar[frozenset[str]] = frozenset({"id", "level", "content"})

    id: str
    level: str
    content: str

    def __str__(self) -> str:
        return self.content


class SummaryView(LazyList):
    """Oldest first, within their share of the budget."""

    template_names: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, context: "Context") -> None:
        self._context = context

    def _load(self) -> list[Summary]:
        context, view, settings = self._context, self._context.view, self._context.preset.memory
        context.resolve("summaries")
        window = context.window(settings.reserve(context.budget))
        if not window:
            return []
        with context.metered():
            layers = context.renderer.outlines.before(view.path, window, 2 * settings.buffer)
            known = [
                Summary(memory.id, level, memory.content)
                for level, memory in layers
                if view.viewer.sees(memory.access) and memory.is_current(context.now)
            ]
            return self._fitted(known, settings.summary_tokens(context.budget) - _HEADING_TOKENS)

    def _fitted(self, summaries: list[Summary], room: int) -> list[Summary]:
        """The last scene and the whole story matter most. One that does not fit loses its last lines."""
        count = self._context.renderer.counter.count
        layers = [each for each in summaries if each.level != "scene"]
        scenes = [each for each in reversed(summaries) if each.level == "scene"]
        kept: dict[str, str] = {}
        for summary in (*scenes[:1], *layers, *scenes[1:]):
            text = summary.content
            while text and count(text) + _FRAME_TOKENS > room:
                self._context.meter.tick()
                text = text[: max(text.rfind("\n", 0, 8 * max(room, 0)), 0)]
            if text:
                kept[summary.id] = text
                room -= count(text) + _FRAME_TOKENS
        return [Summary(each.id, each.level, kept[each.id]) for each in summaries if each.id in kept]
