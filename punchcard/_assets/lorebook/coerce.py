"""Reads one field's value as people and programs write it. Each raises ``ValueError`` with what it wants."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence

from ..._base.cache import SMALL, memoised

_FLAGS = {
    **dict.fromkeys(("true", "yes", "on", "y", "1"), True),
    **dict.fromkeys(("false", "no", "off", "n", "0"), False),
}
# A comma inside /regex/ or {{macro}} does not end a key.
_LISTED_KEY = re.compile(
    r"\s*(/(?:\\.|[^\\/\n]){1,2000}/[a-z]*(?=\s*(?:[,，、\n]|$))|(?:\{\{[^{}]*\}\}|[^,，、\n])+)"
)


@memoised(SMALL, 256, 4)
def _short_spelling(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


def spelling(name: str) -> str:
    """One form for ``scanDepth``, ``scan_depth`` and ``Scan depth``."""
    return _short_spelling(name[:64])


def text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return str(value)
    raise ValueError("text")


def prose(value: object) -> str:
    return "\n".join(map(text, value)) if isinstance(value, list) else text(value)


def texts(value: object) -> tuple[str, ...]:
    """A list, or one string with commas."""
    try:
        if isinstance(value, list):
            return tuple([text(item) for item in value if item is not None])
        return tuple(key for found in _LISTED_KEY.findall(text(value)) if (key := found.strip()))
    except ValueError:
        raise ValueError("a list of texts") from None


def flag(value: object) -> bool:
    if isinstance(value, bool | int | float):
        return bool(value)
    if isinstance(value, str) and (word := value.strip().lower()) in _FLAGS:
        return _FLAGS[word]
    raise ValueError("true or false")


def number(value: object) -> float:
    try:
        if isinstance(value, str):
            value = float(unicodedata.normalize("NFKC", value).replace("−", "-"))
        if isinstance(value, int | float) and math.isfinite(value):
            # Through a float, as JavaScript reads it: an entry's fields hold no more digits than that.
            return int(float(value)) if value == int(value) else value
    except (ValueError, OverflowError):
        pass
    raise ValueError("a number")


def percent(value: object) -> float:
    return number(value.strip().removesuffix("%") if isinstance(value, str) else value)


def count(value: object) -> int:
    amount = number(value)
    if amount < 0:
        raise ValueError("a number from 0 up")
    return math.ceil(amount)


def level(value: object) -> int:
    """A count, where true means 1."""
    return int(_FLAGS[value.lower()]) if isinstance(value, str) and value.lower() in _FLAGS else count(value)


def identifier(value: object) -> int | str:
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"0|[1-9][0-9]{0,17}", value) else value
    amount = number(value)
    return value if type(value) is int else amount if isinstance(amount, int) else str(amount)


def one_of(
    names: Sequence[str], aliases: Mapping[str, str], other_codes: str | None = None
) -> Callable[[object], str]:
    """A reader for a name, one of its aliases, or its index."""
    known = {**aliases, **{spelling(name): name for name in names}}
    codes = {str(code): name for code, name in enumerate(names)}

    def read(value: object) -> str:
        found = known.get(spelling(value)) if isinstance(value, str) else None
        code = str(value).strip().removesuffix(".0")
        found = found or codes.get(code, other_codes if code.lstrip("-").isdecimal() else None)
        if found is None:
            raise ValueError("one of " + ", ".join(names))
        return found

    return read
