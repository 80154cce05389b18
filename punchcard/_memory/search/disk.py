"""A table, and tantivy's index of its first rows, in a folder. It is a cache: what is wrong is rebuilt."""

import json
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock

from .keywords import Keywords
from .table import ROW, TERM, Table

# Raise this when the columns or the analysis of text change.
_FORMAT = 5
_COLUMNS = ("rows", "terms", "strings")
_BLOCK = 1 << 22

# Each file's size and checksum. The files of the columns may be longer, after a crash.
Manifest = dict[str, tuple[int, int]]


class Damaged(Exception):
    """The folder does not hold what its manifest says."""


class Folder:
    """Hold ``lock()`` around every other call. The manifest is written last, so a crash loses only time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.graph = path.with_name(f"{path.name}-graph.usearch")
        self._known: Manifest = {}

    @contextmanager
    def lock(self, seconds: float) -> Iterator[None]:
        """Raises ``TimeoutError`` if another process keeps it for longer."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self.path.with_suffix(".lock"), timeout=seconds):
            yield

    def load(self) -> tuple[Table, Keywords | None]:
        manifest = self._manifest()
        table = Table()
        try:
            rows, terms, strings = (self._read(name, *manifest[name]) for name in _COLUMNS)
            table.extend(
                np.frombuffer(rows, ROW), np.frombuffer(terms, TERM), json.loads(b"[%b]" % strings[1:])
            )
        except KeyError as error:
            raise Damaged from error
        self._known = {name: manifest[name] for name in _COLUMNS}
        return table, self._keywords(manifest) if manifest["indexed"][0] else None

    def save(self, table: Table, size: int, strings: int, *, with_keywords: bool) -> Keywords | None:
        """Add what the folder lacks of the first ``size`` rows and the first ``strings`` strings."""
        try:
            manifest = self._manifest()
            self._check_prefix(manifest, table, size)
            keywords = self._keywords(manifest) if with_keywords and manifest["indexed"][0] else None
        except Damaged:
            self.clear()
            self.path.mkdir(parents=True)
            manifest, keywords = dict.fromkeys((*_COLUMNS, "count", "indexed"), (0, 0)), None
        before = dict(manifest)
        if manifest["rows"][0] < size * ROW.itemsize:
            self._append(manifest, table, size, strings)
        if with_keywords and manifest["indexed"][0] < size:
            keywords = keywords or self._new_keywords()
            keywords.add(table, size)
            manifest = self._with_keywords(manifest, size)
        if manifest != before:
            self._write_manifest(manifest)
        return keywords

    def clear(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._known = {}

    def _check_prefix(self, manifest: Manifest, table: Table, size: int) -> None:
        """Another process may have written since: make sure that it saw the same passages."""
        saved = manifest["rows"][0] // ROW.itemsize
        if manifest["rows"] != self._known.get("rows"):
            shared = min(saved, size)
            if (
                self._read("rows", *manifest["rows"])[: shared * ROW.itemsize]
                != table.rows[:shared].tobytes()
            ):
                raise Damaged

    def _append(self, manifest: Manifest, table: Table, size: int, strings: int) -> None:
        last, new = table.rows[size - 1], table.strings[manifest["count"][0] : strings]
        additions = (
            table.rows[manifest["rows"][0] // ROW.itemsize : size].tobytes(),
            table.terms[manifest["terms"][0] // TERM.itemsize : last["start"] + last["size"]].tobytes(),
            f",{json.dumps(new)[1:-1]}".encode() if new else b"",
        )
        for name, addition in zip(_COLUMNS, additions, strict=True):
            length, checksum = manifest[name]
            with (self.path / name).open("ab") as file:
                file.truncate(length)
                file.write(addition)
            manifest[name] = (length + len(addition), zlib.crc32(addition, checksum))
        manifest["count"] = (strings, 0)

    def _keywords(self, manifest: Manifest) -> Keywords:
        """tantivy does not check its files as it reads them, so each is checked before it is first opened."""
        try:
            for name, stamp in manifest.items():
                if name.startswith("tantivy/") and (name.endswith(".json") or self._known.get(name) != stamp):
                    if file_stamp(self.path / name) != stamp:
                        raise Damaged
                    self._known[name] = stamp
            keywords = Keywords(self.path / "tantivy")
        except (OSError, ValueError) as error:
            raise Damaged from error
        if keywords.size != manifest["indexed"][0]:
            raise Damaged
        return keywords

    def _read(self, name: str, length: int, checksum: int) -> bytes:
        try:
            with (self.path / name).open("rb") as file:
                content = file.read(length)
        except OSError as error:
            raise Damaged from error
        if (len(content), zlib.crc32(content)) != (length, checksum):
            raise Damaged
        return content

    def _manifest(self) -> Manifest:
        try:
            checksum, _, text = (self.path / "manifest").read_bytes().partition(b"\n")
            if int(checksum) != zlib.crc32(text, _FORMAT):
                raise Damaged
        except (OSError, ValueError) as error:
            raise Damaged from error
        return {name: (length, checksum) for name, (length, checksum) in json.loads(text).items()}

    def _new_keywords(self) -> Keywords:
        shutil.rmtree(self.path / "tantivy", ignore_errors=True)
        (self.path / "tantivy").mkdir()
        return Keywords(self.path / "tantivy")

    def _with_keywords(self, manifest: Manifest, size: int) -> Manifest:
        manifest = {name: manifest[name] for name in (*_COLUMNS, "count")} | {"indexed": (size, 0)}
        for file in (self.path / "tantivy").iterdir():
            if not file.name.startswith("."):
                name = f"tantivy/{file.name}"
                known = None if name.endswith(".json") else self._known.get(name)
                manifest[name] = self._known[name] = known or file_stamp(file)
        return manifest

    def _write_manifest(self, manifest: Manifest) -> None:
        text = json.dumps(manifest).encode()
        draft = self.path / "manifest.new"
        draft.write_bytes(b"%d\n%b" % (zlib.crc32(text, _FORMAT), text))
        draft.replace(self.path / "manifest")
        self._known |= {name: manifest[name] for name in _COLUMNS}


def file_stamp(path: Path) -> tuple[int, int]:
    length = checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            length, checksum = length + len(block), zlib.crc32(block, checksum)
    return length, checksum
