"""Writes a file so that a crash or a full disk leaves the old one as it was."""

import os
import secrets
import shutil
from pathlib import Path

from ..errors import StoreError


def write_atomically(place: Path, content: bytes, *, expected: bytes | None = None) -> bool:
    """False, with nothing written, if ``expected`` is given and the file no longer holds it."""
    draft = place.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if place.exists():
                shutil.copymode(place, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        # An editor takes no lock, so look again at the last moment.
        if expected is not None and expected != (place.read_bytes() if place.exists() else b""):
            return False
        draft.replace(place)
        _flush_folder(place.parent)
        return True
    except OSError as error:
        raise StoreError(f"{place}: cannot be written: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)


def _flush_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
