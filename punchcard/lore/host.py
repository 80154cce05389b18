"""What a scan needs from the render that runs it."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Protocol

from ..access import Access
from ..meter import Meter


class LoreHost(Protocol):
    """One actor's view of one turn."""

    @property
    def actor(self) -> str: ...

    @property
    def char(self) -> str: ...

    @property
    def mode(self) -> str: ...

    @property
    def meter(self) -> Meter: ...

    @property
    def rng(self) -> Random: ...

    @property
    def budget(self) -> int:
        """The whole prompt's, in tokens."""

    @property
    def length(self) -> int:
        """How many messages on the path are not hidden."""

    @property
    def expansions(self) -> dict[tuple[int, int], str]:
        """Empty at first. Holds each entry's expanded content, so that its macros run once in a render."""

    def scan_messages(self) -> Iterator[tuple[str, str]]:
        """The speaker and display text of what the actor may see, newest first."""

    def field(self, name: str) -> str:
        """A card field or the persona, with its macros expanded."""

    def expand(self, text: str, *, secret: bool = False) -> str:
        """What a ``secret`` text writes to variables is not stored, as every actor could read it there."""

    def count(self, text: str) -> int: ...

    def may_see(self, access: Access) -> bool: ...

    def holds(self, condition: str) -> bool: ...

    def tags(self) -> Sequence[str]: ...

    def similar(self, query: str, texts: Sequence[str]) -> Sequence[float] | None:
        """Each text's cosine with the query; ``None`` without a model."""
