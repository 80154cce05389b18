"""Finds a card's JSON in whatever holds it, by content and never by file name.

Pictures are never decoded or unpacked, so their size costs nothing. A PNG's ``ccv3`` chunk wins over its
``chara``, unless it is damaged. A CHARX may follow a picture in the same file.
"""

import io
import re
import struct
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import AssetError, LimitError, PunchcardError
from ..limits import MB, Limits
from . import png
from .byaf import MANIFEST, read_byaf
from .files import Document, open_file, parse_document, read_bytes

# zipfile cannot stop the other methods early, so a small archive could fill the memory.
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    NotImplementedError,
    OverflowError,
    ValueError,
)

_KEYWORDS = ("ccv3", "chara")
_CONTAINER = re.compile(rb"\x89PNG|PK[\x03\x05\x07]|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|\0...ftyp", re.DOTALL)
_CHAT_LINE = re.compile(rb'.{0,3}\{[^\n]*"(?:chat_metadata|user_name|mes)"[^\n]*\}\s*\n\s*\{')
_NO_CARD = "is a picture with no card in it: sites and editors often strip the card, so download the original"
_DIRECTORY_BYTES = 8 * MB


class _Archive:
    """A stream for ``zipfile``, which reads the directory in one piece and makes an object of each name."""

    def __init__(self, stream: BinaryIO, file: str) -> None:
        self._stream, self._file, self.is_listed = stream, file, False
        self.seek, self.tell, self.seekable = stream.seek, stream.tell, stream.seekable

    def read(self, size: int = -1) -> bytes:
        if not self.is_listed and size > _DIRECTORY_BYTES:
            raise LimitError(f"{self._file}: its list of files is past {_DIRECTORY_BYTES:,} bytes")
        return self._stream.read(size)


def _from_archive(stream: BinaryIO, file: str, limits: Limits) -> Document:
    warnings: list[str] = []
    kind, unpacked = "CHARX", 0

    def read(member: zipfile.ZipInfo, name: str) -> dict[str, Any]:
        nonlocal unpacked
        unpacked += member.file_size
        limits.check("asset_bytes", unpacked, f"{file}: the size of {name} in bytes")
        if member.flag_bits & 1:
            raise AssetError("is locked with a password", file=file, field=name)
        if member.compress_type not in _BOUNDED_METHODS:
            raise AssetError("is not packed with deflate: zip it again", file=file, field=name)
        with archive.open(member) as packed:
            document = _parse(packed.read(member.file_size + 1), name, file, limits, [])
        warnings.extend(document.warnings)
        assert isinstance(document.data, dict)
        return document.data

    def read_named(name: str) -> dict[str, Any] | None:
        return read(members[name], name) if name in members else None

    try:
        with zipfile.ZipFile(source := _Archive(stream, file)) as archive:
            source.is_listed = True
            members = {member.filename.replace("\\", "/"): member for member in archive.infolist()}
            if MANIFEST in members and not any(name.lower().endswith("card.json") for name in members):
                kind = "Backyard"
                return Document(read_byaf(read_named, file, warnings), file, tuple(warnings))
            member = _find_card(archive, file, warnings)
            if "module.risum" in members:
                warnings.append("module.risum: RisuAI modules and their scripts are not read")
            return Document(read(member, "card.json"), file, tuple(warnings))
    except PunchcardError:
        raise
    except _DAMAGE as error:
        raise AssetError(f"the {kind} archive is damaged or cut off ({error})", file=file) from None


def _find_card(archive: zipfile.ZipFile, file: str, warnings: list[str]) -> zipfile.ZipInfo:
    if "card.json" in archive.namelist():
        return archive.getinfo("card.json")
    strays = [
        member
        for member in archive.infolist()
        if f"/{member.filename}".lower().endswith(("/card.json", "\\card.json"))
    ]
    if len(strays) != 1:
        raise AssetError(
            "is a ZIP archive with no card.json at its top, so it is not a CHARX card", file=file
        )
    warnings.append(f"card.json is not at the top of the archive; {strays[0].filename} was read")
    return strays[0]


def card_document(source: Path | bytes | Mapping[str, Any], limits: Limits) -> Document:
    if isinstance(source, Path):
        file = str(source)
        with open_file(source) as stream:
            if stream.seekable() and _CONTAINER.match(stream.read(12)):
                return _from_container(stream, file, limits)
            if not stream.seekable():
                return _from_bytes(stream.read(limits.asset_bytes + 1), file, limits)
        return _from_bytes(read_bytes(source, limits), file, limits)
    if isinstance(source, bytes | bytearray | memoryview):
        return _from_bytes(bytes(source), "<bytes>", limits)
    return parse_document(source, limits)


def _from_bytes(raw: bytes, file: str, limits: Limits) -> Document:
    if _CONTAINER.match(raw):
        return _from_container(io.BytesIO(raw), file, limits)
    try:
        return parse_document(raw, limits, file=file)
    except AssetError:
        if _CHAT_LINE.match(raw[:20_000]):
            raise AssetError("is a chat, not a character card: import it with a card", file=file) from None
        raise


def _from_container(stream: BinaryIO, file: str, limits: Limits) -> Document:
    stream.seek(0)
    head = stream.read(8)
    chunks, whole = png.find_texts(stream, _KEYWORDS) if head == png.SIGNATURE else ({}, True)
    if chunks:
        return _from_png(stream, [chunks[key] for key in _KEYWORDS if key in chunks], file, limits)
    if head.startswith(b"PK") or zipfile.is_zipfile(stream):
        return _from_archive(stream, file, limits)
    if not whole or (head.startswith(b"\x89PNG") and head != png.SIGNATURE):
        raise AssetError("the PNG is damaged or cut off before its card: download it again", file=file)
    raise AssetError(_NO_CARD, file=file)


def _from_png(stream: BinaryIO, chunks: list[png.Chunk], file: str, limits: Limits) -> Document:
    errors: list[AssetError] = []
    for chunk in chunks:
        warnings = [
            f"{error.field}: {error.cause}; the {chunk.keyword} chunk was read instead" for error in errors
        ]
        try:
            raw = png.read_text(stream, chunk, file, limits, warnings)
            return _parse(raw, f"{chunk.keyword} chunk", file, limits, warnings)
        except AssetError as error:
            errors.append(error)
    raise errors[0]


def _parse(raw: bytes, place: str, file: str, limits: Limits, warnings: list[str]) -> Document:
    try:
        document = parse_document(raw, limits, file=file)
    except AssetError as error:
        raise AssetError(
            error.cause, file=file, field=", ".join(filter(None, (place, error.field)))
        ) from None
    if not isinstance(document.data, dict):
        raise AssetError("does not hold a JSON object", file=file, field=place)
    return Document(document.data, file, (*warnings, *document.warnings))
