"""Notices when a preset, or anything that its scenarios read, is saved."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from time import sleep

from ..errors import PunchcardError
from .cases import find_cases, locate
from .kinds import ASSETS, files_in

_SUFFIXES = (*ASSETS, ".txt", ".snap", ".md")
_INTERVAL = 0.25


def changes(sources: Sequence[str]) -> Iterator[None]:
    """Yields at once, then after each change. One made while the caller works is not missed."""
    while True:
        places = _places(sources)
        seen = _stamps(places)
        yield
        while _stamps(places) == seen:
            sleep(_INTERVAL)
        # An editor may save in several steps.
        sleep(_INTERVAL / 2)


def _places(sources: Sequence[str]) -> set[Path]:
    """Each source's folder, the one above a ``presets/``, and the assets named from further away."""
    places = set()
    for source in sources:
        path = Path(source)
        with suppress(PunchcardError):
            path = locate(source)
        folder = (path if path.is_dir() else path.parent).absolute()
        places.add(folder.parent if folder.name == "presets" else folder)
    with suppress(PunchcardError):
        for case in find_cases(sources):
            named = [*case.scenario.card, *case.scenario.lorebooks] if case.scenario else []
            places |= {case.preset, *(case.file.parent / each for each in named if isinstance(each, str))}
    return places


def _stamps(places: set[Path]) -> dict[Path, tuple[int, int]]:
    stamps = {}
    for place in places:
        for file in files_in(place, _SUFFIXES) if os.path.isdir(place) else [place]:
            with suppress(OSError, ValueError):
                status = file.stat()
                stamps[file] = (status.st_mtime_ns, status.st_size)
    return stamps
