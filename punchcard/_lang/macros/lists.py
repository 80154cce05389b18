"""RisuAI's logic, and its macros for the texts, numbers and lists that conditions and loops work on."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from .parser import BadArgument, Definition, Expansion
from .story import whole_number
from .values import SPACE, from_json, to_number, to_text


def is_yes(text: str) -> bool:
    """Stricter than a condition of SillyTavern's, to which any word is true."""
    return text.strip(SPACE) in ("1", "true")


def read_list(text: str) -> list[str]:
    """A JSON list, or items with ``§`` between them."""
    items = from_json(text)
    return list(map(to_text, items)) if isinstance(items, list) else text.split("§") if text else []


def _items(arguments: Sequence[str]) -> Sequence[str]:
    return read_list(arguments[0]) if len(arguments) == 1 else arguments


def _of(function: Callable[..., object], least: int, most: int | None) -> Definition:
    """A function of the arguments alone. True prints as 1, and a list as JSON."""

    def call(run: Expansion, *arguments: str) -> str:
        try:
            value = function(*arguments)
        except (ArithmeticError, ValueError):
            raise BadArgument from None
        return to_text(int(value) if isinstance(value, bool) else value)

    return Definition(call, least, most)


def _of_numbers(function: Callable[..., float], count: int) -> Definition:
    return _of(lambda *texts: float(function(*map(to_number, texts))), count, count)


def _of_list(function: Callable[[list[float]], float]) -> Definition:
    def call(*arguments: str) -> float:
        return float(
            function([0.0 if math.isnan(each) else each for each in map(to_number, _items(arguments))])
        )

    return _of(call, 1, None)


def _element(whole: object, key: str) -> object:
    whole = from_json(whole) if isinstance(whole, str) else whole
    if isinstance(whole, list):
        index = to_number(key)
        return whole[int(index)] if index.is_integer() and -len(whole) <= index < len(whole) else None
    return whole.get(key) if isinstance(whole, dict) else None


def _found(whole: object, keys: Iterable[str]) -> str:
    item = reduce(_element, keys, whole)
    return "null" if item is None else to_text(item)


def _range(run: Expansion, *arguments: str) -> str:
    bounds = list(map(whole_number, _items(arguments)))
    if not 1 <= len(bounds) <= 3 or bounds[2:] == [0]:
        raise BadArgument
    numbers = range(*bounds)
    run.host.meter.charge(len(numbers) * len('"1000",'))
    return to_text(list(map(str, numbers)))


def _replace(run: Expansion, text: str, old: str, new: str) -> str:
    run.host.meter.charge(text.count(old) * len(new))
    return text.replace(old, new)


def _join(run: Expansion, listed: str, between: str) -> str:
    items = read_list(listed)
    run.host.meter.charge(len(items) * len(between))
    return between.join(items)


def _temporary(run: Expansion, name: str) -> str:
    return run.host.taint.use(run.temporary[name]) if name in run.temporary else ""


def _set_temporary(run: Expansion, name: str, value: str) -> str:
    run.temporary[name] = value, run.host.taint.now
    return ""


DEFINITIONS = {
    "and": _of(lambda *values: all(map(is_yes, values)), 2, None),
    "or": _of(lambda *values: any(map(is_yes, values)), 2, None),
    "not": _of(lambda value: not is_yes(value), 1, 1),
    "all": _of(lambda *values: all(map(is_yes, _items(values))), 1, None),
    "any": _of(lambda *values: any(map(is_yes, _items(values))), 1, None),
    "contains": _of(lambda text, part: part in text, 2, 2),
    "startswith starts_with": _of(str.startswith, 2, 2),
    "endswith ends_with": _of(str.endswith, 2, 2),
    "tempvar gettempvar": Definition(_temporary, 1, 1),
    "settempvar": Definition(_set_temporary, 2, 2),
    "length": _of(len, 1, 1),
    "lower": _of(str.lower, 1, 1),
    "upper": _of(str.upper, 1, 1),
    "capitalize": _of(lambda text: text[:1].upper() + text[1:], 1, 1),
    "replace": Definition(_replace, 3, 3),
    "array makearray": _of(lambda *items: items, 1, None),
    "split": _of(lambda text, between: text.split(between) if between else list(text), 2, 2),
    "join": Definition(_join, 2, 2),
    "spread": _of(lambda listed: "::".join(read_list(listed)), 1, 1),
    "range": Definition(_range, 1, 3),
    "arraylength array_length": _of(lambda listed: len(read_list(listed)), 1, 1),
    "arraypush array_push": _of(lambda listed, item: [*read_list(listed), item], 2, 2),
    "arrayelement array_element": _of(lambda listed, index: _found(read_list(listed), [index]), 2, 2),
    "dict makedict object": _of(lambda *pairs: dict(pair.split("=", 1) for pair in pairs), 1, None),
    "element dictelement dict_element objectelement": _of(lambda whole, *keys: _found(whole, keys), 2, None),
    "round": _of_numbers(lambda number: math.floor(number + 0.5), 1),
    "floor": _of_numbers(math.floor, 1),
    "ceil": _of_numbers(math.ceil, 1),
    "abs": _of_numbers(abs, 1),
    "pow": _of_numbers(math.pow, 2),
    "remaind": _of_numbers(math.fmod, 2),
    "min": _of_list(min),
    "max": _of_list(max),
    "sum": _of_list(sum),
    "average": _of_list(lambda numbers: sum(numbers) / len(numbers)),
}
