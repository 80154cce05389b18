"""The parsed form of a text, and what a macro's definition is given when it runs."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import NamedTuple, Protocol, TypeAlias

from .host import MacroHost
from .variables import Variables

Nodes: TypeAlias = "tuple[str | Macro, ...]"


class Argument(NamedTuple):
    nodes: Nodes
    start: int
    end: int


class Macro(NamedTuple):
    """``name`` is in lower case. A shorthand is named for its sign and operator: ``.+=``, ``$??``."""

    name: str
    start: int
    end: int
    arguments: tuple[Argument, ...] = ()
    flags: str = ""
    body: "Nodes | None" = None
    depth: int = 1


class Run(Protocol):
    """One expansion of one text."""

    host: MacroHost
    variables: Variables
    globals: Variables
    rng: Random
    in_card: bool
    original: str | None

    def text(self, nodes: Nodes) -> str: ...

    def lasting_rng(self, macro: Macro) -> Random:
        """Draws the same whenever this place in this text is expanded in this story."""


class BadArgument(Exception):
    """The macro stays as it was written."""


@dataclass(frozen=True, slots=True)
class Definition:
    """``call`` takes the run, then the arguments as text; if ``lazy``, the run and the ``Macro`` itself."""

    call: Callable[..., str]
    least: int = 0
    most: int | None = 0
    lazy: bool = False

    def accepts(self, count: int) -> bool:
        return count >= self.least and (self.most is None or count <= self.most)

    def accepts_body(self, count: int) -> bool:
        return self.most is not None and self.accepts(count + 1)
