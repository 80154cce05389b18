"""What the lore scan may ask of a render."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import TYPE_CHECKING

from ..access import Access
from ..cache import cached_property
from ..macros import has_macros
from ..meter import Meter

if TYPE_CHECKING:
    from .context import Context


class LoreContext:
    def __init__(self, context: "Context") -> None:
        self._context = context
        self._view = context.view
        self.char = context.texts.char
        self.actor = context.view.actor
        self.expansions: dict[tuple[int, int], str] = {}
        self.mode = context.mode
        self.budget = context.budget
        self.length = context.view.record.totals.shown
        self.count = context.renderer.counter.count

    @property
    def meter(self) -> Meter:
        return self._context.meter

    @cached_property
    def rng(self) -> Random:
        return self._context.random("lore")

    def scan_messages(self) -> Iterator[tuple[str, str]]:
        return ((message.speaker, message.display_text) for _, message in self._view.shown())

    def field(self, name: str) -> str:
        return self._context.texts.field(name)

    def expand(self, text: str, *, secret: bool = False) -> str:
        if not has_macros(text):
            return text
        texts = self._context.texts
        return texts.secret_text(text) if secret else texts.cards.expand(text)

    def may_see(self, access: Access) -> bool:
        return self._view.viewer.sees(access)

    def holds(self, condition: str) -> bool:
        return self._view.viewer.state.holds(condition, self._view.actor)

    def tags(self) -> Sequence[str]:
        return self._view.setup.cards[self._context.card].tags

    def similar(self, query: str, texts: Sequence[str]) -> Sequence[float] | None:
        return self._context.renderer.search.similar(self._view.timeline, query, texts)
