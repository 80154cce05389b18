"""Variables as one render sees them."""

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Final

DELETED: Final = object()


class Variables(MutableMapping[str, object]):
    """Reads see ``base`` and then ``writes``, where ``DELETED`` marks a removal. ``base`` is never changed.

    A write that restores the base's value is forgotten, so scratch variables cost nothing to store.
    """

    def __init__(self, base: Mapping[str, object]) -> None:
        self._base = base
        self.writes: dict[str, object] = {}

    def __getitem__(self, name: str) -> object:
        value = self.writes[name] if name in self.writes else self._base[name]
        if value is DELETED:
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: object) -> None:
        old = self._base.get(name, DELETED)
        if type(old) is type(value) and old == value:
            self.writes.pop(name, None)
        else:
            self.writes[name] = value

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self[name] = DELETED

    def __iter__(self) -> Iterator[str]:
        return (name for name, value in {**self._base, **self.writes}.items() if value is not DELETED)

    def __len__(self) -> int:
        return sum(1 for _ in self)
