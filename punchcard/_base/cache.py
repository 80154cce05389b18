"""The one bounded cache, the process's budget for all of them, and the one cached property."""

import heapq
from collections.abc import Callable, Hashable
from functools import wraps
from threading import RLock
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast
from weakref import WeakSet

from cachebox import LRUCache

from ..limits import DEFAULT_CACHE_BYTES

F = TypeVar("F", bound=Callable[..., Any])
K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

if TYPE_CHECKING:
    from functools import cached_property as cached_property  # noqa: TID251
else:

    class cached_property:
        """Takes no lock. Python 3.11's holds one for all instances, which can deadlock with the store's."""

        def __init__(self, compute):
            self._compute = compute

        def __set_name__(self, owner, name):
            self._name = name

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return instance.__dict__.setdefault(self._name, self._compute(instance))


# A share is trimmed each time that it has gained this part of its capacity, and leaves room for as much.
_SLACK = 32
_UNBOUNDED = 2**56

_lock = RLock()
_budgets: list[int] = []


class Share:
    """A part of the budget, for all the caches of one kind. The largest of them gives way first."""

    def __init__(self, parts: int) -> None:
        self.parts = parts
        self.capacity = self.room = 0
        self.caches: WeakSet[Cache[Any, Any]] = WeakSet()

    def trim(self, newest: "Cache[Any, Any]") -> None:
        self.room = self.capacity // _SLACK
        with _lock:
            caches = list(self.caches)
        largest = [(-cache.size, place) for place, cache in enumerate(caches)]
        excess = self.room - self.capacity - sum([size for size, _ in largest])
        heapq.heapify(largest)
        while excess > 0 and largest:
            place = heapq.heappop(largest)[1]
            if freed := caches[place].evict(but=int(caches[place] is newest)):
                excess -= freed
                heapq.heappush(largest, (-caches[place].size, place))


# The parts add up to 512, so with the default budget each is a megabyte.
SHARES = (
    INDEXES := Share(112),
    ASSETS := Share(96),
    TRANSCRIPTS := Share(48),
    RECORDS := Share(32),
    SNAPSHOTS := Share(32),
    CONDITIONS := Share(32),
    RANKINGS := Share(16),
    SETUPS := Share(16),
    SHEETS := Share(16),
    TEMPLATES := Share(16),
    MACROS := Share(16),
    SCRIPTS := Share(16),
    # What is known of a text: its tokens, its lore keys, what a regex script makes of it, its vector.
    TEXTS := Share(32),
    # Sandboxes, tokenizers and the overlays of patched lore.
    TOOLS := Share(16),
    PATTERNS := Share(8),
    SMALL := Share(8),
)


def claim(budget: int) -> Callable[[], None]:
    """The largest budget that is claimed holds for the process. Gives the function that ends this claim."""

    def release() -> None:
        _budgets.remove(budget)
        _divide()

    _budgets.append(budget)
    _divide()
    return release


def _divide() -> None:
    """Each share is trimmed at its next write: this may run in a finalizer, in the midst of any call."""
    part = max(_budgets, default=DEFAULT_CACHE_BYTES) // sum(share.parts for share in SHARES)
    for share in SHARES:
        share.capacity, share.room = part * share.parts, 0


_divide()


class Cache(Generic[K, V]):
    """Drops the least recently used values once its share is full, or it holds ``most``. Safe across threads.

    A weight is an estimate of the bytes that a key and its value keep alive. The newest value always stays,
    so one that is heavier than the whole share is still made only once.
    """

    def __init__(self, share: Share, most: int | None = None) -> None:
        self._share, self._most = share, most or _UNBOUNDED
        self._entries: LRUCache[K, tuple[V, int]] = LRUCache(self._most, getsizeof=lambda _, entry: entry[1])
        with _lock:
            share.caches.add(self)

    @property
    def size(self) -> int:
        return self._entries.current_size()

    def get(self, key: K) -> V | None:
        entry = self._entries.get(key)
        return None if entry is None else entry[0]

    def put(self, key: K, value: V, weight: int) -> V:
        self._entries[key] = (value, weight if weight < self._most else self._most)
        share = self._share
        share.room -= weight
        if share.room < 0:
            share.trim(self)
        return value

    def fetch(self, key: K, make: Callable[[], V], weight: int) -> V:
        """``make`` runs under no lock, so two threads may both run it."""
        value = self.get(key)
        return self.put(key, make(), weight) if value is None else value

    def pop(self, key: K) -> None:
        self._entries.pop(key, None)

    def drop(self, doomed: Callable[[K], bool]) -> None:
        for key in filter(doomed, list(self._entries.copy())):
            self._entries.pop(key, None)

    def evict(self, but: int) -> int:
        """Drop the oldest value, unless only ``but`` are left, and give its weight."""
        try:
            return self._entries.popitem()[1][1] if len(self._entries) > but else 0
        except KeyError:  # Another thread took the last.
            return 0


def memoised(share: Share, overhead: int, per_character: int) -> Callable[[F], F]:
    """For a pure function whose first argument is a text, or a tuple of them, of any length."""

    def decorate(function: F) -> F:
        cache: Cache[Hashable, tuple[Any]] = Cache(share)

        @wraps(function)
        def recall(*arguments: Any, **options: Any) -> Any:
            key = (*arguments, *options.items())
            found = cache.get(key)
            if found is None:
                weight = overhead + per_character * len(str(arguments[0]) if arguments else "")
                found = cache.put(key, (function(*arguments, **options),), weight)
            return found[0]

        return cast(F, recall)

    return decorate
