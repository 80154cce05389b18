"""Checks on what a caller gives for a memory, an event or a search."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from .._base.json import checked_time
from ..errors import UsageError


def text(value: object, name: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UsageError(f"{name}: give some text, not {_described(value)}")
    return str(value)


def optional_text(value: object, name: str) -> str | None:
    return None if value is None else text(value, name)


def texts(value: object, name: str) -> tuple[str, ...]:
    """One string stands for a list of one."""
    return tuple(dict.fromkeys(text(each, name).strip() for each in several(value, name)))


def several(value: object, name: str) -> list[object]:
    if value is None or isinstance(value, str):
        return [] if value is None else [value]
    if isinstance(value, Mapping) or not isinstance(value, Iterable):
        raise UsageError(f"{name}: give a list, not {_described(value)}")
    return sorted(value, key=str) if isinstance(value, set | frozenset) else list(value)


def share(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise UsageError(f"{name}: give a number from 0 to 1, not {_described(value)}")
    return float(value)


def flag(value: object, name: str) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"{name}: give True or False, not {_described(value)}")
    return value


def count(value: object, name: str) -> int:
    if type(value) is not int or value < 0:
        raise UsageError(f"{name}: give a whole number, 0 or more, not {_described(value)}")
    return value


def choice(value: object, name: str, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{name}: {value!r:.40} is not one of {', '.join(choices)}")
    return value


def time(value: object, name: str) -> datetime | None:
    """A time with no zone is taken as UTC."""
    if value is None:
        return None
    if not isinstance(value, datetime):
        raise UsageError(f"{name}: give a datetime, not {_described(value)}")
    return checked_time(value, name)


def folded(names: Iterable[str]) -> set[str]:
    """Tags and names match whatever their case."""
    return {name.casefold() for name in names}


def _described(value: object) -> str:
    """Never quotes a text, which may be a secret."""
    if isinstance(value, str):
        return "a str" if value.strip() else "an empty str"
    return (
        f"{value!r:.40}"
        if value is None or isinstance(value, float | bool)
        else f"this {type(value).__name__}"
    )


def is_key(id: object) -> bool:
    """Whether this could be an id at all. A database refuses to compare some strings."""
    return isinstance(id, str) and id.isprintable()
