"""Words for messages: plurals, and what a misspelt name was meant to be."""

from collections.abc import Iterable
from difflib import get_close_matches


def nearest(word: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    """Case makes no difference."""
    by_folded = {name.casefold(): name for name in known}
    found = get_close_matches(word[:200].casefold(), by_folded, 1, cutoff)
    return by_folded[found[0]] if found else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A question, or nothing."""
    near = nearest(word, known)
    return "" if near is None else f"Did you mean {near!r}?"


def counted(number: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith(("ry", "py")) else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"
