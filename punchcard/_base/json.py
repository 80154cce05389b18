"""Values: a caller's, checked and copied; and JSON, frozen or as the store's bytes."""

import json
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import wraps
from inspect import isasyncgenfunction, isfunction
from typing import Any, NoReturn, Self, TypeVar

from ..errors import StoreError, UsageError
from ..limits import MAX_INTEGER_BITS

T = TypeVar("T", bound=type)

_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,9}(?:\.0)?")
_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)


def _refuse(*_args: object, **_kwargs: object) -> NoReturn:
    raise TypeError("a loaded asset is read-only: change it for one story with session.patch()")


class FrozenDict(dict[str, Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, Any]]]:
        return type(self), (dict(self),)


class FrozenList(list[Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))

    def __reduce__(self) -> tuple[type[Self], tuple[list[Any]]]:
        return type(self), (list(self),)


_SETTLED = frozenset({str, int, float, bool, type(None), FrozenDict, FrozenList})


def freeze(value: Any) -> Any:
    """A deeply read-only copy. What is frozen already is shared."""
    if type(value) in _SETTLED:
        return value
    if isinstance(value, Mapping):
        return FrozenDict({key: freeze(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return FrozenList([freeze(item) for item in value])
    return value


def thaw(value: Any) -> Any:
    """A deep copy made of plain dicts and lists."""
    if isinstance(value, dict):
        return {key: thaw(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [thaw(item) for item in value]
    return value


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


def is_too_long(value: object) -> bool:
    return isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS


def refuses_long_integers(cls: T) -> T:
    """For each public method. Python cannot print such a number, not even in the error that refuses it."""
    for name, method in list(vars(cls).items()):
        if isfunction(method) and not name.startswith("_") and not isasyncgenfunction(method):
            setattr(cls, name, _refusing(method))
    return cls


def _refusing(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(*given: Any, **named: Any) -> Any:
        for value in (*given, *named.values()):
            if type(value) is int and is_too_long(value):
                raise UsageError(f"{method.__name__}: an integer may have at most {MAX_INTEGER_BITS:,} bits")
        return method(*given, **named)

    return call


def checked_time(value: datetime, what: str) -> datetime:
    """A time with no zone is taken as UTC, so that it means the same on every machine."""
    value = value if value.utcoffset() is not None else value.replace(tzinfo=UTC)
    try:
        value.astimezone(UTC)
    except OverflowError:
        raise UsageError(f"{what}: give a time that lies in the years 1 to 9999 in UTC") from None
    return value


def check_type(value: object, kind: Any, what: str, wanted: str) -> None:
    if not isinstance(value, kind):
        raise UsageError(f"{what}: give {wanted}, not this {type(value).__name__}")


def compress(body: bytes) -> bytes:
    return zlib.compress(body, 4)


def expand(body: bytes) -> bytes:
    try:
        return zlib.decompress(body)
    except zlib.error as error:
        raise _damaged(error) from error


def _damaged(error: Exception) -> StoreError:
    return StoreError(f"a row of the store is damaged ({error}); run 'punchcard check'")


def whole_number(value: object, default: int) -> int:
    """Files give numbers as text too."""
    text = str(value).strip() if isinstance(value, str | float | int) else ""
    return int(float(text)) if _WHOLE_NUMBER.fullmatch(text) else default


def is_on(value: object) -> bool:
    return value.strip().lower() not in ("", "false", "0") if isinstance(value, str) else bool(value)
