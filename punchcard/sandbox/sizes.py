"""What values cost.

Memory is charged when a value is made. A container must also fit in what is left with everything in it
counted in full, however often one item recurs, so that printing, hashing or comparing it stays cheap.
"""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from ..errors import LimitError
from ..meter import Meter
from .protocol import bare

T = TypeVar("T")

SLOT_BYTES = 8
ITEM_BYTES = 64
OBJECT_BYTES = 1024
INTEGER_BITS = 4096
_SHORT_TEXT = 4096


def text_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


def reserve(size: int, meter: Meter) -> None:
    """Refuse work that would need ``size`` bytes for a moment, without charging for it."""
    if size > meter.bytes_left:
        meter.charge(size)


def check_bits(bits: float) -> None:
    if bits > INTEGER_BITS:
        raise LimitError(f"an integer would have more than {INTEGER_BITS:,} bits")


def weigh(value: Any, meter: Meter) -> int:
    """The size of ``value`` written out in full. Raises as soon as that is more than is left."""
    total, pending = 0, [value]
    while pending:
        item = pending.pop()
        kind = type(item)
        if issubclass(kind, str):
            total += len(item)
        elif kind is int:
            total += item.bit_length() // 3
        elif issubclass(kind, (list, tuple, dict, range)):
            total += ITEM_BYTES * len(item)
            reserve(total, meter)
            meter.tick()
            if kind is not range:
                pending.extend(item)
            if issubclass(kind, dict):
                pending.extend(item.values())
    reserve(total, meter)
    return total


def made(value: T, meter: Meter) -> T:
    """Charge for a new value. A container pays for its slots; what is in them was paid for already."""
    item: Any = value
    kind = type(item)
    if issubclass(kind, str):
        meter.charge(text_size(item))
    elif kind is int:
        check_bits(item.bit_length())
    elif issubclass(kind, (list, tuple, dict)):
        weigh(item, meter)
        meter.charge(ITEM_BYTES + len(item) * (ITEM_BYTES if issubclass(kind, dict) else SLOT_BYTES))
    elif issubclass(kind, Iterator):
        # Far above its true size, to bound how deep a chain of lazy filters can get.
        meter.charge(OBJECT_BYTES)
    return value


def used(value: Any, meter: Meter) -> Any:
    """The bare value, about to be worked on. Work on anything large is timed at once."""
    value = bare(value)
    kind = type(value)
    if kind is int or (kind is str and len(value) < _SHORT_TEXT):
        meter.tick()
    else:
        meter.seconds_left()
    return value


def each(items: Iterable[T], meter: Meter) -> Iterator[T]:
    """Iterate lazily, and stop once the items seen could not all be held."""
    total = 0
    for item in items:
        total += ITEM_BYTES + weigh(item, meter)
        reserve(total, meter)
        meter.tick()
        yield item
