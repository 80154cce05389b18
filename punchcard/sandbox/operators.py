"""Arithmetic, with the size of each result known before it is computed."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from ..meter import Meter
from .formatting import percent
from .protocol import Shown, bare
from .sizes import check_bits, made, reserve, text_size, weigh

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
}
SYMBOLS = frozenset(_OPERATORS)


def calculate(symbol: str, left: Any, right: Any, meter: Meter) -> Any:
    meter.tick()
    left, right = _operand(left), _operand(right)
    if symbol == "%" and isinstance(left, str):
        return percent(left, right, meter)
    if symbol == "*":
        _reserve_repeat(left, right, meter)
        _reserve_repeat(right, left, meter)
    elif symbol == "**" and isinstance(left, int) and isinstance(right, int):
        check_bits((abs(left).bit_length() - 1) * right if abs(left) > 1 else 0)
    elif symbol == "+" and isinstance(left, str) and isinstance(right, str):
        reserve(len(left) + len(right), meter)
    return made(_OPERATORS[symbol](left, right), meter)


def _operand(value: Any) -> Any:
    value = bare(value)
    return list(value) if isinstance(value, Shown) and isinstance(value, Sequence) else value


def _reserve_repeat(repeated: Any, times: Any, meter: Meter) -> None:
    if isinstance(times, int) and isinstance(repeated, (str, bytes, list, tuple)):
        size = text_size(repeated) if isinstance(repeated, str) else weigh(repeated, meter)
        reserve(max(size, len(repeated)) * times, meter)
