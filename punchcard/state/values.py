"""Checks on JSON values, and the arithmetic of ``increment``."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..errors import StateError
from ..limits import Limits
from .views import check_size

Number = int | float

# Python refuses to print an integer of more than 4,300 digits, so one could not be stored.
MAX_INTEGER_BITS = 4096
# As written, a node may take up to this many JSON values, and a level this many levels.
_VALUES_PER_NODE = 4
LEVELS_PER_LEVEL = 3

_INTEGER = re.compile(r"[+-]?[0-9]{1,1000}")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


def invalid(cause: str) -> StateError:
    return StateError(cause, code="invalid_value")


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def json_copy(value: object, limits: Limits) -> Any:
    """A copy made of plain types. Gives up early on what could not fit in a state, cycles included."""
    if type(value) is str:
        return value
    count = 0

    def copy(value: object, depth: int) -> Any:
        nonlocal count
        if value is None or isinstance(value, bool):
            return value if value is None else bool(value)
        if isinstance(value, str):
            return str(value)
        if isinstance(value, int | float):
            return finite(int(value) if isinstance(value, int) else float(value))
        if not isinstance(value, list | Mapping | Sequence) or isinstance(value, bytes | bytearray):
            raise invalid(f"a value of type {type(value).__name__} is not JSON")
        count += len(value)
        check_size(limits, nodes=count // _VALUES_PER_NODE, depth=depth // LEVELS_PER_LEVEL)
        if not isinstance(value, Mapping):
            return [copy(item, depth + 1) for item in value]
        if not all(isinstance(key, str) for key in value):
            raise invalid("the keys of an object must be strings")
        return {str(key): copy(value[key], depth + 1) for key in value}

    return copy(value, 0)


def finite(number: Number) -> Number:
    if number.bit_length() > MAX_INTEGER_BITS if isinstance(number, int) else not math.isfinite(number):
        raise invalid("the number is too large, or is NaN")
    return number


def rounded(number: Number) -> Number:
    """Integers stay exact. Anything else keeps 12 significant digits, and becomes an integer if whole."""
    if isinstance(finite(number), int):
        return number
    short = float(f"{number:.12g}")
    return int(short) if short.is_integer() else short


def add_numbers(one: Number, other: Number) -> Number:
    try:
        return rounded(one + other)
    except OverflowError:
        raise invalid("the sum is too large") from None


def read_number(text: str) -> Number | None:
    text = text.strip()
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) and math.isfinite(float(text)) else None


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Change every key and string."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): map_strings(item, change) for key, item in value.items()}
    return value
