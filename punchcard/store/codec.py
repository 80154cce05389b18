"""JSON values to the bytes of a ``body`` column, and back."""

import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import StoreError, UsageError

_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)


def encode(value: object) -> bytes:
    return _encoder.encode(value).encode("utf-8", "surrogatepass")


def decode(body: bytes) -> Any:
    try:
        return json.loads(body.decode("utf-8", "surrogatepass"))
    except ValueError as error:
        raise _damaged(error) from error


def plain_json(value: object, what: str) -> Any:
    """A copy of a caller's value, just as it will read back from the store."""
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=_as_plain))
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"{what} must be a JSON value: {error}") from None


def _as_plain(value: object) -> object:
    """Any mapping; and what was read from Punchcards, which only ``isinstance`` takes for its type."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
        return list(value)
    for kind in (bool, int, float):
        if isinstance(value, kind):
            return kind(value)
    raise TypeError(f"it holds a {type(value).__name__}")


def compress(body: bytes) -> bytes:
    return zlib.compress(body, 4)


def expand(body: bytes) -> bytes:
    try:
        return zlib.decompress(body)
    except zlib.error as error:
        raise _damaged(error) from error


def _damaged(error: Exception) -> StoreError:
    return StoreError(f"a row of the store is damaged ({error}); run 'punchcard check'")
