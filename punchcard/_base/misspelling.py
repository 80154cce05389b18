"""Knows an ``access`` under another name, so that a typo publishes no secret."""

from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from typing import Any

_SECRET_SCOPES = ("shared", "private", "conditional")
_FIELDS = frozenset({"scope", "participants", "owner", "condition"})
_NEAR = 0.65


def is_secret_access(value: object) -> bool:
    """Whether it plainly is one, under whatever key."""
    return (
        isinstance(value, Mapping)
        and value.get("scope") in _SECRET_SCOPES
        and len(value) > 1
        and value.keys() <= _FIELDS
    )


def is_near(key: str, word: str) -> bool:
    return SequenceMatcher(None, str(key)[:64].lower(), word).ratio() >= _NEAR


def misspelt_access(fields: Mapping[str, Any], unknown: Iterable[str]) -> str | None:
    """The first unknown key that plainly holds an access, or is nearly "access" and holds the like."""
    for key in unknown:
        value = fields[key]
        is_alike = not _FIELDS.isdisjoint(value) if isinstance(value, Mapping) else value in _SECRET_SCOPES
        if is_secret_access(value) or (is_alike and is_near(key, "access")):
            return key
    return None
