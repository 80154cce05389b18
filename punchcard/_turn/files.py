"""What every import takes: a file, and someone to tell how far it has got."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..errors import UsageError

FileSource = str | os.PathLike[str] | bytes
Progress = Callable[[int, int], object]

_REPORT_EVERY = 100

T = TypeVar("T")


def locate(source: object, what: str) -> Path | bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"{what}: give a path or bytes, not a {type(source).__name__}")
    return Path(os.path.expanduser(source))


def to_path(given: Any, what: str) -> Path:
    try:
        if b"\0" not in os.fsencode(given):
            return Path(given)
    except (TypeError, UnicodeError):
        pass
    raise UsageError(f"{what}: give a path that a file can have")


def check_progress(progress: object) -> None:
    if progress is not None and not callable(progress):
        raise UsageError("progress: give a function of the work done and the total")


def reporting(work: Sequence[T], progress: Progress | None) -> Iterator[T]:
    """Calls ``progress(done, total)`` at the start, now and then, and at the end."""
    check_progress(progress)
    for done, each in enumerate(work):
        if progress is not None and done % _REPORT_EVERY == 0:
            progress(done, len(work))
        yield each
    if progress is not None:
        progress(len(work), len(work))
