"""Every stated limit."""

from dataclasses import dataclass, fields
from math import inf

from .errors import LimitError, UsageError

MB = 1024 * 1024
# For all the caches of a process.
DEFAULT_CACHE_BYTES = 512 * MB
# Python refuses to print an integer of more than 4,300 digits, so one could not be stored.
MAX_INTEGER_BITS = 4096


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """What input may cost. Raise one with ``punchcard.open(limits=Limits(render_seconds=5))``.

    ``message_bytes`` also holds for each of a ``meta``, an ``access``, the note, the user's description, a
    seed and ``tools``. ``state_bytes`` counts keys, texts and ``$meta`` in UTF-8, and 8 for a number.
    ``render_seconds`` is given anew to a render's access conditions, and to each turn of an edit or an
    import; loading a model or compiling a book does not count.
    """

    asset_bytes: int = 64 * MB
    asset_depth: int = 64
    save_bytes: int = 1024 * MB
    lore_entries: int = 100_000
    message_bytes: int = MB
    image_bytes: int = 20 * MB
    reply_commands: int = 1_000
    state_nodes: int = 100_000
    state_depth: int = 64
    state_bytes: int = 16 * MB
    render_seconds: float = 2.0
    render_bytes: int = 16 * MB
    template_bytes: int = MB
    script_bytes: int = 64 * MB
    request_bytes: int = 64 * MB

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if type(value) not in (int, float) or not (0 <= value < 1e300 or value == inf):
                raise UsageError(f"limits: {field.name} must be a number, 0 or more")

    def check(self, limit: str, amount: float, what: str) -> None:
        """Raise a ``LimitError`` about ``what`` if ``amount`` is past the field named ``limit``."""
        allowed = getattr(self, limit)
        if amount > allowed:
            raise LimitError(f"{what} is past the limit of {allowed:,}", limit=limit)


DEFAULT_LIMITS = Limits()
