"""The functions that every template has."""

from collections.abc import Callable, Mapping
from typing import Any

from jinja2.utils import Cycler, Joiner, Namespace

from .active import ACTIVE
from .methods import pairs
from .protocol import bare
from .sizes import OBJECT_BYTES, each, made, weigh


class Function:
    """One of the sandbox's own. Unlike a host's function, it gets its arguments as they are."""

    __slots__ = ("run",)

    def __init__(self, run: Callable[..., Any]) -> None:
        self.run = run

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        return self.run(*args, **options)


def _range(*bounds: Any) -> range:
    numbers = range(*map(bare, bounds))
    weigh(numbers[: 2**62], ACTIVE.get().meter)
    return numbers


def _dict(source: Any = (), /, **members: Any) -> dict[Any, Any]:
    meter = ACTIVE.get().meter
    entries = pairs(meter, source) if isinstance(source, Mapping) else each(source, meter)
    return made({bare(key): value for key, value in entries} | members, meter)


def _namespace(source: Any = (), /, **members: Any) -> Namespace:
    ACTIVE.get().meter.charge(OBJECT_BYTES)
    return Namespace(_dict(source, **members))


def _cycler(*items: Any) -> Cycler:
    ACTIVE.get().meter.charge(OBJECT_BYTES)
    return Cycler(*made(items, ACTIVE.get().meter))


def _joiner(sep: Any = ", ") -> Function:
    ACTIVE.get().meter.charge(OBJECT_BYTES)
    return Function(Joiner(sep))


FUNCTIONS: Mapping[str, Function] = {
    "cycler": Function(_cycler),
    "dict": Function(_dict),
    "joiner": Function(_joiner),
    "namespace": Function(_namespace),
    "range": Function(_range),
}
